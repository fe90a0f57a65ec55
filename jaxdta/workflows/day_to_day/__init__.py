"""The learning fit, the stored fit, and the days that follow it."""
