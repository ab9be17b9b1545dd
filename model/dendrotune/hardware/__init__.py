"""Where a neuron lies on the chip."""
