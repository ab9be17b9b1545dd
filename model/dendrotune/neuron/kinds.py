"""The table of the kinds of parameter. docs/methods.md gives the basis of each number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import DAC_MIDDLE, TAU_SYN, USUAL_SIZE

Quantity = Literal["leak", "coupling", "capacitance", "synapse", "weight"]
"""What the cable is made of. The kinds that act on one quantity add up."""


@dataclass(frozen=True)
class DacCurve:
    """What a code d sets: middle * (floor + (1 - floor) * (d / at) ** exponent)."""

    middle: float | Floats
    floor: float | Floats
    exponent: float | Floats
    at: int = DAC_MIDDLE

    def __call__(self, code: Ints | Floats) -> Floats:
        rise = np.power(code / self.at, self.exponent)
        return np.asarray(self.middle * (self.floor + (1 - self.floor) * rise))


@dataclass(frozen=True, eq=False)
class ParameterKind:
    """Something that can be tuned in each compartment, or in each link."""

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
    lowest: int = 0
    """The lowest code that a search tries."""

    @property
    def is_conductance(self) -> bool:
        """Whether it is the leak or the coupling, which every neuron has."""
        return self in (LEAK, COUPLING)

    def scale(self, circuits: int) -> float:
        """How many times a pair's value a compartment of so many circuits has.

        It repeats one pair's settings: every circuit takes its share of the capacitance, and every
        second one has the leak.
        """
        by_quantity = {"capacitance": circuits / USUAL_SIZE, "leak": -(-circuits // USUAL_SIZE)}
        return by_quantity.get(self.quantity, 1.0)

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
CAPACITANCE = ParameterKind(
    "capacitance",
    "capacitance",
    DacCurve(middle=1, floor=12 / 75, exponent=1, at=63),
    "membrane_capacitance_capacitance",
    unit="",
    highest=126,
    untuned=63,
)
"""The sum over two circuits of a compartment. The paper's compartment has the capacitance 1."""
SYNAPSE = ParameterKind(
    "synapse",
    "synapse",
    DacCurve(middle=1 / TAU_SYN, floor=1 / 9, exponent=1, at=80),
    "excitatory_input_i_bias_tau",
    untuned=80,
)
"""Its quantity is the rate 1 / τ_syn."""
WEIGHT = ParameterKind(
    "weight",
    "weight",
    DacCurve(middle=63, floor=0, exponent=1, at=63),
    "weight",
    unit="",
    highest=63,
    untuned=63,
    lowest=1,
)
"""Of each source of an input. Where it is not tuned, the protocol gives it."""
KINDS = {kind.name: kind for kind in (LEAK, COUPLING, CAPACITANCE, SYNAPSE, WEIGHT)}
"""Every neuron has the first two. It has the others only where it tunes them."""
