"""What a target that fires has beside its model: the user's own sweeps, and the neuron's scale."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment.assays import Assay
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.fields import Section, setting
from dendrotune.limits import DAC_MAX
from dendrotune.neuron import kinds
from dendrotune.neuron.circuit import STEPS_PER_CURRENT_CODE, STEPS_PER_WEIGHT
from dendrotune.neuron.compartments import Compartments
from dendrotune.neuron.parameters import Parameter, ParameterSpace
from dendrotune.neuron.tree import Tree

LOWEST_STEPS, HIGHEST_STEPS = 200.0, 680.0
"""The chip's membrane should stay between these."""
SHORTEST_RESET_US = 1.024
"""The reset is a conductance, which needs this long to pull the voltage down.
It then gets only part of the way, for which a lower potential makes up."""
LONGEST_RUN_US = 10_000.0
_LONGEST_STEP_US = 6000.0
"""A step of current shares its run with a barrage."""
_SLOPES_TO_THE_COMPARATOR = 6.0
"""From there, the exponential needs only a 400th of the membrane's time constant to its peak."""
_AROUND_THE_RHEOBASE = (0.8, 1.3, 2.0)
_ROOM = np.log(2.2)
"""A real chip may be this far from the nominal one."""
_FEWEST_TRIALS = 10
_FINE_CODE = 40
"""Below it, one code is a coarse step of a quantity that has no floor."""
_STEPS_TO_THE_THRESHOLD = 170.0
"""With fewer, noise matters more; with more, the leak saturates."""
_SPEED_UPS = (100, 130, 160, 200, 250, 320, 400, 500, 650, 800, 1000, 1300, 1600, 2000, 2500, 3200)


class Sweep(Section):
    """How the user's cell fired for one step of current."""

    pa: float = setting(..., "Current", "The step's size.", unit="pA", ge=-1e6, le=1e6)
    count: float = setting(..., "Spikes", "During the step.", ge=0, le=1e5)
    spikes_ms: tuple[float, ...] | None = setting(
        None, "Spike times", "From the step's start, if they were recorded.", unit="ms"
    )
    voltage_mv: tuple[float, ...] = setting(
        (), "Voltage", "Evenly spaced over the step. It is only shown.", unit="mV"
    )
    held_out: bool = setting(False, "Held out", "Whether the model was fitted without it.")

    @model_validator(mode="before")
    @classmethod
    def _silent(cls, data: Any) -> Any:
        """A file leaves out an empty list, and a recorded sweep without spikes has one."""
        is_silent = isinstance(data, dict) and data.get("voltage_mv") and not data.get("count")
        return {"spikes_ms": ()} | data if is_silent else data

    @property
    def is_judged(self) -> bool:
        """Any model is silent at the other steps, so they would flatter an error."""
        return self.pa > 0 or self.count > 0


class Scale(Section):
    """What the chip's units are in the cell, for a neuron that fires."""

    speed_up: Annotated[float, Field(ge=1, le=1e6)]
    mv_per_step: Annotated[float, Field(gt=0, le=1e6)]
    compartment_pf: Annotated[float, Field(gt=0, le=1e7, description="Of the capacitance 63.")]
    rest_steps: Annotated[
        float, Field(ge=-1e5, le=1e5, description="The reading at the model's rest.")
    ]
    rest_mv: float

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not np.isfinite(self.pa_per_weight):
            raise InputError("is out of all proportion")
        return self

    @property
    def ms_per_us(self) -> float:
        return self.speed_up / 1000

    @property
    def pa_per_weight(self) -> float:
        """The first current of one unit of weight on the nominal chip."""
        return STEPS_PER_WEIGHT * self._pa

    @property
    def pa_per_code(self) -> float:
        """The same for a current source."""
        return STEPS_PER_CURRENT_CODE * self._pa

    @property
    def _pa(self) -> float:
        return self.compartment_pf * self.mv_per_step / self.ms_per_us

    def to_steps(self, mv: Floats) -> Floats:
        return self.rest_steps + (mv - self.rest_mv) / self.mv_per_step

    def to_mv(self, steps: Floats) -> Floats:
        return self.rest_mv + (steps - self.rest_steps) * self.mv_per_step

    def on_chip(self, in_cell: Compartments) -> Compartments:
        """A model in the chip's units, driven by nominal weights and codes."""
        found = in_cell.copy()
        for name, factor in self._factors.items():
            found[name] *= factor
        for name in ("rest", "threshold", "reset", "onset"):
            found[name] = self.to_steps(found[name])
        found["excitation_gain"] = found["inhibition_gain"] = STEPS_PER_WEIGHT
        found["source_gain"] = found["sink_gain"] = STEPS_PER_CURRENT_CODE
        return found

    @property
    def _factors(self) -> dict[str, float]:
        ms, pf = self.ms_per_us, self.compartment_pf
        groups = {
            ("leak", "coupling", "adaptation_a"): ms / pf,
            ("synapse", "inhibition", "adaptation_rate"): ms,
            ("refractory", "holdoff"): 1 / ms,
            ("exponential", "adaptation_b"): 1 / self._pa,
            ("capacitance",): 1 / pf,
            ("sharpness",): 1 / self.mv_per_step,
        }
        return {name: factor for names, factor in groups.items() for name in names}


