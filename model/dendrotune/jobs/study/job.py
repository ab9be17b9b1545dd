"""Many runs of one experiment: strategies x chips x seeds, here or on a Dask cluster."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Numbers, Reference
from dendrotune.files.disk import writing
from dendrotune.jobs.job import Job
from dendrotune.jobs.specs import ExperimentSpec
from dendrotune.jobs.study.cases import Case, Round, digest, true_errors, variant
from dendrotune.jobs.study.workers import SAVING, cluster, local_processes, solve_apart
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.registry import backend_entry
from dendrotune.results import Study, StudyRun
from dendrotune.storage.journal.writer import runs_folder
from dendrotune.storage.solution import read_solution, write_solution

_WORTH_PROCESSES_SECONDS = 3.0
_STEP_SECONDS = {"guided": 0.03}


class StudyJob(Job[Study]):
    """Runs a search for each strategy, chip and seed, and keeps the solutions in a folder.

    Seeds count up from the experiment's, or from 0, and chips from the chosen one.

    A strategy may carry a budget of its own, as in "guided:15". `processes=None` uses every core
    where that pays. With more than one process, a script needs the guard `if __name__ ==
    "__main__"`, since each process imports it.

    On a back end that can change, only an interrupted study goes on from the runs in its folder,
    unless the caller has made sure of that and says `goes_on`.

    `in_turn` has the runs follow each other in this process and share one measured reference, as
    they do on a real chip.
    """

    @checked
    def __init__(
        self,
        experiment: Experiment,
        choice: BackendChoice,
        *,
        strategies: Sequence[str] = (),
        seeds: int = 10,
        chips: int = 1,
        random_targets: bool = False,
        folder: str | Path | None = None,
        scheduler: str | None = None,
        processes: int | None = 1,
        goes_on: bool = False,
        in_turn: bool = False,
    ) -> None:
        first_seed = experiment.search.seed or 0
        # Runs that learnt from each other could not be compared.
        choice = choice.model_copy(update={"chip_model": ""})
        super().__init__(experiment.edited({"search.seed": first_seed}), choice)
        strategies = list(dict.fromkeys(strategies)) or [experiment.search.strategy]
        if len({name.partition(":")[0] for name in strategies}) < len(strategies):
            raise InputError("each may be named once", "strategies")
        if not 1 <= len(strategies) * seeds * chips <= limits.STUDY_RUNS or seeds < 1:
            raise InputError(f"a study holds from 1 to {limits.STUDY_RUNS:,} runs")
        if random_targets and not isinstance(experiment.target.basis, Numbers | Reference):
            raise InputError("random targets would replace the target's table; choose one of them")
        if chips > 1 and not backend_entry(choice.name).numbered_chips:
            raise InputError("only the virtual back end has several chips", "chips")
        if scheduler and backend_entry(choice.name).real_chip:
            raise InputError("the runs of one real chip cannot be spread over a cluster")
        self.folder = Path(folder or runs_folder().with_name("studies"))
        self._may_reuse = goes_on or self.backend.reproducible
        self._round: Round | None = None
        self._cluster, self._processes = scheduler, 1 if in_turn else processes
        self._cases = [
            Case(
                variant(experiment, strategy, seed, chip, random_targets),
                choice.model_copy(update={"chip": chip}),
            )
            for chip in range(choice.chip, choice.chip + chips)
            for seed in range(first_seed, first_seed + seeds)
            for strategy in strategies
        ]
        is_one_chip = chips == 1 and (in_turn or not self.backend.reproducible)
        self._shares_target = is_one_chip and not (random_targets or scheduler)
        searches = [SearchJob(case.experiment, self.backend, False) for case in self._cases]
        self._costs = [job.planned for job in searches]
        if self._shares_target:
            self._costs[1:] = [job.planned - job.target_repeats for job in searches[1:]]
        self._finished: dict[int, StudyRun] = {}

    @property
    def planned(self) -> int:
        return sum(self._costs)

    def _open(self, held: ExitStack) -> Study:
        self._held = held
        # Each run opens its own connection; this one only learns which chip it is.
        with ExitStack() as briefly:
            state = super()._open(briefly)
        if not self._may_reuse:
            names = [self._path(number, ".jsonl").name for number in range(len(self._cases))]

            def holds_runs(folder: Path) -> bool:
                paths = (folder / "runs" / name for name in names)
                return any(path.exists() or path.with_suffix(".json").exists() for path in paths)

            self._round = Round(self.folder, digest("".join(names)), holds_runs)
            self.folder = self._round.folder
        with writing(self.folder):
            (self.folder / "runs").mkdir(parents=True, exist_ok=True)
        return state

    def _first_state(self) -> Study:
        return Study(experiment=self.experiment, backend=self.backend.info)

    def _path(self, number: int, suffix: str) -> Path:
        own = "" if self.backend.reproducible else f"-{digest(repr(self.backend.info))[:4]}"
        return self.folder / "runs" / f"{self._cases[number].name}{own}{suffix}"

    def _work(self) -> Iterator[str]:
        pending = []
        for number in range(len(self._cases)):
            self.control.checkpoint()
            if self._path(number, ".json").exists():
                self._finish(number)
            else:
                pending.append(number)
        self.meter.start_clock()
        yield self._activity()
        workers = min(self._processes or os.cpu_count() or 1, len(pending))
        worthwhile = self._processes or self._computing_seconds(pending) > _WORTH_PROCESSES_SECONDS
        if pending and (self._cluster or (self.backend.parallel and workers > 1 and worthwhile)):
            yield from self._run_apart(pending, workers)
        else:
            for number in pending:
                yield from self._run_here(number)
        if self._round:
            self._round.finish()

    def _computing_seconds(self, pending: list[int]) -> float:
        """About how long these runs would keep one process busy."""
        each = 2 * self.backend.seconds(len(self.experiment.inputs))
        return sum(
            self._costs[i] * _STEP_SECONDS.get(self._cases[i].experiment.search.strategy, each)
            for i in pending
        )

    def _run_here(self, number: int) -> Iterator[str]:
        case, before = self._cases[number], self.meter.done
        if self._shares_target and self._finished:
            measured = next(iter(self._finished.values())).run.experiment.target
            case = case._replace(experiment=case.experiment.model_copy(update={"target": measured}))
        run, spec = None, case.spec(self._path(number, ".jsonl"))
        for run in spec.build(case.choice).snapshots(self.control):
            self.meter.done = before + min(run.progress.done, self._costs[number])
            yield self._activity()
        self.meter.done = before
        if run is None or run.status != "finished":
            raise Stopped
        write_solution(run, self._path(number, ".json"))
        self._finish(number)
        yield self._activity()

    def _run_apart(self, pending: list[int], workers: int) -> Iterator[str]:
        remote = self._cluster
        executor = self._held.enter_context(cluster(remote) if remote else local_processes(workers))
        cases = {i: (self._cases[i], self._path(i, ".json")) for i in pending}
        for number in solve_apart(cases, executor, bool(remote), self.control):
            self._finish(number)
            yield self._activity()

    def _finish(self, number: int) -> None:
        run = read_solution(self._path(number, ".json"))
        self._finished[number] = StudyRun(run, true_errors(run, self._cases[number].choice))
        self.meter.done += self._costs[number]
        self.meter.failures += run.failures
        self.meter.hardware_runs += run.hardware_runs or 0
        self._update(runs=tuple(self._finished[i] for i in sorted(self._finished)))

    def _activity(self) -> str:
        return f"{len(self._finished)} of {len(self._cases)} runs done"


@dataclass(frozen=True)
class StudySpec(ExperimentSpec[Study]):
    """The options of `StudyJob`."""

    strategies: tuple[str, ...] = ()
    seeds: int = 10
    chips: int = 1
    random_targets: bool = False
    folder: Path | None = None
    goes_on: bool = False
    in_turn: bool = False
    scheduler: str | None = None

    def build(self, choice: BackendChoice) -> StudyJob:
        return StudyJob(choice=choice, processes=None, **vars(self))


def work_ahead(spec: StudySpec, choice: BackendChoice) -> None:
    """Fills a study's folder in a worker process, so that the same study later only reads it."""
    snapshots = spec.build(choice).snapshots()
    while True:
        with SAVING:
            if next(snapshots, None) is None:
                return
