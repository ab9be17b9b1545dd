"""Lays a tree of compartments out on the chip's two rows of circuits, or finds a tree that fits."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.tree import Tree

# The paths through a tree, and which of its branches fit one row of circuits.
#
# One row holds a path with single compartments on it. So a branch fits unless it has a fork: a
# compartment with three neighbours that each lead on to another.

Neighbours = dict[int, list[int]]
"""A tree or a branch of one, without a root."""


def neighbours_in(tree: Tree) -> Neighbours:
    neighbours: Neighbours = {compartment: [] for compartment in range(tree.size)}
    for child, parent in tree.links:
        neighbours[child].append(parent)
        neighbours[parent].append(child)
    return neighbours


def branch(neighbours: Neighbours, hub: int, first: int) -> Neighbours:
    """All that lies beyond the hub's neighbour `first`, from the nearest to the farthest."""
    found, reached = Neighbours(), [first]
    for here in reached:
        found[here] = [other for other in neighbours[here] if other != hub]
        reached += [other for other in found[here] if other not in found]
    return found


def inner_neighbours(neighbours: Neighbours, compartment: int) -> list[int]:
    """A compartment's neighbours that are no leaves."""
    return [other for other in neighbours[compartment] if len(neighbours[other]) > 1]


def forks(neighbours: Neighbours) -> list[int]:
    return [each for each in neighbours if len(inner_neighbours(neighbours, each)) > 2]


class Branches:
    """All branches of one tree, by the link (hub, first) that leads into each."""

    def __init__(self, tree: Tree) -> None:
        self.neighbours = neighbours = neighbours_in(tree)
        self.beyond = {
            (hub, first): branch(neighbours, hub, first)
            for hub, others in neighbours.items()
            for first in others
        }
        self.forked = {link for link, each in self.beyond.items() if forks(each)}

    def backbones(self) -> Iterator[list[int]]:
        """A path from each compartment, which goes on into a forked branch, or else the largest.

        If any path leaves no forked branch aside, the one from either of its ends does too.
        """
        for start in self.neighbours:
            path = [start]
            while ahead := [(path[-1], x) for x in self.neighbours[path[-1]] if x not in path[-2:]]:
                path.append(max(ahead, key=lambda x: (x in self.forked, len(self.beyond[x])))[1])
            yield path

    def beside(self, backbone: list[int]) -> list[tuple[int, int]]:
        """The links from a backbone into its side branches."""
        own = set(backbone)
        return [(hub, x) for hub in backbone for x in self.neighbours[hub] if x not in own]


# Which circuits each compartment takes, counted from the neuron's first column.
#
# A piece of a row's shared line is tied directly to one compartment, its hub. The hub's neighbours
# join it through a conductance each. Pieces cannot overlap, so in a row a hub is followed by its
# leaves, and then by the next hub. For a chain, this is the layout of Stock et al.
#
# What one row cannot hold has a backbone in the upper row, and its side branches in the lower. The
# first compartment of a side branch lies in both, and joins the backbone's line from the upper.

CIRCUITS_PER_QUADRANT = 128
CIRCUITS_PER_ROW = 256
UPPER, LOWER = 0, 1


class Block(NamedTuple):
    """One compartment. Its circuits in the two rows share at least one column."""

    compartment: int
    row: int
    """The one whose line it may be the hub of, and where it is stimulated and read."""
    hubs: dict[int, int]
    """By row, the compartment whose line it joins there."""
    is_mirrored: bool = False
    """Whether its hub lies to its right."""
    columns: tuple[range, range] = range(0), range(0)
    """In the upper and in the lower row."""

    def circuits_in(self, row: int) -> list[int]:
        return [CIRCUITS_PER_ROW * row + column for column in self.columns[row]]

    @property
    def circuits(self) -> list[int]:
        return self.circuits_in(self.row) + self.circuits_in(1 - self.row)


class Floorplan(NamedTuple):
    """The blocks of all compartments, from left to right."""

    blocks: tuple[Block, ...]

    @property
    def width(self) -> int:
        return max(each.stop for block in self.blocks for each in block.columns)

    @property
    def has_two_rows(self) -> bool:
        return any(block.columns[LOWER] for block in self.blocks)


