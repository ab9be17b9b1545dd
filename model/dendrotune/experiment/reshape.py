"""Edits of a neuron's shape. Whatever belongs to a compartment follows it to its new number."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, to_table
from dendrotune.errors import InputError
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.neuron import Neuron
from dendrotune.experiment.sources import Amplitudes
from dendrotune.experiment.whole import Experiment
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.kinds import KINDS
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree

_FIELD = "neuron.compartments"


def with_compartment_after(experiment: Experiment, compartment: int) -> Experiment:
    """Inserts number `compartment + 1`, which takes over that compartment's children."""
    order, parents = _shape(experiment)
    new = len(order)
    order.insert(compartment + 1, new)
    moved = {child: new if parent == compartment else parent for child, parent in parents.items()}
    return _reshaped(experiment, order, moved | {new: compartment})


def with_branch(experiment: Experiment, compartment: int) -> Experiment:
    """Adds a child to a compartment. It gets the highest number."""
    order, parents = _shape(experiment)
    return _reshaped(experiment, [*order, len(order)], parents | {len(order): compartment})


def without_compartment(experiment: Experiment, compartment: int) -> Experiment:
    order, parents = _shape(experiment)
    _remove(order, parents, compartment)
    return _reshaped(experiment, order, parents)


def with_size(experiment: Experiment, compartments: int) -> Experiment:
    """Grows or shrinks the neuron at its highest numbers."""
    _check_size(compartments)
    order, parents = _shape(experiment)
    while len(order) > compartments:
        _remove(order, parents, order[-1])
    for new in range(len(order), compartments):
        parents[new] = order[-1]
        order.append(new)
    return _reshaped(experiment, order, parents)


def with_tuned(experiment: Experiment, kinds: Sequence[str]) -> Experiment:
    """Sets the tuned kinds, and drops whatever names a parameter that is gone."""
    neuron, reference = experiment.neuron, experiment.target.reference
    if not kinds:
        raise InputError("a search needs at least one kind of parameter", "neuron.tune")
    tuned = Neuron.parse_under("neuron", {"tune": tuple(kinds)})
    assert tuned is not None
    space = ParameterSpace(neuron.tree, tuned.tune, sizes=neuron.circuits, parts=neuron.parts)
    changes: dict[str, Any] = {
        "neuron.tune": tuned.tune,
        "neuron.ranges": {name: x for name, x in neuron.ranges.items() if name in space.names},
        "search.start": (),
    }
    if reference and len(reference) > 2:
        before = dict(
            zip(neuron.space.names, neuron.space.settings(reference).tolist(), strict=True)
        )
        changes["target.reference"] = [before.get(x.name, x.kind.untuned) for x in space.parameters]
    if set(tuned.tune) == set(neuron.tune):
        return experiment.with_suggested(experiment.suggested - {"neuron.tune"})
    return experiment.edited(changes)


def suited_to_copies(experiment: Experiment, copies: int) -> Experiment:
    """Tunes all kinds for several copies, unless the experiment states its own.

    Leaks and couplings alone cannot undo the differences between the gains of circuits.
    """
    is_stated = "tune" in experiment.neuron.model_fields_set
    if copies < 2 or is_stated or experiment.target.aim.fires:
        return experiment
    return with_tuned(experiment, tuple(KINDS))


def plausible_model(tree: Tree) -> CellModel:
    """A passive dendrite that tapers from its root, with a membrane time constant of 20 ms."""
    depths = tree.distances(0)
    sizes = 1 - 0.6 * depths / max(1, depths.max())
    return CellModel(
        capacitance_pf=tuple((20 * sizes).round(2).tolist()),
        leak_ns=tuple(sizes.round(3).tolist()),
        coupling_ns=tuple((6 * sizes[1:]).round(2).tolist()),
        tau_syn_ms=4,
    )


def _carried(model: CellModel, order: Sequence[int], parents: dict[int, int]) -> dict[str, Any]:
    """The model's keys for the new shape. A new compartment is like the one it grew from.

    It does not fire, though. The first link of a neuron is as strong as its leak.
    """

    def origin(compartment: int) -> int:
        return compartment if compartment < len(model.leak_ns) else origin(parents[compartment])

    like = [origin(each) for each in order]

    def each_or_all(tau: float | tuple[float, ...] | None) -> float | list[float] | None:
        return [tau[each] for each in like] if isinstance(tau, tuple) else tau

    couplings = model.coupling_ns or model.leak_ns
    firing = [
        each.model_dump() | {"compartment": order.index(each.compartment)}
        for each in model.firing
        if each.compartment in order
    ]
    return {
        "capacitance_pf": [model.capacitance_pf[each] for each in like],
        "leak_ns": [model.leak_ns[each] for each in like],
        "coupling_ns": [couplings[max(each - 1, 0)] for each in like[1:]],
        "tau_syn_ms": each_or_all(model.tau_syn_ms),
        "tau_inh_ms": each_or_all(model.tau_inh_ms),
        "rest_mv": model.rest_mv,
        "firing": firing,
        "inputs": [k for k, each in enumerate(order) if each in (model.inputs or ())] or None,
        "sites": [k for k, each in enumerate(order) if each in (model.sites or ())] or None,
    }


