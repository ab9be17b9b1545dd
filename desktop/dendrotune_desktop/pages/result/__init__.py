"""The Result page, with the neuron editor."""
