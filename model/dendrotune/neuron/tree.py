"""The topology of a neuron, and the order and names of its DACs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.errors import InputError
from dendrotune.limits import DAC_MAX


@dataclass(frozen=True)
class Tree:
    """Compartment 0 is the root; `parents[k]` is the parent of compartment k + 1.

    DAC settings list the n leaks, then the coupling of compartments 1, 2, ... to their parents.
    """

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
    def dacs(self) -> int:
        return 2 * self.size - 1

    @property
    def is_chain(self) -> bool:
        return self.parents == tuple(range(self.size - 1))

    @property
    def links(self) -> list[tuple[int, int]]:
        """(child, parent) in the order of the coupling DACs."""
        return list(enumerate(self.parents, start=1))

    def children(self, compartment: int) -> list[int]:
        return [child for child, parent in self.links if parent == compartment]

    def coupling_dac(self, child: int) -> int:
        return self.size + child - 1

    def distances(self, origin: int) -> Ints:
        """The number of couplings between `origin` and each compartment."""
        distance = {origin: 0}
        frontier = [origin]
        for here in frontier:
            for there in self.children(here) + ([self.parents[here - 1]] if here else []):
                if there not in distance:
                    distance[there] = distance[here] + 1
                    frontier.append(there)
        return np.array([distance[i] for i in range(self.size)])

    @cached_property
    def dac_names(self) -> tuple[str, ...]:
        """Keys in files. A coupling is named after the compartment that it ties to its parent."""
        leaks = [f"leak_{i}" for i in range(self.size)]
        return (*leaks, *(f"coupling_{child}" for child, _ in self.links))

    @cached_property
    def dac_labels(self) -> tuple[str, ...]:
        leaks = [f"leak {i}" for i in range(self.size)]
        return (*leaks, *(f"coupling {parent}–{child}" for child, parent in self.links))

    @cached_property
    def dacs_along(self) -> tuple[int, ...]:
        """DAC indices as met on a walk from the root: leak, coupling, leak, ..."""
        order, stack = [], [0]
        while stack:
            here = stack.pop()
            order += [self.coupling_dac(here), here] if here else [0]
            stack += reversed(self.children(here))
        return tuple(order)

    def settings(self, values: float | Sequence[float]) -> Ints:
        """All DACs from one value, from (leak, coupling), or from a value for each."""
        given = np.atleast_1d(values)
        if wrong := [value for value in given.tolist() if value not in range(DAC_MAX + 1)]:
            raise InputError(f"a DAC value is a whole number from 0 to {DAC_MAX}, not {wrong[0]}")
        given = given.astype(np.int64)
        if len(given) == 1:
            return np.repeat(given, self.dacs)
        if len(given) == 2:
            return np.repeat(given, [self.size, self.size - 1])
        if len(given) != self.dacs:
            raise InputError(
                f"{len(given)} DAC values do not fit {self.size} compartments: give 1, "
                f"2 (leak, coupling) or {self.dacs} (the leaks, then the couplings)"
            )
        return given
