"""The job that searches for a neuron's settings, and validates its winner."""
