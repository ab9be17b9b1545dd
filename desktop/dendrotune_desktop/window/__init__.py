"""The main window: its layout, its commands and its start."""