@lru_cache(maxsize=64)
def floorplan(tree: Tree, sizes: tuple[int, ...]) -> Floorplan | None:
    """Lays a tree out in one row if that will do, or else as narrowly as it can in two.

    It is None for a shape that two rows cannot hold.
    """
    neighbours = neighbours_in(tree)
    if not forks(neighbours) and sum(sizes) <= CIRCUITS_PER_QUADRANT:
        return _packed(_one_row(neighbours), sizes, may_fold=False)
    branches = Branches(tree)
    plans = (
        _packed(list(_two_rows(branches, backbone)), sizes, may_fold=True)
        for backbone in branches.backbones()
        if branches.forked.isdisjoint(branches.beside(backbone))
    )
    return min(plans, key=lambda plan: plan.width, default=None)


def _one_row(neighbours: Neighbours) -> list[Block]:
    """The blocks of a single row, from the lowest end leaf, so that a chain begins at 0."""
    if len(neighbours) == 1:
        return [Block(0, UPPER, {})]
    first = min(
        leaf
        for leaf, others in neighbours.items()
        if len(others) == 1 and len(inner_neighbours(neighbours, others[0])) < 2
    )
    return [Block(first, UPPER, {}), *_arm(neighbours, first, neighbours[first][0], UPPER)]


def _arm(neighbours: Neighbours, hub: int, first: int, row: int) -> list[Block]:
    """The blocks outwards from the hub, through its neighbour `first`."""
    blocks, links = [], [(hub, first)]
    for before, here in links:
        blocks.append(Block(here, row, {row: before}))
        ahead = [other for other in neighbours[here] if other != before]
        links += [(here, other) for other in sorted(ahead, key=lambda x: len(neighbours[x]) > 1)]
    return blocks


def _two_rows(branches: Branches, backbone: list[int]) -> Iterator[Block]:
    for place, hub in enumerate(backbone):
        yield Block(hub, UPPER, {UPPER: backbone[place - 1]} if place else {})
        beside = [other for other in branches.neighbours[hub] if other not in backbone]
        # Leaves come last, where they can lie above the side branches.
        for first in sorted(beside, key=lambda x: len(branches.neighbours[x]) == 1):
            if len(side := branches.beyond[hub, first]) == 1:
                yield Block(first, UPPER, {UPPER: hub})
            else:
                yield from _side_branch(side, hub, first)


def _side_branch(side: Neighbours, hub: int, first: int) -> list[Block]:
    """The blocks of a side branch.

    Its arms point away from its centre, so that `first` needs just one circuit in each row.
    """
    centre = first if len(side[first]) > 1 else side[first][0]
    inner = inner_neighbours(side, centre)
    arms = sorted((_arm(side, centre, x, LOWER) for x in inner), key=len)
    right = arms.pop() if arms else []
    left = arms.pop() if arms else []
    blocks = [Block(first, LOWER, {UPPER: hub} | ({LOWER: centre} if centre != first else {}))]
    if centre != first:
        blocks.append(Block(centre, LOWER, {}))
    blocks += [Block(x, LOWER, {LOWER: centre}) for x in side[centre] if x not in (first, *inner)]
    return [*(each._replace(is_mirrored=True) for each in reversed(left)), *blocks, *right]


def _packed(blocks: list[Block], sizes: Sequence[int], may_fold: bool) -> Floorplan:
    """Gives the blocks their columns, from left to right.

    A large compartment that may fold evens out the ends of the two rows.
    """
    free, placed = [0, 0], []
    for place, block in enumerate(blocks):
        size, row = sizes[block.compartment], block.row
        if block.is_mirrored:
            free[LOWER] = max(free[LOWER], free[UPPER] - _mirrored_circuits(blocks[place:], sizes))
        # A hub needs two circuits in its row, unless it joins its own hub from the other.
        folded = range(1, size) if 1 - row in block.hubs else range(size - 1 if may_fold else 1)
        own, other = min(
            (_columns(free[row], size - count, free[1 - row], count) for count in folded),
            key=lambda both: sorted((each.stop for each in both), reverse=True),
        )
        placed.append(block._replace(columns=(own, other) if row == UPPER else (other, own)))
        free = [each.stop for each in placed[-1].columns]
    return Floorplan(tuple(placed))


def _mirrored_circuits(blocks: list[Block], sizes: Sequence[int]) -> int:
    """How many circuits the mirrored blocks at the start have.

    They keep close to their hub, which has to wait for the upper row.
    """
    mirrored = takewhile(lambda block: block.is_mirrored, blocks)
    return sum(sizes[block.compartment] for block in mirrored)


def _columns(start: int, count: int, other_start: int, other_count: int) -> tuple[range, range]:
    """A block's columns in both rows, as far left as they can be and still share one."""
    if other_count:
        start = max(start, other_start - count + 1)
        other_start = max(other_start, start - other_count + 1)
    return range(start, start + count), range(other_start, other_start + other_count)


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
