"""Presets, JSON schemas, the icon and the desktop entry."""
