"""From a detailed passive cell to a few compartments that the chip can hold."""
