"""A survey measures circuits across their ranges, and learns their curves."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Ints
from dendrotune.backends.base import Backend, Request, Trial
from dendrotune.backends.virtual import IdealChip
from dendrotune.chip_model import (
    MIN_MEASUREMENTS_TO_DIAGNOSE,
    ChipModel,
    KeptModel,
    Learner,
    Measurements,
    ModelUpdate,
    Outputs,
    PriorKnowledge,
    diagnose,
)
from dendrotune.errors import BackendError, InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.failures import NOT_A_NUMBER, CircuitFault
from dendrotune.jobs.job import BackendSource, check_is_passive
from dendrotune.jobs.measuring.acquisition import STREAMS
from dendrotune.jobs.sharing.chip import SharedChip, Workload
from dendrotune.jobs.sharing.job import SharedJob, placements_for
from dendrotune.jobs.tuning.keeper import AUTO, ModelSource, circuits_of
from dendrotune.neuron.kinds import CAPACITANCE, SYNAPSE, WEIGHT
from dendrotune.objectives.trace_terms import LINEAR_STEPS
from dendrotune.observe.observation import Observation
from dendrotune.observe.presence import looks_like_an_epsp
from dendrotune.results import Survey
from dendrotune.threads import one_blas_thread

_USUAL_CODES = {CAPACITANCE: (20, 126), SYNAPSE: (30, 700), WEIGHT: (20, 63)}
"""Beyond these, EPSPs are too high, too slow or too faint to tell much."""
_SECOND_MODE_EVERY = 3
_OBVIOUS_FAULTS, _MAX_NOISE_FOR_SUBTLE_FAULTS = ("dead", "reversed"), 1.5


class SurveyPoint(NamedTuple):
    """One neuron's observation at one setting, with the modes that its DACs had."""

    settings: Ints
    modes: Ints
    observed: Observation


class Surveyor:
    """Measures some neurons of a shared chip across their ranges, and fits a model to each.

    `measure` and `learn` yield after each step, so that a job can report progress.
    """

    def __init__(self, chip: SharedChip, experiment: Experiment, inputs: tuple[int, ...]) -> None:
        self._chip, self._inputs = chip, inputs
        self._experiment = experiment.with_modes({})
        self._unbiased = experiment.target.basis.from_outside
        self.readings: list[list[SurveyPoint]] = [[] for _ in chip.copies]
        self.model_updates: list[ModelUpdate] = []
        self.faults: dict[int, CircuitFault] = {}
        self.cleared: list[int] = []
        """The circuits that were measured often enough to be cleared of an earlier fault."""
        self.failures = 0
        self.reason = ""
        """Why the latest measurement, or the latest fit, that failed did so. It is only shown."""

    def measure(self, steps: int, copies: list[int]) -> Iterator[None]:
        seed, spikes = self._experiment.search.seed or 0, self._experiment.protocol.spikes
        plans = {n: self._plan(np.random.default_rng([seed, n]), steps) for n in copies}
        for step in range(steps):
            requests, modes = {}, self._modes(step)
            for n, plan in plans.items():
                backend = self._chip.copies[n]
                backend.set_modes(modes)
                trial = Trial(seed + n, STREAMS["sweep"], step)
                requests[n] = Request(
                    self._within_the_linear_range(plan[step], backend)[None],
                    self._inputs,
                    spikes,
                    trial,
                    [0],
                    self._unbiased,
                    features=backend.features,
                )
            for n, found in self._chip.observe(requests).items():
                self._store_reading(n, requests[n], found)
            yield

    def learn(self, kept: KeptModel, copies: list[int]) -> Iterator[None]:
        """Finds the updates and faults of these copies anew, from all their readings."""
        self.model_updates, self.faults, self.cleared = [], {}, []
        for n in copies:
            with one_blas_thread():
                self._learn(kept, self._chip.copies[n], self.readings[n])
            yield
        # Where most neurons fail, their circuits are not to blame.
        if not self.model_updates or 2 * len(self.model_updates) < len(copies):
            self.faults = {}

    def _plan(self, random: np.random.Generator, steps: int) -> Ints:
        """The settings of each step: a Latin hypercube, since shared genes hide how DACs differ."""
        space = self._experiment.neuron.space
        shares = (
            random.permuted(np.tile(np.arange(steps)[:, None], len(space)), axis=0) + 0.5
        ) / steps
        shares = 0.5 + (shares - 0.5) * min(1.1, 0.98 * steps / max(steps - 1, 1))
        columns = []
        for each, share in zip(space.parameters, shares.T, strict=True):
            low, high = np.clip(_USUAL_CODES.get(each.kind, (0, np.inf)), each.lower, each.upper)
            is_wide = each.kind is SYNAPSE and low > 0
            columns.append(low * (high / low) ** share if is_wide else low + share * (high - low))
        return np.asarray(np.rint(np.column_stack(columns)), dtype=np.int64)

    def _modes(self, step: int) -> dict[str, str]:
        """The modes of a step. Where they are "auto", one kind at a time visits its second one."""
        space = self._experiment.neuron.space
        turn = step % _SECOND_MODE_EVERY - 1
        visiting = space.automatic[turn : turn + 1] if turn >= 0 else []
        return {x.name: list(x.kind.modes)[1] for x in space.parameters if x.kind in visiting}

    def _within_the_linear_range(self, settings: Ints, backend: Backend) -> Ints:
        """The settings with weights so low that the nominal chip's EPSPs keep their shape."""
        space = backend.neuron.space
        if WEIGHT not in space.kinds:
            return settings
        nominal = IdealChip(self._experiment.with_modes(backend.neuron.modes), backend.choice)
        own = nominal.noise_free(settings[None], range(space.tree.size))[0].diagonal()
        weights, lowered = settings[space.blocks[WEIGHT.name]], settings.copy()
        lowered[space.blocks[WEIGHT.name]] = weights * np.minimum(1, 0.8 * LINEAR_STEPS / own)
        return space.within_ranges(lowered)

    def _store_reading(self, n: int, request: Request, found: Observation | Exception) -> None:
        backend = self._chip.copies[n]
        if isinstance(found, Exception):
            self.reason = str(found)
        elif np.isinf(found.peaks).any():
            self.reason = "the EPSP is clipped by the ADC"
        elif found.missing(
            np.ones(found.peaks.shape[1:], bool), list(found.features), backend.bins
        )[0]:
            self.reason = str(NOT_A_NUMBER)
        else:
            places = backend.neuron.space.mode_places
            self.readings[n].append(SurveyPoint(request.settings, places, found))
            return
        self.failures += 1

    def _learn(self, kept: KeptModel, backend: Backend, readings: list[SurveyPoint]) -> None:
        neuron, placement = self._experiment.neuron, circuits_of(backend)
        silent = [
            site
            for column, site in enumerate(self._inputs)
            if not any(
                looks_like_an_epsp(each.observed.peaks[0, :, column], neuron.tree, site)
                for each in readings
            )
        ]
        if silent:
            self.faults |= {placement.active[site]: CircuitFault("no-epsp") for site in silent}
            if readings:
                self.reason = "no EPSP stands out from the noise"
            return
        used = np.ones((neuron.compartments, len(self._inputs)), dtype=bool)
        outputs = Outputs(neuron.tree, self._inputs, used, backend.trace_bins)
        model = ChipModel(neuron, self._experiment.protocol, outputs)
        learner = Learner(model, PriorKnowledge(kept, placement, self._unbiased))
        rows = [
            Measurements.of(x.settings, x.modes, outputs.of(x.observed), step)
            for step, x in enumerate(readings)
        ]
        learner.learn(Measurements._make(map(np.concatenate, zip(*rows, strict=True))))
        posterior = learner.settled()
        faults = diagnose(posterior) if len(rows) >= MIN_MEASUREMENTS_TO_DIAGNOSE else {}
        for dac, fault in faults.items():
            # No repeat confirms a survey's finding, and loud noise can pass for a subtle fault.
            if (
                fault not in _OBVIOUS_FAULTS
                and posterior.noise.additive > _MAX_NOISE_FOR_SUBTLE_FAULTS
            ):
                continue
            each = model.space.parameters[dac]
            self.faults[placement.parameters[each.name]] = CircuitFault(fault, each.kind.name)
        if model_update := learner.model_update():
            self.model_updates.append(model_update._replace(overrules=True))
            if len(rows) >= MIN_MEASUREMENTS_TO_DIAGNOSE:
                self.cleared += placement.circuits
        else:
            self.reason = "the responses are not those of a passive cable"


