"""Solves the cases of a study in local processes or on a cluster, and collects the solutions."""

import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, SimpleQueue

from dendrotune.errors import BackendError, DendrotuneError, InputError
from dendrotune.files.disk import write_whole
from dendrotune.jobs.control import Control
from dendrotune.jobs.study.cases import Case
from dendrotune.storage.solution import solution_json, write_solution
from dendrotune.text import install_command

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
