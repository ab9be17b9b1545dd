"""The table of the kinds of parameter. docs/methods.md gives the basis of each number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import DAC_MIDDLE

Quantity = Literal["leak", "coupling"]
"""What the cable is made of. The kinds that act on one quantity add up."""
QUANTITIES: tuple[Quantity, ...] = ("leak", "coupling")


@dataclass(frozen=True)
class DacCurve:
    """value(d) = middle * (floor + (1 - floor) * (d / 511) ** exponent)"""

    middle: float | Floats
    floor: float | Floats
    exponent: float | Floats

    def __call__(self, code: Ints | Floats) -> Floats:
        rise = np.power(code / DAC_MIDDLE, self.exponent)
        return np.asarray(self.middle * (self.floor + (1 - self.floor) * rise))

    def code_for(self, value: Floats) -> Floats:
        """The inverse; 0 for a value below the curve's floor."""
        rise = (value / self.middle - self.floor) / (1 - self.floor)
        return np.asarray(DAC_MIDDLE * np.maximum(rise, 0) ** (1 / self.exponent))


@dataclass(frozen=True, eq=False)
class ParameterKind:
    name: str
    quantity: Quantity
    curve: DacCurve
    """From a code to the quantity on the nominal chip, in its first mode."""
    pynn_name: str
    unit: str = "1/µs"
    highest: int = DAC_MAX
    untuned: int = DAC_MIDDLE
    modes: Mapping[str, float] = field(default_factory=dict)
    """By what each mode multiplies the curve."""
    pynn_mode_prefix: str = ""

    @property
    def is_of_links(self) -> bool:
        """Whether each link has one, under the number of its child, and not each compartment."""
        return self.quantity == "coupling"


LEAK = ParameterKind(
    "leak",
    "leak",
    DacCurve(middle=1 / 20, floor=0.25, exponent=0.7),
    "leak_i_bias",
    modes={"division": 1, "normal": 8, "multiplication": 64},
    pynn_mode_prefix="leak_enable",
)
COUPLING = ParameterKind(
    "coupling",
    "coupling",
    DacCurve(middle=1 / 10, floor=0.15, exponent=0.8),
    "multicompartment_i_bias_nmda",
    modes={"division": 1, "normal": 4, "multiplication": 16},
    pynn_mode_prefix="multicompartment_enable_conductance",
)
KINDS = {kind.name: kind for kind in (LEAK, COUPLING)}
"""Every neuron has these two. It has the others only where it tunes them."""
