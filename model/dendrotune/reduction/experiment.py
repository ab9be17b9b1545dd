"""The experiment that puts a passive model on the chip."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dendrotune.experiment import Experiment
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.hardware.routing import most_sources
from dendrotune.neuron.circuit import CIRCUITS, STEPS_PER_WEIGHT, USUAL_SIZE
from dendrotune.neuron.kinds import CAPACITANCE, KINDS, WEIGHT
from dendrotune.neuron.tree import Tree
from dendrotune.objectives.trace_terms import LINEAR_STEPS
from dendrotune.reduction.holding import hold, speed_up_for
from dendrotune.simulators import cable

_DIGITS = 5


def chip_experiment(
    parents: Sequence[int],
    capacitance_pf: Sequence[float],
    leak_ns: Sequence[float],
    coupling_ns: Sequence[float],
    tau_syn_ms: float,
    names: Sequence[str] | None = None,
    speed_up: float | None = None,
    input_site: int = 0,
    **model: Any,
) -> Experiment:
    """An experiment whose target is this passive model.

    It chooses each compartment's circuits, the speed-up, and sources enough for the largest
    compartment. `model` holds further keys of [target.model].
    """
    tree, values = Tree(tuple(parents)), (leak_ns, coupling_ns, capacitance_pf)
    leak, coupling, capacitance = map(np.array, values)
    system = cable.modes(tree, leak[None], coupling[None], capacitance[None])
    speed_up = speed_up or speed_up_for(max(1 / system.rates.min(), tau_syn_ms), tau_syn_ms)
    holding = hold(capacitance, leak, coupling, speed_up)
    faintest = cable.peaks(system, range(tree.size), tau_syn_ms).height[0].diagonal().min()
    steps = STEPS_PER_WEIGHT * WEIGHT.highest * faintest * holding.unit_pf * 1000 / speed_up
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
            "protocol": {"sources": min(math.ceil(LINEAR_STEPS / steps), most_sources(tree.size))},
            "target": {
                "objective": "traces",
                "speed_up": speed_up,
                "model": model | {"tau_syn_ms": tau_syn_ms},
            },
            "search": {"strategy": "guided"},
        }
    ).with_suggested(("neuron.tune", "target.objective", "search.strategy"))


def with_room_for_its_model(experiment: Experiment) -> Experiment:
    """Chooses circuits and sources for a model whose capacitances no pairs of circuits can span."""
    model, neuron = experiment.target.basis, experiment.neuron
    if not (isinstance(model, PassiveModel) and CAPACITANCE.name in neuron.tune):
        return experiment
    least, most = CAPACITANCE.curve(np.array([CAPACITANCE.lowest, CAPACITANCE.highest]))
    if max(model.capacitance_pf) / min(model.capacitance_pf) <= most / least:
        return experiment
    values = model.capacitance_pf, model.leak_ns, model.coupling_ns, np.min(model.tau_syn_ms)
    held = chip_experiment(neuron.tree.parents, *values, speed_up=experiment.speed_up)
    if sum(held.neuron.space.sizes) > CIRCUITS:
        return experiment
    keys = ["neuron.circuits", *["protocol.sources"] * (WEIGHT.name in neuron.tune)]
    return experiment.edited({key: held.value(key) for key in keys})


def rounded(values: Any) -> Any:
    """The values as nested lists, with as many digits as a file needs."""
    return np.vectorize(lambda x: float(f"{x:.{_DIGITS}g}"))(values).tolist()
