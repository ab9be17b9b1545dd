"""What a measurement found, and how it is read from voltages."""
