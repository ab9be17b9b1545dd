"""The winner's EPSPs for one input, over the target's."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.report.responses import target_responses, winner_responses
from dendrotune.waveform.bins import EDGES
from dendrotune.waveform.features import smooth
from dendrotune_desktop.plots.attenuation import rounded_top
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.fitness import Moment
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.theme import translucent


class Courses(NamedTuple):
    moment: Moment
    site: int
    """Of the input."""


def draw_target(panel: Panel, binned: Floats) -> float:
    """(compartment, bin) as pale, broad lines for others to lie on. Returns their top."""
    times, curves = smooth(binned)
    width = 4.5 if len(curves) <= 8 else 3
    for first in range(min(5, len(curves))):
        panel.lines(times, curves[first::5], panel.theme.pale(first), width=width)
    panel.key("target", translucent(panel.theme.text, 0.3), "block")
    for compartment, curve in enumerate(curves):
        if np.isfinite(curve).any():
            panel.record(f"target, compartment {compartment}", times, curve)
    return rounded_top(curves)


class TimeCoursesFigure(Figure[Courses]):
    name = "Time courses"
    print_size = (440, 300)

    def build(self) -> None:
        self.panel = self.add_panel()

    def draw(self, data: Courses | None) -> None:
        panel, found = self.panel, None
        if data:
            run, step, _ = data.moment
            self.describe(run, step, data.site)
            found = winner_responses(run, step)
        title = f"EPSPs for input {data.site}" if data else "EPSPs"
        time, voltage = (
            ("Time after the spike", self.units.time),
            ("Above rest", self.units.voltage),
        )
        with panel.frame(title, time, voltage):
            if data is None or found is None or data.site not in found.inputs:
                panel.set_range((0, EDGES[-1]), (0, 160))
                panel.hint("The best traces will appear\nhere, over the target's.")
                return
            column = found.inputs.index(data.site)
            wanted = target_responses(data.moment.run.experiment, found).traces
            top = rounded_top(found.peaks[:, column])
            if wanted is not None:
                top = max(top, draw_target(panel, wanted[:, column]))
            panel.set_range((0, EDGES[-1]), (-0.04 * top, top))
            if found.traces is None:
                panel.hint("This step has kept no traces.")
            else:
                self._draw_found(found.traces[:, column])

    def _draw_found(self, binned: Floats) -> None:
        times, curves = smooth(binned)
        for first in range(min(5, n := len(curves))):
            colour = self.theme.series(first)
            self.panel.lines(times, curves[first::5], colour, width=1.5 if n <= 8 else 1.0)
            self.panel.key(
                str(first) if n <= first + 5 else f"{first}, {first + 5}…", colour, "line"
            )
        for compartment, curve in enumerate(curves):
            self.panel.record(f"compartment {compartment}", times, curve)
