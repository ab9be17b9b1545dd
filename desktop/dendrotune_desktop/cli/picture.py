"""The figure that stands for a result. As a program, it draws one for `dendrotune.save`."""

import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

from dendrotune.report.spikes import spiking_of
from dendrotune.results import Run, Samples, Sweep
from dendrotune.units import System, natural_system
from dendrotune_desktop.plots.export import save_figure
from dendrotune_desktop.plots.firing import whole_figure
from dendrotune_desktop.plots.histograms import samples_figure
from dendrotune_desktop.plots.landscape import Landscape, LandscapeFigure
from dendrotune_desktop.plots.search import FitnessFigure, Moment
from dendrotune_desktop.qt import application


def draw(result: Run | Sweep | Samples, paths: Sequence[Path], system: System) -> None:
    if isinstance(result, Run) and result.experiment.target.aim.fires:
        spiking = spiking_of(result)
        save_figure(whole_figure(spiking), spiking, *paths)
    elif isinstance(result, Run):
        save_figure(FitnessFigure, Moment.at_end(result), *paths, system=system)
    elif isinstance(result, Sweep):
        save_figure(LandscapeFigure, Landscape(result), *paths, system=system)
    else:
        save_figure(samples_figure(result), result, *paths, system=system)


if __name__ == "__main__":
    application(offscreen=True)
    result, path = pickle.load(sys.stdin.buffer)
    draw(result, [path], natural_system(result.experiment))
