"""What an active dendrite should do, and the model that does it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from dendrotune.errors import InputError
from dendrotune.experiment.assays import Assay
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.fields import Section, setting
from dendrotune.neuron.tree import Tree

_Site = Annotated[int, Field(ge=0)]
_Size = Annotated[float, Field(ge=0.01, le=1e6)]
_CLOSE = 0.01
_ROUNDS = 12
_HOLDOFF_MARGIN = 1.5
"""The chip may fall more slowly than the model, and a neighbour's spike may come at any time."""
_STRONG = 1.5
"""An input of so many thresholds must make a single plateau."""
_USUAL_THRESHOLD_PA = 570.0
OF_A_PLATEAU = ("height_mv", "duration_ms")


class Behaviour(Section):
    """What a dendrite should compute. Whatever is left out is as in the model."""

    compartment: _Site | None = setting(
        None, "Compartment", "The one that makes the plateau; by default the first that does."
    )
    inputs: tuple[_Site, _Site] | None = setting(
        None,
        "Pair into",
        "The compartments of a pair's first and second input; by default that one.",
    )
    inputs_pa: tuple[_Size, _Size] | None = setting(
        None, "Pair's sizes", "By default, each is 70 % of what would do alone.", unit="pA"
    )
    threshold_pa: _Size | None = setting(
        None, "Threshold", "The least single input that makes a plateau.", unit="pA"
    )
    height_mv: float | None = setting(
        None, "Height", "The plateau's, above rest.", unit="mV", ge=2, le=150
    )
    duration_ms: float | None = setting(
        None,
        "Duration",
        "From the plateau's start until half its height.",
        unit="ms",
        ge=2,
        le=1000,
    )
    window_ms: float | None = setting(
        None, "Window", "The span of delays at which the pair makes one.", unit="ms", ge=0.5, le=500
    )
    somatic_spikes: int | None = setting(
        None, "Somatic spikes", "For the pair in the middle of its window.", ge=0, le=50
    )
    veto_pa: _Size | None = setting(
        None, "Veto", "The least inhibition that stops that pair's plateau.", unit="pA"
    )

    def usual_model(self) -> dict[str, Any]:
        """A soma and a dendrite to begin with, for those who bring no model."""
        size, height = (self.threshold_pa or _USUAL_THRESHOLD_PA) / _USUAL_THRESHOLD_PA, 40.0
        size *= height / (height := self.height_mv or height)
        soma = {"threshold_mv": -70 + 0.3 * height, "reset_mv": -70 + 0.1 * height}
        plateau = {"threshold_mv": -70 + 0.5 * height, "reset_mv": -70 + height}
        return {
            "capacitance_pf": [_rounded(100 * size), _rounded(60 * size)],
            "leak_ns": [_rounded(10 * size), _rounded(6 * size)],
            "coupling_ns": [_rounded(10 * size)],
            "tau_syn_ms": 5,
            "tau_inh_ms": 8,
            "firing": [
                {"compartment": 0, "refractory_ms": 3} | soma,
                {"compartment": 1, "refractory_ms": 30} | plateau,
            ],
        }


@lru_cache(maxsize=16)
def assays(model: CellModel, tree: Tree, behaviour: Behaviour | None) -> tuple[Assay, ...]:
    """One for each plateau. That of a stated behaviour comes first, and may be of a fast spike."""
    sites = [x.compartment for x in model.firing if x.is_plateau]
    found = {site: Assay(model, tree, site, (site, site)) for site in sites}
    if behaviour is None:
        return tuple(found.values())
    fire = model.parts["threshold"]
    site = (*sites, fire[-1])[0] if behaviour.compartment is None else behaviour.compartment
    if site not in fire:
        raise InputError("needs a table [[target.model.firing]]", "target.behaviour.compartment")
    if max(inputs := behaviour.inputs or (site, site)) >= tree.size:
        raise InputError(f"must be at most {tree.size - 1}", "target.behaviour.inputs")
    found.pop(site, None)
    return Assay(model, tree, site, inputs, behaviour.inputs_pa), *found.values()


