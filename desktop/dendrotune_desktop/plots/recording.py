"""A recording's sweeps with what is marked in them, and the response that follows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from dendrotune.arrays import Floats
from dendrotune.targets.recordings import Analysis, Choices
from dendrotune.targets.recordings.recording import CellRecording, Channel
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.spans import Span
from dendrotune_desktop.theme import GREEN, PURPLE, translucent

_SWEEPS_DRAWN = 16
_POINTS_DRAWN = 3_000


class Sweeps(NamedTuple):
    """A recording, with what was taken from it and the sweep that stands out."""

    recording: CellRecording
    taken: Choices
    left_out: frozenset[int]
    selected: int | None


class SweepsFigure(Figure[Sweeps]):
    """The sweeps over time. Dragging marks a span, which goes to `marked`; the wheel zooms."""

    name = "Sweeps"
    marked: Callable[[float, float], None] | None = None

    def build(self) -> None:
        self.panel = self.add_panel()
        view = self.panel.view
        view.setMouseEnabled(y=False)
        self._pan, view.mouseDragEvent = view.mouseDragEvent, self._drag
        self._band = pg.LinearRegionItem(movable=False, brush=translucent(self.theme.blue, 0.2))
        view.addItem(self._band, ignoreBounds=True)
        self._band.hide()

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

    def _drag(self, event: Any, axis: int | None = None) -> None:
        if event.button() != Qt.MouseButton.LeftButton or axis is not None:
            self._pan(event, axis)
            return
        event.accept()
        places = event.buttonDownScenePos(), event.scenePos()
        start, end = sorted(self.panel.view.mapSceneToView(each).x() for each in places)
        self._band.setRegion((start, end))
        self._band.setVisible(not event.isFinish())
        if event.isFinish() and self.marked:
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
            starts = np.arange(0, len(response.times), 1 + len(response.times) // _POINTS_DRAWN)
            rows = np.vstack(
                [response.times, np.where(response.is_used, response.voltages, np.nan)]
            )
            means = np.add.reduceat(rows, starts, axis=1) / np.diff(starts, append=rows.shape[1])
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
    """The channels of the compartments, or else those that could be."""
    channels = {each.name: each for each in data.recording.channels}
    sites = [channels[name] for name in data.taken.channels if name in channels]
    voltages = [each for each in channels.values() if each.kind == "voltage"]
    return sites or voltages[:5] or [data.recording.channels[0]]


def _outlines(channel: Channel, sweeps: list[int]) -> Floats:
    """(2, point): a zigzag between each block's extremes, which keeps every spike in sight."""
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
