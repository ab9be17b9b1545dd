"""study and reproduce: many runs, into a folder."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.registry import STRATEGIES
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import PATH, field_option
from dendrotune_desktop.cli.outputs import PICTURES, start_drawing
from dendrotune_desktop.cli.tables import TargetOptions, target_options, with_target

if TYPE_CHECKING:
    from dendrotune.files.kinds import Kind
    from dendrotune.results import Snapshot
    from dendrotune.runs.job import S
    from dendrotune.runs.scheduler import Booking
    from dendrotune_desktop.plots.figure import D, Figure

_folder_option = click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="The folder to fill."
)
_AGAIN = "Finished runs are kept: the same command goes on from there."


def _check_folder(folder: Path, figures: Iterable[str], files: dict[str, Kind]) -> None:
    """Before any chip time is spent."""
    from dendrotune.files.kinds import Kind, check_replaceable

    for figure in figures:
        files |= {figure + suffix: Kind.PLOT for suffix in PICTURES}
    for name, kind in files.items():
        if (folder / name).exists():
            check_replaceable(folder / name, kind)


def _draw_all(figure: type[Figure[D]], data: D, stem: Path) -> None:
    from dendrotune_desktop.plots.export import save_figure

    for suffix in (".csv", *PICTURES):
        save_figure(figure, data, stem.with_name(stem.name + suffix), options.chosen_units())


@click.command()
@options.experiment_argument
@click.option(
    "--strategies",
    default="",
    metavar="NAMES",
    help=f"Any of {','.join(STRATEGIES)}, perhaps with a budget: guided:15,ga.",
)
@click.option("--seeds", type=int, default=10, show_default=True, help="Runs on each chip.")
@click.option(
    "--chips", type=int, default=1, show_default=True, help="Virtual chips, from --chip up."
)
@click.option(
    "--random-targets", is_flag=True, help="Aim each run at random DAC values of its chip."
)
@field_option("--budget", "search.budget", type=int)
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler. Default: local processes.")
@target_options
@options.tune_option
@_folder_option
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
    out: Path,
    seed: int | None,
    **backend: Any,
) -> None:
    """Repeat a search over strategies, seeds and chips."""
    from dendrotune.files.disk import write_csv
    from dendrotune.files.kinds import Kind
    from dendrotune.report.scaling import units_of
    from dendrotune.report.study import study_rows, study_summary
    from dendrotune.runs.study.job import StudyJob
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import closing_facts, print_facts

    stated, choice, _ = options.load_source(source, backend)
    changes = {"search.budget": budget, "search.seed": seed}
    job = StudyJob(
        options.overridden(options.tuned(with_target(stated, target), tune), changes),
        choice,
        strategies=strategies.lower().replace(",", " ").split(),
        seeds=seeds,
        chips=chips,
        random_targets=random_targets,
        folder=out,
        scheduler=scheduler,
        processes=None,
    )
    _check_folder(out, ("error", "fitness"), {"runs.csv": Kind.STUDY})
    result = drive(job, lambda _: _AGAIN)
    write_csv(out / "runs.csv", study_rows(result))
    units = units_of(result, options.chosen_units())
    facts = [*study_summary(result, units), *closing_facts(result, units)]
    print_facts([*facts, ("Folder", str(out)), ("Runs", str(job.folder / "runs"))])
    start_drawing()
    from dendrotune_desktop.plots.study import ErrorFigure, RepeatedRunsFigure

    _draw_all(ErrorFigure, result, out / "error")
    _draw_all(RepeatedRunsFigure, result, out / "fitness")


@click.command()
@_folder_option
@click.option("--seed", type=int, default=0, show_default=True, help="The first run's seed.")
@options.backend_options
def reproduce(out: Path, seed: int, **backend: Any) -> None:
    """Run the whole paper, and draw its figures."""
    from dendrotune.files.disk import write_whole, writing
    from dendrotune.files.export import save
    from dendrotune.files.kinds import Kind
    from dendrotune.files.workstation import backend_choice
    from dendrotune.results import Samples
    from dendrotune.runs.paper.experiments import Reproduction
    from dendrotune.runs.paper.report import report, score
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import print_facts
    from dendrotune_desktop.wording.costs import SLOW_SECONDS, duration

    reproduction = Reproduction(backend_choice(**backend), out, seed)
    _check_folder(out, (), {"report.md": Kind.REPORT})
    start_drawing()
    from dendrotune_desktop.plots.paper import paper_figures

    with writing(out):
        (out / "runs").mkdir(parents=True, exist_ok=True)
    if reproduction.seconds > SLOW_SECONDS:
        click.echo(f"The whole paper takes about {duration(reproduction.seconds)}.", err=True)

    def follow(name: str, booking: Booking[S]) -> S:
        def keep(part: Snapshot) -> str:
            if isinstance(part, Samples):
                save(part, out / "runs" / f"{name}.csv")
            return _AGAIN

        keep(result := drive(booking, keep))
        return result

    paper = reproduction.run(follow)
    figures = paper_figures(paper)
    write_whole(out / "report.md", report(paper, list(figures)))
    for name, (figure, data) in figures.items():
        _draw_all(figure, data, out / name)
    print_facts(
        [
            ("Back end", paper.sweep.backend.origin),
            ("Claims", score(paper)),
            ("Report", str(out / "report.md")),
        ]
    )


COMMANDS = (study, reproduce)
