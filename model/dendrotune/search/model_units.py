"""Genes in model units, which mean the same on any circuits."""

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model.curves import in_model_units
from dendrotune.chip_model.kept import CircuitFit
from dendrotune.hardware.placement import Placement
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.genome import Genes, Genome
from dendrotune.neuron.parameters import ParameterSpace


def curves_of(fit: CircuitFit, space: ParameterSpace, placement: Placement) -> Floats:
    """What each code sets, as (DAC, code); NaN outside of a DAC's range."""
    curves = np.full((len(space), DAC_MAX + 1), np.nan)
    for curve, each in zip(curves, space.parameters, strict=True):
        logs, _ = in_model_units(fit, each.kind, placement.parameters[each.name], each.mode)
        curve[each.lower : each.upper + 1] = np.exp(logs[each.lower : each.upper + 1])
    return curves


def nearest_codes(curves: Floats, values: Floats) -> Ints:
    """(..., DAC) values as the codes that come nearest to them."""
    return np.asarray(np.nanargmin(np.abs(curves - values[..., None]), axis=-1))


class ModelUnitGenome(Genome):
    """Genes that run in equal steps from the least to the most that their DACs can set."""

    def __init__(self, of_codes: Genome, curves: Floats) -> None:
        vars(self).update(vars(of_codes))
        self.lower, self.upper = np.zeros_like(self.lower), np.full_like(self.upper, DAC_MAX)
        self._codes = np.tile(self.space.lower[:, None], DAC_MAX + 1)
        for dacs in self.dacs:
            values = np.linspace(np.nanmin(curves[dacs]), np.nanmax(curves[dacs]), DAC_MAX + 1)
            for dac in dacs:
                self._codes[dac] = nearest_codes(curves[dac], values)

    def settings(self, genes: Genes) -> Genes:
        places = genes[..., self.gene_of_dac].astype(np.intp)
        return np.asarray(self._codes[np.arange(len(self._codes)), places], dtype=genes.dtype)

    def genes(self, settings: Ints) -> Ints:
        off = (np.abs(self._codes[dacs] - settings[..., dacs, None]) for dacs in self.dacs)
        return np.stack([each.sum(axis=-2).argmin(axis=-1) for each in off], axis=-1)
