"""For a neuron that the chip cannot hold, one that it can, with the same compartments."""

from bisect import bisect_left
from typing import NamedTuple

from dendrotune.hardware.backbone import Branches, Neighbours, branch, forks, inner_neighbours
from dendrotune.hardware.floorplan import CIRCUITS_PER_QUADRANT, floorplan
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.tree import Tree


class Move(NamedTuple):
    """A compartment, with all that lies beyond it, leaves one neighbour for another."""

    compartment: int
    old: int
    new: int


def nearest_shape(tree: Tree) -> tuple[Tree, list[Move]]:
    """The nearest tree that two rows can hold, and the moves that lead to it.

    Over all backbones, it takes the fewest moves of arms onto the backbone, and then the shortest.
    """
    branches = Branches(tree)
    remedies = {link: _moves(branches.beyond[link], link[0]) for link in branches.forked}
    options = (
        [move for link in branches.beside(backbone) for move in remedies.get(link, [])]
        for backbone in branches.backbones()
    )
    distances = [tree.distances(origin) for origin in range(tree.size)]
    moves = min(options, key=lambda x: (len(x), sum(distances[m.old][m.new] for m in x)))
    return _moved(branches.neighbours, moves), moves


def _moves(side: Neighbours, hub: int) -> list[Move]:
    """Cuts arms off a side branch of the hub until no part has a fork."""
    moves, parts = [], [side]
    while parts:
        part = parts.pop()
        if found := forks(part):
            fork, order = found[0], list(part)
            onward = [x for x in inner_neighbours(part, fork) if order.index(x) > order.index(fork)]
            arm = max((branch(part, fork, first) for first in onward), key=len)
            moves.append(Move(next(iter(arm)), fork, hub))
            rest = {i: [x for x in part[i] if x not in arm] for i in part if i not in arm}
            parts += [rest, arm]
    return moves


def _moved(neighbours: Neighbours, moves: list[Move]) -> Tree:
    joined = {compartment: set(others) for compartment, others in neighbours.items()}
    for compartment, old, new in moves:
        joined[compartment] ^= {old, new}
        joined[old].remove(compartment)
        joined[new].add(compartment)
    parents, reached = {0: 0}, [0]
    for here in reached:
        children = joined[here] - parents.keys()
        reached += children
        parents |= dict.fromkeys(children, here)
    return Tree(tuple(parents[child] for child in range(1, len(joined))))


def nearest_sizes(tree: Tree, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """The nearest sizes that fit, which take circuits from the largest compartments.

    If the shape fits at all, it does with two circuits each.
    """
    smaller = [sizes]
    while max(smaller[-1]) > USUAL_SIZE:
        shrunk = list(smaller[-1])
        shrunk[shrunk.index(max(shrunk))] -= 1
        smaller.append(tuple(shrunk))
    possible = [each for each in smaller if sum(each) <= 2 * CIRCUITS_PER_QUADRANT]

    def fits(sizes: tuple[int, ...]) -> bool:
        plan = floorplan(tree, sizes)
        return plan is not None and plan.width <= CIRCUITS_PER_QUADRANT

    return sizes if fits(sizes) else possible[bisect_left(possible, True, key=fits)]
