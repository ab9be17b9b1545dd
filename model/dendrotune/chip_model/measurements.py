"""The chip model's data: the layout of one measurement's outputs, and a bounded log of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.features.bins import BINS, EDGES
from dendrotune.inference import Data
from dendrotune.neuron.tree import Tree
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.observe.outliers import without_outliers
from dendrotune.observe.traces import SLOW_SD, WHITE_SD, bin_cholesky

_MOST_PEAKS, _MOST_TRACES = 320, 64
_WEIGHT_OF_A_PEAK = 0.5
"""Beside a trace, whose noise it shares. It is there to show the bias of its estimator."""


class Outputs:
    """The layout of a row: for each compartment and input, its peak and its whitened `bins`.

    Whitened, each bin has independent noise of about the size that a peak has.
    """

    def __init__(
        self, tree: Tree, inputs: Sequence[int], used: NDArray[np.bool_], bins: int
    ) -> None:
        self.inputs, self.bins, self.shape = tuple(inputs), bins, (*used.shape, 1 + bins)
        self.compartment, self.column, channel = np.indices(self.shape).reshape(3, -1)
        self.edges = EDGES[: bins + 1]
        self._colouring = bin_cholesky(EDGES)[:bins, :bins] / np.hypot(SLOW_SD, WHITE_SD)
        self._whitening = np.eye(1 + bins)
        self._whitening[1:, 1:] = np.linalg.inv(self._colouring)
        distances = np.column_stack([tree.distances(site) for site in inputs])
        rank = np.where(used, distances, np.inf).argsort(axis=0, kind="stable").argsort(axis=0)
        nearest = max(3, (_MOST_TRACES if bins else _MOST_PEAKS) // len(inputs))
        self.fitted: Ints = np.flatnonzero(np.repeat(used & (rank < nearest), 1 + bins))
        """In a large neuron only those nearest to their inputs, which tell the most."""
        self.nearest: Ints | None = None
        """The compartments of the fitted outputs as (row, input), unless these are all of them."""
        self.fitted_in_nearest = self.fitted
        """Where the fitted outputs stand among those of `nearest`."""
        if nearest < tree.size:
            self.nearest = rank.argsort(axis=0)[:nearest]
            places = rank[self.compartment, self.column], self.column, channel
            self.fitted_in_nearest = np.ravel_multi_index(places, self.shape)[self.fitted]
        is_peak_of_a_trace = (channel[self.fitted] == 0) & (bins > 0)
        self.weights: Floats = np.where(is_peak_of_a_trace, _WEIGHT_OF_A_PEAK, 1)

    def whitened(self, values: Floats) -> Floats:
        """Turns (batch, compartment, input, peak and bins, k) into (batch, output, k)."""
        mixed = self._whitening @ values if self.bins else values
        return mixed.reshape(len(values), -1, values.shape[-1])

    def of(self, observed: Observation) -> Floats:
        """The observation as (measurement, output)."""
        traces = [observed.features[TRACE][..., : self.bins]] if self.bins else []
        values = np.concatenate([observed.peaks[..., None], *traces], axis=-1)
        return self.whitened(values[..., None])[..., 0]

    def observation(self, outputs: Floats) -> Observation:
        """The inverse of `of`."""
        values = outputs.reshape(len(outputs), *self.shape)
        found = {PEAK: values[..., 0]}
        if self.bins:
            found[TRACE] = np.full((*values.shape[:3], BINS), np.nan)
            coloured = values.reshape(-1, 1 + self.bins)[:, 1:] @ self._colouring.T
            found[TRACE][..., : self.bins] = coloured.reshape(*values.shape[:3], -1)
        return Observation(self.inputs, found)


class Conditions(NamedTuple):
    """The settings, modes and time of some measurements, past or future."""

    settings: Ints
    modes: Ints
    """(row, DAC): each one's place among the modes of its kind."""
    age: Ints
    """How many steps ago."""
    measured: Floats
    """(row, measurement): 1 where a row is that measurement of the data, with its gain error."""


class Measurements(NamedTuple):
    """The model's data. Each row is the mean of one step's repeats at one setting."""

    settings: Ints
    """(measurement, DAC)"""
    modes: Ints
    """Likewise: each DAC's place among the modes of its kind."""
    amplitudes: Floats
    """(measurement, output)"""
    repeats: Ints
    step: Ints

    @classmethod
    def of(cls, settings: Ints, modes: Ints, amplitudes: Floats, step: int) -> "Measurements":
        """One row from a step's repeats. Should they mix several settings, the first counts."""
        same = (settings == settings[0]).all(axis=1)
        mean = without_outliers(amplitudes[same].reshape(same.sum(), -1)).mean(axis=0)
        return cls(settings[:1], modes[None], mean[None], np.array([same.sum()]), np.array([step]))

    def joined(self, later: "Measurements", capacity: int) -> "Measurements":
        """Appends rows. Beyond `capacity`, drops those that a later one nearby makes redundant."""
        data = Measurements._make(map(np.concatenate, zip(self, later, strict=True)))
        while len(data.step) > capacity:
            apart = np.abs(data.settings[:, None] - data.settings).max(axis=2).astype(float)
            apart[np.tril_indices(len(apart))] = np.inf
            worth = data.repeats + apart.min(axis=1)
            data = Measurements._make(np.delete(part, worth.argmin(), axis=0) for part in data)
        return data

    def for_inference(self, outputs: Outputs) -> Data[Conditions]:
        """Only the fitted outputs."""
        age = self.step.max(initial=0) - self.step
        conditions = Conditions(self.settings, self.modes, age, np.eye(len(age)))
        return Data(conditions, self.amplitudes[:, outputs.fitted], self.repeats, self.step)
