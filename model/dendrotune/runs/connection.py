"""Tests a back end: connects as a search would, and takes one measurement."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.base import CLIPPED, NOT_A_NUMBER, Request
from dendrotune.errors import BackendError
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.observe.observation import Observation
from dendrotune.results import Snapshot
from dendrotune.runs.batch import Readout
from dendrotune.runs.job import Job, single_attempt

_HEIGHTS_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Check(Snapshot):
    """The result of a test that takes one measurement."""

    summary: str = ""
    passed: bool = False


class CheckJob(Job[Check]):
    """One measurement, and what it says."""

    @property
    def planned(self) -> int:
        return 1

    def _first_state(self) -> Check:
        return Check(experiment=self.experiment, backend=self.backend.info)

    def _measure(self, settings: Ints, inputs: list[int]) -> Observation:
        """Takes the one measurement. Unlike a search, it does not try again after a failure."""
        request = Request.of(settings, inputs, self.experiment.protocol.spikes)
        with single_attempt("measurement"):
            observed = self.backend.observe(replace(request, features=self.backend.features))
        amplitudes = observed.peaks[0]
        if np.isinf(amplitudes).any():
            raise BackendError(f"the measurement failed: {CLIPPED}")
        if np.isnan(amplitudes[Readout.of(self.experiment, inputs).needed]).any():
            raise BackendError(f"the measurement failed: {NOT_A_NUMBER}")
        self.meter.done += 1
        return observed


class ConnectionJob(CheckJob):
    """Shows that a back end works, and how long a measurement takes on it."""

    def _work(self) -> Iterator[str]:
        yield "Measuring"
        neuron, info = self.experiment.neuron, self.backend.info
        began = time.monotonic()
        amplitudes = self._measure(neuron.space.settings(DAC_MIDDLE), [neuron.input_site]).peaks[0]
        milliseconds = 1000 * (time.monotonic() - began)
        heights = [f"{height:.0f}" for height in amplitudes[:_HEIGHTS_SHOWN, 0]]
        more = ", …" if len(amplitudes) > _HEIGHTS_SHOWN else ""
        summary = (
            f"{info.label} works. With all DACs at {DAC_MIDDLE}, the EPSP is "
            f"{', '.join(heights)}{more} ADC steps, taken in {milliseconds:,.0f} ms."
        )
        if info.place:
            summary += f" It used {info.place}."
        self._update(summary=summary, passed=True)
