"""The shape and the physics of a passive neuron."""
