"""What was understood of a target table."""

from typing import NamedTuple

import numpy as np

from dendrotune.features.bins import EDGES
from dendrotune.targets.tables import AmplitudeTable, DistanceTable, TraceTable
from dendrotune_desktop.plots.compartments import MOST_KEYS
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.spans import rounded_top
from dendrotune_desktop.theme import VERMILION
from dendrotune_desktop.wording import plus_minus

_POINTS_DRAWN = 20_000


class Binned(NamedTuple):
    """A table of traces, and the speed-up at which it is binned."""

    table: TraceTable
    speed_up: float | None


class TableFigure(Figure[AmplitudeTable | DistanceTable | Binned]):
    name = "Target table"

    def build(self) -> None:
        self.panel = self.add_panel("whole")

    def draw(self, data: AmplitudeTable | DistanceTable | Binned | None) -> None:
        if isinstance(data, Binned):
            self._draw_traces(*data)
        elif isinstance(data, DistanceTable):
            self._draw_distances(data)
        else:
            self._draw_peaks(data)

    def _draw_distances(self, table: DistanceTable) -> None:
        panel, distances = self.panel, table.distances_um
        x = np.linspace(0, distances.max(), 80)
        curve, stride = table.curve(x), 1 + len(table.values) // 1000
        with panel.frame("Attenuation", "Distance (µm)", table.fit.replace("-", " ").capitalize()):
            panel.set_range((0, 1.04 * x[-1]), (0, rounded_top(table.values, curve)))
            panel.points(distances[::stride], table.values[::stride], self.theme.blue)
            panel.line(x, curve, VERMILION, width=1.8)
            length = plus_minus(table.length_constant_um, round(table.length_constant_sd_um, 1), 4)
            panel.key(f"length constant {length} µm", VERMILION, "line")
            panel.record("table", distances, table.values)
            panel.record("fit", x, curve)

    def _draw_peaks(self, data: AmplitudeTable | None) -> None:
        panel = self.panel
        unit = data.unit if data and data.unit else "ADC steps"
        with panel.frame("EPSP peaks", "Recorded compartment", f"Peak ({unit})"):
            if data is None:
                panel.hint("The table is plotted here once it can be read.")
                return
            x = np.arange(len(data.amplitudes), dtype=float)
            panel.set_range((-0.3, len(x) - 0.7), (0, rounded_top(data.amplitudes)))
            panel.series_points(x[:, None], data.amplitudes, size=6 if len(x) < 17 else 2)
            for site, heights in enumerate(data.amplitudes.T):
                colour = self.theme.series(site)
                panel.line(x, heights, colour)
                if site < MOST_KEYS:
                    panel.key(f"input {site}" if site == 0 else str(site), colour, "o")
                panel.record(f"input {site}", x, heights)

    def _draw_traces(self, table: TraceTable, speed_up: float | None) -> None:
        """Draws the traces in the chip's time, with a point for the mean of each bin."""
        panel, means = self.panel, table.binned(speed_up)
        factor = speed_up if speed_up and table.needs_shape_only else table.speed_up
        start, end = -0.05 * EDGES[-1], EDGES[-1]
        centres = (EDGES[1:] + EDGES[:-1]) / 2
        with panel.frame("Traces", "Time on the chip (µs)", f"Above baseline ({table.unit})"):
            top = rounded_top(1.05 * means)
            panel.set_range((start, end), (-0.08 * top, top))
            for place, own in enumerate(sorted({trace.compartment for trace in table.traces})):
                colour, parts = self.theme.series(own), []
                for compartment, site, times, values in table.traces:
                    if compartment == own:
                        shown = (start <= times / factor) & (times / factor <= end)
                        stride = 1 + shown.sum() * len(table.traces) // _POINTS_DRAWN
                        x, y = times[shown][::stride] / factor, values[shown][::stride]
                        parts += [np.array([x, y]), np.full((2, 1), np.nan)]
                        panel.record(f"compartment {compartment}, input {site}", x, y)
                x, y = np.hstack(parts)
                panel.line(x, y, colour, width=1)
                if place < MOST_KEYS:
                    panel.key(str(own) if place else f"compartment {own}", colour, "line")
            panel.series_points(centres[:, None], np.moveaxis(means, 0, -1), size=5)
