"""run, resume, choose, touch-up, export and queue: searches, from their start to their files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.errors import DendrotuneError, InputError
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.chip import is_folder_of_neurons, summarise_neurons
from dendrotune_desktop.cli.options import PATH, command, field_option
from dendrotune_desktop.cli.outputs import check_outputs, folder_option, out_option, print_facts
from dendrotune_desktop.cli.targets import TargetOptions, target_options, with_target

if TYPE_CHECKING:
    from dendrotune.backends.base import BackendChoice
    from dendrotune.jobs.queue import JobQueue
    from dendrotune.storage.queue import QueuedJob

_out_option = out_option(
    "the solution (.json), the measurements (.csv), a PyNN script (.py), the experiment (.toml)"
)


@command()
@options.experiment_argument
@target_options
@options.tune_option
@options.strategy_option
@field_option(
    "--parallel",
    "search.parallel",
    is_flag=True,
    default=None,
    help="Let the genetic algorithm measure its individuals together, each on circuits of its own.",
)
@options.budget_option
@options.validate_option
@click.option("--start", type=PATH, help="Begin where this solution or journal ended.")
@options.journal_option
@_out_option
@options.units_option
@options.seed_option
@options.chip_model_option
@options.backend_options
def run(
    source: str,
    target: TargetOptions,
    tune: str | None,
    strategy: str | None,
    parallel: bool | None,
    budget: int | None,
    validations: int | None,
    start: Path | None,
    journal: Path | None,
    outs: Sequence[Path],
    seed: int | None,
    **backend: Any,
) -> None:
    """Search for the DAC values that meet a target.

    It prints the solution and a verdict on it. To keep the solution, add --out solution.json.
    """
    from dendrotune.jobs.loading import load_run
    from dendrotune.jobs.specs import SearchSpec
    from dendrotune.jobs.tuning.touch_up import starting_from
    from dendrotune.results import Run
    from dendrotune.storage.export import output_kinds
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import conclude

    stated, choice, _ = options.load_source(source, backend)
    experiment = options.overridden(
        options.tuned(with_target(stated, target), tune),
        {
            "search.strategy": strategy,
            "search.parallel": parallel or None,
            "search.budget": budget,
            "search.validations": validations,
            "search.seed": seed,
        },
    )
    if parallel and not experiment.search.is_parallel:
        raise click.UsageError("--parallel is an option of the GA; add --strategy ga")
    if start:
        experiment = starting_from(experiment, load_run(start))
    check_outputs(outs, output_kinds(Run))
    conclude(drive(SearchSpec(experiment, journal or True).on(choice)), outs)


@command()
@click.argument("journal", type=PATH)
@click.option("--generations", type=int, help="Extend the run to this many generations in all.")
@click.option("--budget", type=int, help="Extend the run to this many measurements in all.")
@_out_option
@options.units_option
@options.chip_model_option
@options.backend_options
def resume(
    journal: Path, generations: int | None, budget: int | None, outs: Sequence[Path], **backend: Any
) -> None:
    """Go on with an interrupted job, or extend a finished search.

    JOURNAL is the file that the job named when it ended, or a folder that 'replicate' wrote.
    """
    from dendrotune.jobs.specs import ResumeNeuronsSpec, ResumeSpec
    from dendrotune.results import Run, Samples, Sweep
    from dendrotune.storage.export import output_kinds
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import conclude

    if is_folder_of_neurons(journal):
        if outs or generations is not None or budget is not None:
            raise click.UsageError("a folder of neurons takes no --out, --generations or --budget")
        summarise_neurons(drive(ResumeNeuronsSpec(journal).on(**backend)))
        return
    spec = ResumeSpec(journal, generations, budget)
    past = spec.past
    kind = {"search": Run, "sweep": Sweep, "repeats": Samples}[past.header.job]
    check_outputs(outs, output_kinds(kind))
    job = spec.on(**backend)
    if past.damage:
        click.echo(f"{past.damage} The run goes on in a copy.", err=True)
    conclude(drive(job), outs)


@command()
@click.argument("source", metavar="SOLUTION", type=PATH)
@click.argument("member", type=int)
@_out_option
@options.units_option
@options.backend_options
def choose(source: Path, member: int, outs: Sequence[Path], **backend: Any) -> None:
    """Make another member of a Pareto front the solution, and validate it.

    SOLUTION is the solution or the journal of a search with nsga-ii. Members count from 0.
    """
    from dendrotune.jobs.loading import load_run
    from dendrotune.jobs.tuning.front import MemberSpec
    from dendrotune.results import Run
    from dendrotune.storage.export import output_kinds
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import conclude

    job = MemberSpec(load_run(source), member).on(**backend)
    check_outputs(outs, output_kinds(Run))
    conclude(drive(job), outs)


@command("touch-up")
@click.argument("source", metavar="SOLUTION", type=PATH)
@options.budget_option
@options.validate_option
@options.journal_option
@_out_option
@options.units_option
@options.seed_option
@options.chip_model_option
@options.backend_options
def touch_up(
    source: Path,
    budget: int | None,
    validations: int | None,
    journal: Path | None,
    outs: Sequence[Path],
    seed: int | None,
    **backend: Any,
) -> None:
    """Measure an earlier solution, report its drift, and correct it.

    The neuron stays on its own circuits, and takes today's calibration. SOLUTION may also be a
    folder that 'replicate' wrote; --out is then a new folder.
    """
    from dendrotune.jobs.loading import load_neurons, load_run
    from dendrotune.jobs.specs import TouchUpSpec
    from dendrotune.results import Run
    from dendrotune.storage.export import output_kinds
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import conclude

    spec = partial(TouchUpSpec, budget=budget, validations=validations, seed=seed)
    if source.is_dir():
        if journal:
            raise click.UsageError("a folder of neurons holds its own journals; omit --journal")
        if len(outs) != 1 or outs[0].suffix:
            raise click.UsageError("a folder of neurons needs one --out, a new folder")
        summarise_neurons(drive(spec(load_neurons(source), folder=outs[0]).on(**backend)))
        return
    job = spec(load_run(source), journal=journal or True).on(**backend)
    check_outputs(outs, output_kinds(Run))
    conclude(drive(job), outs)


@command()
@click.argument("journal", type=PATH)
@_out_option
@options.units_option
def export(journal: Path, outs: Sequence[Path]) -> None:
    """Summarise a journal or a solution, and save it in other formats.

    The job need not have finished. Nothing is measured. A folder that 'replicate' wrote is saved
    as its module for PyNN (.py).
    """
    from dendrotune.jobs.loading import load_neurons, load_result
    from dendrotune.storage.export import output_kinds, save
    from dendrotune_desktop.cli.summary import conclude

    if is_folder_of_neurons(journal):
        neurons = load_neurons(journal)
        for path in outs:
            save(neurons, path)
            print_facts([("Saved", str(path))])
        if not outs:
            summarise_neurons(neurons)
        return
    result = load_result(journal)
    check_outputs(outs, output_kinds(type(result), bool(result.journal)))
    if result.damage:
        click.echo(result.damage, err=True)
    conclude(result, outs)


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
    from dendrotune_desktop.wording import counts_text

    known = {job.id: job for job in waiting.file.read()}

    def as_known(job: QueuedJob) -> QueuedJob:
        same = (each.id for each in known.values() if each.is_same_search(job))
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
    cost = cost_left(pending)
    announce_if_slow(f"{len(pending)} to run: {counts_text(cost)}", cost.seconds, planned[0][1])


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
