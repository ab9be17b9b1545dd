"""Solves the cases of a study in other processes, and collects their solutions."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue

from dendrotune.errors import BackendError, DendrotuneError
from dendrotune.files.disk import write_whole
from dendrotune.jobs.control import Control
from dendrotune.jobs.study.cases import Case
from dendrotune.jobs.study.executors import SAVING
from dendrotune.storage.solution import solution_json, write_solution


def solve_apart(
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
