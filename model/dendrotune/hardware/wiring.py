"""The switches that make a tree of BrainScaleS-2's neuron circuits, or why none do.

A circuit's number is 256 × row + column. A neuron that needs both rows begins in the upper one, in
the column of its first circuit.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.hardware.floorplan import (
    CIRCUITS_PER_QUADRANT,
    CIRCUITS_PER_ROW,
    LOWER,
    UPPER,
    Block,
    Branches,
    Floorplan,
    floorplan,
    nearest_shape,
    nearest_sizes,
)
from dendrotune.hardware.placement import Configuration, Placement, mode_flags
from dendrotune.neuron.circuit import CIRCUITS, USUAL_SIZE
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree

_IDLE = {"leak_i_bias": 0, "membrane_capacitance_capacitance": 0} | mode_flags(
    "leak_enable", "division"
)
"""Turns off every second circuit of a compartment. A circuit that only passes a line on stays as
calibrated, since its membrane would float without a leak."""


@checked
def wiring(
    parents: Sequence[int], circuits: Sequence[int] | None = None, first_circuit: int = 0
) -> dict[int, dict[str, int | bool | None]]:
    """Gives each circuit of a neuron its "compartment", and its switches by PyNN's names.

    A circuit that only passes the shared line on has the compartment None.

    Parameters
    ----------
    parents : list of int
        Those of compartments 1, 2, ...
    circuits : list of int, optional
        How many each compartment has; by default two.
    first_circuit : int

    Examples
    --------
    >>> dendrotune.wiring([0, 0, 1])
    """
    if len(parents) >= limits.COMPARTMENTS:
        most = limits.COMPARTMENTS - 1
        raise InputError(f"takes up to {most} values, not {len(parents)}", "parents")
    tree = Tree(tuple(map(int, parents)))
    sizes = [USUAL_SIZE] * tree.size if circuits is None else list(map(int, circuits))
    if len(sizes) != tree.size:
        raise InputError(f"needs {tree.size} values, not {len(sizes)}", "circuits")
    if not USUAL_SIZE <= min(sizes) <= max(sizes) <= limits.CIRCUITS:
        raise InputError(f"each must be from {USUAL_SIZE} to {limits.CIRCUITS}", "circuits")
    if first_circuit not in range(CIRCUITS):
        raise InputError(f"must be from 0 to {CIRCUITS - 1}, not {first_circuit}", "first_circuit")
    placement = wire(ParameterSpace(tree, sizes=sizes), first_circuit)
    owners = {circuit: i for i, own in enumerate(placement.compartments) for circuit in own}
    return {
        circuit: {"compartment": owners.get(circuit), **{name: own[name] for name in _switches()}}
        for circuit, own in placement.switches.items()
    }


def wiring_problem(
    tree: Tree, first_circuit: int = 0, sizes: Sequence[int] | None = None
) -> str | None:
    """Why the chip cannot hold this neuron and what it could hold instead, or None if it can."""
    sizes = tuple(sizes or [USUAL_SIZE] * tree.size)
    plan = floorplan(tree, sizes)
    if plan is None or plan.width > CIRCUITS_PER_QUADRANT:
        return f"{_cause(tree, plan)}. {_remedy(tree, sizes)}"
    start = _start(plan, first_circuit)
    border = start - start % CIRCUITS_PER_QUADRANT + CIRCUITS_PER_QUADRANT
    if start + plan.width > border:
        return (
            f"{'columns' if plan.has_two_rows else 'circuits'} {start} to {start + plan.width - 1} "
            f"cross the quadrant border after {border - 1}; "
            f"a first circuit of {border - plan.width} would fit"
        )
    return None


def wire(space: ParameterSpace, first_circuit: int = 0) -> Placement:
    """Places a neuron on BrainScaleS-2 with all its switches, or says why it does not fit."""
    tree = space.tree
    if problem := wiring_problem(tree, first_circuit, space.sizes):
        raise InputError(f"this neuron cannot be wired on BrainScaleS-2: {problem}")
    plan = floorplan(tree, space.sizes)
    assert plan
    start = _start(plan, first_circuit)
    owned = {x.compartment: tuple(start + each for each in x.circuits) for x in plan.blocks}
    conductances = {
        frozenset((block.compartment, hub)): start + _towards_hub(block, row)
        for block in plan.blocks
        for row, hub in block.hubs.items()
    }
    holders = {
        each.name: conductances[frozenset(tree.links[each.site - 1])]
        if each.kind.is_of_links
        else owned[each.site][0]
        for each in space.parameters
    }
    idle = {circuit for own in owned.values() for circuit in own[1::USUAL_SIZE]}
    switches = {
        start + circuit: own | (_IDLE if start + circuit in idle else {})
        for circuit, own in _switches_of(plan).items()
    }
    return Placement(tuple(owned[i] for i in range(tree.size)), holders, switches)


def _start(plan: Floorplan, first_circuit: int) -> int:
    return first_circuit % CIRCUITS_PER_ROW if plan.has_two_rows else first_circuit


def _cause(tree: Tree, plan: Floorplan | None) -> str:
    if plan:
        return f"it needs {plan.width} columns, but a neuron has at most {CIRCUITS_PER_QUADRANT}"
    counts = Counter(hub for hub, _ in sorted(Branches(tree).forked))
    ((hub, count),) = counts.most_common(1)
    return f"compartment {hub} has {count} branches that each need both rows, and only two can"


@lru_cache(maxsize=16)
def _remedy(tree: Tree, sizes: tuple[int, ...]) -> str:
    nearest, moves = nearest_shape(tree)
    smaller = nearest_sizes(nearest, sizes)
    changes = [
        f"compartment {each} is joined to {new} instead of {old}" for each, old, new in moves
    ]
    values = f"parents = {list(nearest.parents)}"
    if smaller != sizes:
        values += f" and circuits = {list(smaller)}"
        shrunk = [i for i in range(tree.size) if smaller[i] < sizes[i]]
        noun = "compartment" if len(shrunk) == 1 else "compartments"
        changes.append(
            f"{sum(sizes) - sum(smaller)} of the circuits of "
            f"{noun} {', '.join(map(str, shrunk))} are left out"
        )
    return f"The nearest tree that fits has {values}: {'; '.join(changes)}"


def _towards_hub(block: Block, row: int) -> int:
    """The block's circuit in that row that is nearest to its hub."""
    return block.circuits_in(row)[-1 if block.is_mirrored else 0]


