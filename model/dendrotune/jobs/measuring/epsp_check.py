"""Watches a job's first measurements for an EPSP that is missing, or that hits a ceiling."""

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import NoEpspError
from dendrotune.experiment import Neuron
from dendrotune.jobs.measuring.acquisition import Acquisition
from dendrotune.jobs.measuring.batch import Batch
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.observe.presence import NO_EPSP, looks_like_an_epsp, stands_out

_READINGS = 6
_PROBES = 8
MOST_PROBES = _PROBES + 2
"""The measurements that a job may take for these checks, beside its own."""
_FEWEST_TO_SHOW_A_PLATEAU = 20
_FEWEST_ON_A_PLATEAU = 6
_PLATEAU_WIDTH = 0.01
"""As a share of its height."""


class EpspCheck:
    """Ends a job whose neuron shows no EPSP, and finds the level at which readings are clipped.

    Plain EPSPs cost nothing. Where there is doubt, repeats of one setting measure the noise.
    """

    def __init__(self, acquisition: Acquisition, neuron: Neuron) -> None:
        self._acquisition, self._tree, self._space = acquisition, neuron.tree, neuron.space
        self.plateau = np.inf
        """The level from which readings seem clipped."""
        self._highest = np.inf
        self._first_readings: dict[tuple[str, int, int], tuple[Ints, Floats]] = {}

    def watch(self, batch: Batch) -> None:
        """Collects the job's first readings, and raises a NoEpspError if they show no EPSP."""
        if len(self._first_readings) == _READINGS or not batch.readout.inputs:
            return
        for row in np.flatnonzero(batch.good)[:_READINGS].tolist():
            self._first_readings[batch.phase, batch.step, row] = (
                batch.settings[row],
                batch.amplitudes[row],
            )
            if len(self._first_readings) == _READINGS:
                self._decide(batch)
                return

    def _decide(self, batch: Batch) -> None:
        sites = list(enumerate(batch.readout.inputs))
        readings = self._first_readings.values()
        plain = sum(
            any(looks_like_an_epsp(heights[:, column], self._tree, site) for column, site in sites)
            for _, heights in readings
        )
        if plain >= _READINGS - 1:
            return
        highest, _ = max(readings, key=lambda each: np.nanmax(each[1]))
        repeats = self._acquisition.probe(highest, _PROBES, batch.readout)
        lower, upper = self._space.lower, self._space.upper
        far = np.where(2 * highest > lower + upper, lower, upper)
        others = self._acquisition.probe(far, 1, batch.readout)
        visible = (stands_out(repeats[:, :, j], site, *others[:, :, j]) for j, site in sites)
        if len(repeats) > 2 and not any(visible):
            raise NoEpspError(f"stopped early: {NO_EPSP}")

    def look_for_plateau(self, batch: Batch) -> None:
        """Sets `plateau` if unlike settings share the highest reading, while others lie below."""
        if batch.good.sum() < _FEWEST_TO_SHOW_A_PLATEAU or not batch.readout.inputs:
            return
        tops = np.nanmax(batch.amplitudes[batch.good], axis=(1, 2))
        # The very highest may be outliers, and the very lowest dropouts.
        self._highest = max(np.sort(tops)[-3], 1e-9)
        shares = tops / self._highest
        on_it = batch.settings[batch.good][np.abs(shares - 1) < _PLATEAU_WIDTH]
        is_wide = (
            len(on_it) >= _FEWEST_ON_A_PLATEAU and np.ptp(on_it, axis=0).max() > DAC_MIDDLE / 2
        )
        if is_wide and ((shares > 0.3) & (shares < 1 - 3 * _PLATEAU_WIDTH)).any():
            self.plateau = float((1 - 2 * _PLATEAU_WIDTH) * np.sort(tops)[-3])

    def look_above(self, validation: Batch) -> None:
        """Sets `plateau` if the winner sits on a ceiling that few settings reach.

        It may if it is as high as anything seen. Smaller conductances must then give a higher EPSP.
        """
        winner, space = validation.settings[0], self._space
        repeats = validation.amplitudes[validation.good]
        if len(repeats) > 1 and not np.nansum(np.ptp(repeats, axis=0)):
            return  # Readings with no noise at all come from a formula, which no converter clips.
        top = np.median(np.nanmax(repeats, axis=(1, 2)))
        lowest = np.where(space.is_conductance, space.lower, winner)
        has_room = (winner - lowest)[space.is_conductance].mean() > DAC_MIDDLE / 4
        if has_room and (1 - 2 * _PLATEAU_WIDTH) * self._highest <= top < self.plateau:
            self._highest = np.inf
            readings = self._acquisition.probe(lowest, 1, validation.readout)
            if len(readings) and abs(np.nanmax(readings) / top - 1) < 2 * _PLATEAU_WIDTH:
                self.plateau = float((1 - 2 * _PLATEAU_WIDTH) * top)
