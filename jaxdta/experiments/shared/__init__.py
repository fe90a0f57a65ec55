"""What experiments share: their design, how they are run, and their small networks."""
