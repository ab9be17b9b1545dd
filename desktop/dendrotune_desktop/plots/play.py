"""A neuron's response to a simple stimulus, over that stimulus."""

from typing import NamedTuple

import numpy as np
import pyqtgraph as pg

from dendrotune.arrays import Floats
from dendrotune.jobs.play import Gesture
from dendrotune.report.responses import compared_sites
from dendrotune.storage.stimulation import Stimulation
from dendrotune_desktop.plots.axes import block_means, rounded_up
from dendrotune_desktop.plots.figure import ResidualFigure
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording import number

_POINTS = 500


class Played(NamedTuple):
    gesture: Gesture
    reach_pa: float
    """How far the stimulus can be dragged."""
    response: Stimulation | None = None
    model: tuple[Floats, Floats] | None = None


class PlayFigure(ResidualFigure[Played]):
    name = "Response"
    print_size = (680, 380)

    def build(self) -> None:
        super().build()
        self.strip.item.setPreferredHeight(170)
        self.strip.view.setMouseEnabled(x=False, y=False)
        self.handle = pg.TargetItem(size=14, symbol="o", pen=self.theme.text, brush=self.theme.blue)
        if not self.for_print:
            self.strip.view.addItem(self.handle)

    def draw(self, data: Played | None) -> None:
        self.handle.setVisible(data is not None)
        gesture, panel = data.gesture if data else None, self.panel
        with panel.frame("Response", "Time (ms)", "Voltage (mV)"):
            if data and data.response:
                self._draw_response(data.response, data.model)
            else:
                panel.hint(
                    "Press Send." if data else "Once a run has a solution, play with it here."
                )
        if not (data and gesture):
            with self.strip.frame("Stimulus", "", ""):
                self.strip.hint(" ")
            return
        start, pa = gesture.onset_ms, gesture.pa
        end, (first, second) = start + gesture.later_ms, map(self.theme.series, gesture.sites)
        given = data.response.given[0].pa if data.response else pa
        with self.strip.frame(f"Stimulus of {number(given)} pA", "Time (ms)", ""):
            self.span_residuals((0, gesture.duration_ms), np.array(data.reach_pa))
            if gesture.shape == "step":
                self.strip.line((start, start, end, end), (0, pa, pa, 0), first, width=2)
            else:
                self.strip.line((start, start), (0, pa), first, width=2)
            if gesture.shape == "pair":
                self.strip.line((end, end), (0, pa), second, width=2)
        if not self.handle.moving:
            self.handle.setPos(start if gesture.shape == "input" else end, pa)

    def _draw_response(self, played: Stimulation, model: tuple[Floats, Floats] | None) -> None:
        panel, theme, sites = self.panel, self.theme, list(compared_sites(played.experiment))
        self.source = played.backend.label
        times, *voltages = block_means(np.vstack([played.times_ms, played.voltages_mv]), _POINTS)
        low, high = np.min(voltages), np.max(voltages)
        step = rounded_up(max(high - low, 1) / 4, 1)
        span = step * np.floor(low / step - 0.05), step * np.ceil(high / step + 0.3)
        panel.set_range((0, played.protocol.duration_ms), span)
        if model:
            panel.key("your model", translucent(theme.text, 0.3), "block")
            for site in sites:
                panel.line(model[0][::2], model[1][site, ::2], theme.pale(site), width=3)
        for site in sites:
            name, spikes = played.experiment.neuron.name_of(site), played.spikes_ms[0][site]
            panel.line(times, voltages[site], theme.series(site))
            panel.points(spikes, np.full(len(spikes), span[1] - step / 8), theme.series(site), "t")
            panel.key(name, theme.series(site), "line")
            panel.record(name, played.times_ms, played.voltages_mv[site])
