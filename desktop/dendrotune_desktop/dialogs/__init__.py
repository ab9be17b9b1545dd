"""The dialogs that make a target from a file, and the one that sets up a back end."""
