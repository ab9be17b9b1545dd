"""The figure that stands for a result. As a program, it draws one for `dendrotune.save`."""

import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

from dendrotune.results import Run, Samples, Sweep
from dendrotune.units import System, natural_system
from dendrotune_desktop.plots.export import save_figure
from dendrotune_desktop.plots.histograms import samples_figure
from dendrotune_desktop.plots.landscape import Landscape, LandscapeFigure
from dendrotune_desktop.plots.result import Plate
from dendrotune_desktop.qt import application


def draw(result: Run | Sweep | Samples, paths: Sequence[Path], system: System) -> None:
    if isinstance(result, Run):
        save_figure(Plate, result, *paths, system=system)
    elif isinstance(result, Sweep):
        save_figure(LandscapeFigure, Landscape(result), *paths, system=system)
    else:
        save_figure(samples_figure(result), result, *paths, system=system)


if __name__ == "__main__":
    application(offscreen=True)
    result, path = pickle.load(sys.stdin.buffer)
    draw(result, [path], natural_system(result.experiment))
