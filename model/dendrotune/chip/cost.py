"""What a measurement costs on BrainScaleS-2."""

from functools import lru_cache

from dendrotune.chip.schedule import read_together, runs


@lru_cache(maxsize=64)
def hardware_runs(compartments: int, inputs: int, spikes: int, spacious: bool = False) -> int:
    return len(read_together(range(compartments))) * len(runs(inputs, spikes, spacious))
