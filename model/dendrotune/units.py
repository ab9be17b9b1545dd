"""The scaling between the chip and the cell that it stands for.

docs/reference/units.md gives its basis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.firing import Scale
from dendrotune.experiment.sources import Dendrite
from dendrotune.neuron import kinds
from dendrotune.neuron.kinds import Quantity
from dendrotune.neuron.parameters import ParameterSpace

System = Literal["chip", "cell"]
Basis = Literal["stated", "model", "recording", "chosen", "assumed"]
MV_PER_STEP = 0.2
"""An ADC step is roughly 2 mV on the chip, whose voltages are taken as ten times a cell's."""
COMPARTMENT_PF = 2.3
"""The chip's own membrane capacitor, at the code 63."""
UM_PER_COMPARTMENT = 100.0
CELL_UNITS: dict[Quantity, str] = {
    "leak": "nS",
    "coupling": "nS",
    "capacitance": "pF",
    "synapse": "ms",
    "weight": "",
    "voltage": "mV",
    "slope": "mV",
    "time": "ms",
    "adaptation": "nS",
    "jump": "pA",
    "factor": "",
}
"""A weight has no counterpart in the cell, and stays a code. An input's gain is a plain factor."""
MV_PER_STEP_OF_A_MODEL = 0.1
"""The chip's linear range then stands for 23 mV, about the way from a cell's rest to a spike."""
_BASES = {"model": "from the model", "recording": "from the recording"}


class Factor(NamedTuple):
    """One factor of a scaling, and what it rests on."""

    value: float
    basis: Basis


