"""A command's inputs, read, matched with one another and put on routes."""
