"""Constants of the nominal chip. docs/reference/methods.md gives the basis of each number."""

CIRCUITS = 512
USUAL_SIZE = 2
"""The circuits of the paper's compartment."""
DAC_MIDDLE = 511
TAU_SYN = 10.0
ADC_MAX = 1023
STEPS_PER_WEIGHT = 45.0 / (5 * 63)
"""The input current of one unit of synaptic weight, in ADC steps per µs."""
STEPS_PER_CURRENT_CODE = 0.027
"""The same for one code of a circuit's current source. No calibration sets it."""
