"""One look at the neuron: its traces for an input at the input site (Fig. 2 and 4)."""

from collections.abc import Iterator

import numpy as np

from dendrotune.arrays import Ints, to_table
from dendrotune.backends.base import Request
from dendrotune.experiment import Experiment
from dendrotune.experiment.whole import NO_AMPLITUDES
from dendrotune.results import BackendInfo, Recording
from dendrotune.runs.job import Job, Source, single_attempt
from dendrotune.runs.meter import Batch, Readout


class RecordJob(Job[Recording]):
    def __init__(
        self,
        experiment: Experiment,
        backend: Source,
        settings: Ints,
        found_on: BackendInfo | None = None,
    ) -> None:
        super().__init__(experiment, backend)
        self._settings, self.found_on = settings, found_on

    @property
    def planned(self) -> int:
        return 1

    def _first_state(self) -> Recording:
        return Recording(
            experiment=self.experiment, backend=self.backend.info, settings=self._settings
        )

    def _work(self) -> Iterator[str]:
        experiment, inputs = self.experiment, [self.experiment.neuron.input_site]
        spikes, seed = experiment.protocol.spikes, experiment.search.seed or 0
        with single_attempt("recording"):
            traces = self.backend.record(Request.of(self._settings, inputs, spikes, seed))
        if traces:
            self.meter.done = 1
            self._update(traces=traces, amplitudes=traces.amplitudes)
            return
        readout = Readout.of(experiment, inputs)._replace(unbiased=False)
        batch = Batch.repeating("repeats", 0, self._settings, 1, readout)
        for _ in self.meter.fill(batch):
            yield "Measuring"
        if not batch.good.all():
            raise self.meter.failure("the measurement failed")
        self._update(amplitudes=batch.amplitudes[0, :, 0])


def with_recording_as_target(experiment: Experiment, recording: Recording) -> Experiment:
    n, site = recording.experiment.neuron.compartments, recording.experiment.neuron.input_site
    matrix = np.full((n, n), np.nan)
    matrix[:, site] = recording.amplitudes
    return experiment.edited(
        NO_AMPLITUDES
        | {
            "neuron.input_site": site,
            "target.amplitudes": to_table(matrix),
            "target.reference": tuple(recording.settings.tolist()),
            "target.repeats": 1,
            "target.measured_on": recording.backend.origin,
            "target.length_constant_um": None,
        }
    )
