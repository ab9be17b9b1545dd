"""How a tree is laid out in one row of BrainScaleS-2 neuron circuits.

A compartment is two circuits side by side: the left one has its leak and capacitance, the right
one neither. A backbone compartment ties its right circuit directly to a piece of the shared line.
Its leaves follow, and then the next backbone compartment; the piece runs on to that one, and each
of them joins it through the conductance of its left circuit. For a chain, this is the layout of
Stock et al. Pieces cannot overlap, so a branch that forks or goes on does not fit.
"""

from dendrotune.chip.placement import Configuration, Placement, mode_flags
from dendrotune.errors import InputError
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree

CIRCUITS_PER_QUADRANT = 128


def wiring_problem(tree: Tree, first_circuit: int = 0, sizes: object = None) -> str | None:
    """Why the chip cannot hold this neuron, or None if it can."""
    for compartment, arms in _inner_neighbours(tree).items():
        if len(arms) > 2:
            return (
                f"compartment {compartment} has {len(arms)} branches of two or more compartments, "
                "but one row holds only a backbone with single compartments on it"
            )
    needed, offset = 2 * tree.size, first_circuit % CIRCUITS_PER_QUADRANT
    if offset + needed > CIRCUITS_PER_QUADRANT:
        border = first_circuit - offset + CIRCUITS_PER_QUADRANT
        return (
            f"circuits {first_circuit} to {first_circuit + needed - 1} cross the quadrant border "
            f"after {border - 1}; a first circuit of {border - needed} would fit"
        )
    return None


def wire(space: ParameterSpace, first_circuit: int = 0) -> Placement:
    tree = space.tree
    if problem := wiring_problem(tree, first_circuit):
        raise InputError(f"this neuron cannot be wired on BrainScaleS-2: {problem}")
    backbone, neighbours = _backbone(tree), _neighbours(tree)
    order: list[int] = []
    for hub in backbone:
        order += [hub, *(other for other in neighbours[hub] if other not in backbone)]

    switches: list[Configuration] = []
    for compartment in order:
        is_last = compartment == order[-1]
        is_passed = compartment not in backbone and not is_last
        switches += [
            _switches(right=True, conductance=compartment != order[0], line_right=is_passed),
            _switches(line=compartment in backbone and not is_last, line_right=not is_last)
            | {"leak_i_bias": 0, "membrane_capacitance_capacitance": 0}
            | mode_flags("leak_enable", "division"),
        ]
    left = {compartment: first_circuit + 2 * place for place, compartment in enumerate(order)}
    # A link's conductance belongs to whichever of its two compartments lies further right.
    holders = {
        each.name: max(left[each.site], left[tree.parents[each.site - 1]])
        if each.kind.is_of_links
        else left[each.site]
        for each in space.parameters
    }
    pairs = tuple((left[i], left[i] + 1) for i in range(tree.size))
    return Placement(pairs, holders, dict(enumerate(switches, start=first_circuit)))


def _neighbours(tree: Tree) -> list[list[int]]:
    neighbours: list[list[int]] = [[] for _ in range(tree.size)]
    for child, parent in tree.links:
        neighbours[child].append(parent)
        neighbours[parent].append(child)
    return neighbours


def _inner_neighbours(tree: Tree) -> dict[int, list[int]]:
    """The tree without its leaves."""
    neighbours = _neighbours(tree)
    return {
        compartment: [other for other in others if len(neighbours[other]) > 1]
        for compartment, others in enumerate(neighbours)
        if len(others) > 1
    }


def _backbone(tree: Tree) -> list[int]:
    """From a leaf through all compartments that are not leaves. A chain begins at 0."""
    inner, neighbours = _inner_neighbours(tree), _neighbours(tree)
    if not inner:
        return [0]
    path = [min(i for i in range(tree.size) if i not in inner and len(inner[neighbours[i][0]]) < 2)]
    while ahead := [i for i in neighbours[path[-1]] if i in inner and i not in path]:
        path += ahead
    return path


def _switches(
    right: bool = False, conductance: bool = False, line: bool = False, line_right: bool = False
) -> Configuration:
    """Open ones too, since a calibration file may hold any of them closed."""
    return {
        "multicompartment_connect_right": right,
        "multicompartment_enable_conductance": conductance,
        "multicompartment_connect_soma": line,
        "multicompartment_connect_soma_right": line_right,
        "multicompartment_connect_vertical": False,
    }
