"""report: solutions as one PDF."""

from collections.abc import Sequence
from pathlib import Path

import click

from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import PATH
from dendrotune_desktop.cli.outputs import start_drawing


@click.command()
@click.argument("solutions", metavar="SOLUTION...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, help="The PDF.")
@options.units_option
def report(solutions: Sequence[Path], out: Path) -> None:
    """Write a PDF with each solution's neuron, EPSPs, residuals, parameters and methods.

    SOLUTION may also be a journal, or a folder of `replicate`.
    """
    from dendrotune.results import Run
    from dendrotune.runs.loading import load_neurons, load_run

    runs: list[Run] = []
    for path in solutions:
        runs += (
            [x for x in load_neurons(path).runs if x.estimate]
            if path.is_dir()
            else [load_run(path)]
        )
    start_drawing()
    from dendrotune_desktop.plots.report import report_steps

    *_, write = report_steps(runs, out, options.chosen_units())
    assert write is not None
    write()
    click.echo(f"Saved {out}")


COMMANDS = (report,)
