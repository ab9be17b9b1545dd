"""BrainScaleS-2 and NEURON, each driven through PyNN in a child process.

PyNN's state is global, its runs hold the GIL, and the chip's software has its own Python.
"""
