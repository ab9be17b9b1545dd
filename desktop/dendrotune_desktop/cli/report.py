"""report: solutions as one PDF."""

from collections.abc import Sequence
from pathlib import Path

import click

from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.help import command
from dendrotune_desktop.cli.options import PATH
from dendrotune_desktop.cli.outputs import start_drawing


@command()
@click.argument("solutions", metavar="SOLUTION...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, help="The PDF to write.")
@options.units_option
def report(solutions: Sequence[Path], out: Path) -> None:
    """Write a PDF report of one or several solutions.

    It shows each one's neuron, EPSPs, residuals, parameters and methods. SOLUTION may also be a
    journal, or a folder that 'replicate' wrote.
    """
    from dendrotune.jobs.loading import load_neurons, load_run
    from dendrotune.results import Run

    runs: list[Run] = []
    unsolved: list[str] = []
    for path in solutions:
        if path.is_dir():
            copies = load_neurons(path).runs
            runs += [run for run in copies if run.estimate]
            unsolved += [f"neuron {n} of {path}" for n, x in enumerate(copies) if not x.estimate]
        else:
            runs.append(load_run(path))
    start_drawing()
    from dendrotune_desktop.plots.export import finish
    from dendrotune_desktop.plots.report import report_steps

    remark = f"Left out, for lack of a solution: {', '.join(unsolved)}." if unsolved else ""
    finish(report_steps(runs, out, options.chosen_units(), remark))
    if remark:
        click.echo(remark)
    click.echo(f"Saved {out}")
