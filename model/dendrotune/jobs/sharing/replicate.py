"""Tunes copies of one neuron together. Each is an ordinary guided search with its own journal."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Ints
from dendrotune.backends.base import Request
from dendrotune.chip_model import Chip, ChipModel, Outputs
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.hardware.placement import Placement
from dendrotune.jobs.job import BackendSource
from dendrotune.jobs.journalled import check_same_backend
from dendrotune.jobs.loading import load_copy, load_neurons
from dendrotune.jobs.measuring.epsp_check import MOST_PROBES
from dendrotune.jobs.measuring.readout import planned_readouts
from dendrotune.jobs.sharing.chip import SharedChip, Stage, Workload, stage_of
from dendrotune.jobs.sharing.folder import FolderJob, Jobs
from dendrotune.jobs.sharing.job import placements_for
from dendrotune.jobs.tuning.faults import faults_of_copies
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS
from dendrotune.jobs.tuning.keeper import NEEDS_A_MODEL, ModelSource, circuits_of
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.jobs.tuning.touch_up import touching_up
from dendrotune.neuron.kinds import KINDS
from dendrotune.objectives.goal import check_length_is_defined
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import TRACE
from dendrotune.results import Neurons, Run, Status
from dendrotune.search.base import scattered, strategy_class
from dendrotune.storage import neurons as files
from dendrotune.storage.journal.reader import Journal
from dendrotune.threads import one_blas_thread
from dendrotune.units import is_recording, with_one_scale
from dendrotune.validation.tolerance import COARSE_LOOKS, LOOKS

_COARSE_PRECISION = 0.6
"""Of a copy's search, unless one is stated or the target's traces are very faint."""
_COARSE_STEPS, _FINE_STEPS = 4, 7
_MOST_CADC_REPEATS = 4 * COARSE_LOOKS[-1]
"""A target that needs more is too faint for the CADC, however many runs that would save."""
_CADC_NOISE_SHARE = 1.1
"""N repeats with the CADC resolve a trace of this share over √N of its input's own EPSP.

