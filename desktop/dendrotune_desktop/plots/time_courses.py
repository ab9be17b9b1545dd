"""The winner's EPSPs for one input, over the target's."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.report.responses import target_responses, winner_responses
from dendrotune.waveform.bins import EDGES
from dendrotune.waveform.features import smooth
from dendrotune_desktop.plots.attenuation import rounded_top
from dendrotune_desktop.plots.compartments import draw_curves
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.fitness import Moment
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording import detailed_cell


class Courses(NamedTuple):
    moment: Moment
    site: int
    """Of the input."""


def draw_target(panel: Panel, binned: Floats, experiment: Experiment) -> float:
    """(compartment, bin) as pale, broad lines for others to lie on. Returns their top."""
    times, curves = smooth(binned)
    width = 4.5 if len(curves) <= 8 else 3
    for first in range(min(5, len(curves))):
        panel.lines(times, curves[first::5], panel.theme.pale(first), width=width)
    name = "cell" if detailed_cell(experiment) else "target"
    panel.key(name, translucent(panel.theme.text, 0.3), "block")
    for compartment, curve in enumerate(curves):
        if np.isfinite(curve).any():
            panel.record(f"{name}, {experiment.neuron.name_of(compartment)}", times, curve)
    return rounded_top(curves)


def draw_found(panel: Panel, binned: Floats, experiment: Experiment) -> None:
    times, curves = smooth(binned)
    draw_curves(panel, times, curves, experiment.neuron)
    for compartment, curve in enumerate(curves):
        panel.record(experiment.neuron.name_of(compartment), times, curve)


class TimeCoursesFigure(Figure[Courses]):
    name = "Time courses"
    print_size = (440, 300)

    def build(self) -> None:
        self.panel = self.add_panel()

    def draw(self, data: Courses | None) -> None:
        panel, found, title = self.panel, None, "EPSPs"
        if data:
            run, step, _ = data.moment
            self.describe(run, step, data.site)
            found = winner_responses(run, step)
            title += f" for input {data.site}"
        time, voltage = (
            ("Time after the spike", self.units.time),
            ("Above rest", self.units.voltage),
        )
        with panel.frame(title, time, voltage):
            if data is None or found is None or data.site not in found.inputs:
                panel.set_range((0, EDGES[-1]), (0, 160))
                panel.hint("The best traces will appear\nhere, over the target's.")
                return
            column, experiment = found.inputs.index(data.site), data.moment.run.experiment
            wanted = target_responses(experiment, found).traces
            top = rounded_top(found.peaks[:, column])
            if wanted is not None:
                top = max(top, draw_target(panel, wanted[:, column], experiment))
            panel.set_range((0, EDGES[-1]), (-0.04 * top, top))
            if found.traces is None:
                panel.hint("This step has kept no traces.")
            else:
                draw_found(panel, found.traces[:, column], experiment)
