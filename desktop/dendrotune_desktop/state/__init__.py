"""What the window knows and does, apart from how it looks. Widgets only mirror this."""