@lru_cache(maxsize=16)
def behaving(model: CellModel, tree: Tree, behaviour: Behaviour | None) -> CellModel:
    """The model with hold-offs that end its plateaus, and changed to have that behaviour."""
    may_lengthen = {x.compartment for x in model.firing if not x.holdoff_ms}
    for _ in range(_ROUNDS):
        for each in assays(model, tree, behaviour):
            model = _with_holdoff(replace(each, model=model), each.site in may_lengthen)
        misses = [*_misses(assays(model, tree, behaviour)[0], behaviour)] if behaviour else []
        if not misses:
            for each in assays(model, tree, behaviour):
                _check_that_it_ends(each)
            return model
        may_lengthen = set(model.parts["threshold"])
        for key, wanted in misses:
            model = _CHANGES[key](assays(model, tree, behaviour)[0], wanted)
    key, wanted = misses[-1]
    raise _out_of_reach(key, wanted, getattr(assays(model, tree, behaviour)[0], key))


def _misses(assay: Assay, behaviour: Behaviour) -> Iterator[tuple[str, float]]:
    for key in _CHANGES:
        if (wanted := getattr(behaviour, key)) is None:
            continue
        if key in OF_A_PLATEAU and not assay.firing.is_plateau:
            reason = (
                f"is that of a plateau, but compartment {assay.site} resets below its threshold"
            )
            raise InputError(reason, f"target.behaviour.{key}")
        if abs(getattr(assay, key) - wanted) > _CLOSE * wanted:
            yield key, wanted
            if key == "threshold_pa":
                return  # A stated pair may make no plateau until then.


def _out_of_reach(key: str, wanted: float, found: float) -> InputError:
    return InputError(
        f"this model cannot have {wanted:g} beside the rest of the behaviour; it came to "
        f"{found:.3g}. Change that value, or the model",
        f"target.behaviour.{key}",
    )


def _with_holdoff(assay: Assay, may_lengthen: bool) -> CellModel:
    """Until a hold-off ends, the voltage must have fallen below the threshold."""
    model, site, stated = assay.model, assay.site, assay.firing.holdoff_ms
    if not assay.firing.is_plateau:
        return model
    holdoffs = np.geomspace(0.01, 8, 64) * model.slowest_ms(assay.tree)
    cells = np.tile(model.compartments(), (len(holdoffs), 1))
    cells["holdoff"][:, site] = holdoffs
    counts = assay.counts([assay.single(_STRONG * assay.threshold_pa)] * len(cells), cells, 4)
    if counts[-1, site] > 1:
        reason = f"the plateau of compartment {site} starts again, however long its hold-off is"
        raise InputError(reason, "target.model")
    least = float(holdoffs[np.flatnonzero(counts[:, site] > 1).max(initial=-1) + 1])
    if may_lengthen and stated < 1.2 * least:
        safe = max(_HOLDOFF_MARGIN * least, model.slowest_ms(assay.tree))
        return _with_firing(model, site, holdoff_ms=float(f"{safe:.2g}"))
    if stated < least:
        raise InputError(
            f"must be at least {least:.2g}, or the plateau of compartment {site} starts again by "
            "itself. With 0, a safe one is chosen",
            "target.model.firing.holdoff_ms",
        )
    return model


def _check_that_it_ends(assay: Assay) -> None:
    soon, late = (assay.counts([assay.pair(assay.middle_ms)], recoveries=x) for x in (3, 6))
    if (late > soon).any():
        raise InputError(
            f"once compartment {assay.site} has fired, the neuron never comes to rest. It needs "
            "longer hold-offs, weaker couplings or adaptation",
            "target.model",
        )


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _with_firing(model: CellModel, site: int, **values: float) -> CellModel:
    values = {key: _rounded(x) for key, x in values.items()}
    tables = (x.model_copy(update=values) if x.compartment == site else x for x in model.firing)
    return model.model_copy(update={"firing": tuple(tables)})


def _with_slower(model: CellModel, factor: float, *keys: str) -> CellModel:
    def scaled(value: float | tuple[float, ...]) -> float | tuple[float, ...]:
        is_list = isinstance(value, tuple)
        found = tuple(_rounded(factor * x) for x in np.atleast_1d(value))
        return found if is_list else found[0]

    return model.model_copy(update={x: scaled(getattr(model, x) or model.tau_syn_ms) for x in keys})


