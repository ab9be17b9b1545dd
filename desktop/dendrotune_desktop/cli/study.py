"""study: one search, repeated over strategies, seeds and chips."""

from pathlib import Path
from typing import Any

import click

from dendrotune.registry import STRATEGIES
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.facts import printed_afterwards
from dendrotune_desktop.cli.help import command
from dendrotune_desktop.cli.outputs import (
    check_folder,
    figure_files,
    folder_option,
    start_drawing,
)
from dendrotune_desktop.cli.target import TargetOptions, target_options, with_target


@command()
@options.experiment_argument
@click.option(
    "--strategies",
    default="",
    metavar="NAMES",
    help=f"The search algorithms to compare, with commas between: {', '.join(STRATEGIES)}. "
    "Each may have a budget of its own, as in guided:15,ga. Default: the experiment's.",
)
@click.option(
    "--seeds", type=int, default=10, show_default=True, help="How many runs on each chip."
)
@click.option(
    "--chips",
    type=int,
    default=1,
    show_default=True,
    help="How many virtual chips, from --chip up.",
)
@click.option(
    "--random-targets",
    is_flag=True,
    help="Give each run a target of its own, measured at random DAC values.",
)
@options.budget_option
@click.option(
    "--scheduler", metavar="ADDRESS", help="The Dask cluster to compute on. Default: this computer."
)
@target_options
@options.tune_option
@folder_option("The folder for the solutions, runs.csv and the figures.")
@options.units_option
@options.seed_option
@options.backend_options
def study(
    source: str,
    strategies: str,
    seeds: int,
    chips: int,
    random_targets: bool,
    budget: int | None,
    scheduler: str | None,
    target: TargetOptions,
    tune: str | None,
    folder: Path,
    seed: int | None,
    **backend: Any,
) -> None:
    """Repeat a search over strategies, seeds and chips."""
    from dendrotune.files.disk import write_csv
    from dendrotune.files.kinds import Kind, check_replaceable
    from dendrotune.jobs.study import StudyJob, StudySpec
    from dendrotune.report.scaling import units_of
    from dendrotune.report.searches import study_rows, study_summary
    from dendrotune.sentences import in_plain_words
    from dendrotune_desktop.cli.drive import RUNS_ARE_KEPT, drive
    from dendrotune_desktop.cli.summary import closing_facts

    stated, choice, _ = options.load_source(source, backend)
    changes = {"search.budget": budget, "search.seed": seed}
    experiment = options.overridden(options.tuned(with_target(stated, target), tune), changes)
    names = tuple(options.split_list(strategies.lower()))
    spec = StudySpec(experiment, names, seeds, chips, random_targets, folder, scheduler=scheduler)
    job = spec.on(choice)
    assert isinstance(job, StudyJob)
    figures = dict.fromkeys(("error", "fitness"), Kind.PLOT_DATA)
    check_folder(folder, figures, {"runs.csv": Kind.STUDY})
    result = drive(job, lambda _: RUNS_ARE_KEPT)
    units = units_of(result, options.chosen_units())
    facts = [(name, in_plain_words(text)) for name, text in study_summary(result, units)]
    facts += closing_facts(result, units)
    facts += [("Folder", str(folder)), ("Runs", str(job.folder / "runs"))]
    with printed_afterwards(facts):
        check_replaceable(folder / "runs.csv", Kind.STUDY)
        write_csv(folder / "runs.csv", study_rows(result))
        start_drawing()
        from dendrotune_desktop.plots.export import save_figure
        from dendrotune_desktop.plots.study import ErrorFigure, RepeatedRunsFigure

        for name, figure in (("error", ErrorFigure), ("fitness", RepeatedRunsFigure)):
            save_figure(figure, result, *figure_files(folder, name), system=units.system)
