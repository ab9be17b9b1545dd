"""A study repeats one experiment over strategies, chips and seeds, locally or on a Dask cluster."""

import hashlib
import itertools
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.select import create_backend
from dendrotune.errors import BackendError, DendrotuneError, InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Numbers, Reference
from dendrotune.files.disk import package_versions, write_whole, writing
from dendrotune.jobs.control import Control
from dendrotune.jobs.job import Job
from dendrotune.jobs.specs import ExperimentSpec, JobSpec, ResumeSpec, SearchSpec
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.registry import backend_entry
from dendrotune.results import Run, Study, StudyRun
from dendrotune.storage.journal.writer import runs_folder
from dendrotune.storage.solution import read_solution, solution_json, write_solution
from dendrotune.text import install_command


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class Case(NamedTuple):
    """One run of a study."""

    experiment: Experiment
    choice: BackendChoice

    @property
    def name(self) -> str:
        """The stem of its files. It depends on all that affects the result, so none is stale."""
        search = self.experiment.search
        described = f"{self.experiment.model_dump_json()}{self.choice}{package_versions()}"
        return f"{search.strategy}-chip{self.choice.chip}-seed{search.seed}-{digest(described)}"

    def spec(self, journal: Path | None) -> JobSpec[Run]:
        """Its search, which goes on from the journal if an earlier study left one."""
        if journal and journal.exists() and journal.stat().st_size:
            return ResumeSpec(journal)
        return SearchSpec(self.experiment, journal or False)


def variant(
    experiment: Experiment, strategy: str, seed: int, chip: int, random_target: bool
) -> Experiment:
    """The experiment of one case. `strategy` may carry a budget, as in "guided:15"."""
    name, _, budget = strategy.partition(":")
    changes: dict[str, object] = {"search.strategy": name, "search.seed": seed}
    if budget:
        changes["search.budget"] = budget
    if random_target:
        genome = experiment.neuron.genome()
        margin = (genome.upper - genome.lower) // 10
        draws = np.random.default_rng([chip, seed])
        genes = draws.integers(genome.lower + margin, genome.upper - margin, endpoint=True)
        reference = tuple(genome.settings(genes).tolist())
        return experiment.retargeted(changes | {"target.reference": reference})
    return experiment.edited(changes)


class StudyFolder:
    """Chooses a study's folder: the one in which it was interrupted, or else an unused one."""

    def __init__(self, folder: Path, key: str, holds_runs: Callable[[Path], bool]) -> None:
        """`key` names the work, and `holds_runs` says whether a folder has files of it."""
        folders = itertools.chain([folder], (folder / f"round-{i}" for i in itertools.count(2)))
        self._mark = f"unfinished-{key}"
        with writing(folder):
            self.folder = next(
                each
                for each in folders
                if (each / "runs" / self._mark).exists() or not holds_runs(each)
            )
            (self.folder / "runs").mkdir(parents=True, exist_ok=True)
            (self.folder / "runs" / self._mark).touch()

    def finish(self) -> None:
        with writing(self.folder):
            (self.folder / "runs" / self._mark).unlink(missing_ok=True)


def true_errors(run: Run, choice: BackendChoice) -> Floats | None:
    """Each generation's winner against the target, both without noise, as RMS of the residuals."""
    if not run.experiment.inputs:
        return None
    objective, backend = Objective(run.experiment), create_backend(run.experiment, choice)
    backend.set_modes(run.experiment.neuron.modes)
    known = [g.index for g in run.generations if g.estimate]
    winners = np.array([g.estimate.settings for g in run.generations if g.estimate])
    if (truth := backend.truth(winners, objective.inputs)) is None:
        return None
    residuals = objective.compare(truth)
    if (reference := run.experiment.reference_settings(run.backend.origin)) is not None:
        at_reference = backend.truth(reference[None], objective.inputs)
        assert at_reference is not None
        residuals -= objective.compare(at_reference)
    errors = np.full(len(run.generations), np.nan)
    errors[known] = objective.as_rms(fitness_of(residuals))
    return errors


SAVING = threading.Lock()
"""A local worker that holds this outlives its study until its file is whole."""


@contextmanager
def local_processes(workers: int) -> Iterator[Executor]:
    """A pool of workers that end with the study.

    Results must be tiny: a worker that dies halfway through sending one hangs the pool.
    """
    # Forking a process that runs Qt threads is unsafe.
    context = multiprocessing.get_context("spawn")
    lifeline, our_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _prepare_worker, (lifeline,))
    try:
        yield pool
    finally:
        our_end.close()
        pool.shutdown(cancel_futures=True)
        lifeline.close()


