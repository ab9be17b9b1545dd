"""The guided search for a neuron that fires."""
