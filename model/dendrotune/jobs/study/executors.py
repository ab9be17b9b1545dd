"""Where the runs of a study are computed."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

from dendrotune.errors import BackendError, InputError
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
