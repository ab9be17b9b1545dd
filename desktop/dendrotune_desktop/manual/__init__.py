"""The manual's own window."""
