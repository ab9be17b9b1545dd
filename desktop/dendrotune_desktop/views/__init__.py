"""What the main window shows: its pages, docks and dialogs, and the manual."""
