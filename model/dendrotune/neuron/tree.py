"""The topology of a neuron."""

from dataclasses import dataclass

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.errors import InputError


@dataclass(frozen=True)
class Tree:
    """How compartments are linked. 0 is the root; `parents[k]` is the parent of k + 1."""

    parents: tuple[int, ...]

    def __post_init__(self) -> None:
        for child, parent in self.links:
            if not 0 <= parent < self.size:
                raise InputError(
                    f"compartment {child} is an orphan: its parent {parent} does not exist "
                    f"(the compartments are 0 to {self.size - 1})",
                    "parents",
                )
        for start in range(1, self.size):
            path = [start]
            while path[-1] != 0:
                parent = self.parents[path[-1] - 1]
                if parent in path:
                    cycle = " -> ".join(map(str, [*path[path.index(parent) :], parent]))
                    raise InputError(f"the cycle {cycle} never reaches compartment 0", "parents")
                path.append(parent)

    @classmethod
    def chain(cls, compartments: int) -> "Tree":
        return cls(tuple(range(compartments - 1)))

    @property
    def size(self) -> int:
        return len(self.parents) + 1

    @property
    def is_chain(self) -> bool:
        return self.parents == tuple(range(self.size - 1))

    @property
    def links(self) -> list[tuple[int, int]]:
        """Each link as (child, parent), in the order of the children."""
        return list(enumerate(self.parents, start=1))

    def children(self, compartment: int) -> list[int]:
        return [child for child, parent in self.links if parent == compartment]

    def distances(self, origin: int) -> Ints:
        """The number of links between `origin` and each compartment."""
        distance = {origin: 0}
        frontier = [origin]
        for here in frontier:
            for there in self.children(here) + ([self.parents[here - 1]] if here else []):
                if there not in distance:
                    distance[there] = distance[here] + 1
                    frontier.append(there)
        return np.array([distance[i] for i in range(self.size)])

    def walk(self) -> list[int]:
        """The compartments, depth first from the root."""
        order, stack = [], [0]
        while stack:
            order.append(here := stack.pop())
            stack += reversed(self.children(here))
        return order
