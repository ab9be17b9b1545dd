"""Neurons in software, from which the virtual chip and the chip model are built."""
