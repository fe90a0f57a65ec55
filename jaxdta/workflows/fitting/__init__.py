"""From periods to a static fit, and from that to its tables and warnings."""
