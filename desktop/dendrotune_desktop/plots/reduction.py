"""A reduced model's EPSPs for one input, over its cell's."""

from typing import NamedTuple

from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES
from dendrotune.report.responses import Responses, target_responses
from dendrotune.units import Unit
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.time_courses import draw_found, draw_target


class Reduced(NamedTuple):
    experiment: Experiment
    site: int
    """Of the input."""


class ReductionFigure(Figure[Reduced]):
    name = "Reduction"
    print_size = (440, 300)

    def build(self) -> None:
        self.panel = self.add_panel()

    def draw(self, data: Reduced | None) -> None:
        panel = self.panel
        time = Unit("ms", data.experiment.speed_up / 1000 if data else 1)
        title = "EPSPs of the reduced model"
        with panel.frame(title, ("Time after the spike", time), "% of the peak at the input"):
            panel.set_range((0, EDGES[-1]), (-4, 112))
            if data is None:
                panel.hint("They will appear here,\nover the cell's.")
                return
            experiment, site = data
            peaks, traces = experiment.wanted.amplitudes, experiment.wanted.traces
            assert peaks is not None and traces is not None
            percent = 100 / peaks[site, site]
            cells = target_responses(experiment, Responses((site,), percent * peaks[:, [site]]))
            assert cells.traces is not None
            self.source = experiment.target.source
            draw_target(panel, cells.traces[:, 0], experiment)
            draw_found(panel, percent * traces[:, site], experiment)
