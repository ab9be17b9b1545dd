"""The mapping between the genes that a search moves and the DACs that they set."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.tree import Tree

Genes = TypeVar("Genes", Ints, Floats)


class Genome:
    """A locked DAC (a range of one value) has no gene; a shared gene drives all the others."""

    def __init__(self, tree: Tree, shared: bool, ranges: Mapping[str, tuple[int, int]]) -> None:
        if unknown := [name for name in ranges if name not in tree.dac_names]:
            last = tree.size - 1
            raise InputError(
                f"there is no DAC '{unknown[0]}': "
                f"use leak_0 to leak_{last}, or coupling_1 to coupling_{last}",
                "ranges",
            )
        self.dac_lower, self.dac_upper = np.array(
            [ranges.get(name, (0, DAC_MAX)) for name in tree.dac_names], dtype=np.int64
        ).T
        driven: dict[str, list[int]] = {}
        for dac in np.flatnonzero(self.dac_lower < self.dac_upper).tolist():
            label = tree.dac_labels[dac]
            driven.setdefault(label.split()[0] if shared else label, []).append(dac)
        if not driven:
            raise InputError("every DAC is locked, which leaves nothing to tune", "ranges")

        self.labels = tuple(driven)
        self.dacs = tuple(driven.values())
        """For each gene, the DACs that it drives."""
        self.lower: Ints = np.array([self.dac_lower[dacs].max() for dacs in self.dacs])
        self.upper: Ints = np.array([self.dac_upper[dacs].min() for dacs in self.dacs])
        self.gene_of_dac: Ints = np.full(tree.dacs, -1)
        for gene, dacs in enumerate(self.dacs):
            self.gene_of_dac[dacs] = gene
            if self.lower[gene] >= self.upper[gene]:
                raise InputError(
                    f"the {self.labels[gene]} DACs share one gene, but their ranges do not overlap",
                    "ranges",
                )

    def __len__(self) -> int:
        return len(self.labels)

    def settings(self, genes: Genes) -> Genes:
        """(..., genes) -> (..., 2n - 1)"""
        return np.where(self.gene_of_dac < 0, self.dac_lower, genes[..., self.gene_of_dac])

    def within_ranges(self, settings: Ints) -> Ints:
        return settings.clip(self.dac_lower, self.dac_upper)

    def genes(self, settings: Ints) -> Ints:
        """The genes in range that come nearest to `settings`."""
        means = np.stack([settings[..., dacs].mean(axis=-1) for dacs in self.dacs], axis=-1)
        return np.asarray(np.rint(means).clip(self.lower, self.upper), dtype=np.int64)

    def at_limit(self, settings: Ints) -> list[str]:
        """The genes within 1 % of an end of their range, in words."""
        genes, margin = self.genes(settings), (self.upper - self.lower) // 100
        return [
            f"{label} ({value})"
            for label, value, near in zip(
                self.labels,
                genes,
                (genes <= self.lower + margin) | (genes >= self.upper - margin),
                strict=True,
            )
            if near
        ]
