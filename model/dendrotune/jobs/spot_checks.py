"""Jobs of one measurement: recording traces, testing a connection, and checking in NEURON."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dendrotune.arrays import Ints, to_cube, to_table
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.pynn.neuron import NeuronBackend, cable_behind, firing_compartments
from dendrotune.backends.virtual_firing import SETTLING_US
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.firing import wanted_values
from dendrotune.failures import CLIPPED, NOT_A_NUMBER
from dendrotune.features.bins import BINS, binned
from dendrotune.features.responses import spike_count
from dendrotune.jobs.job import BackendSource, Job, check_is_passive, single_attempt
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.observe.observation import TRACE, Observation
from dendrotune.observe.traces import TIMES
from dendrotune.protocols import Protocol, Response, Responses
from dendrotune.results import Recording, Run, Snapshot
from dendrotune.storage.workstation import backend_choice
from dendrotune.validation import agreement


class RecordJob(Job[Recording]):
    """Takes one measurement with every sample of its traces."""

    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        settings: Ints,
        solution: Snapshot | None = None,
    ) -> None:
        check_is_passive(experiment)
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
        for _ in self.acquisition.fill(batch):
            yield "Measuring"
        if not batch.good.all():
            raise self.acquisition.failure("the measurement failed")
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
        self.acquisition.done += 1
        return observed

    def _play(self, settings: Ints, protocols: Sequence[Protocol]) -> Responses:
        """As `_measure`, for a neuron that fires."""
        request = replace(Request.of(settings, ()), protocols=tuple(protocols))
        with single_attempt("measurement"):
            (responses,) = self.backend.respond(request)
        if any(np.isnan(each.voltages).any() for each in responses.values()):
            raise BackendError(f"the measurement failed: {NOT_A_NUMBER}")
        self.acquisition.done += 1
        return responses


class ConnectionJob(CheckJob):
    """Shows that a back end works, and how long a measurement takes on it."""

    def _work(self) -> Iterator[str]:
        yield "Measuring"
        trial = self._step_trial() if self.experiment.neuron.space.parts else self._epsp
        info, began = self.backend.info, time.monotonic()
        found = trial()
        summary = (
            f"{info.label} works. {found}, taken in {1000 * (time.monotonic() - began):,.0f} ms."
        )
        if info.place:
            summary += f" It used {info.place}."
        self._update(summary=summary, passed=True)

    def _epsp(self) -> str:
        neuron = self.experiment.neuron
        amplitudes = self._measure(neuron.space.settings(DAC_MIDDLE), [neuron.input_site]).peaks[0]
        heights = [f"{height:.0f}" for height in amplitudes[:_HEIGHTS_SHOWN, 0]]
        more = ", …" if len(amplitudes) > _HEIGHTS_SHOWN else ""
        return f"With all DACs at {DAC_MIDDLE}, the EPSP is {', '.join(heights)}{more} ADC steps"

    def _step_trial(self) -> Callable[[], str]:
        """The strongest step of current. What is not the back end's work comes before the trial."""
        from dendrotune.objectives.stimuli import ScaledModel
        from dendrotune.search.firing.solve import nominal_codes

        scaled, neuron = ScaledModel.of(self.experiment), self.experiment.neuron
        codes = nominal_codes(neuron.space, wanted_values(neuron.space, scaled.compartments))
        step, site = scaled.step(max(self.experiment.steps_pa)), scaled.firing_sites[0]
        wanted = spike_count(scaled.response(step), site)

        def trial() -> str:
            response = self._play(np.rint(codes).astype(np.int64), [step])[step.name]
            return (
                f"Before any tuning, the spike count of {neuron.name_of(site)} for {step.name} is "
                f"{spike_count(response, site)} and the model's {wanted}"
            )

        return trial


TOLERANCE = 0.01
_FAINTEST = 0.01
"""Amplitudes below this share of their input's highest are compared as if they were that high:
they drown in any noise, and may peak after the window that NEURON records."""


