"""Fits a point neuron that fires to what a cell did.

docs/reference/firing-targets.md has the methods.
"""
