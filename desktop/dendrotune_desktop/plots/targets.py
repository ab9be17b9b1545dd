"""Previews of a target that is being imported: a recording, a table or a reduced cell."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES
from dendrotune.reduction.reduce import Tradeoff
from dendrotune.report.responses import Responses, target_responses
from dendrotune.targets.recordings import Analysis, Choices
from dendrotune.targets.recordings.recording import CellRecording, Channel
from dendrotune.targets.tables import AmplitudeTable, DistanceTable, RateTable, TraceTable
from dendrotune.units import Unit
from dendrotune_desktop.plots.axes import Span, block_means, rounded_top
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.traces import MOST_KEYS, draw_found, draw_target
from dendrotune_desktop.theme import GREEN, PURPLE, VERMILION, translucent
from dendrotune_desktop.wording import plus_minus

_SWEEPS_DRAWN = 16
_RESPONSE_POINTS = 3_000
_TABLE_POINTS = 20_000


class Sweeps(NamedTuple):
    """A recording, with what was taken from it and the sweep that stands out."""

    recording: CellRecording
    taken: Choices
    left_out: frozenset[int]
    selected: int | None


class _SpanMarker(pg.GraphicsWidget):  # type: ignore[misc]
    """Covers a view, and turns a drag with the left button into a span of x."""

    def __init__(self, panel: Panel, marked: Callable[[float, float], None]) -> None:
        super().__init__(panel.view)
        self._view, self._marked = panel.view, marked
        self._band = pg.LinearRegionItem(movable=False, brush=translucent(panel.theme.blue, 0.2))
        self._band.hide()
        self._view.addItem(self._band, ignoreBounds=True)
        self._view.sigResized.connect(self._cover)
        self.setZValue(1)

    def mouseDragEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            event.accept()
            places = event.buttonDownScenePos(), event.scenePos()
            start, end = sorted(self._view.mapSceneToView(each).x() for each in places)
            self._band.setRegion((start, end))
            self._band.setVisible(not event.isFinish())
            if event.isFinish():
                self._marked(start, end)

    def _cover(self, *_: object) -> None:
        self.setGeometry(self._view.rect())


class SweepsFigure(Figure[Sweeps]):
    """The sweeps over time. Dragging marks a span, which goes to `marked`; the wheel zooms."""

    name = "Sweeps"
    marked: Callable[[float, float], None] | None = None

    def build(self) -> None:
        self.panel = self.add_panel()
        self.panel.view.setMouseEnabled(y=False)
        self._marker = _SpanMarker(self.panel, self._mark)

    def draw(self, data: Sweeps | None) -> None:
        panel = self.panel
        channels = _shown_channels(data) if data else []
        with panel.frame("Sweeps", "Time (ms)", channels[0].unit if channels else "mV"):
            if data is None:
                panel.hint("Reading…")
                return
            kept = [k for k in data.recording.sweeps if k not in data.left_out]
            some = kept or list(data.recording.sweeps)
            some = some[:: math.ceil(len(some) / _SWEEPS_DRAWN)]
            selected = [data.selected] if data.selected else []
            curves = [_outlines(channel, some) for channel in channels]
            chosen = [_outlines(channel, selected) for channel in channels]
            x, y = np.hstack([*curves, *chosen])
            heights = _around(y, 0.05)
            panel.set_range(_around(x, 0.005), heights)
            self._draw_marks(data.taken, heights)
            for k, (channel, curve) in enumerate(zip(channels, curves, strict=True)):
                colour = self.theme.series(k)
                panel.line(
                    curve[0], curve[1], self.theme.pale(k) if selected else colour, hairline=True
                )
                panel.key(channel.name, colour, "line")
                panel.record(channel.name, curve[0], curve[1])
            for k, curve in enumerate(chosen):
                panel.line(curve[0], curve[1], self.theme.series(k), hairline=True)

    def _draw_marks(self, taken: Choices, heights: Span) -> None:
        for name, spans, colour in (
            ("baseline", [taken.baseline_ms] if taken.baseline_ms else [], GREEN),
            ("current", [pulse[:2] for pulse in taken.pulses], "#E69F00"),
            ("artefact", list(taken.ignore_ms), PURPLE),
        ):
            if spans:
                starts, ends = np.array(spans).T
                self.panel.boxes(starts, ends, *heights, translucent(colour, 0.2))
                self.panel.key(name, translucent(colour, 0.5), "block")
        if taken.event_ms is not None:
            self.panel.line([taken.event_ms] * 2, heights, self.theme.text, style="dash")
            self.panel.key("event", self.theme.text, "dash")

    def _mark(self, start: float, end: float) -> None:
        if self.marked:
            self.marked(start, end)


class ResponseFigure(Figure[Analysis]):
    name = "Response"

    def build(self) -> None:
        self.panel = self.add_panel()

    def draw(self, data: Analysis | None) -> None:
        panel, fit = self.panel, data.fit if data else None
        title = "Mean response and passive fit" if fit else "Mean response"
        with panel.frame(title, "Time (ms)", "Above baseline (mV)"):
            if data is None or (response := data.response) is None:
                panel.hint("The mean response appears here once the sweeps can be averaged.")
                return
            rows = np.vstack(
                [response.times, np.where(response.is_used, response.voltages, np.nan)]
            )
            means = block_means(rows, _RESPONSE_POINTS)
            panel.set_range(_around(means[0], 0.005), _around(means[1:], 0.05))
            for k, name in enumerate(data.taken.channels):
                colour = self.theme.series(k)
                panel.line(means[0], means[k + 1], colour, width=2)
                panel.key(name, colour, "line")
                panel.record(name, means[0], means[k + 1])
            if fit and fit.sag:
                panel.lines(fit.times, fit.passive_voltages, self.theme.text, style="dash")
                panel.key("passive", self.theme.text, "dash")
            if fit:
                panel.lines(fit.times, fit.voltages, self.theme.text)
                panel.key("fit", self.theme.text, "line")
                for name, voltages in zip(data.taken.channels, fit.voltages, strict=True):
                    panel.record(f"model of {name}", fit.times, voltages)


def _shown_channels(data: Sweeps) -> list[Channel]:
    """The channels chosen as compartments, or else the first few voltage channels."""
    channels = {each.name: each for each in data.recording.channels}
    sites = [channels[name] for name in data.taken.channels if name in channels]
    voltages = [each for each in channels.values() if each.kind == "voltage"]
    return sites or voltages[:5] or [data.recording.channels[0]]


def _outlines(channel: Channel, sweeps: list[int]) -> Floats:
    """The sweeps as (xy, point), thinned to each block's extremes so that no spike is lost."""
    parts = [np.empty((2, 0))]
    for each in filter(None, map(channel.envelopes.get, sweeps)):
        zigzag = np.repeat(each.times, 2), np.column_stack([each.lows, each.highs]).ravel()
        parts += [np.array(zigzag), np.full((2, 1), np.nan)]
    return np.hstack(parts)