def _switches_of(plan: Floorplan) -> dict[int, Configuration]:
    closed: dict[int, set[str]] = {each: set() for block in plan.blocks for each in block.circuits}
    spokes = defaultdict(list)
    for block in plan.blocks:
        for row in UPPER, LOWER:
            for circuit in block.circuits_in(row)[:-1]:
                closed[circuit].add("right")
        for column in set(block.columns[UPPER]).intersection(block.columns[LOWER]):
            closed[column].add("vertical")
            closed[column + CIRCUITS_PER_ROW].add("vertical")
        for row, hub in block.hubs.items():
            spoke = _towards_hub(block, row)
            spokes[hub].append(spoke)
            closed[spoke].add("conductance")
    for block in plan.blocks:
        if joining := spokes[block.compartment]:
            tie = block.circuits_in(block.row)[0 if block.is_mirrored else -1]
            closed[tie].add("line")
            for circuit in range(min(tie, *joining), max(tie, *joining)):
                closed.setdefault(circuit, set()).add("line_right")
    return {each: _switches(**dict.fromkeys(closed[each], True)) for each in sorted(closed)}


def _switches(
    right: bool = False,
    conductance: bool = False,
    line: bool = False,
    line_right: bool = False,
    vertical: bool = False,
) -> Configuration:
    """All switches of a circuit, the open ones too, since a calibration may hold any closed."""
    return {
        "multicompartment_connect_right": right,
        "multicompartment_enable_conductance": conductance,
        "multicompartment_connect_soma": line,
        "multicompartment_connect_soma_right": line_right,
        "multicompartment_connect_vertical": vertical,
    }
