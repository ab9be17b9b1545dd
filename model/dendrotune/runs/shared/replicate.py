"""Tunes copies of one neuron together. Each is an ordinary guided search with its own journal."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import from_table
from dendrotune.chip.placement import Placement
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.files import neurons as files
from dendrotune.files.disk import held as folder_lock
from dendrotune.files.disk import writing
from dendrotune.files.journal.reader import Journal
from dendrotune.observe.goal import check_length_is_defined
from dendrotune.observe.objective import Objective
from dendrotune.observe.presence import NO_EPSP
from dendrotune.results import Neurons, Run, Status
from dendrotune.runs.job import BackendSource
from dendrotune.runs.journalled import check_same_backend
from dendrotune.runs.keeper import ModelSource, circuits_of, faults_in
from dendrotune.runs.search import VALIDATING, SearchJob
from dendrotune.runs.shared.job import SharedJob, places
from dendrotune.runs.shared.seat import serve
from dendrotune.runs.warm_start import touching_up
from dendrotune.search.base import strategy_class
from dendrotune.threads import one_blas_thread

_PRECISION = 0.6
"""Unless one is stated. Copies differ by more than that anyway, through their read-out."""
_SILENT_SHARE, _PLAIN_STEPS = 0.1, 30.0
_USUAL_STEPS, _USUAL_VALIDATIONS, _REFERENCE_REPEATS = 4, 12, 12


class ReplicateJob(SharedJob[Neurons]):
    """A `folder` that holds this job goes on from there. Without one, nothing is written."""

    @checked
    def __init__(
        self,
        experiment: Experiment,
        backend: BackendSource,
        copies: int,
        folder: PathLike[str] | str | None = None,
        chip_model: ModelSource = None,
        touches_up: Neurons | None = None,
    ) -> None:
        self._earlier = touches_up
        self._folder = None if folder is None else Path(folder)
        is_begun = self._folder and (self._folder / files.SUMMARY).exists()
        self._past = files.read_summary(self._folder) if self._folder and is_begun else None
        self._asked = (
            self._as_in_the_past(experiment, copies) if self._past else experiment.seeded()
        )
        start = Experiment.parse(self._past.experiment) if self._past else _guided(self._asked)
        strategy_class("guided").check(start)
        check_length_is_defined(start)
        super().__init__(start, backend, chip_model)
        search = start.search
        if search.budget == 0 and not self.keeper.is_given:
            raise InputError("0 needs a chip model to answer from", "search.budget")
        validations = _USUAL_VALIDATIONS * (search.budget != 0)
        self._steps_and_repeats = (
            _USUAL_STEPS if search.budget is None else search.budget,
            validations if search.validations is None else search.validations,
        )
        if self._past:
            self._go_on_at([*self._past.placements(start)], may_have_moved=bool(self._past.faults))
            return
        if self._folder:
            files.check_unused(self._folder, copies)
        bad = self.keeper.bad_circuits(self.backend)
        self._share([*touches_up.placements] if touches_up else places(self.backend, copies, bad))

    def _go_on_at(self, placements: list[Placement | None], may_have_moved: bool) -> None:
        now, then = (
            each.circuits[0] if each else -1 for each in (self.backend.placement, placements[0])
        )
        if now != then and not (may_have_moved and 0 <= now < then):
            raise InputError(
                f"{self._folder} holds neurons on other circuits; choose another folder"
            )
        self._share(placements)

    def _as_in_the_past(self, experiment: Experiment, copies: int) -> Experiment:
        assert self._past is not None
        then = Experiment.parse(self._past.asked)
        if experiment.search.seed is None:
            experiment = experiment.edited({"search.seed": then.search.seed})
        if experiment.model_dump() != then.model_dump() or copies != len(self._past.neurons):
            raise InputError(
                f"{self._folder} holds the neurons of another job; choose another folder"
            )
        return then

    @property
    def _useful_repeats(self) -> int:
        return _REFERENCE_REPEATS

    @property
    def _needed_features(self) -> tuple[str, ...]:
        return self.experiment.target.needed_features

    def _open(self, held: ExitStack) -> Neurons:
        if self._folder:
            with writing(self._folder):
                (self._folder / files.LOCK).mkdir(parents=True, exist_ok=True)
            # Not on a folder in which a journal or a chip model has to be locked.
            held.enter_context(folder_lock(self._folder / files.LOCK, wait=False))
        state = super()._open(held)
        if not (past := self._past):
            return state
        check_same_backend(past.backend.live(), self.backend.info)
        self.chip.hardware_runs, self.chip.seconds = past.hardware_runs, past.chip_seconds
        self.chip.conversion = past.cadc.live() if past.cadc else None
        return replace(state, started=past.started, was_finished=past.status == "finished")

    def _first_state(self) -> Neurons:
        return Neurons(**self._common_state(), folder=self._folder)

    def _work(self) -> Iterator[str]:
        self._save()
        yield from self._measure_target(self.experiment.inputs)
        jobs = self._jobs()
        self._update(runs=tuple(Run(experiment=x.experiment, backend=x.backend.info) for x in jobs))
        self._save()
        self.meter.reset_clock()
        self.meter.start_clock()
        try:
            yield from self._in_step(jobs)
        finally:
            self._teach(jobs)
        if len(self.state.problems) == len(jobs):
            raise BackendError(f"every neuron failed: {self.state.problems[0]}")

    def _jobs(self) -> list[SearchJob]:
        """All begin at the nominal chip's solution, unless their circuits are known."""
        from dendrotune.search.guided.modes import nominal_solution

        experiment, search, jobs = self.experiment, self.experiment.search, []
        with one_blas_thread():
            genes, modes = nominal_solution(Objective(experiment))
        space, settings = experiment.neuron.space, experiment.neuron.genome().settings(genes)
        if not search.start:
            self._adopt(experiment := experiment.with_modes(space.chosen_modes(modes)))
        for number, seat in enumerate(self.seats):
            seat.open(self.control.stopping)
            own = self.kept.around(circuits_of(seat).circuits)
            kept: ModelSource = own if self.keeper.is_given else ""
            is_known = any(fit.tuned for fit in own.fits)
            changes: dict[str, object] = {
                "search.seed": ((search.seed or 0) + number) % limits.SEED
            }
            if not (search.start or is_known):
                changes["search.start"] = [settings.astype(int).tolist()]
            path = self._folder and files.journal_path(self._folder, number)
            if path and path.exists():
                past = Journal(path)
                jobs.append(SearchJob(past.experiment, seat, past, kept))
            elif self._earlier and (earlier := self._earlier.runs[number]).estimate:
                again = touching_up(earlier, search.budget).edited(
                    {f"search.{key}": getattr(search, key) for key in ("precision", "validations")}
                    | {"search.seed": changes["search.seed"]}
                )
                jobs.append(SearchJob(again, seat, path or False, kept))
            else:
                jobs.append(SearchJob(experiment.edited(changes), seat, path or False, kept))
        return jobs

    def _in_step(self, jobs: list[SearchJob]) -> Iterator[str]:
        with ExitStack() as held:
            held.callback(self._collect, jobs)
            active = {n: held.enter_context(closing(x.snapshots())) for n, x in enumerate(jobs)}
            while active:
                for number in list(active):
                    while number in active and not self.seats[number].waiting:
                        self._advance(active, number)
                    self._collect(jobs)
                    yield self._activity
                    self.control.checkpoint()
                if active:
                    as_needed = self.experiment.search.validations is None
                    answered = serve([self.seats[number] for number in active], as_needed)
                    self._save()
                    for number in answered:
                        self._advance(active, number)

    def _advance(self, active: dict[int, Generator[Run, None, None]], number: int) -> None:
        try:
            if next(active[number], None) is None:
                del active[number]
        except (BackendError, InputError) as error:
            self._update(problems={**self.state.problems, number: str(error)})
            del active[number]

    def _collect(self, jobs: list[SearchJob]) -> None:
        pairs = zip(jobs, self.state.runs, strict=True)
        runs = tuple(getattr(job, "state", before) for job, before in pairs)
        # A validation is quick beside a step of the search, so it counts for little.
        steps, repeats = self._steps_and_repeats
        shares = (
            1 if run.status != "running" else 0.9 * min(1, run.measurements / max(1, steps))
            for run in runs
        )
        self.meter.done = self.target_repeats + round((steps + repeats) * sum(shares))
        self._update(runs=runs, failures=sum(run.failures for run in runs))

    @property
    def _activity(self) -> str:
        searching = any(
            run.progress.activity != VALIDATING and run.status == "running"
            for run in self.state.runs
        )
        return "Tuning the neurons" if searching else "Validating the neurons"

    def _teach(self, jobs: list[SearchJob]) -> None:
        faults = dict[int, str]()
        for seat, run in zip(self.seats, self.state.runs, strict=True):
            faults |= faults_in(run, circuits_of(seat))
        for number, site in silent_sites(self.state):
            faults[circuits_of(self.seats[number]).active[site]] = "it shows no EPSP"
        unread = [n for n, run in enumerate(self.state.runs) if run.failures and not run.validation]
        is_judged = sum(run.validation is not None for run in self.state.runs) > len(jobs) / 2
        for number in unread if is_judged else ():
            # Clipping is the settings' fault.
            if (reason := jobs[number].meter.reason) and "is clipped" not in reason:
                first = circuits_of(self.seats[number]).active[0]
                faults.setdefault(first, f"the neuron from here on cannot be read ({reason})")
        lessons = [job.lesson for job in jobs if job.lesson]
        kept = self.keeper.add(self.kept, lessons, f"{self.state.started:%Y%m%d-%H%M%S-%f}", faults)
        self._update(faults=kept.faults)

    def _conclude(self, status: Status) -> None:
        if status == "finished" and self._folder:
            files.write_results(self.state, replace=not self.state.was_finished)
        super()._conclude(status)
        self._save()

    def _save(self) -> None:
        if self._folder and (self.state.status == "finished" or not self.state.was_finished):
            self._report(self.state.progress)
            files.write_summary(self.state, self._asked, self.chip.conversion)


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


def _guided(experiment: Experiment) -> Experiment:
    """Another strategy's budget would be far too large."""
    search = experiment.search
    is_usual = search.precision == Search().precision
    return experiment.edited(
        {
            "search.strategy": "guided",
            "search.budget": search.budget if search.strategy == "guided" else None,
            "search.precision": _PRECISION if is_usual else search.precision,
            "search.earlier_miss": None,
        }
    )


def silent_sites(done: Neurons) -> Iterator[tuple[int, int]]:
    """The copy and compartment of each input that shows nothing, where most copies show an EPSP."""
    inputs = done.experiment.inputs
    own = np.full((len(done.runs), len(inputs)), np.nan)
    for number, run in enumerate(done.runs):
        if run.validation:
            own[number] = from_table(run.validation.amplitudes)[inputs, range(len(inputs))]
        elif NO_EPSP in done.problems.get(number, ""):
            own[number] = 0
    usual = np.median(np.nan_to_num(own), axis=0)
    for number, column in np.argwhere(
        (own < _SILENT_SHARE * usual) & (usual > _PLAIN_STEPS)
    ).tolist():
        yield number, inputs[column]
