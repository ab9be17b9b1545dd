"""run, resume, touch-up and export: one search, from its start to its files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.chip import is_folder_of_neurons, summarise_neurons
from dendrotune_desktop.cli.help import command
from dendrotune_desktop.cli.options import PATH, field_option
from dendrotune_desktop.cli.outputs import check_outputs, out_option
from dendrotune_desktop.cli.target import TargetOptions, target_options, with_target

_out_option = out_option("the solution (.json), the measurements (.csv), a PyNN script (.py)")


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

    The job need not have finished. Nothing is measured.
    """
    from dendrotune.jobs.loading import load_result
    from dendrotune.storage.export import output_kinds
    from dendrotune_desktop.cli.summary import conclude

    result = load_result(journal)
    check_outputs(outs, output_kinds(type(result), bool(result.journal)))
    if result.damage:
        click.echo(result.damage, err=True)
    conclude(result, outs)
