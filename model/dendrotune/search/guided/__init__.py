"""Fits a cable model to the measurements so far, solves it for the target, and measures there."""

from dendrotune.search.guided.strategy import Guided

__all__ = ["Guided"]
