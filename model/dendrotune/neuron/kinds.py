"""The table of the kinds of parameter. docs/reference/methods.md gives the basis of each number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import DAC_MIDDLE, TAU_SYN, USUAL_SIZE

Quantity = Literal[
    "leak", "coupling", "capacitance", "synapse", "weight", "voltage", "slope", "time",
    "adaptation", "jump", "factor",
]  # fmt: skip
"""What a kind sets. The first five make up the cable, where kinds with one quantity add up."""
Part = Literal["membrane", "threshold", "holdoff", "exponential", "adaptation"]
"""The circuits that make a compartment active. A neuron that fires has the first in all."""


@dataclass(frozen=True)
class DacCurve:
    """What a code d sets: middle * (floor + (1 - floor) * (d / at) ** exponent)."""

    middle: float | Floats
    floor: float | Floats
    exponent: float | Floats
    at: int = DAC_MIDDLE

    def __call__(self, code: Ints | Floats) -> Floats:
        rise = np.copysign(np.power(np.abs(code) / self.at, self.exponent), code)
        return np.asarray(self.middle * (self.floor + (1 - self.floor) * rise))

    def code_for(self, value: float | Floats) -> Floats:
        """The inverse, which is neither rounded nor kept in range."""
        rise = (value / self.middle - self.floor) / (1 - self.floor)
        return np.asarray(self.at * np.copysign(np.abs(rise) ** (1 / self.exponent), rise))

    @classmethod
    def line(cls, value: float | Floats, at: int, slope: float | Floats) -> "DacCurve":
        return cls(value, 1 - slope * at / value, 1, at)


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
    """The lowest code that a search tries. Below zero, the code is signed."""
    part: Part | None = None
    """Only the compartments with this part have the parameter."""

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


def _active(
    name: str,
    quantity: Quantity,
    curve: DacCurve,
    pynn: str,
    part: Part,
    lowest: int = 0,
    **more: int,
) -> ParameterKind:
    units = {"voltage": "ADC steps", "slope": "ADC steps", "jump": "ADC steps", "time": "µs"}
    unit = "" if quantity == "factor" else units.get(quantity, "1/µs")
    highest = more.get("highest", DAC_MAX)
    return ParameterKind(name, quantity, curve, pynn, unit, highest, curve.at, {}, "", lowest, part)


_POTENTIAL = DacCurve.line(350, 540, 1.14)
_TICKS = DacCurve(16 * 0.128, 0, 1, 16)
"""A code is 0.128 µs, or 16 periods of the chip's fastest clock."""
_FACTOR, _EXPONENT = DacCurve(1, 0, 1, 256), DacCurve(1, 0, 1, 512)
EXPONENTIAL_CURRENT = 1.5
"""At the onset, in ADC steps per µs for the capacitance 1."""

INHIBITION = _active(
    "inhibition", "synapse", SYNAPSE.curve, "inhibitory_input_i_bias_tau", "membrane"
)
REST = _active("rest", "voltage", _POTENTIAL, "leak_v_leak", "membrane")
THRESHOLD = _active(
    "threshold", "voltage", DacCurve.line(350, 250, 1.14), "threshold_v_threshold", "threshold"
)
RESET = _active("reset", "voltage", _POTENTIAL, "reset_v_reset", "threshold")
REFRACTORY = _active(
    "refractory", "time", _TICKS, "refractory_period_refractory_time", "threshold", 8
)
HOLDOFF = _active(
    "holdoff", "time", _TICKS, "refractory_period_reset_holdoff", "holdoff", highest=248
)
ONSET = _active(
    "onset", "voltage", DacCurve.line(470, 700, 0.8), "exponential_v_exp", "exponential"
)
SHARPNESS = _active(
    "sharpness", "slope", DacCurve(25, 0, -0.5, 300), "exponential_i_bias", "exponential", 20
)
ADAPTATION_A = _active(
    "adaptation_a",
    "adaptation",
    DacCurve(0.035, 0, 1, 100),
    "adaptation_i_bias_a",
    "adaptation",
    -DAC_MAX,
)
ADAPTATION_B = _active(
    "adaptation_b", "jump", DacCurve(370, 0, 1, 200), "adaptation_i_bias_b", "adaptation"
)
"""The current jumps by this over τ_w."""
ADAPTATION_TAU = _active(
    "adaptation_tau",
    "synapse",
    DacCurve(1 / 140, 0, 0.9, 100),
    "adaptation_i_bias_tau",
    "adaptation",
    4,
)
"""Like that of a synapse, its quantity is a rate."""
EXCITATION_GAIN, INHIBITION_GAIN, SOURCE_GAIN, SINK_GAIN = INPUT_GAINS = tuple(
    _active(f"{name}_gain", "factor", _FACTOR, "", "membrane", 32)
    for name in ("excitation", "inhibition", "source", "sink")
)
INPUT_EXPONENTS = tuple(
    _active(
        gain.name.replace("gain", "exponent"), "factor", _EXPONENT, "", "membrane", 320, highest=820
    )
    for gain in INPUT_GAINS
)
"""The gains and exponents are no DACs. `neuron.inputs` applies them to weights and currents."""

ACTIVE_KINDS = {
    kind.name: kind
    for kind in (
        *(INHIBITION, REST, THRESHOLD, RESET, REFRACTORY, HOLDOFF, ONSET, SHARPNESS),
        *(ADAPTATION_A, ADAPTATION_B, ADAPTATION_TAU, *INPUT_GAINS, *INPUT_EXPONENTS),
    )
}
"""Those of a neuron that fires. Its model says which compartments have them."""
