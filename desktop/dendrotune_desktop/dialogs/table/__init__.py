"""The dialog that reads a target from a table."""
