"""queue: several experiments in turn, as the window's queue runs them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.errors import DendrotuneError, InputError
from dendrotune.registry import STRATEGIES, backend_entry
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import PATH, field_option

if TYPE_CHECKING:
    from dendrotune.backends.base import BackendChoice
    from dendrotune.files.queue import QueuedJob
    from dendrotune.runs.queue import JobQueue

_FILE = "queue.json"


@click.command()
@click.argument("sources", metavar="EXPERIMENT...", nargs=-1, required=True)
@click.option(
    "--out",
    "folder",
    type=PATH,
    required=True,
    metavar="FOLDER",
    help="Gets a solution for each experiment, and the state of the queue.",
)
@field_option("--strategy", "search.strategy", type=click.Choice(list(STRATEGIES), False))
@field_option("--budget", "search.budget", type=int)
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

    The same command goes on after an interruption, and tries the failed ones again. It exits
    with 1 unless all have finished.
    """
    from dendrotune.runs.queue import JobQueue

    changes = {"search.strategy": strategy, "search.budget": budget, "search.seed": seed}
    planned = _plan(sources, changes, backend)
    line = JobQueue(folder / _FILE)
    line.file.claim()
    try:
        _enter(line, planned)
        _work_off(line, planned[0][1])
    finally:
        line.file.release()
    jobs = line.file.read()
    click.echo("\n".join(_summary(job, folder) for job in jobs))
    if any(job.is_pending for job in jobs):
        raise DendrotuneError("stopped before the end. To go on, give the same command again")
    if failed := sum(job.state == "failed" for job in jobs):
        raise DendrotuneError(f"{failed} of {len(jobs)} failed. The same command tries them again")


def _plan(
    sources: Sequence[str], changes: dict[str, Any], backend: dict[str, Any]
) -> list[tuple[QueuedJob, BackendChoice]]:
    """All are checked before the first is begun. A job's id says what was asked for."""
    from msgspec import json, structs

    from dendrotune.runs.queue import planned_job

    planned: dict[str, tuple[QueuedJob, BackendChoice]] = {}
    for source in sources:
        stated, choice, _ = options.load_source(source, backend)
        name, copy = (stem := Path(source).stem), 1
        while name.casefold() in (*planned, Path(_FILE).stem):
            name = f"{stem}-{(copy := copy + 1)}"
        try:
            job = planned_job(options.overridden(stated, changes), choice, name)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        asked = hashlib.sha256(json.encode([name, job.experiment, job.backend])).hexdigest()
        planned[name.casefold()] = structs.replace(job, id=asked[:12]), choice
    return list(planned.values())


def _enter(line: JobQueue, planned: list[tuple[QueuedJob, BackendChoice]]) -> None:
    """Refuses to lose a solution, or the work of a job that this command does not ask for."""
    from dendrotune.runs.queue import cost_left
    from dendrotune_desktop.wording.costs import SLOW_SECONDS, duration

    folder, ids = line.file.path.parent, [job.id for job, _ in planned]
    known = {job.id: job for job in line.file.read()}
    others = [job for job in known.values() if job.id not in ids]
    if begun := [job.name for job in others if job.done and job.state != "failed"]:
        raise InputError(
            f"{folder} holds {begun[0]} from a command with other experiments or options. "
            "Give that one again, or choose another folder"
        )
    for job, _ in planned:
        if job.id not in known and (path := _solution_path(job, folder)).exists():
            raise InputError(f"{path} exists already; choose another folder")
    line.remove([job.id for job in others])
    for job, choice in planned:
        line.add(job, choice)
    line.retry(ids)
    lost = [job.id for job, _ in planned if not _solution_path(job, folder).exists()]
    pending = [job for job in line.retry(lost, finished_too=True) if job.is_pending]
    seconds = cost_left(pending)[2]
    if seconds > SLOW_SECONDS and not backend_entry(planned[0][1].name).users_code:
        click.echo(f"{len(pending)} to run, about {duration(seconds)} in all.", err=True)


def _work_off(line: JobQueue, chosen: BackendChoice) -> None:
    from dendrotune.files.export import save
    from dendrotune.runs.control import Control
    from dendrotune.runs.queue import QueuedSpec
    from dendrotune_desktop.cli.drive import progress_bar, stopping_on_signals

    with stopping_on_signals(control := Control()):
        while not control.stopping.is_set() and (job := line.take(chosen)):
            click.echo(f"Running {job.name}", err=True)
            last, failure = None, None
            try:
                search = QueuedSpec(job).build(line.choice_for(job, chosen))
                with progress_bar() as show, closing(search.snapshots(control)) as snapshots:
                    for last in snapshots:
                        show(last.progress)
                if last and last.status == "finished":
                    save(last, _solution_path(job, line.file.path.parent))
            except KeyboardInterrupt:
                control.stop()
            except Exception as error:
                failure = error
                click.echo(f"{job.name} failed: {error}", err=True)
            line.settle(job, last, failure)


def _solution_path(job: QueuedJob, folder: Path) -> Path:
    return folder / f"{job.name}.json"


def _summary(job: QueuedJob, folder: Path) -> str:
    if job.state == "finished":
        return f"{_solution_path(job, folder)}: {job.note}"
    return f"{job.name}: {job.state.capitalize()}" + f": {job.note}" * bool(job.note)


COMMANDS = (queue,)
