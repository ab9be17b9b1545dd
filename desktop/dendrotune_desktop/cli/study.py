"""study and reproduce: many searches, over strategies and seeds or as in the paper."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.registry import STRATEGIES
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import command
from dendrotune_desktop.cli.outputs import (
    check_folder,
    figure_files,
    folder_option,
    print_facts,
    printed_afterwards,
    start_drawing,
)
from dendrotune_desktop.cli.targets import TargetOptions, target_options, with_target

if TYPE_CHECKING:
    from dendrotune.jobs.job import Job, S
    from dendrotune.results import Snapshot
    from dendrotune_desktop.cli.figure_process import FigureProcess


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
    units = units_of(result, options.chosen_units(result))
    facts = [(name, in_plain_words(text)) for name, text in study_summary(result, units)]
    facts += closing_facts(result, units)
    facts += [("Folder", str(folder)), ("Runs", str(job.folder / "runs"))]
    with printed_afterwards(facts):
        check_replaceable(folder / "runs.csv", Kind.STUDY)
        write_csv(folder / "runs.csv", study_rows(result))
        start_drawing()
        from dendrotune_desktop.plots.export import save_figure
        from dendrotune_desktop.plots.search import ErrorFigure, RepeatedRunsFigure

        for name, figure in (("error", ErrorFigure), ("fitness", RepeatedRunsFigure)):
            save_figure(figure, result, *figure_files(folder, name), system=units.system)


@command()
@folder_option("The folder for report.md, the figures and the runs.")
@click.option("--seed", type=int, default=0, show_default=True, help="The first run's seed.")
@options.backend_options
def reproduce(folder: Path, seed: int, **backend: Any) -> None:
    """Repeat all experiments of the paper, and draw its figures.

    The paper is Stock et al., Open Research Europe 3:144. The report says which of its claims are
    met. After an interruption, the same command goes on from there.
    """
    from dendrotune_desktop.cli.figure_process import start_figure_process

    with start_figure_process() as figures:
        _reproduce(folder, seed, backend, figures)


def _reproduce(folder: Path, seed: int, backend: dict[str, Any], figures: FigureProcess) -> None:
    from dendrotune.files.disk import write_whole, writing
    from dendrotune.files.kinds import Kind, check_replaceable
    from dendrotune.jobs.paper import Reproduction, report, score
    from dendrotune.registry import backend_entry
    from dendrotune.results import Samples
    from dendrotune.storage.export import save
    from dendrotune.storage.workstation import backend_choice
    from dendrotune_desktop.cli.drive import RUNS_ARE_KEPT, announce_if_slow, drive
    from dendrotune_desktop.plots.paper import FIGURES

    choice = backend_choice(**backend)
    reproduction = Reproduction(choice, folder, seed)
    repeats = ("variation", "validation")
    data = dict.fromkeys(repeats, Kind.REPEATS) | {"sweep": Kind.SWEEP}
    check_folder(
        folder,
        {figure: data.get(jobs[0], Kind.PLOT_DATA) for figure, jobs in FIGURES.items()},
        {"report.md": Kind.REPORT} | {f"runs/{name}.csv": Kind.REPEATS for name in repeats},
    )
    entry = backend_entry(choice.name)
    if announce_if_slow("The whole paper", reproduction.seconds, choice) or entry.users_code:
        figures.check()
    with writing(folder):
        (folder / "runs").mkdir(parents=True, exist_ok=True)

    def follow(name: str, job: Job[S]) -> S:
        def keep(part: Snapshot) -> str:
            if isinstance(part, Samples):
                save(part, folder / "runs" / f"{name}.csv")
            return RUNS_ARE_KEPT

        result = drive(job, keep)
        figures.add(name, result)
        keep(result)
        return result

    paper = reproduction.run(follow, figures.process)
    check_replaceable(folder / "report.md", Kind.REPORT)
    write_whole(folder / "report.md", report(paper, list(FIGURES)))
    claims = score(paper)
    figures.deliver(folder)
    origin = paper.sweep.backend.origin
    print_facts([("Back end", origin), ("Claims", claims), ("Report", str(folder / "report.md"))])