def checking_choice(**overrides: Any) -> BackendChoice:
    """How this workstation reaches NEURON."""
    return backend_choice("neuron", **overrides)


class CrossCheckJob(CheckJob):
    """Simulates a run's winner in NEURON, and compares that with our own solver.

    Of `choice`, only the launcher and the timeout count.
    """

    backend: NeuronBackend

    def __init__(self, run: Run, choice: BackendChoice) -> None:
        if run.estimate is None:
            raise InputError("there is no solution to check yet: run a search first")
        if (cable := cable_behind(run)) is None:
            raise InputError(
                f"NEURON can check only what Dendrotune simulated: the conductances of "
                f"{run.backend.label} are unknown"
            )
        choice = choice.model_copy(update={"name": "neuron"})
        super().__init__(run.experiment, NeuronBackend(run.experiment, choice, cable))
        self._settings, self._label = np.array(run.estimate.settings), cable.info.label
        self._cable = cable

    def _work(self) -> Iterator[str]:
        yield "Simulating in NEURON"
        passed, found = self._spikes() if self.experiment.neuron.space.parts else self._epsps()
        verdict = f"NEURON {'agrees' if passed else 'DISAGREES'} with {self._label}"
        self._update(passed=passed, summary=f"{verdict}, without its noise: {found}")

    def _epsps(self) -> tuple[bool, str]:
        inputs, site = list(self.experiment.inputs_with_site), self.experiment.neuron.input_site
        observed = self._measure(self._settings, inputs)
        theirs, ours = observed.peaks[0], self.backend.noise_free(self._settings[None], inputs)[0]
        bins = observed.features[TRACE] - self.backend.noise_free_traces(
            self._settings[None], inputs
        )
        errors = np.maximum(np.abs(theirs - ours), np.abs(bins[0]).max(axis=-1))
        worst = float((errors / np.maximum(ours, _FAINTEST * ours.max(axis=0))).max())
        at_site = site, inputs.index(site)
        return worst <= TOLERANCE, (
            f"the {ours.size} amplitudes and their traces differ by {100 * worst:.2f} % at most, "
            f"and {100 * TOLERANCE:g} % is allowed. At the input site, NEURON gives "
            f"{theirs[at_site]:.1f} ADC steps and Dendrotune {ours[at_site]:.1f}."
        )

    def _spikes(self) -> tuple[bool, str]:
        from dendrotune.objectives.stimuli import ScaledModel, sample_protocols

        scaled, sites = ScaledModel.of(self.experiment), range(self.experiment.neuron.compartments)
        protocols = [replace(x, recorded=tuple(sites)) for x in sample_protocols(self.experiment)]
        responses = self._play(self._settings, protocols)
        trials = ((responses[each.name], self._solved(each)) for each in protocols)
        found = agreement.agreement(trials, scaled.gaps)
        counts = "" if found.counts_agree else ", and a count is too far off"
        return found.holds, (
            f"for a barrage and the steps of current, NEURON gives {found.theirs} spikes and "
            f"Dendrotune {found.ours}{counts}. Of the {found.firm} that do not hang on a time "
            f"step, NEURON has {found.paired} within {agreement.PAIRING_US:g} µs, and needs "
            f"{100 * agreement.PAIRED_SHARE:g} %. The voltages differ by "
            f"{100 * found.voltage_error:.2f} % of the way to threshold, and "
            f"{100 * agreement.VOLTAGE_TOLERANCE:g} % is allowed."
        )

    def _solved(self, protocol: Protocol) -> list[Response]:
        """What our own solver makes of the solution and of its twins."""
        from dendrotune.simulators.spiking import Stimuli, simulate

        neurons = agreement.with_twins(firing_compartments(self._cable, self._settings))
        stimuli = Stimuli.of(self.backend.calibrated(protocol, self._settings))
        tree, timing = self.experiment.neuron.tree, (protocol.duration, protocol.bin_us)
        found = simulate(tree, neurons, stimuli, *timing, settling=SETTLING_US)
        return [found.response(row, protocol) for row in range(len(neurons))]
