"""The mapping between the genes that a search moves and the parameters that they set."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.neuron.parameters import ParameterSpace

Genes = TypeVar("Genes", Ints, Floats)


class Genome:
    """The genes of a neuron, with their ranges.

    A locked parameter has no gene, and a shared gene drives all unlocked parameters of its kind.
    """

    def __init__(self, space: ParameterSpace, shared: bool) -> None:
        self.space = space
        driven: dict[str, list[int]] = {}
        for dac, each in enumerate(space.parameters):
            if each.lower < each.upper:
                driven.setdefault(each.kind.name if shared else each.label, []).append(dac)
        if not driven:
            raise InputError("every DAC is locked, which leaves nothing to tune", "ranges")

        self.labels = tuple(driven)
        self.dacs = tuple(driven.values())
        """For each gene, the parameters that it drives."""
        self.kinds = tuple(space.parameters[dacs[0]].kind for dacs in self.dacs)
        self.lower: Ints = np.array([space.lower[dacs].max() for dacs in self.dacs])
        self.upper: Ints = np.array([space.upper[dacs].min() for dacs in self.dacs])
        self.gene_of_dac: Ints = np.full(len(space), -1)
        for gene, dacs in enumerate(self.dacs):
            self.gene_of_dac[dacs] = gene
            if self.lower[gene] >= self.upper[gene]:
                raise InputError(
                    f"the {self.labels[gene]} DACs share one gene, but their ranges do not overlap",
                    "ranges",
                )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_conductance(self) -> NDArray[np.bool_]:
        """Marks the genes of leaks and couplings."""
        return np.array([kind.is_conductance for kind in self.kinds])

    def settings(self, genes: Genes) -> Genes:
        """The (..., parameter) codes that (..., gene) values set."""
        return np.where(self.gene_of_dac < 0, self.space.lower, genes[..., self.gene_of_dac])

    def genes(self, settings: Ints) -> Ints:
        """The genes in range that come nearest to `settings`."""
        means = np.stack([settings[..., dacs].mean(axis=-1) for dacs in self.dacs], axis=-1)
        return np.asarray(np.rint(means).clip(self.lower, self.upper), dtype=np.int64)

    def at_limit(self, settings: Ints) -> list[tuple[str, int]]:
        """The label and value of each gene within 1 % of an end of its range."""
        genes, margin = self.genes(settings), (self.upper - self.lower) // 100
        is_near = (genes <= self.lower + margin) | (genes >= self.upper - margin)
        return [(self.labels[gene], int(genes[gene])) for gene in np.flatnonzero(is_near)]