USUAL_BUDGET = 8
_SAVE_INTERVAL_SECONDS = 60.0
"""A slow survey saves its results this often, so that little is lost if it is killed."""


class SurveyJob(SharedJob[Survey]):
    """Surveys the circuits of some neurons, and adds what that shows to a chip model.

    It measures bad circuits too, and clears those that work again.
    """

    _usual_model = AUTO

    @checked
    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        budget: int = USUAL_BUDGET,
        copies: int = 1,
        chip_model: ModelSource = None,
    ) -> None:
        most = limits.SURVEY_MEASUREMENTS
        if not 1 <= budget <= most:
            raise InputError(f"must be from 1 to {most}, not {budget}", "budget")
        check_is_passive(experiment, "a survey reads EPSPs. Replicate adds it to the chip model")
        super().__init__(experiment, backend, chip_model)
        self._workload = Workload(budget)
        self._share(placements_for(self.backend, copies, ()))

    @property
    def inputs(self) -> Sequence[int]:
        return range(self.experiment.neuron.compartments)

    @property
    def target_repeats(self) -> int:
        return 0

    def _first_state(self) -> Survey:
        return Survey(**self._common_state())

    def _work(self) -> Iterator[str]:
        surveyor = Surveyor(self.chip, self.experiment, tuple(self.inputs))
        copies = list(range(len(self.backends)))
        self.acquisition.start_clock()
        saved_at = time.monotonic()
        try:
            for step, _ in enumerate(surveyor.measure(self._workload.steps, copies), start=1):
                self.acquisition.done = step * len(copies)
                self._update(measurements=step, failures=surveyor.failures)
                yield "Surveying"
                is_due = time.monotonic() - saved_at > _SAVE_INTERVAL_SECONDS
                if is_due and self.backend.costly and step < self._workload.steps:
                    yield from self._learn(surveyor, copies, is_final=False)
                    saved_at = time.monotonic()
        except (Stopped, BackendError):
            # What has been measured is not lost.
            if self.state.measurements:
                yield from self._learn(surveyor, copies)
            raise
        yield from self._learn(surveyor, copies)
        if not surveyor.model_updates:
            raise BackendError(f"the survey has learnt nothing: {surveyor.reason}")

    def _learn(self, surveyor: Surveyor, copies: list[int], is_final: bool = True) -> Iterator[str]:
        """Updates the chip model from all readings so far, replacing this job's earlier update."""
        for _ in surveyor.learn(self.kept, copies):
            self._update(learnt=len(surveyor.model_updates))
            yield "Fitting the curves"
        faults, cleared = (surveyor.faults, surveyor.cleared) if is_final else ({}, [])
        kept = self.keeper.add(self.kept, surveyor.model_updates, self._name, faults, cleared)
        self._update(faults=kept.faults)
