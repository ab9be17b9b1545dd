"""What measurements found: responses to protocols, and the features of single EPSPs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.observe.traces import Traces
from dendrotune.protocols import Responses

PEAK = "peak"
TRACE = "trace"
"""In ADC steps above rest, with a last axis for the bins of `features.bins`."""
LATE = "late"
"""The same for the rest of the recording, in as many of the `late_edges` as it reaches. A back end
with traces adds it on request if it can, and only the verdict reads it."""


@dataclass(frozen=True)
class Observation:
    """Some measurements. A missing value is NaN, and a clipped peak is infinite."""

    inputs: tuple[int, ...]
    """The compartments at which single EPSPs were evoked, if any."""
    features: Mapping[str, Floats]
    """What the back end has read itself. An EPSP's are (measurement, site, input, ...)."""
    traces: Traces | None = None
    """Every sample of a single measurement. They are too large for a journal."""
    responses: Sequence[Responses] = ()
    """For each measurement, if protocols were played. A failed one has none."""

    @classmethod
    def of_peaks(cls, inputs: Sequence[int], peaks: Floats) -> "Observation":
        return cls(tuple(inputs), {PEAK: peaks})

    @property
    def peaks(self) -> Floats:
        """In ADC steps. Without inputs, the array is empty."""
        return self.features[PEAK] if PEAK in self.features else np.empty((len(self), 0, 0))

    def __len__(self) -> int:
        return len(next(iter(self.features.values()), self.responses))

    def map(self, change: Callable[[Floats], Floats]) -> "Observation":
        return Observation(self.inputs, {name: change(x) for name, x in self.features.items()})

    def rows(self, which: Any) -> "Observation":
        responses = self.responses
        if responses:
            responses = [responses[row] for row in np.arange(len(self))[which]]
        return replace(self.map(lambda values: values[which]), responses=responses)

    def joined(self, later: "Observation") -> "Observation":
        """These measurements and the later ones, with the features that both have.

        The late bins of the later ones are kept in any case, since older journals lack them.
        """
        earlier = dict(self.features)
        if (late := later.features.get(LATE)) is not None:
            shape = len(self), *late.shape[1:]
            if LATE not in earlier or earlier[LATE].shape != shape:
                earlier[LATE] = np.full(shape, np.nan)
        shared = [name for name in earlier if name in later.features]
        both = {name: np.concatenate([earlier[name], later.features[name]]) for name in shared}
        return Observation(self.inputs, both, responses=[*self.responses, *later.responses])

    def mean(self) -> "Observation":
        """The mean, as a single measurement."""
        return self.map(lambda values: values.mean(axis=0, keepdims=True))

    def at(self, inputs: Sequence[int]) -> "Observation":
        if tuple(inputs) == self.inputs:
            return self
        columns = [self.inputs.index(each) for each in inputs]
        return Observation(tuple(inputs), {k: x[:, :, columns] for k, x in self.features.items()})

    def clipped(self, needed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Marks the measurements with a clipped peak that is needed, or at a needed input."""
        if not self.inputs:
            return np.zeros(len(self), dtype=bool)
        matters = needed.copy()
        matters[self.inputs, range(len(self.inputs))] |= needed.any(axis=0)
        return np.asarray(np.isinf(self.peaks[:, matters]).any(axis=1))

    def missing(
        self, needed: NDArray[np.bool_], features: Sequence[str], bins: int | None = None
    ) -> NDArray[np.bool_]:
        """For each measurement, whether it lacks a voltage, or a value at a `needed` place."""
        lacks = np.zeros(len(self), dtype=bool)
        for name in features:
            values = self.features[name][..., : bins if name == TRACE else None]
            gaps = np.isnan(values[:, needed] if self.inputs else values)
            lacks |= gaps.reshape(len(self), -1).any(axis=1)
        for row, responses in enumerate(self.responses):
            lacks[row] |= any(np.isnan(each.voltages).any() for each in responses.values())
        return lacks
