"""The range of passive models that the chip can hold, and the experiment that tunes one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.neuron import Protocol
from dendrotune.hardware.stimuli import most_sources
from dendrotune.neuron.circuit import CIRCUITS, STEPS_PER_WEIGHT, USUAL_SIZE
from dendrotune.neuron.kinds import (
    CAPACITANCE,
    COUPLING,
    KINDS,
    LEAK,
    SYNAPSE,
    WEIGHT,
    ParameterKind,
)
from dendrotune.neuron.tree import Tree
from dendrotune.objectives.trace_terms import FAINTEST, LINEAR_STEPS
from dendrotune.simulators import cable

LARGEST_SIZE = 24
_MISMATCH = 1.22
_SIZES = np.arange(USUAL_SIZE, LARGEST_SIZE + 1)
_SCALES = 200
_COST_OF_BEING_OUT = 400
"""In circuits, for each unit by which a log value lies outside of its range."""
_SLOWEST_US, _SLOWEST_AT_MOST_US, _QUICKEST_SYNAPSE_US = 20.0, 40.0, 1.3


def _ranges(kind: ParameterKind) -> Floats:
    """The least and the most that every circuit can set, as (mode, 2)."""
    ends = kind.curve(np.array([kind.lowest, kind.highest])) * [_MISMATCH, 1 / _MISMATCH]
    return np.outer(list(kind.modes.values()) or [1], ends)


PAIR_CAPACITANCE = np.array([0.25, _ranges(CAPACITANCE)[0, 1]])
"""Of two circuits."""
COUPLINGS = _ranges(COUPLING).ravel()[[0, -1]]
PAIR_LEAKS = _ranges(LEAK)
SYNAPSE_RATES = _ranges(SYNAPSE)[0] * [_MISMATCH, 1 / _MISMATCH]
"""Synapses differ about twice as much as conductances do."""


class Holding(NamedTuple):
    sizes: tuple[int, ...]
    """The circuits of each compartment."""
    unit_pf: float
    """What the chip's capacitance 1 stands for."""


def speed_up_for(slowest_ms: float, tau_syn_ms: float) -> float:
    """The speed-up that puts the slowest time constant in mid-range, if the synapse allows."""
    usual, least = (1000 * slowest_ms / us for us in (_SLOWEST_US, _SLOWEST_AT_MOST_US))
    return float(f"{np.clip(1000 * tau_syn_ms / _QUICKEST_SYNAPSE_US, least, usual):.2g}")