def _prepare_worker(lifeline: Connection) -> None:
    """Makes a worker end when the study does, however that ends. Its journal stays."""
    from threadpoolctl import threadpool_limits

    def exit_with_study() -> None:
        lifeline.poll(None)
        with SAVING:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Once one worker has left, the pool terminates the others, which may be saving.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # The first holds for the libraries that are loaded already, the second for the rest.
    threadpool_limits(1)
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threading.Thread(target=exit_with_study, daemon=True).start()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at that address."""
    try:
        from distributed import Client
    except ImportError:
        command = install_command("distributed")
        raise InputError(f"a scheduler needs Dask. Install it with: {command}") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BackendError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    # A lost scheduler is reported by the study; the client would add tracebacks.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    with client:
        yield client.get_executor(pure=False)


def solve_in_workers(
    cases: Mapping[int, tuple[Case, Path]], executor: Executor, remote: bool, control: Control
) -> Iterator[int]:
    """Yields each case's number once its solution is in the file that goes with it."""
    running: dict[Future[str | None], int] = {}
    with _naming_lost_workers():
        for number, (case, path) in cases.items():
            if remote:
                running[executor.submit(_solve_remotely, case)] = number
            else:
                running[executor.submit(_solve_locally, case, path)] = number
    arrivals: SimpleQueue[Future[str | None]] = SimpleQueue()
    for future in running:
        future.add_done_callback(arrivals.put)
    while running:
        control.checkpoint()
        try:
            future = arrivals.get(timeout=0.1)
        except Empty:
            continue
        number = running.pop(future)
        with _naming_lost_workers():
            if solution := future.result():
                write_whole(cases[number][1], solution)
        yield number


def _solve_remotely(case: Case) -> str:
    """Returns the solution as text, since a cluster may not share our disk."""
    return solution_json(case.spec(None).build(case.choice).result())


def _solve_locally(case: Case, solution: Path) -> None:
    job = case.spec(solution.with_suffix(".jsonl")).build(case.choice)
    snapshots = job.snapshots()
    with SAVING:
        next(snapshots)  # This creates the journal.
    deque(snapshots, maxlen=0)
    with SAVING:
        write_solution(job.state, solution)


@contextmanager
def _naming_lost_workers() -> Iterator[None]:
    try:
        yield
    except DendrotuneError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__} {error}".split())[:300]
        raise BackendError(
            f"a worker was lost or failed ({cause}). Start the same study again to go on"
        ) from error


_WORTH_PROCESSES_SECONDS = 3.0
_STEP_SECONDS = {"guided": 0.03}


class StudyJob(Job[Study]):
    """Runs a search for each strategy, chip and seed, and keeps the solutions in a folder.

    Parameters
    ----------
    experiment : Experiment
    choice : BackendChoice
    strategies : list of str
        Each may carry a budget of its own, as in "guided:15".
    seeds, chips : int
        They count up from the experiment's seed, or 0, and from the chosen chip.
    random_targets : bool
        Each run gets a reference of its own.
    folder : path, optional
    scheduler : str, optional
        The address of a Dask cluster.
    processes : int or None
        None uses every core where that pays. With more than one, a script needs a `__main__` guard.
    goes_on : bool
        Lets a finished study on a back end that can change go on from the runs in its folder.
    in_turn : bool
        The runs follow each other and share one measured reference, as on a real chip.

    Examples
    --------
    >>> length = dendrotune.load_experiment("length")
    >>> dendrotune.StudyJob(length, dendrotune.BackendChoice(), seeds=2).result().runs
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
        self._round: StudyFolder | None = None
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
        self._searches = searches if experiment.target.aim.fires else []
        if self._shares_target:
            self._costs[1:] = [job.planned - job.target_repeats for job in searches[1:]]
        self._finished: dict[int, StudyRun] = {}

    @property
    def planned(self) -> int:
        return sum(self._costs)

    @property
    def planned_requests(self) -> list[tuple[int, Request]]:
        """The strategies for a neuron that fires differ in what a measurement plays."""
        each = [x for job in self._searches for x in job.planned_requests]
        return each or super().planned_requests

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

            self._round = StudyFolder(self.folder, digest("".join(names)), holds_runs)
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
        self.acquisition.start_clock()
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
        case, before = self._cases[number], self.acquisition.done
        if self._shares_target and self._finished:
            measured = next(iter(self._finished.values())).run.experiment.target
            case = case._replace(experiment=case.experiment.model_copy(update={"target": measured}))
        run, spec = None, case.spec(self._path(number, ".jsonl"))
        for run in spec.build(case.choice).snapshots(self.control):
            self.acquisition.done = before + min(run.progress.done, self._costs[number])
            yield self._activity()
        self.acquisition.done = before
        if run is None or run.status != "finished":
            raise Stopped
        write_solution(run, self._path(number, ".json"))
        self._finish(number)
        yield self._activity()

    def _run_apart(self, pending: list[int], workers: int) -> Iterator[str]:
        remote = self._cluster
        executor = self._held.enter_context(cluster(remote) if remote else local_processes(workers))
        cases = {i: (self._cases[i], self._path(i, ".json")) for i in pending}
        for number in solve_in_workers(cases, executor, bool(remote), self.control):
            self._finish(number)
            yield self._activity()

    def _finish(self, number: int) -> None:
        run = read_solution(self._path(number, ".json"))
        self._finished[number] = StudyRun(run, true_errors(run, self._cases[number].choice))
        self.acquisition.done += self._costs[number]
        self.acquisition.failures += run.failures
        self.acquisition.hardware_runs += run.hardware_runs or 0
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


def precompute_study(spec: StudySpec, choice: BackendChoice) -> None:
    """Runs a study in a worker process, so that a later run of it only reads its files."""
    snapshots = spec.build(choice).snapshots()
    while True:
        with SAVING:
            if next(snapshots, None) is None:
                return
