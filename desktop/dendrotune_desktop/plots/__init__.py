"""The figures. The window and the command line draw with the same code."""
