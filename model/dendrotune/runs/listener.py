"""Ends a job early if its first measurements hold no EPSP, whatever it is measuring for."""

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import BackendError
from dendrotune.neuron.tree import Tree
from dendrotune.observe.presence import NO_EPSP, looks_like_an_epsp, stands_out
from dendrotune.runs.meter import Batch, Meter

_READINGS = 6
_PROBES = 8


class Listener:
    """Plain EPSPs cost nothing. Where there is doubt, repeats of one setting measure the noise."""

    def __init__(self, meter: Meter, tree: Tree) -> None:
        self._meter, self._tree = meter, tree
        self._heard: dict[tuple[str, int, int], tuple[Ints, Floats]] = {}

    def listen(self, batch: Batch) -> None:
        if len(self._heard) == _READINGS:
            return
        for row in np.flatnonzero(batch.good)[:_READINGS].tolist():
            self._heard[batch.phase, batch.step, row] = batch.settings[row], batch.amplitudes[row]
            if len(self._heard) == _READINGS:
                self._decide(batch)
                return

    def _decide(self, batch: Batch) -> None:
        sites, heard = list(enumerate(batch.readout.inputs)), self._heard.values()
        plain = sum(
            any(looks_like_an_epsp(heights[:, column], self._tree, site) for column, site in sites)
            for _, heights in heard
        )
        if plain >= _READINGS - 1:
            return
        loudest, _ = max(heard, key=lambda each: np.nanmax(each[1]))
        repeats = self._meter.probe(loudest, _PROBES, batch.readout)
        if len(repeats) > 2 and not any(stands_out(repeats[:, :, j], site) for j, site in sites):
            raise BackendError(f"stopped early: {NO_EPSP}")
