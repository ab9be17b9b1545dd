"""The paths through a tree, and which of its branches fit one row of circuits.

One row holds a path with single compartments on it. So a branch fits unless it has a fork: a
compartment with three neighbours that each lead on to another.
"""

from collections.abc import Iterator

from dendrotune.neuron.tree import Tree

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
