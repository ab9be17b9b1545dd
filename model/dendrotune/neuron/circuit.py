"""What DAC values mean on the nominal chip. docs/methods.md gives the basis of each number."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats, Ints

Mode = Literal["division", "normal", "multiplication"]

LEAK_MODE_GAIN: dict[Mode, float] = {"division": 1, "normal": 8, "multiplication": 64}
COUPLING_MODE_GAIN: dict[Mode, float] = {"division": 1, "normal": 4, "multiplication": 16}
DAC_MIDDLE = 511
TAU_SYN = 10.0
ADC_MAX = 1023
STEPS_PER_WEIGHT = 45.0 / (5 * 63)
"""The input current of one unit of synaptic weight, in ADC steps per µs."""


@dataclass(frozen=True)
class DacCurve:
    """g(d) = middle * (floor + (1 - floor) * (d / 511) ** exponent), in 1/µs in division mode."""

    middle: float | Floats
    floor: float | Floats
    exponent: float | Floats

    def __call__(self, dac: Ints | Floats) -> Floats:
        rise = np.power(dac / DAC_MIDDLE, self.exponent)
        return np.asarray(self.middle * (self.floor + (1 - self.floor) * rise))


LEAK_CURVE = DacCurve(middle=1 / 20, floor=0.25, exponent=0.7)
COUPLING_CURVE = DacCurve(middle=1 / 10, floor=0.15, exponent=0.8)


def conductances(
    settings: Ints,
    leak_mode: Mode,
    coupling_mode: Mode,
    leak_curve: DacCurve = LEAK_CURVE,
    coupling_curve: DacCurve = COUPLING_CURVE,
) -> tuple[Floats, Floats]:
    """(..., 2n - 1) DAC values -> leaks (..., n) and couplings (..., n - 1), in 1/µs."""
    n = (settings.shape[-1] + 1) // 2
    return (
        LEAK_MODE_GAIN[leak_mode] * leak_curve(settings[..., :n]),
        COUPLING_MODE_GAIN[coupling_mode] * coupling_curve(settings[..., n:]),
    )
