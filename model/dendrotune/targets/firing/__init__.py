"""Fits a point neuron that fires to what a cell did. docs/firing-targets.md has the methods."""