It was fitted on virtual chips, where a spike of the fast ADC is worth two of the CADC.
"""
_CEILING_FACTOR = 3
_CEILING_FACTOR_FOR_A_FEW = 1.06
_FEW = 1 / 6


class Ceilings(NamedTuple):
    """The hardware runs that a job may have taken by the end of each phase."""

    check: int
    search: int
    whole: int
    for_a_few: int

    def for_settling(self, undecided: int, copies: int, by_cadc: bool) -> int:
        """The ceiling for validating the `undecided` copies further.

        If the CADC has decided nearly all, the rest lie close to their tolerance. Each could cost
        as much as a quarter of the chip did, so the ceiling is low and the user decides.
        """
        return self.for_a_few if by_cadc and undecided < _FEW * copies else self.whole


def precision_of_copies(experiment: Experiment) -> float:
    """The precision of each copy's search: coarse, unless one is stated or the traces are faint.

    Faint traces need very many validation repeats, beside which a few more steps cost little.
    """
    precision = experiment.search.precision
    is_faint = _needed_cadc_repeats(experiment) > COARSE_LOOKS[-1]
    return precision if is_faint or precision != Search().precision else _COARSE_PRECISION


def expected_workload(experiment: Experiment, readouts: int, is_touch_up: bool) -> Workload:
    search = experiment.search
    usual = _COARSE_STEPS if search.precision >= _COARSE_PRECISION else _FINE_STEPS
    steps = readouts + (usual if search.budget is None else search.budget)
    if (stated := search.validations) is not None:
        return Workload(steps, stated, stated, max(stated, LOOKS[0]) * is_touch_up)
    if search.budget == 0:
        return Workload(steps)
    needed = _needed_cadc_repeats(experiment)
    fast = _first_look_from(needed / (2 * experiment.protocol.spikes), LOOKS[1:])
    return Workload(steps, fast, _first_look_from(needed, COARSE_LOOKS), LOOKS[0] * is_touch_up)


def _first_look_from(needed: float, looks: tuple[int, ...]) -> int:
    return next((look for look in looks if look >= needed), looks[-1])


def _needed_cadc_repeats(experiment: Experiment) -> float:
    """The CADC repeats after which every copy probably has a verdict."""
    needed: float = COARSE_LOOKS[0]
    if len(experiment.inputs) > 1 and len(experiment.neuron.tune) < len(KINDS):
        needed = COARSE_LOOKS[1]  # The circuits' own gains leave many copies near the tolerance.
    target, peaks = experiment.target, experiment.wanted.amplitudes
    if target.is_shape and TRACE in target.needed_features and peaks is not None:
        # In a shape, the faintest trace counts as much as the highest.
        shares = peaks / peaks.diagonal().clip(1e-9)
        faintest = np.nanmin(shares.clip(1e-3), initial=1)
        needed = max(needed, float(_CADC_NOISE_SHARE / faintest) ** 2)
    return needed


def ceilings(
    chip: SharedChip, request: Request, work: Workload, experiment: Experiment, before: int
) -> Ceilings:
    """The limits of a job that takes `before` runs for its reference.

    They leave room for the usual steps, for stated numbers of measurements and for a first verdict,
    also if the CADC turns out to be of no use. No phase can use up the share of a later one.
    """
    search, usual = experiment.search, chip.expected(request, work)[0]
    searching = chip.most(request, work.steps, 0)
    if search.validations is None and work.validations:
        unvalidated = work._replace(validations=0, cadc_validations=0, checks=0)
        reserve = usual - chip.expected(request, unvalidated)[0]
        validating = max(reserve, chip.most(request, 0, LOOKS[0]))
    else:
        reserve = validating = chip.most(request, 0, work.validations)
    whole = before + chip.most(request, 0, work.checks) + searching + validating
    if work.checks or search.budget is None or (search.validations is None and work.validations):
        whole = max(whole, before + _CEILING_FACTOR * usual)
    probed = len(chip.copies) if search.budget else 1
    whole += probed * chip.fast_cost(request, [0], MOST_PROBES)[0]
    for_a_few = min(whole, int(_CEILING_FACTOR_FOR_A_FEW * (before + usual)))
    return Ceilings(whole - reserve - searching, whole - reserve, whole, for_a_few)


_REFERENCE_REPEATS = 12
_SHARE_OF_THE_SEARCH = 0.9
"""Of a copy's progress. A validation is quick beside a step of the search."""