def _shape(experiment: Experiment) -> tuple[list[int], dict[int, int]]:
    tree = experiment.neuron.tree
    return list(range(tree.size)), dict(tree.links)


def _remove(order: list[int], parents: dict[int, int], compartment: int) -> None:
    """Takes a compartment out. Its children go to its parent; the root's go to the first one."""
    children = [child for child, parent in parents.items() if parent == compartment]
    order.remove(compartment)
    if compartment in parents:
        heir = parents.pop(compartment)
    else:
        heir = children.pop(0)
        del parents[heir]
        order.insert(0, order.pop(order.index(heir)))
    parents.update(dict.fromkeys(children, heir))


def _check_size(compartments: int) -> None:
    if not 1 <= compartments <= limits.COMPARTMENTS:
        raise InputError(f"a neuron has 1 to {limits.COMPARTMENTS} compartments", _FIELD)


def _reshaped(experiment: Experiment, order: Sequence[int], parents: dict[int, int]) -> Experiment:
    """Gives the experiment a new shape.

    `order` lists the old number of each compartment; a new one has a number beyond the old.
    """
    _check_size(len(order))
    neuron, reference = experiment.neuron, experiment.target.reference
    tree = Tree(tuple(order.index(parents[child]) for child in order[1:]))
    sizes = [neuron.space.sizes[x] if x < neuron.compartments else USUAL_SIZE for x in order]
    parts = {k: [order.index(x) for x in own if x in order] for k, own in neuron.parts.items()}
    parts |= {"membrane": list(range(tree.size))} if parts else {}
    if parts and not parts["threshold"]:
        raise InputError("this is the only compartment that fires, so it must stay", _FIELD)
    # Each new parameter, with the name that it had. Those of a new compartment had none.
    heirs = [
        (x, f"{x.kind.name}_{order[x.site]}")
        for x in ParameterSpace(tree, neuron.tune, sizes=sizes, parts=parts).parameters
    ]
    changes: dict[str, Any] = {
        _FIELD: tree.size,
        "neuron.parents": None if tree.is_chain else tree.parents,
        "neuron.input_site": order.index(neuron.input_site) if neuron.input_site in order else 0,
        "neuron.ranges": {x.name: neuron.ranges[was] for x, was in heirs if was in neuron.ranges},
        "neuron.modes": {x.name: neuron.modes[was] for x, was in heirs if was in neuron.modes},
        "neuron.circuits": sizes if neuron.circuits else None,
        "neuron.names": _names(neuron, order),
        "neuron.distances_um": _distances(neuron, order),
        "search.start": (),
    }
    if reference and len(reference) == len(neuron.space):
        before = dict(zip(neuron.space.names, reference, strict=True))
        changes["target.reference"] = [before.get(was, x.kind.untuned) for x, was in heirs]
    return experiment.edited(changes | _wanted_values(experiment, order, parents))


def _names(neuron: Neuron, order: Sequence[int]) -> list[str] | None:
    names = neuron.names
    if not names:
        return None
    numbered = (f"compartment {i}" for i in itertools.count(len(names)))
    unused = (name for name in numbered if name not in names)
    return [names[x] if x < len(names) else next(unused) for x in order]


def _distances(neuron: Neuron, order: Sequence[int]) -> list[float] | None:
    """The distances in the new order, or None if a compartment is new and so has none."""
    if not neuron.distances_um or max(order) >= neuron.compartments:
        return None
    return [neuron.distances_um[x] for x in order]


def _wanted_values(
    experiment: Experiment, order: Sequence[int], parents: dict[int, int]
) -> dict[str, Any]:
    """The changes that move the target's features, tables or model to the new numbers."""
    target, wanted = experiment.target, experiment.wanted
    changes: dict[str, Any] = {}
    changes["target.features"] = [
        each.model_dump()
        | {"compartment": order.index(each.compartment), "input": order.index(each.input)}
        for each in target.features
        if {each.compartment, each.input} <= set(order)
    ]
    basis = target.basis
    if isinstance(basis, CellModel):
        changes["target.model"] = _carried(basis, order, parents)
    if isinstance(basis, Amplitudes):
        changes["target.repeat_fit"] = None
        for key, matrix in (("amplitudes", wanted.amplitudes), ("amplitude_sd", wanted.sd)):
            if matrix is not None:
                changes[f"target.{key}"] = to_table(_reordered(matrix, order))
        if wanted.traces is not None:
            changes["target.traces"] = tuple(map(to_table, _reordered(wanted.traces, order)))
    return changes


def _reordered(values: Floats, order: Sequence[int]) -> Floats:
    """(compartment, input, ...) in the new order, with NaN for new compartments."""
    padding = [(0, limits.COMPARTMENTS)] * 2 + [(0, 0)] * (values.ndim - 2)
    return np.pad(values, padding, constant_values=np.nan)[np.ix_(order, order)]
