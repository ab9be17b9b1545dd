"""What was understood of a target table."""

from typing import NamedTuple

import numpy as np

from dendrotune.files.tables import AmplitudeTable, DistanceTable, TraceTable
from dendrotune.waveform.bins import EDGES
from dendrotune_desktop.plots.attenuation import rounded_top
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.theme import VERMILION
from dendrotune_desktop.wording import plus_minus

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
                panel.key(f"λ = {length} µm", VERMILION, "line")
                panel.record("table", data.distances_um, data.values)
                panel.record("fit", x, data.curve(x))
            return
        unit = data.unit if data and data.unit else "ADC steps"
        with panel.frame("Amplitudes", "Recorded compartment", f"Amplitude ({unit})"):
            if data is None:
                panel.set_range((0, 4), (0, 100))
                panel.hint("Nothing to plot yet.")
                return
            x = np.arange(len(data.amplitudes), dtype=float)
            panel.set_range((-0.3, len(x) - 0.7), (0, rounded_top(data.amplitudes)))
            for first in range(min(5, data.amplitudes.shape[1])):
                heights, colour = data.amplitudes[:, first::5].T, self.theme.series(first)
                panel.lines(x, heights, colour)
                panel.points(
                    np.tile(x, len(heights)), heights.ravel(), colour, size=6 if len(x) < 17 else 2
                )
                panel.key(f"input {first}" if first == 0 else str(first), colour, "o")
            for site, heights in enumerate(data.amplitudes.T):
                panel.record(f"input {site}", x, heights)

    def _draw_traces(self, table: TraceTable, speed_up: float | None) -> None:
        """In the chip's time, with a point for the mean of each bin."""
        panel, means = self.panel, table.binned(speed_up)
        factor = (table.needs_shape_only and speed_up) or table.speed_up
        end, centres = EDGES[-1], (EDGES[1:] + EDGES[:-1]) / 2
        with panel.frame("Traces", "Time on the chip (µs)", f"Above baseline ({table.unit})"):
            top = rounded_top(1.05 * means)
            panel.set_range((-0.05 * end, end), (-0.08 * top, top))
            for first in sorted({trace.compartment % 5 for trace in table.traces}):
                colour, parts = self.theme.series(first), []
                for compartment, site, times, values in table.traces:
                    if compartment % 5 == first:
                        shown = np.abs(times / factor - 0.475 * end) <= 0.525 * end
                        stride = 1 + shown.sum() * len(table.traces) // _POINTS_DRAWN
                        x, y = times[shown][::stride] / factor, values[shown][::stride]
                        parts += [np.array([x, y]), np.full((2, 1), np.nan)]
                        panel.record(f"compartment {compartment}, input {site}", x, y)
                x, y = np.hstack(parts)
                panel.line(x, y, colour, width=1)
                own = means[first::5].reshape(-1, len(centres))
                panel.points(np.tile(centres, len(own)), own.ravel(), colour, size=5)
                panel.key(f"compartment {first}" if first == 0 else str(first), colour, "line")
