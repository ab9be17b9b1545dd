"""queue: several experiments in turn, as the window's queue runs them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.errors import DendrotuneError, InputError
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.help import command
from dendrotune_desktop.cli.outputs import folder_option

if TYPE_CHECKING:
    from dendrotune.backends.base import BackendChoice
    from dendrotune.jobs.queue import JobQueue
    from dendrotune.storage.queue import QueuedJob

_FILE = "queue.json"


@command()
@click.argument("sources", metavar="EXPERIMENT...", nargs=-1, required=True)
@folder_option("The folder for a solution of each experiment, and for the state of the queue.")
@options.strategy_option
@options.budget_option
@options.seed_option
@options.chip_model_option
@options.backend_options
def queue(
    sources: Sequence[str],
    folder: Path,
    strategy: str | None,
    budget: int | None,
    seed: int | None,
    **backend: Any,
) -> None:
    """Run several experiments in turn, going on past any that fails.

    After an interruption, the same command goes on from there, and tries the failed ones again.
    The exit status is 1 unless all have finished.
    """
    from dendrotune.jobs.queue import JobQueue

    changes = {"search.strategy": strategy, "search.budget": budget, "search.seed": seed}
    planned = _plan(sources, changes, backend)
    waiting = JobQueue(folder / _FILE)
    waiting.file.claim()
    try:
        _enter(waiting, planned)
        _work_off(waiting, planned[0][1])
    finally:
        waiting.file.release()
    jobs = waiting.file.read()
    click.echo("\n".join(_summary(job, folder) for job in jobs))
    if any(job.is_pending for job in jobs):
        raise DendrotuneError("stopped before the end. To go on, give the same command again")
    if failed := sum(job.state == "failed" for job in jobs):
        raise DendrotuneError(f"{failed} of {len(jobs)} failed. The same command tries them again")


def _plan(
    sources: Sequence[str], changes: dict[str, Any], backend: dict[str, Any]
) -> list[tuple[QueuedJob, BackendChoice]]:
    """Checks every experiment, and makes its job."""
    from dendrotune.jobs.queue import planned_job

    planned: dict[str, tuple[QueuedJob, BackendChoice]] = {}
    for source in sources:
        stated, choice, _ = options.load_source(source, backend)
        name = _free_name(Path(source).stem, {*planned, Path(_FILE).stem})
        try:
            job = planned_job(options.overridden(stated, changes), choice, name)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        planned[name.casefold()] = job, choice
    return list(planned.values())


def _free_name(stem: str, taken: set[str]) -> str:
    """The stem, with a number if it is taken. Some file systems ignore case, so this does too."""
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if name.casefold() not in taken)


def _enter(waiting: JobQueue, planned: list[tuple[QueuedJob, BackendChoice]]) -> None:
    """Makes these the queue's jobs, unless a solution or another job's work would be lost."""
    from msgspec import structs

    from dendrotune.jobs.queue import cost_left
    from dendrotune_desktop.cli.drive import announce_if_slow
    from dendrotune_desktop.wording.costs import Cost

    known = {job.id: job for job in waiting.file.read()}

    def as_known(job: QueuedJob) -> QueuedJob:
        same = (each.id for each in known.values() if each.is_the_same_as(job))
        return structs.replace(job, id=next(same, job.id))

    planned = [(as_known(job), choice) for job, choice in planned]
    folder, ids = waiting.file.path.parent, [job.id for job, _ in planned]
    others = [job for job in known.values() if job.id not in ids]
    if begun := [job.name for job in others if job.done and job.state != "failed"]:
        raise InputError(
            f"{folder} holds {begun[0]} from a command with other experiments or options. "
            "Give that one again, or choose another folder"
        )
    for job, _ in planned:
        if job.id not in known and (path := _solution_path(job, folder)).exists():
            raise InputError(f"{path} exists already; choose another folder")
    waiting.remove([job.id for job in others])
    for job, choice in planned:
        waiting.add(job, choice)
    waiting.retry(ids)
    lost = [job.id for job, _ in planned if not _solution_path(job, folder).exists()]
    pending = [job for job in waiting.retry(lost, finished_too=True) if job.is_pending]
    cost = Cost(*cost_left(pending))
    announce_if_slow(f"{len(pending)} to run: {cost.counts}", cost.seconds, planned[0][1])


def _work_off(waiting: JobQueue, chosen: BackendChoice) -> None:
    from dendrotune.jobs.control import Control
    from dendrotune.jobs.queue import QueuedSpec
    from dendrotune.storage.export import save
    from dendrotune_desktop.cli.drive import progress_bar, stopping_on_signals

    with stopping_on_signals(control := Control()):
        while not control.stopping.is_set() and (job := waiting.take(chosen)):
            click.echo(f"Running {job.name}", err=True)
            last, failure = None, None
            try:
                search = QueuedSpec(job).on(waiting.choice_for(job, chosen))
                with progress_bar() as show, closing(search.snapshots(control)) as snapshots:
                    for last in snapshots:
                        show(last.progress)
                if last and last.status == "finished":
                    save(last, _solution_path(job, waiting.file.path.parent))
            except KeyboardInterrupt:
                control.stop()
            except Exception as error:
                failure = error
                click.echo(f"{job.name} failed: {error}", err=True)
            waiting.settle(job, last, failure)


def _solution_path(job: QueuedJob, folder: Path) -> Path:
    return folder / f"{job.name}.json"


def _summary(job: QueuedJob, folder: Path) -> str:
    if job.state == "finished":
        return f"{_solution_path(job, folder)}: {job.note}"
    return ": ".join(filter(None, [job.name, job.state.capitalize(), job.note]))
