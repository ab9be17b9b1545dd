"""Which figure, with which data, stands for each figure of the paper."""

from typing import Any

from dendrotune.runs.paper.experiments import Paper
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.histograms import ValidationFigure, VariationFigure
from dendrotune_desktop.plots.landscape import LandscapeFigure, Terrain
from dendrotune_desktop.plots.study import RepeatedRunsFigure
from dendrotune_desktop.plots.traces import Look, TracesFigure


class _Observables(LandscapeFigure):
    maps = (0, 1)
    print_size = (680, 420)


class _Solutions(_Observables):
    maps = (0, 2)


def paper_figures(paper: Paper) -> dict[str, tuple[type[Figure[Any]], object]]:
    solutions = tuple(each.run for each in (*paper.length.runs, *paper.length_amplitude.runs))
    return {
        "figure-2": (TracesFigure, Look(paper.single)),
        "figure-3": (VariationFigure, paper.variation),
        "figure-4": (TracesFigure, Look(paper.averaged)),
        "figure-5": (_Observables, Terrain(paper.sweep)),
        "figure-7": (RepeatedRunsFigure, paper.length),
        "figure-8": (_Solutions, Terrain(paper.sweep, solutions=solutions)),
        "figure-9": (RepeatedRunsFigure, paper.amplitudes),
        "figure-10": (ValidationFigure, paper.validation),
    }
