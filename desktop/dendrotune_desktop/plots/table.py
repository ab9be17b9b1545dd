"""What was understood of a target table."""

from typing import NamedTuple

import numpy as np

from dendrotune.files.tables import AmplitudeTable, DistanceTable, TraceTable
from dendrotune.waveform.bins import EDGES
from dendrotune_desktop.plots.attenuation import rounded_top
from dendrotune_desktop.plots.compartments import MOST_KEYS
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.theme import VERMILION
from dendrotune_desktop.wording.quantities import plus_minus

_POINTS_DRAWN = 20_000


class Binned(NamedTuple):
    table: TraceTable
    speed_up: float | None


class TableFigure(Figure[AmplitudeTable | DistanceTable | Binned]):
    name = "Target table"

    def build(self) -> None:
        self.panel = self.add_panel("whole")

    def draw(self, data: AmplitudeTable | DistanceTable | Binned | None) -> None:
        panel = self.panel
        if isinstance(data, Binned):
            self._draw_traces(*data)
            return
        if isinstance(data, DistanceTable):
            with panel.frame(
                "Attenuation", "Distance (µm)", data.fit.replace("-", " ").capitalize()
            ):
                x = np.linspace(0, data.distances_um.max(), 80)
                panel.set_range((0, 1.04 * x[-1]), (0, rounded_top(data.values, data.curve(x))))
                stride = 1 + len(data.values) // 1000
                panel.points(data.distances_um[::stride], data.values[::stride], self.theme.blue)
                panel.line(x, data.curve(x), VERMILION, width=1.8)
                length = plus_minus(
                    data.length_constant_um, round(data.length_constant_sd_um, 1), 4
                )
                panel.key(f"length constant {length} µm", VERMILION, "line")
                panel.record("table", data.distances_um, data.values)
                panel.record("fit", x, data.curve(x))
            return
        unit = data.unit if data and data.unit else "ADC steps"
        with panel.frame("Amplitudes", "Recorded compartment", f"Amplitude ({unit})"):
            if data is None:
                panel.hint("The table is plotted here once it can be read.")
                return
            x = np.arange(len(data.amplitudes), dtype=float)
            panel.set_range((-0.3, len(x) - 0.7), (0, rounded_top(data.amplitudes)))
            panel.series_points(x[:, None], data.amplitudes, size=6 if len(x) < 17 else 2)
            for site, heights in enumerate(data.amplitudes.T):
                panel.line(x, heights, colour := self.theme.series(site))
                if site < MOST_KEYS:
                    panel.key(f"input {site}" if site == 0 else str(site), colour, "o")
                panel.record(f"input {site}", x, heights)

    def _draw_traces(self, table: TraceTable, speed_up: float | None) -> None:
        """In the chip's time, with a point for the mean of each bin."""
        panel, means = self.panel, table.binned(speed_up)
        factor = (table.needs_shape_only and speed_up) or table.speed_up
        end, centres = EDGES[-1], (EDGES[1:] + EDGES[:-1]) / 2
        with panel.frame("Traces", "Time on the chip (µs)", f"Above baseline ({table.unit})"):
            top = rounded_top(1.05 * means)
            panel.set_range((-0.05 * end, end), (-0.08 * top, top))
            for place, own in enumerate(sorted({trace.compartment for trace in table.traces})):
                colour, parts = self.theme.series(own), []
                for compartment, site, times, values in table.traces:
                    if compartment == own:
                        shown = np.abs(times / factor - 0.475 * end) <= 0.525 * end
                        stride = 1 + shown.sum() * len(table.traces) // _POINTS_DRAWN
                        x, y = times[shown][::stride] / factor, values[shown][::stride]
                        parts += [np.array([x, y]), np.full((2, 1), np.nan)]
                        panel.record(f"compartment {compartment}, input {site}", x, y)
                x, y = np.hstack(parts)
                panel.line(x, y, colour, width=1)
                if place < MOST_KEYS:
                    panel.key(str(own) if place else f"compartment {own}", colour, "line")
            panel.series_points(centres[:, None], np.moveaxis(means, 0, -1), size=5)
