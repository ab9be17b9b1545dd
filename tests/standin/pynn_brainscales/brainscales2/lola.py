"""A calibration, with the clocks that each half of the columns shares."""

from dataclasses import dataclass
from types import SimpleNamespace


@dataclass(slots=True)
class Backend:
    """As calix leaves it for a refractory time of 2 µs."""

    enable_clocks: bool = True
    clock_scale_slow: int = 0
    clock_scale_fast: int = 0
    clock_scale_adaptation_pulse: int = 0
    clock_scale_post_pulse: int = 0

    def __setattr__(self, name, value):
        if type(value) not in (int, bool) or not 0 <= value <= 15:
            raise OverflowError(f"range overflow: {name} = {value!r}")
        object.__setattr__(self, name, value)


class _Backends:
    """It takes a coordinate, and no plain number."""

    def __init__(self):
        self.halves = Backend(), Backend()

    def __getitem__(self, coordinate):
        return self.halves[coordinate.value]


class Chip:
    def __init__(self):
        self.neuron_block = SimpleNamespace(backends=_Backends())
