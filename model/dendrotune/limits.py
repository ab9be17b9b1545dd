"""The limits of the input that is accepted. Each is well beyond what a lab brings."""

DAC_MAX = 1022
COMPARTMENTS = 64
CIRCUITS = 64
"""The circuits of one compartment."""
CELL_POINTS = 500_000
CELL_BYTES = 100_000_000
REDUCED_COMPARTMENTS = 32
POPULATION = 5_000
GENERATIONS = 20_000
MEASUREMENTS = 2_000_000
REPEATS = 100_000
SPIKES = 1_000
STEPS = 40
"""Of current, which a neuron that fires must match. Each takes a hardware run."""
PROTOCOL_REPEATS = 1_000
PROTOCOL_EVENTS = 100_000
"""The spikes and steps of one protocol, over all of its stimuli."""
PROTOCOL_US = 1_600_000
"""Its duration on the chip times its repeats and compartments, all of whose voltages are kept."""
SWEEPS = 400
GRID_STEPS = DAC_MAX + 1
COPIES = 256
"""The smallest neuron has four circuits."""
SURVEY_MEASUREMENTS = 28
STUDY_RUNS = 10_000
GUIDED_TRACES = 1_024
"""Compartments times inputs, where the guided search has to match traces."""
SEED = 2**31 - 1
AMPLITUDES_AT_ONCE = 25_000_000
"""Amplitudes in one generation or one set of repeats: 200 MB."""
GENES_IN_RUN = 100_000_000
"""DAC values that a run keeps for its population plots: 200 MB."""
AMPLITUDES_IN_HISTORY = 5_000_000
"""Amplitudes that a run keeps, one table for each generation: 200 MB."""
FILE_BYTES = 250_000_000
"""For solutions. Journals are streamed, and may be any size."""
EXPERIMENT_BYTES = 20_000_000
TABLE_BYTES = 20_000_000
TABLE_CELLS = 1_000_000
"""For target tables: 38,000 repeats of the paper's 25 amplitudes, read within 300 MB."""
DISTANCE_POINTS = 50_000
RECORDING_BYTES = 4_000_000_000
IGOR_BYTES = 600_000_000
"""Igor's files are read whole."""
RECORDING_TRACES = 20_000
"""Sweeps times channels."""
RECORDING_SITES = 8
AVERAGED_SAMPLES = 4_000_000
"""The samples of one sweep, from the baseline to the end of the response."""
PULSES = 50
FEWEST_SAMPLES = 8
"""The samples that a sweep must have at least."""