def wanted_values(space: ParameterSpace, model: Compartments) -> Floats:
    """For each parameter, the value that is nearest to a model in the chip's units."""
    found = model.copy()
    is_smooth, slope = found["exponential"] > 0, found["sharpness"]
    comparator = np.minimum(found["onset"] + _SLOPES_TO_THE_COMPARATOR * slope, HIGHEST_STEPS + 40)
    comparator = np.minimum(np.maximum(comparator, found["reset"] + 2 * slope), found["threshold"])
    found["threshold"] = np.where(is_smooth, comparator, found["threshold"])
    found["onset"] += slope * np.log(kinds.EXPONENTIAL_CURRENT / found["exponential"].clip(1e-9))
    found["refractory"] = found["refractory"].clip(SHORTEST_RESET_US)
    found["adaptation_b"] /= found["adaptation_rate"].clip(1e-9)

    def value(each: Parameter) -> float:
        if each.kind.quantity in ("factor", "weight"):
            return float(each.kind.curve.middle)
        name = "adaptation_rate" if each.kind is kinds.ADAPTATION_TAU else each.kind.name
        return float(found[name][each.site])

    return np.array([value(each) for each in space.parameters])


def rheobase_pa(model: CellModel, tree: Tree, site: int) -> float:
    """Roughly the least steady current into that compartment with which the model fires."""
    resistances, needs = model.resistances(tree), []
    for each in model.firing:
        way = max(each.threshold_mv - each.slope_mv - model.rest_mv, 3.0)
        adapted = max(1 + each.a_ns * resistances[each.compartment, each.compartment], 0.5)
        needs.append(way * min(adapted, 2.0) / resistances[each.compartment, site])
    return float(min(needs))


def steps_around_the_rheobase(model: CellModel, tree: Tree, site: int) -> tuple[float, ...]:
    rheobase = rheobase_pa(model, tree, site)
    return tuple(float(f"{share * rheobase:.2g}") for share in _AROUND_THE_RHEOBASE)


def least_speed_up(step_ms: float, assays: Sequence[Assay]) -> int:
    """With less, a step of current or a few trials are too long for a hardware run."""
    trials = (_FEWEST_TRIALS * (x.longest_delay_ms + x.recovery_ms) for x in assays)
    return math.ceil(1000 * max([step_ms, *trials]) / _LONGEST_STEP_US)


