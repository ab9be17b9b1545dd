"""The dialog that fits a passive model to a recording."""
