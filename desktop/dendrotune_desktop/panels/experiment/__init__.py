"""The Experiment dock and the editors in its forms."""
