"""Which figure, with which results, stands for each figure of the paper.

Qt is imported only to draw, since the process that measures also reads this table.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dendrotune.results import Snapshot

FIGURES = {
    "figure-2": ("single",),
    "figure-3": ("variation",),
    "figure-4": ("averaged",),
    "figure-5": ("sweep",),
    "figure-7": ("length",),
    "figure-8": ("sweep", "length", "length-amplitude"),
    "figure-9": ("amplitudes",),
    "figure-10": ("validation",),
}
"""The jobs of a reproduction that each figure shows."""


def save_paper_figure(results: Sequence[Snapshot], *paths: Path) -> None:
    """`results` are those of the jobs that `FIGURES` names for it."""
    from dendrotune.results import Recording, Samples, Study, Sweep
    from dendrotune_desktop.plots.export import save_figure
    from dendrotune_desktop.plots.histograms import samples_figure
    from dendrotune_desktop.plots.landscape import Landscape, ObservablesFigure, SolutionsFigure
    from dendrotune_desktop.plots.search import RepeatedRunsFigure
    from dendrotune_desktop.plots.traces import ShownRecording, TracesFigure

    match results:
        case [Recording() as recording]:
            save_figure(TracesFigure, ShownRecording(recording), *paths)
        case [Samples() as samples]:
            save_figure(samples_figure(samples), samples, *paths)
        case [Study() as study]:
            save_figure(RepeatedRunsFigure, study, *paths)
        case [Sweep() as sweep]:
            save_figure(ObservablesFigure, Landscape(sweep), *paths)
        case [Sweep() as sweep, Study() as first, Study() as second]:
            solutions = tuple(each.run for each in (*first.runs, *second.runs))
            save_figure(SolutionsFigure, Landscape(sweep, solutions=solutions), *paths)
        case _:
            raise ValueError("no figure of the paper shows these results")
