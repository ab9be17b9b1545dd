"""Runs a job in the terminal: a progress bar, and a clean stop on Ctrl+C, SIGTERM or a hang-up."""

from __future__ import annotations

import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from dendrotune.errors import DendrotuneError
from dendrotune.jobs.control import Control
from dendrotune.jobs.costs import Cost
from dendrotune.jobs.job import Job, S
from dendrotune.registry import backend_entry
from dendrotune.results import Neurons, Progress, Snapshot
from dendrotune_desktop.wording import counts_text, duration, time_left

SLOW_SECONDS = 20
"""A job that is expected to take longer says so before it starts."""

if TYPE_CHECKING:
    from dendrotune.backends.base import BackendChoice

RUNS_ARE_KEPT = "Finished runs are kept: the same command goes on from there."
_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def drive(job: Job[S], keep: Callable[[S], str] | None = None) -> S:
    """Runs a job to its end, and returns the result.

    If it stops or fails, `keep` stores what was measured, and returns a hint for the error.
    """
    if job.adjustment:
        click.echo(job.adjustment, err=True)
    announce_if_slow(counts_text(Cost.of(job)), job.seconds, job.backend.choice)
    control, last = job.control, None
    try:
        with suppress(KeyboardInterrupt), stopping_on_signals(control), progress_bar() as show:
            for last in job.snapshots():
                show(last.progress)
        if last is None or last.status != "finished":
            raise DendrotuneError("stopped before the end")
    except DendrotuneError as error:
        if last is not None:
            for hint in filter(None, [keep(last) if keep else "", _resume_hint(last)]):
                error.add_note(hint)
        raise
    return last


def announce_if_slow(what: str, seconds: float, choice: BackendChoice) -> bool:
    """Says how long slow work will take, and returns whether it did."""
    # Nothing is known about the speed of a lab's own function.
    is_slow = seconds > SLOW_SECONDS and not backend_entry(choice.name).users_code
    if is_slow:
        click.echo(f"{what}, about {duration(seconds)}.", err=True)
    return is_slow


def _resume_hint(last: Snapshot) -> str:
    kept_in = last.folder if isinstance(last, Neurons) else last.journal
    if kept_in is None:
        return ""
    words = ["dendrotune", "resume", str(kept_in)]
    if backend_entry(last.backend.name).users_code:
        words += ["--backend", last.backend.name]
    given = click.get_current_context().params
    for name in ("launcher", "calibration", "first_circuit", "timeout", "chip_model"):
        if given.get(name) is not None:
            words += [f"--{name.replace('_', '-')}", str(given[name])]
    for path in given.get("outs", ()):
        words += ["--out", str(path)]
    return f"To go on: {shlex.join(words)}"


@contextmanager
def stopping_on_signals(control: Control) -> Iterator[None]:
    """Turns a signal into a stop after the batch in flight. A second one does not wait for it."""

    def stop(number: int, _frame: object) -> None:
        # A closing terminal and its shell each send a hang-up.
        if control.stopping.is_set() and number in (signal.SIGINT, signal.SIGTERM):
            raise KeyboardInterrupt
        control.stop()

    # Under nohup a hang-up is ignored, and stays so.
    heeded = [n for n in _STOPPING if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """Gives the function that shows progress, which does nothing outside a terminal."""
    if not sys.stderr.isatty():
        yield lambda _progress: None
        return
    from rich import console, progress

    with progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.fields[left]}",
        console=console.Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("Connecting", total=None, left="")
        yield lambda now: bar.update(
            task, description=now.activity, completed=now.done, total=now.total, left=time_left(now)
        )
