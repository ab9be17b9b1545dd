"""Reads reconstructed cells."""
