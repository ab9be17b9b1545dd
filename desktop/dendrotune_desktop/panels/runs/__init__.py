"""The Runs dock and its table."""
