"""Edits of a neuron's shape. Whatever belongs to a compartment follows it to its new number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arrays import to_cube, to_table
from dendrotune.errors import InputError
from dendrotune.experiment.sources import Amplitudes
from dendrotune.experiment.whole import Experiment
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree

_FIELD = "neuron.compartments"


def with_compartment_after(experiment: Experiment, compartment: int) -> Experiment:
    """The new one is number `compartment + 1`, and takes over that compartment's children."""
    order, parents = _shape(experiment)
    new = len(order)
    order.insert(compartment + 1, new)
    moved = {child: new if parent == compartment else parent for child, parent in parents.items()}
    return _reshaped(experiment, order, moved | {new: compartment})


def with_branch(experiment: Experiment, compartment: int) -> Experiment:
    """The new one gets the highest number."""
    order, parents = _shape(experiment)
    return _reshaped(experiment, [*order, len(order)], parents | {len(order): compartment})


def without_compartment(experiment: Experiment, compartment: int) -> Experiment:
    order, parents = _shape(experiment)
    _remove(order, parents, compartment)
    return _reshaped(experiment, order, parents)


def with_size(experiment: Experiment, compartments: int) -> Experiment:
    """Grows from, or shrinks at, the highest numbers."""
    _check_size(compartments)
    order, parents = _shape(experiment)
    while len(order) > compartments:
        _remove(order, parents, order[-1])
    for new in range(len(order), compartments):
        parents[new] = order[-1]
        order.append(new)
    return _reshaped(experiment, order, parents)


def _shape(experiment: Experiment) -> tuple[list[int], dict[int, int]]:
    tree = experiment.neuron.tree
    return list(range(tree.size)), dict(tree.links)


def _remove(order: list[int], parents: dict[int, int], compartment: int) -> None:
    """Its children go to its parent; the root's go to the first of them."""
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
    if not 2 <= compartments <= limits.COMPARTMENTS:
        raise InputError(f"a neuron has 2 to {limits.COMPARTMENTS} compartments", _FIELD)


def _reshaped(experiment: Experiment, order: Sequence[int], parents: dict[int, int]) -> Experiment:
    """`order` lists the old number of each compartment; a new one has a number beyond the old."""
    _check_size(len(order))
    neuron, target, wanted = experiment.neuron, experiment.target, experiment.wanted
    tree = Tree(tuple(order.index(parents[child]) for child in order[1:]))
    # Each new parameter, with the name that it had. Those of a new compartment had none.
    heirs = [
        (x, f"{x.kind.name}_{order[x.site]}") for x in ParameterSpace(tree, neuron.tune).parameters
    ]
    changes: dict[str, Any] = {
        _FIELD: tree.size,
        "neuron.parents": None if tree.is_chain else tree.parents,
        "neuron.input_site": order.index(neuron.input_site) if neuron.input_site in order else 0,
        "neuron.ranges": {x.name: neuron.ranges[was] for x, was in heirs if was in neuron.ranges},
        "neuron.modes": {x.name: neuron.modes[was] for x, was in heirs if was in neuron.modes},
        "search.start": (),
    }
    if target.reference and len(target.reference) == len(neuron.space):
        before = dict(zip(neuron.space.names, target.reference, strict=True))
        changes["target.reference"] = [before.get(was, x.kind.untuned) for x, was in heirs]
    if isinstance(target.basis, Amplitudes):
        changes["target.repeat_fit"] = None
        for key, matrix in (("amplitudes", wanted.amplitudes), ("amplitude_sd", wanted.sd)):
            if matrix is not None:
                padded = np.pad(matrix, (0, limits.COMPARTMENTS), constant_values=np.nan)
                changes[f"target.{key}"] = to_table(padded[np.ix_(order, order)])
        if wanted.traces is not None:
            more = (0, limits.COMPARTMENTS)
            padded = np.pad(wanted.traces, [more, more, (0, 0)], constant_values=np.nan)
            changes["target.traces"] = to_cube(padded[np.ix_(order, order)])
    changes["target.features"] = [
        each.model_dump()
        | {key: order.index(getattr(each, key)) for key in ("compartment", "input")}
        for each in target.features
        if {each.compartment, each.input} <= set(order)
    ]
    return experiment.edited(changes)
