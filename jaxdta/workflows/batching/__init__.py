"""The parts of `batch`: cases, their records, and where they run."""