def _for_the_height(assay: Assay, wanted: float) -> CellModel:
    if (reset := assay.model.rest_mv + wanted) < assay.firing.peak_mv:
        least = assay.firing.peak_mv - assay.model.rest_mv
        reason = f"must be above the threshold, which is {least:.3g} mV from rest"
        raise InputError(reason, "target.behaviour.height_mv")
    return _with_firing(assay.model, assay.site, reset_mv=reset)


def _for_the_threshold(assay: Assay, wanted: float) -> CellModel:
    own, rest = assay.firing, assay.model.rest_mv
    threshold = rest + (own.threshold_mv - rest) * wanted / assay.threshold_pa
    if own.model_copy(update={"threshold_mv": threshold}).is_plateau != own.is_plateau:
        raise _out_of_reach("threshold_pa", wanted, assay.threshold_pa)
    return _with_firing(assay.model, assay.site, threshold_mv=threshold)


def _for_the_window(assay: Assay, wanted: float) -> CellModel:
    """With all its time constants scaled alike, the neuron keeps its threshold."""
    keys = "capacitance_pf", "tau_syn_ms", "tau_inh_ms"
    return _with_slower(assay.model, wanted / assay.window_ms, *keys)


def _for_the_duration(assay: Assay, wanted: float) -> CellModel:
    if (held := assay.firing.refractory_ms + wanted - assay.duration_ms) < 1:
        reason = (
            f"must be at least {wanted - held + 1:.3g}, since the voltage takes a while to fall"
        )
        raise InputError(reason, "target.behaviour.duration_ms")
    return _with_firing(assay.model, assay.site, refractory_ms=held)


def _for_the_veto(assay: Assay, wanted: float) -> CellModel:
    """Inhibition that lasts longer need not be as strong."""
    model, (low, high) = assay.model, np.log([0.1, 10]) + np.log(np.mean(assay.model.tau_syn_ms))
    present = np.log(np.mean(model.tau_inh_ms or model.tau_syn_ms))
    for _ in range(9):
        model = _with_slower(
            assay.model, np.exp((middle := (low + high) / 2) - present), "tau_inh_ms"
        )
        is_too_weak = replace(assay, model=model).veto_pa > wanted
        low, high = (middle, high) if is_too_weak else (low, middle)
    if abs((found := replace(assay, model=model).veto_pa) - wanted) > _CLOSE * wanted:
        raise _out_of_reach("veto_pa", wanted, found)
    return model


def _for_the_spikes(assay: Assay, wanted: float) -> CellModel:
    """Of the somatic thresholds that give that count, it takes the middle one."""
    if (site := assay.soma) is None:
        reason = "needs a table [[target.model.firing]] for the soma, compartment 0"
        raise InputError(reason, "target.behaviour.somatic_spikes")
    model, soma = assay.model, next(x for x in assay.model.firing if x.compartment == site)
    shifts = (soma.threshold_mv - model.rest_mv) * (np.geomspace(0.3, 3, 128) - 1)
    cells = np.tile(model.compartments(), (len(shifts), 1))
    for name in ("threshold", "onset", "reset"):
        cells[name][:, site] += shifts
    counts = assay.counts([assay.pair(assay.middle_ms)] * len(cells), cells)[:, site]
    if not len(fitting := shifts[counts == wanted]):
        raise _out_of_reach("somatic_spikes", wanted, counts[np.abs(counts - wanted).argmin()])
    shift = fitting[len(fitting) // 2 if wanted else min(8, len(fitting) - 1)]
    return _with_firing(
        model, site, threshold_mv=soma.threshold_mv + shift, reset_mv=soma.reset_mv + shift
    )


_CHANGES: dict[str, Callable[[Assay, float], CellModel]] = {
    "threshold_pa": _for_the_threshold,
    "height_mv": _for_the_height,
    "window_ms": _for_the_window,
    "duration_ms": _for_the_duration,
    "veto_pa": _for_the_veto,
    "somatic_spikes": _for_the_spikes,
}
"""For each key that both a behaviour and an assay have, the model that comes nearer to it."""