def chosen_scale(
    model: CellModel,
    space: ParameterSpace,
    steps_pa: Sequence[float],
    step_ms: float,
    stated: tuple[float | None, float | None, float | None],
    assays: Sequence[Assay],
    sources: int,
) -> Scale:
    """The scale that leaves every parameter most room on the nominal chip.

    `stated` has the speed-up, the mV of a step and the pF of a compartment, where they are fixed.
    """
    rest = model.rest_mv
    lowest = min(rest - 8, *(x.reset_mv for x in model.firing))
    highest = max(
        rest + 8, *(max(x.reset_mv, x.threshold_mv + 5 * x.slope_mv) for x in model.firing)
    )
    gap = max(max(x.threshold_mv for x in model.firing) - rest, 15)
    fitting = (highest - lowest) / (HIGHEST_STEPS - LOWEST_STEPS)
    mean_pf = np.exp(np.log(np.array(model.capacitance_pf) / space.sizes * 2).mean())
    usual = (
        np.array(_SPEED_UPS, dtype=float),
        np.maximum(fitting * np.geomspace(1, 2.5, 9), 0.05),
        mean_pf * np.geomspace(0.25, 8, 31),
    )
    axes = [_two_digits(own) if x is None else [x] for x, own in zip(stated, usual, strict=True)]
    speed_up, mv, pf = (x.ravel() for x in np.meshgrid(*axes))
    ms = speed_up / 1000

    # Each wanted value is that of the unit scale, times powers of the three factors.
    unit = Scale(speed_up=1000, mv_per_step=1, compartment_pf=1, rest_steps=0, rest_mv=rest)
    in_cell = model.compartments()
    values = wanted_values(space, unit.on_chip(in_cell))
    factors = {"leak": ms / pf, "coupling": ms / pf, "adaptation": ms / pf, "capacitance": 1 / pf}
    factors |= {"synapse": ms, "slope": 1 / mv, "jump": 1 / (mv * pf), "time": 1 / ms}
    cost = 0.5 * np.log(mv * _STEPS_TO_THE_THRESHOLD / gap) ** 2 + 0.03 * np.log(ms) ** 2
    for each, value in zip(space.parameters, values, strict=True):
        if each.kind.quantity in factors and value and each.upper:
            is_free = each.kind in space.automatic
            modes = each.kind.modes.values() if is_free else [each.kind.modes.get(each.mode, 1)]
            scaled = abs(value) * factors[each.kind.quantity] / each.scale
            cost += np.min([lack_of_room(each, scaled / gain) for gain in modes], axis=0)
    codes = max(map(abs, steps_pa)) * ms / (pf * mv * STEPS_PER_CURRENT_CODE)
    cost += _penalty(np.log(DAC_MAX / codes.clip(1e-9)))
    for firing in model.firing:
        # A reset that takes longer than the model's is made up for only in part.
        cost += 0.8 * (SHORTEST_RESET_US * ms - firing.refractory_ms).clip(0) ** 2
    for assay in assays:
        weights = assay.strongest_pa.max() * ms / (pf * mv * STEPS_PER_WEIGHT)
        cost += _penalty(np.log(sources * kinds.WEIGHT.highest / weights) + 0.2)
    cost += 100 * (speed_up < least_speed_up(step_ms, assays))
    best = int(cost.argmin())
    middle = (HIGHEST_STEPS + LOWEST_STEPS) / 2
    return Scale(
        speed_up=speed_up[best],
        mv_per_step=mv[best],
        compartment_pf=pf[best],
        rest_steps=round(middle + (rest - (highest + lowest) / 2) / mv[best]),
        rest_mv=rest,
    )


def chosen_modes(space: ParameterSpace, values: Floats) -> dict[str, str]:
    """For `Neuron.modes`: those in which the automatic parameters have most room."""
    places = np.zeros(len(space), dtype=np.int64)
    for index, each in enumerate(space.parameters):
        if each.kind in space.automatic:
            gains = np.array(list(each.kind.modes.values()))
            places[index] = lack_of_room(each, values[index] / each.scale / gains).argmin()
    return space.chosen_modes(places)


def lack_of_room(parameter: Parameter, value: Floats) -> Floats:
    """A penalty for values near the ends of a parameter's range, or beyond."""
    kind = parameter.kind
    if kind.quantity == "time":
        return _penalty(np.log(kind.curve(np.array(parameter.upper)) / value) + _ROOM - 0.1)
    low, high = np.sort(kind.curve(np.abs([max(parameter.lower, 1), parameter.upper])))
    # An adaptation too weak for the least code is as good as none.
    is_optional = kind.quantity in ("adaptation", "jump")
    room = np.minimum(np.inf if is_optional else np.log(value / low), np.log(high / value))
    if kind.quantity in ("capacitance", "slope"):
        room = room + _ROOM - 0.3  # The first varies little, and the second matters little.
    coarse = 0 if kind.curve.floor else np.log(_FINE_CODE / kind.curve.code_for(value)).clip(0)
    return np.asarray(_penalty(room) + 0.1 * np.minimum(coarse, 1.5) ** 2)


def _penalty(room: Floats) -> Floats:
    return np.asarray((_ROOM - room).clip(0) ** 2 + 4 * (-room).clip(0))


def _two_digits(values: Floats) -> list[float]:
    return [float(f"{x:.2g}") for x in values]
