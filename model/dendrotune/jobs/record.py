"""One look at the neuron: its traces for an input at the input site (Fig. 2 and 4)."""

from collections.abc import Iterator

import numpy as np

from dendrotune.arrays import Ints, to_cube, to_table
from dendrotune.experiment import Experiment
from dendrotune.features.bins import BINS, binned
from dendrotune.jobs.job import BackendSource, Job
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.observe.traces import TIMES
from dendrotune.results import Recording, Snapshot


class RecordJob(Job[Recording]):
    """Takes one measurement with every sample of its traces."""

    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        settings: Ints,
        solution: Snapshot | None = None,
    ) -> None:
        super().__init__(experiment, backend)
        self._settings = settings
        self._adopt_solution(solution)

    @property
    def planned(self) -> int:
        return 1

    def _first_state(self) -> Recording:
        return Recording(
            experiment=self.experiment, backend=self.backend.info, settings=self._settings
        )

    def _work(self) -> Iterator[str]:
        readout = Readout.of(self.experiment, [self.experiment.neuron.input_site])
        readout = readout._replace(unbiased=False, with_traces=True)
        batch = Batch.repeating("traces", 0, self._settings, 1, readout)
        for _ in self.meter.fill(batch):
            yield "Measuring"
        if not batch.good.all():
            raise self.meter.failure("the measurement failed")
        self._update(traces=batch.traces, amplitudes=batch.amplitudes[0, :, 0])


def with_recording_as_target(experiment: Experiment, recording: Recording) -> Experiment:
    """The experiment with the peaks and traces of this recording as its target."""
    n, site = recording.experiment.neuron.compartments, recording.experiment.neuron.input_site
    matrix = np.full((n, n), np.nan)
    matrix[:, site] = recording.amplitudes
    traces = None
    if recording.traces is not None:
        traces = np.full((n, n, BINS), np.nan)
        traces[:, site] = binned(TIMES, recording.traces.averages)
    return experiment.retargeted(
        {
            "neuron.modes": recording.experiment.neuron.modes,
            "target.traces": None if traces is None else to_cube(traces),
            "neuron.input_site": site,
            "target.amplitudes": to_table(matrix),
            "target.reference": tuple(recording.settings.tolist()),
            "target.repeats": 1,
            "target.measured_on": recording.backend.origin,
        }
    )