class ReplicateJob(FolderJob):
    """Tunes copies of one neuron, each with a guided search, in the same hardware runs.

    A `folder` that holds this job goes on from there. Without one, nothing is written. With
    `resumes`, the folder may hold a touch-up although no earlier neurons are given.
    """

    def __new__(cls, experiment: Experiment, *args: Any, **options: Any) -> "ReplicateJob":
        if isinstance(experiment, Experiment) and experiment.target.aim.fires:
            cls = pkgutil.resolve_name("dendrotune.jobs.sharing.firing:FiringReplicateJob")
        return super().__new__(cls)

    @checked
    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        copies: int,
        folder: PathLike[str] | str | None = None,
        chip_model: ModelSource = None,
        touches_up: Neurons | None = None,
        resumes: bool = False,
    ) -> None:
        self._earlier = touches_up
        self._touches_up = files.fingerprint(touches_up) if touches_up else None
        self._folder = None if folder is None else Path(folder)
        self._past: files.Summary | None = None
        if self._folder and (self._folder / files.SUMMARY).exists():
            self._past = files.read_summary(self._folder)
            if resumes:
                self._touches_up = self._past.touches_up
            self._asked = self._stored_experiment(experiment, copies)
            start = Experiment.parse(self._past.experiment)
        else:
            self._asked = experiment.seeded()
            start = _guided(self._asked)
            if start.target.aim.fires and not (touches_up or start.search.start):
                start = start.edited({"target.scale": None})  # As each copy's search does.
        strategy_class("guided").suited_to(start).check(start)
        check_length_is_defined(start)
        super().__init__(start, backend, chip_model, adds=start.search.budget != 0)
        if start.search.budget == 0 and not self.keeper.is_given:
            raise InputError(NEEDS_A_MODEL, "search.budget")
        if self._folder and not self._past:
            files.check_unused(self._folder, copies)
        if self._past:
            self.backend.reproduce(self._past.backend.live())
            self._resume_at([*self._past.placements(start)], may_have_moved=bool(self._past.faults))
        elif touches_up:
            self.backend.reproduce(touches_up.backend)
            self._share([*touches_up.placements])
        else:
            bad = self.keeper.bad_circuits(self.backend)
            self._share(placements_for(self.backend, copies, bad))
        self._plan()

    def _plan(self) -> None:
        """Settles what the job expects to measure, and with which converter."""
        first, request = self.chip.copies[0], self._usual_request
        # The read-out is measured with every input, which may count as several steps.
        every = replace(request, inputs=range(first.neuron.compartments))
        readouts = planned_readouts(self.experiment, first)
        readouts *= first.hardware_runs(every) // first.hardware_runs(request)
        self._workload = expected_workload(self.experiment, readouts, bool(self._touches_up))
        resolves = _needed_cadc_repeats(self.experiment) <= _MOST_CADC_REPEATS
        pays = resolves and self.chip.is_cadc_cheaper_overall(request, self._workload)
        self._uses_cadc = self._past.uses_cadc if self._past else pays
        self.chip.uses_cadc = self._uses_cadc
        before = self.target_repeats * first.hardware_runs(request)
        if self._past:
            asked = self._asked.target
            repeats = self.experiment.target.repeats if asked.needs_measuring else 0
            before = max(before, (repeats or 0) * first.hardware_runs(request))
        self._ceilings = ceilings(self.chip, request, self._workload, self.experiment, before)

    @property
    def most_hardware_runs(self) -> int:
        return self._ceilings.whole

    def _resume_at(self, placements: list[Placement | None], may_have_moved: bool) -> None:
        """Takes the folder's placements, if they begin where this back end does.

        With `may_have_moved`, they may begin later, since bad circuits were passed over.
        """
        now, then = (
            each.circuits[0] if each else -1 for each in (self.backend.placement, placements[0])
        )
        if now != then and not (may_have_moved and 0 <= now < then):
            raise InputError(
                f"{self._folder} holds neurons on other circuits; choose another folder"
            )
        self._share(placements)

    def _stored_experiment(self, experiment: Experiment, copies: int) -> Experiment:
        """The experiment of the job in the folder. It refuses a folder that holds another job."""
        assert self._past is not None
        then = Experiment.parse(self._past.asked)
        if experiment.search.seed is None:
            experiment = experiment.edited({"search.seed": then.search.seed})
        is_same = experiment.model_dump() == then.model_dump() and copies == len(self._past.neurons)
        if not is_same or self._touches_up != self._past.touches_up:
            raise InputError(
                f"{self._folder} holds the neurons of another job; choose another folder"
            )
        if self._earlier and self._past.status == "finished":
            raise InputError(
                f"{self._folder} holds the touch-up of {self._past.started:%Y-%m-%d}, which is "
                "finished; choose another folder to measure the neurons again"
            )
        return then

    @property
    def _useful_repeats(self) -> int:
        return _REFERENCE_REPEATS

    def _open(self, held: ExitStack) -> Neurons:
        state = super()._open(held)
        self.chip.ceiling = self._ceilings.search
        if not (past := self._past):
            return state
        assert self._folder is not None
        check_same_backend(past.backend.live(), self.backend.info)
        self.chip.hardware_runs, self.chip.seconds = past.hardware_runs, past.chip_seconds
        self.chip.conversion = past.cadc.live() if past.cadc else None
        if past.status == "finished":
            return replace(load_neurons(self._folder), status="running", was_finished=True)
        self._check_journals(self._folder, state)
        return replace(state, started=past.started)

    def _check_journals(self, folder: Path, state: Neurons) -> None:
        for number, placement in enumerate(state.placements):
            if (path := files.journal_path(folder, number)).exists():
                load_copy(path, number, self.experiment, state.backend, placement)
            elif self._touches_up and not self._earlier:
                raise InputError(
                    f"{folder} holds a touch-up that had not begun with neuron {number}; "
                    "give the touch-up again, with this folder"
                )

    def _first_state(self) -> Neurons:
        return Neurons(**self._common_state(), folder=self._folder)

    def _work(self) -> Iterator[str]:
        if self.state.was_finished:
            return
        self._save()
        yield from self._measure_target(self.experiment.inputs)
        jobs = self._jobs()
        self._update(runs=tuple(Run(experiment=x.experiment, backend=x.backend.info) for x in jobs))
        self._save()
        self.acquisition.reset_clock()
        self.acquisition.start_clock()
        try:
            yield from self._run_in_lockstep(dict(enumerate(jobs)))
        finally:
            self._update_chip_model(jobs)
        if len(self.state.problems) == len(jobs):
            raise BackendError(f"every neuron failed: {self.state.problems[0]}")
        if self.experiment.search.validations is None and self.experiment.search.budget != 0:
            yield from self._validate_undecided()

    def _jobs(self) -> list[SearchJob]:
        from dendrotune.search.guided.modes import nominal_solution

        experiment = self.experiment
        with one_blas_thread():
            genes, modes = nominal_solution(Objective(experiment))
        if not experiment.search.start:
            experiment = experiment.with_modes(experiment.neuron.space.chosen_modes(modes))
        nominal = experiment.neuron.genome().settings(genes).astype(int)
        if is_recording(experiment):
            experiment = with_one_scale(experiment, _nominal_height(experiment, nominal, modes))
        self._adopt(experiment)
        self._nominal = nominal
        return [*map(self._job_of, range(len(self.backends)))]

    def _job_of(self, number: int) -> SearchJob:
        backend, search = self.backends[number], self.experiment.search
        backend.open(self.control.stopping)
        known = self.kept.around(circuits_of(backend).circuits)
        model: ModelSource = known if self.keeper.is_given else ""
        path = files.journal_path(self._folder, number) if self._folder else None
        if path and path.exists():
            past = Journal(path)
            return SearchJob(past.experiment, backend, past, model)
        changes = self._own_search(number)
        if self._earlier and (earlier := self._earlier.runs[number]).estimate:
            changes["search.precision"] = search.precision
            changes["search.validations"] = search.validations
            experiment = touching_up(earlier, search.budget).edited(changes)
            return SearchJob(experiment, backend, path or False, model, earlier)
        changes |= self._own_start(number, any(fit.tuned for fit in known.fits))
        return SearchJob(self.experiment.edited(changes), backend, path or False, model)

    def _own_search(self, number: int) -> dict[str, object]:
        return {"search.seed": self._seed_of(number)}

    def _seed_of(self, number: int) -> int:
        return ((self.experiment.search.seed or 0) + number) % limits.SEED

    def _own_start(self, number: int, is_known: bool) -> dict[str, object]:
        """A new search begins near the nominal solution, unless its circuits are known."""
        stated, genome = self.experiment.search.start, self.experiment.neuron.genome()
        if is_known and not stated:
            return {}
        start = np.array(stated or [self._nominal])
        own = scattered(genome, start, self._seed_of(number)) if number else start
        return {"search.start": own.tolist()}

    def _answer(self, waiting: list[int]) -> list[int]:
        stage = min(stage_of(x) for number in waiting if (x := self.backends[number].waiting))
        self.chip.ceiling = self._ceilings.search
        if stage == Stage.VALIDATION or not self._workload.steps:
            self.chip.ceiling = self._ceilings.whole
        elif stage == Stage.CHECK:
            self.chip.ceiling = self._ceilings.check
        due = [n for n in waiting if (x := self.backends[n].waiting) and stage_of(x) == stage]
        answered = self._end_costly_cadc_validations(due) or super()._answer(waiting)
        self._save()
        return answered

    def _end_costly_cadc_validations(self, due: list[int]) -> list[int]:
        """Ends the validations whose next look would not pay, and returns their copies.

        The CADC costs as much for one copy as for all, so the last few are cheaper to settle with
        the fast ADC, in as many spikes as that look would have.
        """
        if self.experiment.search.validations is not None:
            return []
        chip, request = self.chip, self._usual_request
        for repeats in COARSE_LOOKS:
            if copies := [n for n in due if self.backends[n].cadc_validations == repeats]:
                alike = max(LOOKS[0], round(2 * repeats / request.spikes))
                fast, _ = chip.fast_cost(request, copies, alike)
                if chip.cadc_runs(request, repeats) > min(fast, chip.ceiling - chip.hardware_runs):
                    for number in copies:
                        self.backends[number].decline()
                    return copies
        return []

    def _validate_undecided(self) -> Iterator[str]:
        """Spends its remaining hardware runs on undecided copies, the most promising first."""
        runs, chip = self.state.runs, self.chip
        undecided = [n for n in self.state.undecided if runs[n].validation]
        copies = sorted(undecided, key=lambda number: runs[number].miss or 0)
        ceiling = self._ceilings.for_settling(len(copies), len(runs), bool(chip.channels))
        while copies:
            each, _ = chip.fast_cost(self._usual_request, copies, 1)
            if (most := min(MOST_REPEATS, (ceiling - chip.hardware_runs) // each)) >= LOOKS[0]:
                yield from self._validate_afresh(copies, most)
                return
            copies.pop()

    def _collect(self, jobs: Jobs) -> None:
        super()._collect(jobs)
        steps, validations = self._workload.steps, self._workload.validations
        shares = (
            _SHARE_OF_THE_SEARCH * min(1, run.measurements / max(1, steps))
            if run.status == "running"
            else 1
            for run in self.state.runs
        )
        done = self.target_repeats + round((steps + validations) * sum(shares))
        self.acquisition.done = max(self.acquisition.done, done)

    def _update_chip_model(self, jobs: list[SearchJob]) -> None:
        """Adds what the copies have shown to the chip model."""
        # A search that has not begun has no acquisition.
        failures = [
            job.acquisition.last_failure if hasattr(job, "acquisition") else None for job in jobs
        ]
        placements = [circuits_of(backend) for backend in self.backends]
        faults = faults_of_copies(self.state, placements, failures, self._silent)
        model_updates = [job.model_update for job in jobs if job.model_update]
        kept = self.keeper.add(self.kept, model_updates, self._name, faults)
        self._update(faults=kept.faults)

    def _conclude(self, status: Status) -> None:
        if status == "finished" and self._folder:
            files.write_results(self.state, replace=not self.state.was_finished)
        super()._conclude(status)
        self._save()

    def _save(self) -> None:
        if self._folder and (self.state.status == "finished" or not self.state.was_finished):
            self._report(self.state.progress)
            how = self.chip.conversion, self._touches_up, self._uses_cadc
            files.write_summary(self.state, self._asked, *how)


def touch_up_job(
    earlier: Neurons,
    backend: BackendSource,
    folder: PathLike[str] | str | None,
    changes: Mapping[str, object],
    chip_model: ModelSource = None,
) -> ReplicateJob:
    """Measures and corrects a folder's neurons together. `changes` are those of the search."""
    if changes.get("search.budget") == 0:
        raise InputError("must be at least 1, since a touch-up measures the solutions", "budget")
    if folder and earlier.folder and Path(folder).resolve() == earlier.folder.resolve():
        raise InputError(f"{folder} holds the earlier neurons; choose another folder")
    afresh = {"search.seed": None, "search.budget": None, "search.validations": None}
    experiment = earlier.experiment.edited(afresh | dict(changes))
    return ReplicateJob(experiment, backend, len(earlier.runs), folder, chip_model, earlier)


def _nominal_height(experiment: Experiment, settings: Ints, modes: Ints) -> float:
    """The EPSP at the input site that these settings give on the nominal chip."""
    neuron, site = experiment.neuron, experiment.neuron.input_site
    outputs = Outputs(neuron.tree, [site], np.ones((neuron.compartments, 1), dtype=bool), 0)
    chip = Chip.expected(ChipModel(neuron, experiment.protocol, outputs))
    return float(
        outputs.observation(chip.respond(settings[None], modes).amplitudes).peaks[0, site, 0]
    )


def _guided(experiment: Experiment) -> Experiment:
    """The experiment with the guided search. Another strategy's budget would be far too large."""
    search = experiment.search
    return experiment.edited(
        {
            "search.strategy": "guided",
            "search.budget": search.budget if search.strategy == "guided" else None,
            "search.precision": precision_of_copies(experiment),
            "search.earlier_miss": None,
        }
    )