@dataclass(frozen=True)
class Scaling:
    """What one unit of the chip is in the cell."""

    ms_per_us: Factor
    mv_per_step: Factor
    compartment_pf: Factor
    """What a compartment with the capacitance 63, as an untuned one has it, stands for."""
    um_per_compartment: Factor
    firing: Scale | None = None
    """For a neuron that fires. It also says where the cell's rest lies on the chip."""

    @classmethod
    def of(
        cls,
        experiment: Experiment,
        settings: Sequence[int] | Ints | None = None,
        height: float | None = None,
    ) -> Self:
        """The scaling of an experiment, which holds for all its inputs.

        A model lends its pF to a neuron with these settings. A recording lends its mV to one whose
        EPSP at the input site has this `height`, in ADC steps.
        """
        target, neuron = experiment.target, experiment.neuron
        if target.aim.fires:
            scale = experiment.scale
            return cls(
                Factor(scale.ms_per_us, "stated" if target.speed_up else "chosen"),
                Factor(scale.mv_per_step, "stated" if target.mv_per_step else "chosen"),
                Factor(scale.compartment_pf, "stated" if target.compartment_pf else "chosen"),
                _stated(target.um_per_compartment) or _spacing(experiment),
                scale,
            )
        voltage, capacitance = Factor(MV_PER_STEP, "assumed"), Factor(COMPARTMENT_PF, "assumed")
        if isinstance(model := target.basis, CellModel):
            codes = neuron.space.untuned if settings is None else np.array(settings)
            on_chip = float(_capacitances(experiment, codes).sum())
            capacitance = Factor(sum(model.capacitance_pf) / on_chip, "model")
            voltage = Factor(MV_PER_STEP_OF_A_MODEL, "chosen")
        peaks, site = experiment.wanted.amplitudes, neuron.input_site
        if is_recording(experiment) and peaks is not None and height and height > 0:
            voltage = Factor(float(peaks[site, site] / height), "recording")
        is_timed = target.basis.speed_up(neuron) or any(
            each.time_unit == "ms" for each in target.features
        )
        pace: Basis = "chosen" if is_timed else "assumed"
        if target.speed_up:
            pace = "recording" if is_recording(experiment) else "stated"
        return cls(
            Factor(experiment.speed_up / 1000, pace),
            _stated(target.mv_per_step) or voltage,
            _stated(target.compartment_pf) or capacitance,
            _stated(target.um_per_compartment) or _spacing(experiment),
        )

    @property
    def factors(self) -> dict[str, Factor]:
        return {name: each for name, each in vars(self).items() if isinstance(each, Factor)}

    @property
    def statement(self) -> str:
        """Every factor in words, with what it rests on."""
        parts = (
            ("1 µs", self.ms_per_us, "ms"),
            ("1 ADC step", self.mv_per_step, "mV"),
            ("capacitance 63", self.compartment_pf, "pF"),
            ("1 compartment", self.um_per_compartment, "µm"),
        )
        words = [
            f"{_equation(chip, factor, cell)} ({_BASES.get(factor.basis, factor.basis)})"
            for chip, factor, cell in parts
            if self._is_shown(factor, cell)
        ]
        if scale := self.firing:
            words.append(f"rest at {scale.rest_steps:g} ADC steps = {scale.rest_mv:.3g} mV")
        return ", ".join(words)

    @property
    def brief(self) -> str:
        """The factors that a figure's caption needs. It marks only those that are assumed."""
        parts = (
            ("1 µs", self.ms_per_us, "ms"),
            ("1 step", self.mv_per_step, "mV"),
            ("1 compartment", self.um_per_compartment, "µm"),
        )
        return ", ".join(
            _equation(chip, factor, cell) + (" (assumed)" if factor.basis == "assumed" else "")
            for chip, factor, cell in parts
            if self._is_shown(factor, cell)
        )

    def _is_shown(self, factor: Factor, cell_unit: str) -> bool:
        """A link's length is left out where it is only a mean, or where nothing fades along it."""
        return cell_unit != "µm" or not (factor.basis == "model" or self.firing)

    def cell_values(
        self,
        experiment: Experiment,
        settings: Sequence[int] | Ints,
        time_constants: Sequence[float | None] | None = None,
        fitted: Sequence[float] | None = None,
    ) -> Floats:
        """Each parameter in its `CELL_UNITS`: as it was fitted, or else by its nominal curve.

        For a result, take `report.scaling.cell_values`.
        """
        space, codes = experiment.neuron.space, np.array(settings)
        if self.firing:
            return _firing_values(space, self.firing, space.values(codes), fitted)
        values, capacitances = space.values(codes), _capacitances(experiment, codes)
        if fitted is not None and (block := space.blocks.get(kinds.CAPACITANCE.name)):
            # Measurements tell only their ratios, so the total stays the nominal one.
            shares = np.array(fitted[block]) / sum(fitted[block])
            values[block] = capacitances = shares * capacitances.sum()
        ms, pf = self.ms_per_us.value, self.compartment_pf.value
        for index, each in enumerate(space.parameters):
            tau, nominal = time_constants[index] if time_constants else None, values[index]
            match each.kind.quantity:
                case "leak" | "coupling":
                    values[index] = (capacitances[each.site] / tau if tau else nominal) * pf / ms
                case "capacitance":
                    values[index] = nominal * pf
                case "synapse":
                    values[index] = (tau or 1 / nominal) * ms
        return values


class Unit(NamedTuple):
    """A unit in which values are shown."""

    name: str
    factor: float = 1.0
    """From the chip's unit to this one."""


@dataclass(frozen=True)
class Units:
    """The units in which something is shown."""

    system: System = "chip"
    time: Unit = Unit("µs")  # noqa: RUF009 - a tuple
    voltage: Unit = Unit("ADC steps")  # noqa: RUF009
    length: Unit = Unit("compartments")  # noqa: RUF009
    scaling: Scaling | None = None
    """None for the chip's units."""

    @classmethod
    def of(cls, experiment: Experiment, system: System, scaling: Scaling | None = None) -> Self:
        """The chip's or the cell's units. A dendrite that is given in µm is shown in µm in both."""
        if system == "chip":
            if isinstance(basis := experiment.target.basis, Dendrite):
                return cls(length=Unit("µm", basis.um_per_compartment))
            return cls()
        scaling = scaling or Scaling.of(experiment)
        return cls(
            system,
            Unit("ms", scaling.ms_per_us.value),
            Unit("mV", scaling.mv_per_step.value),
            Unit("µm", scaling.um_per_compartment.value),
            scaling,
        )

    def potential(self, steps: Floats) -> Floats:
        """Readings of a neuron that fires, which are not above rest, in the unit of voltage."""
        return self.scaling.firing.to_mv(steps) if self.scaling and self.scaling.firing else steps

    def instead_of(self, chip_unit: str) -> Unit:
        """The unit that is shown for one of the chip's. A relative unit stays what it is."""
        known = {"µs": self.time, "ADC steps": self.voltage, "compartments": self.length}
        return known.get(chip_unit, Unit(chip_unit))


