"""The Chip page and its parts."""
