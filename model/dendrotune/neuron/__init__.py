"""The shape and the physics of a neuron."""