def natural_system(experiment: Experiment) -> System:
    """The units in which its target was given."""
    is_model = isinstance(experiment.target.basis, CellModel)
    return "cell" if is_model or is_recording(experiment) else "chip"


def is_recording(experiment: Experiment) -> bool:
    """Whether the target is a recording of EPSPs, in mV."""
    target = experiment.target
    is_model = isinstance(target.basis, CellModel)
    return bool(target.traces and target.shape_only and target.speed_up) and not is_model


def with_one_scale(experiment: Experiment, height: float) -> Experiment:
    """The experiment for copies, which must share a voltage scale whatever each one measures.

    `height` is the EPSP that they are expected to have at the input site, in ADC steps.
    """
    voltage = Scaling.of(experiment, height=height).mv_per_step
    if voltage.basis != "recording":
        return experiment
    return experiment.edited({"target.mv_per_step": float(f"{voltage.value:.3g}")})


def _firing_values(
    space: ParameterSpace, scale: Scale, nominal: Floats, fitted: Sequence[float] | None
) -> Floats:
    """The parameters as AdEx names them, so that the onset is V_T and a jump is b.

    A neuron with half the capacitances and conductances, whose inputs are half as strong, is the
    same cell. So fitted ones are given for inputs of the nominal strength.
    """
    values = nominal if fitted is None else np.array(fitted)
    (cells,), found = space.compartments(values[None]), values.copy()
    ms, mv, pf = scale.ms_per_us, scale.mv_per_step, scale.compartment_pf
    if fitted is not None:
        gains = values[[each.kind in kinds.INPUT_GAINS[2:] for each in space.parameters]]
        pf /= float(np.exp(np.log(gains).mean()))
    for index, each in enumerate(space.parameters):
        value, cell = values[index], cells[each.site]
        if each.kind is kinds.ONSET:
            slope = cell["sharpness"]
            value += slope * np.log(cell["leak"] * slope / cell["exponential"])
        match each.kind.quantity:
            case "leak" | "coupling" | "adaptation":
                found[index] = value * pf / ms
            case "capacitance":
                found[index] = value * pf
            case "synapse":
                found[index] = ms / value if value else np.nan
            case "voltage":
                found[index] = scale.to_mv(value)
            case "slope":
                found[index] = value * mv
            case "time":
                found[index] = value * ms
            case "jump":
                found[index] = cell["adaptation_b"] * pf * mv / ms
            case "factor":
                found[index] = nominal[index]
    return found


def _equation(on_chip: str, factor: Factor, cell_unit: str) -> str:
    return f"{on_chip} = {factor.value:.3g} {cell_unit}"


def _stated(value: float | None) -> Factor | None:
    return None if value is None else Factor(value, "stated")


def _spacing(experiment: Experiment) -> Factor:
    """The mean length of a link, where the compartments' distances are known."""
    distances, links = experiment.neuron.distances_um, experiment.neuron.tree.links
    lengths = [abs(distances[a] - distances[b]) for a, b in links] if distances else []
    if any(lengths):
        return Factor(float(np.mean(lengths)), "model")
    return Factor(UM_PER_COMPARTMENT, "assumed")


def _capacitances(experiment: Experiment, settings: Ints) -> Floats:
    neuron = experiment.neuron
    return neuron.space.quantities(settings).get("capacitance", np.ones(neuron.compartments))
