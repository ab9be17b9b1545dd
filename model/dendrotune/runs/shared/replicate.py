"""Tunes copies of one neuron together. Each is an ordinary guided search with its own journal."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.chip.placement import Placement
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.files import neurons as files
from dendrotune.files.disk import held as folder_lock
from dendrotune.files.disk import writing
from dendrotune.files.journal.reader import Journal
from dendrotune.observe.goal import check_length_is_defined
from dendrotune.observe.objective import Objective
from dendrotune.observe.tolerance import COARSE_LOOKS
from dendrotune.results import Neurons, Run, Status
from dendrotune.runs.faults import faults_of_copies
from dendrotune.runs.job import BackendSource
from dendrotune.runs.journalled import check_same_backend
from dendrotune.runs.keeper import NEEDS_A_MODEL, ModelSource, circuits_of
from dendrotune.runs.search import VALIDATING, SearchJob
from dendrotune.runs.shared.effort import expected_workload, is_worth_another_look
from dendrotune.runs.shared.job import SharedJob, placements_for
from dendrotune.runs.shared.seat import serve
from dendrotune.runs.warm_start import touching_up
from dendrotune.search.base import strategy_class
from dendrotune.threads import one_blas_thread

_PRECISION = 0.6
"""The search's precision, unless one is stated. Copies differ by more through their read-out."""
_REFERENCE_REPEATS = 12
_SHARE_OF_THE_SEARCH = 0.9
"""Of a copy's progress. A validation is quick beside a step of the search."""


class ReplicateJob(SharedJob[Neurons]):
    """Tunes copies of one neuron, each with a guided search, in the same hardware runs.

    A `folder` that holds this job goes on from there. Without one, nothing is written.
    """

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
        self._past: files.Summary | None = None
        if self._folder and (self._folder / files.SUMMARY).exists():
            self._past = files.read_summary(self._folder)
            self._asked = self._as_in_the_past(experiment, copies)
            start = Experiment.parse(self._past.experiment)
        else:
            self._asked = experiment.seeded()
            start = _guided(self._asked)
        strategy_class("guided").check(start)
        check_length_is_defined(start)
        super().__init__(start, backend, chip_model, adds=start.search.budget != 0)
        if start.search.budget == 0 and not self.keeper.is_given:
            raise InputError(NEEDS_A_MODEL, "search.budget")
        self._workload = expected_workload(start)
        if self._past:
            self._go_on_at([*self._past.placements(start)], may_have_moved=bool(self._past.faults))
            return
        if self._folder:
            files.check_unused(self._folder, copies)
        if touches_up:
            self._share([*touches_up.placements])
        else:
            bad = self.keeper.bad_circuits(self.backend)
            self._share(placements_for(self.backend, copies, bad))

    def _go_on_at(self, placements: list[Placement | None], may_have_moved: bool) -> None:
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

    def _as_in_the_past(self, experiment: Experiment, copies: int) -> Experiment:
        """The experiment that the folder's job was asked for, which must be this one."""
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
        from dendrotune.search.guided.modes import nominal_solution

        experiment = self.experiment
        with one_blas_thread():
            genes, modes = nominal_solution(Objective(experiment))
        if not experiment.search.start:
            self._adopt(experiment.with_modes(experiment.neuron.space.chosen_modes(modes)))
        nominal = experiment.neuron.genome().settings(genes).astype(int).tolist()
        return [self._job_of(number, nominal) for number in range(len(self.seats))]

    def _job_of(self, number: int, nominal: list[int]) -> SearchJob:
        """One copy's search. A new one begins at `nominal`, unless its circuits are known."""
        seat, search = self.seats[number], self.experiment.search
        seat.open(self.control.stopping)
        known = self.kept.around(circuits_of(seat).circuits)
        model: ModelSource = known if self.keeper.is_given else ""
        path = files.journal_path(self._folder, number) if self._folder else None
        if path and path.exists():
            past = Journal(path)
            return SearchJob(past.experiment, seat, past, model)
        experiment = self.experiment
        changes: dict[str, object] = {"search.seed": ((search.seed or 0) + number) % limits.SEED}
        if self._earlier and self._earlier.runs[number].estimate:
            experiment = touching_up(self._earlier.runs[number], search.budget)
            changes["search.precision"] = search.precision
            changes["search.validations"] = search.validations
        elif not (search.start or any(fit.tuned for fit in known.fits)):
            changes["search.start"] = [nominal]
        return SearchJob(experiment.edited(changes), seat, path or False, model)

    def _in_step(self, jobs: list[SearchJob]) -> Iterator[str]:
        """Runs each search until it waits for the chip, then measures for all of them at once."""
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
                    answered = self._decline(active) or serve([self.seats[n] for n in active])
                    self._save()
                    for number in answered:
                        self._advance(active, number)

    def _decline(self, active: Iterable[int]) -> list[int]:
        """Ends the validations whose next look would not pay, and returns their copies."""
        if self.experiment.search.validations is not None:
            return []
        for repeats in COARSE_LOOKS:
            undecided = {
                number: validation
                for number in active
                if self.seats[number].cadc_validations == repeats
                and (validation := self.state.runs[number].validation)
            }
            if undecided and not is_worth_another_look(repeats, undecided, len(self.seats)):
                for number in undecided:
                    self.seats[number].decline()
                return list(undecided)
        return []

    def _advance(self, active: dict[int, Generator[Run, None, None]], number: int) -> None:
        try:
            if next(active[number], None) is None:
                del active[number]
        except (BackendError, InputError) as error:
            self._update(problems={**self.state.problems, number: str(error)})
            del active[number]

    def _collect(self, jobs: list[SearchJob]) -> None:
        """Copies the searches' states into its own, and works out the progress."""
        pairs = zip(jobs, self.state.runs, strict=True)
        runs = tuple(getattr(job, "state", before) for job, before in pairs)
        steps, validations, _ = self._workload
        shares = (
            _SHARE_OF_THE_SEARCH * min(1, run.measurements / max(1, steps))
            if run.status == "running"
            else 1
            for run in runs
        )
        self.meter.done = self.target_repeats + round((steps + validations) * sum(shares))
        self._update(runs=runs, failures=sum(run.failures for run in runs))

    @property
    def _activity(self) -> str:
        searching = any(
            run.progress.activity != VALIDATING and run.status == "running"
            for run in self.state.runs
        )
        return "Tuning the neurons" if searching else "Validating the neurons"

    def _teach(self, jobs: list[SearchJob]) -> None:
        """Adds what the copies have shown to the chip model."""
        # A search that has not begun has no meter.
        reasons = [job.meter.reason if hasattr(job, "meter") else "" for job in jobs]
        faults = faults_of_copies(self.state, [circuits_of(seat) for seat in self.seats], reasons)
        lessons = [job.lesson for job in jobs if job.lesson]
        kept = self.keeper.add(self.kept, lessons, self._name, faults)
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
    """The experiment with the guided search. Another strategy's budget would be far too large."""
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