def _around(values: Floats, margin: float) -> Span:
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    room = margin * (high - low) or 1.0
    return low - room, high + room


class Binned(NamedTuple):
    """A table of traces, and the speed-up at which it is binned."""

    table: TraceTable
    speed_up: float | None


class TableFigure(Figure[AmplitudeTable | DistanceTable | RateTable | Binned]):
    name = "Target table"

    def build(self) -> None:
        self.panel = self.add_panel("whole")

    def draw(self, data: AmplitudeTable | DistanceTable | RateTable | Binned | None) -> None:
        if isinstance(data, Binned):
            self._draw_traces(*data)
        elif isinstance(data, DistanceTable):
            self._draw_distances(data)
        elif isinstance(data, RateTable):
            self._draw_counts(data)
        else:
            self._draw_peaks(data)

    def _draw_counts(self, table: RateTable) -> None:
        panel, fitted = self.panel, table.fit.counts
        pa, counts = np.array([(each.pa, each.count) for each in table.fit.sweeps]).T
        with panel.frame("f-I curve", "Current (pA)", f"Spikes in {table.step_ms:g} ms"):
            panel.set_range(_around(pa, 0.04), (0, rounded_top(counts, fitted)))
            panel.points(pa, counts, self.theme.blue)
            panel.line(pa, fitted, VERMILION, width=1.8)
            panel.key("model", VERMILION, "line")
            panel.record("table", pa, counts)
            panel.record("model", pa, fitted)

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
                        stride = 1 + shown.sum() * len(table.traces) // _TABLE_POINTS
                        x, y = times[shown][::stride] / factor, values[shown][::stride]
                        parts += [np.array([x, y]), np.full((2, 1), np.nan)]
                        panel.record(f"compartment {compartment}, input {site}", x, y)
                x, y = np.hstack(parts)
                panel.line(x, y, colour, width=1)
                if place < MOST_KEYS:
                    panel.key(str(own) if place else f"compartment {own}", colour, "line")
            panel.series_points(centres[:, None], np.moveaxis(means, 0, -1), size=5)


class Reduced(NamedTuple):
    experiment: Experiment
    site: int
    """The compartment that gets the input."""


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


class TradeoffFigure(Figure[tuple[Tradeoff, Sequence[Tradeoff]]]):
    """The chosen reduction, beside the least error for each number of circuits."""

    name = "Error against circuits"
    print_size = (340, 300)

    def build(self) -> None:
        self.panel = self.add_panel("whole")

    def draw(self, data: tuple[Tradeoff, Sequence[Tradeoff]] | None) -> None:
        panel, theme = self.panel, self.theme
        with panel.frame("Size, and copies that fit", "Circuits", "Error (%)"):
            if data is None:
                return
            chosen, others = data
            circuits, errors, _ = np.array([*others, chosen]).T * [[1], [100], [1]]
            panel.set_range((0, 1.18 * circuits.max()), (0, 1.1 * rounded_top(errors)))
            panel.line(circuits[:-1], errors[:-1], theme.muted)
            panel.points(circuits[:-1], errors[:-1], theme.muted, size=5)
            panel.record("least error", circuits[:-1], errors[:-1])
            for each in others:
                panel.text(each.circuits, 100 * each.error, f" {each.copies}×", theme.muted, (0, 1))
            panel.points(circuits[-1:], errors[-1:], theme.series(0), size=9)
            panel.key("chosen", theme.series(0), "o")