def hold(capacitance_pf: Floats, leak_ns: Floats, coupling_ns: Floats, speed_up: float) -> Holding:
    """The scale at which every value is within reach with the fewest circuits."""
    smallest = capacitance_pf.min()
    units = np.geomspace(smallest / (PAIR_CAPACITANCE[1] * LARGEST_SIZE), smallest / 0.1, _SCALES)
    per_ns = speed_up / 1000 / units[:, None]
    pairs = np.array(
        [[kind.scale(size) for size in _SIZES.tolist()] for kind in (CAPACITANCE, LEAK)]
    )
    capacitances = (capacitance_pf / units[:, None])[..., None] / pairs[0]
    leaks = (leak_ns * per_ns)[..., None] / pairs[1]
    outside = _outside(capacitances, PAIR_CAPACITANCE[None]) + _outside(leaks, PAIR_LEAKS)
    costs = _SIZES + _COST_OF_BEING_OUT * outside
    of_links = _COST_OF_BEING_OUT * _outside(coupling_ns * per_ns, COUPLINGS[None]).sum(axis=1)
    totals = costs.min(axis=2).sum(axis=1) + of_links
    # Among equals, the one in the middle leaves room on both sides.
    equals = np.flatnonzero(totals <= totals.min() + 1e-9)
    best = equals[len(equals) // 2]
    return Holding(tuple(_SIZES[costs[best].argmin(axis=1)].tolist()), float(units[best]))


def _outside(values: Floats, ranges: Floats) -> Floats:
    nearest = values[..., None].clip(ranges[:, 0], ranges[:, 1])
    return np.asarray(np.abs(np.log(values[..., None] / nearest)).min(axis=-1))


_DIGITS = 5
_CLEAR_STEPS = 10.0


def chip_experiment(
    parents: Sequence[int],
    capacitance_pf: Sequence[float],
    leak_ns: Sequence[float],
    coupling_ns: Sequence[float],
    tau_syn_ms: float | Sequence[float],
    names: Sequence[str] | None = None,
    speed_up: float | None = None,
    input_site: int = 0,
    holding: Holding | None = None,
    **model: Any,
) -> Experiment:
    """An experiment whose target is this passive model.

    It chooses each compartment's circuits, the speed-up, and sources enough for the largest
    compartment. `model` holds further keys of [target.model].
    """
    tree, values = Tree(tuple(parents)), (leak_ns, coupling_ns, capacitance_pf)
    leak, coupling, capacitance = map(np.array, values)
    system = cable.modes(tree, leak[None], coupling[None], capacitance[None])
    taus = np.broadcast_to(np.array(tau_syn_ms, dtype=float), (1, tree.size))
    speed_up = speed_up or speed_up_for(max(1 / system.rates.min(), taus.max()), taus.min())
    holding = holding or hold(capacitance, leak, coupling, speed_up)
    sites = list(model.get("sites") or range(tree.size))
    heights = cable.peaks(system, range(tree.size), taus).height[0][np.ix_(sites, sites)]
    heights *= STEPS_PER_WEIGHT * WEIGHT.highest * holding.unit_pf * 1000 / speed_up
    keys = ("leak_ns", "coupling_ns", "capacitance_pf")
    model |= {key: rounded(each) for key, each in zip(keys, values, strict=True)}
    return Experiment.parse(
        {
            "neuron": {
                "parents": None if tree.is_chain else tree.parents,
                "compartments": tree.size,
                "circuits": holding.sizes if max(holding.sizes) > USUAL_SIZE else None,
                "names": names,
                "input_site": input_site,
                "tune": list(KINDS),
            },
            "protocol": _protocol(heights, most_sources(tree.size)),
            "target": {
                "objective": "traces",
                "speed_up": speed_up,
                "model": model | {"tau_syn_ms": tau_syn_ms},
            },
            "search": {"strategy": "guided"},
        }
    ).with_suggested(("neuron.tune", "target.objective", "search.strategy"))


def _protocol(steps: Floats, most: int) -> dict[str, int]:
    """Enough sources for EPSPs of these steps per source, and more spikes if they stay faint."""
    own = steps.diagonal()
    sources = min(math.ceil(LINEAR_STEPS / own.min()), most)
    heights = (steps / own).clip(FAINTEST) * np.minimum(sources * own, LINEAR_STEPS)
    faintness = np.mean((_CLEAR_STEPS / heights) ** 2)
    return {"sources": sources, "spikes": Protocol().spikes * min(math.ceil(faintness), 4)}


def with_room_for_its_model(experiment: Experiment) -> Experiment:
    """Chooses circuits and sources for a model whose capacitances no pairs of circuits can span."""
    model, neuron = experiment.target.basis, experiment.neuron
    if not (isinstance(model, CellModel) and CAPACITANCE.name in neuron.tune):
        return experiment
    least, most = CAPACITANCE.curve(np.array([CAPACITANCE.lowest, CAPACITANCE.highest]))
    if max(model.capacitance_pf) / min(model.capacitance_pf) <= most / least:
        return experiment
    values = model.capacitance_pf, model.leak_ns, model.coupling_ns, model.tau_syn_ms
    held = chip_experiment(neuron.tree.parents, *values, speed_up=experiment.speed_up)
    if sum(held.neuron.space.sizes) > CIRCUITS:
        return experiment
    keys = ["neuron.circuits", *["protocol.sources"] * (WEIGHT.name in neuron.tune)]
    return experiment.edited({key: held.value(key) for key in keys})


def rounded(values: Any) -> Any:
    """The values as nested lists, with as many digits as a file needs."""
    return np.vectorize(lambda x: float(f"{x:.{_DIGITS}g}"))(values).tolist()
