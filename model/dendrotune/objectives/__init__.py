"""What is wanted of a neuron, and how far a measurement is from that."""
