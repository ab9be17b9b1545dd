"""The chip: a map of its circuits and neurons, and one circuit's calibration curves."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF

from dendrotune.arrays import Floats
from dendrotune.chip_model import KeptModel
from dendrotune.chip_model.curves import TIMED_KINDS, Curve
from dendrotune.failures import CircuitFault
from dendrotune.hardware.floorplan import CIRCUITS_PER_QUADRANT
from dendrotune.hardware.placement import spans
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import CIRCUITS
from dendrotune.report.outcome import NeuronState, Standing
from dendrotune.results import Neurons, Run, SharedResult, Survey
from dendrotune_desktop.plots.axes import Ticks, log_span, rounded_top
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.marks import Style
from dendrotune_desktop.theme import GREEN, PURPLE, VERMILION, Theme, translucent
from dendrotune_desktop.wording import duration, hardware_text, model_label

COLUMNS = CIRCUITS // 2
_KNOWN, _FLOOR, _TOP = 0.08, 0.12, 0.94
"""Heights within a row: the strip of known circuits, and the block of a neuron."""
_NUMBERED = 6
"""A neuron with so many circuits in a row has room for its number."""
_STYLES: tuple[Style, ...] = ("line", "dash", "dots")
_STRIDE = 7


class ChipView(NamedTuple):
    """What the map shows: a result's neurons, a chip model, and the selection."""

    result: SharedResult | Run | None
    standings: Sequence[Standing]
    model: KeptModel | None
    selected: Sequence[int]
    """The circuits of the selected neuron."""
    circuit: int | None

    @property
    def faults(self) -> Mapping[int, CircuitFault]:
        found = self.result.faults if isinstance(self.result, SharedResult) else {}
        return {**(self.model.faults if self.model else {}), **found}

    def neuron_at(self, circuit: int) -> int | None:
        return next((n for n, x in enumerate(self.standings) if circuit in x.circuits), None)


def _corners(circuits: Sequence[int]) -> tuple[Floats, Floats]:
    """The left and lower edge of each. The first 256 are the upper row."""
    rows, columns = np.divmod(np.array(circuits, dtype=float), COLUMNS)
    return columns, 1 - rows


def _extents(neurons: Sequence[Sequence[int]]) -> tuple[Floats, Floats, Floats, list[int]]:
    """For each row that a neuron lies in: left, right and bottom, with a gap, and whose it is."""
    owners, firsts, lasts = zip(
        *((i, *span) for i, circuits in enumerate(neurons) for span in spans(circuits)), strict=True
    )
    left, bottom = _corners(firsts)
    return left + 0.25, _corners(lasts)[0] + 0.75, bottom, list(owners)


def _circuit_ticks(first: int, low: float, high: float, pixels: float) -> Ticks:
    step = 2 ** max(0, int(np.ceil(np.log2(50 * (high - low) / pixels))))
    columns = (x for x in range(0, COLUMNS, step) if low <= x + 0.5 <= high)
    return [(x + 0.5, str(first + x)) for x in columns]


class ChipMapFigure(Figure[ChipView]):
    name = "Chip map"
    print_size = (680, 250)

    def build(self) -> None:
        self.panel = panel = self.add_panel()
        panel.view.setMouseEnabled(y=False)
        panel.view.setLimits(xMin=-1, xMax=COLUMNS + 1, minXRange=12)
        upper = panel.add_top_axis()
        upper.named_ticks = partial(_circuit_ticks, 0)
        panel.x.named_ticks = partial(_circuit_ticks, COLUMNS)
        panel.y.named_ticks = lambda *_: [(1.5, "top"), (0.5, "bottom")]

    def circuit_at(self, position: QPointF) -> int | None:
        """The circuit at a position in the scene."""
        point = self.panel.view.mapSceneToView(position)
        is_inside = self.panel.view.sceneBoundingRect().contains(position)
        if not (is_inside and 0 <= point.x() < COLUMNS):
            return None
        return int(point.x()) + COLUMNS * int(point.y() < 1)

    @property
    def circuits_per_pixel(self) -> float:
        return float(self.panel.view.viewPixelSize()[0])

    def draw(self, data: ChipView | None) -> None:
        panel, view = self.panel, data or ChipView(None, (), None, (), None)
        self._describe(view)
        with panel.frame(_title(view), "Circuit", ""):
            if not (view.result or view.model):
                panel.hint("Press Survey to learn the circuits, or Replicate to tune many neurons.")
                return
            panel.set_range((-1, COLUMNS + 1), (-0.03, 2.0))
            left, bottom = _corners(range(0, CIRCUITS, CIRCUITS_PER_QUADRANT))
            right = left + CIRCUITS_PER_QUADRANT
            panel.boxes(left, right, bottom, bottom + _TOP, self.theme.window)
            self._draw_neurons(view.standings)
            if view.model and (known := view.model.circuits):
                left, bottom = _corners(known)
                panel.boxes(left, left + 1, bottom, bottom + _KNOWN, self.theme.blue)
                panel.key("in the chip model", self.theme.blue, "block")
                panel.record("in the chip model", known, np.zeros(len(known)))
            panel.line([CIRCUITS_PER_QUADRANT] * 2, (0, 1 + _TOP), self.theme.muted, hairline=True)
            self._draw_faults(view.faults)
            self._draw_selection(view)

    def _describe(self, view: ChipView) -> None:
        if result := view.result:
            self.source, self._remarks = result.backend.label, [hardware_text(result)]
            if isinstance(result, SharedResult) and result.chip_seconds:
                self._remarks.append(f"{duration(result.chip_seconds)} by an assumed cost model")
        elif view.model:
            self.source = model_label(view.model)

    def _draw_neurons(self, standings: Sequence[Standing]) -> None:
        panel = self.panel
        for state in sorted({each.state for each in standings if each.circuits}):
            own = [n for n, x in enumerate(standings) if x.state == state and x.circuits]
            colour, _ = _look(state, self.theme)
            left, right, bottom, whose = _extents([standings[n].circuits for n in own])
            panel.boxes(left, right, bottom + _FLOOR, bottom + _TOP, translucent(colour, 0.5))
            panel.key(state, translucent(colour, 0.5), "block")
            panel.record(state, [standings[n].circuits[0] for n in own], own)
            for x, width, y, at in zip(left, right - left, bottom, whose, strict=True):
                if width + 0.5 >= _NUMBERED:
                    panel.text(x + width / 2, y + 0.53, str(own[at]), self.theme.text)

    def _draw_faults(self, faults: Mapping[int, CircuitFault]) -> None:
        if faults:
            left, bottom = _corners(list(faults))
            self.panel.boxes(left, left + 1, bottom, bottom + _TOP, self.theme.bad)
            self.panel.points(left + 0.5, bottom + _TOP - 0.04, self.theme.bad, "t", size=10)
            self.panel.key("bad circuit", self.theme.bad, "t")
        for circuit, fault in faults.items():
            self.panel.record(f"bad circuit: {fault}", [circuit], [0])

    def _draw_selection(self, view: ChipView) -> None:
        if self.for_print:
            return
        if view.selected:
            left, right, bottom, _ = _extents([view.selected])
            x = np.column_stack([left, right, right, left, left])
            y = bottom[:, None] + (0, 0, _TOP, _TOP, 0)
            self.panel.lines(x, y, self.theme.text, width=2)
        if view.circuit is not None:
            left, bottom = _corners([view.circuit])
            self.panel.points(
                left + 0.5, bottom + _KNOWN / 2, self.theme.text, size=7, outline=self.theme.base
            )


def _look(state: NeuronState, theme: Theme) -> tuple[str, Style]:
    looks: dict[NeuronState, tuple[str, Style]] = {
        "match": (GREEN, "o"),
        "undecided": (PURPLE, "d"),
        "miss": (VERMILION, "x"),
        "failed": (theme.text, "+"),
    }
    return looks.get(state, (theme.muted, "o"))


class ErrorsFigure(Figure[ChipView]):
    name = "Errors of the neurons"
    print_size = (440, 260)

    def build(self) -> None:
        self.panel = self.add_panel("whole")

    def draw(self, data: ChipView | None) -> None:
        panel, standings = self.panel, data.standings if data else ()
        errors = np.array([x.percent for x in standings], dtype=float)
        allowed = np.array([x.tolerance for x in standings], dtype=float)
        with panel.frame("Errors", "Neuron", "Error (%)"):
            if not (data and data.result and np.isfinite(errors).any()):
                panel.hint("Each neuron's error will show here.")
                return
            self.source, at = data.result.backend.label, np.arange(len(errors))
            panel.set_range((-1, len(errors)), (0, rounded_top(errors, allowed)))
            for state in sorted({each.state for each in standings}):
                own = np.array([each.state == state for each in standings])
                panel.points(at[own], errors[own], *_look(state, self.theme))
                panel.record(state, at[own], errors[own])
            if np.isfinite(allowed).any():
                panel.lines(at[:, None] + [-0.5, 0.5], allowed[:, None], self.theme.text)
                panel.key("allowed", self.theme.text, "line")


def _title(view: ChipView) -> str:
    result, count = view.result, len(view.standings)
    if isinstance(result, Neurons):
        is_judged = any(run.validation for run in result.runs)
        return f"{result.matches} of {count} match" if is_judged else "Neurons"
    if isinstance(result, Survey):
        return f"Survey: {result.learnt} of {count} learnt"
    return "Circuits"


class CircuitCurves(NamedTuple):
    curves: Sequence[Curve]
    source: str
    converted: tuple[Curve, int]
    """The curve and the code that the converter shows."""


class CurvesFigure(Figure[CircuitCurves]):
    name = "Time constants"
    print_size = (440, 300)

    def build(self) -> None:
        self.panel = self.add_panel("whole", "log")

    def draw(self, data: CircuitCurves | None) -> None:
        panel = self.panel
        title = f"Circuit {data.curves[0].circuit}" if data else "Time constants"
        with panel.frame(title, "DAC value", "τ (µs)"):
            if data is None:
                panel.hint("No curves are known here. Press Survey to measure them.")
                return
            self.source = data.source
            if not all(each.from_traces for each in data.curves):
                self._remarks = ["fitted to peaks, with the synapse's time constant assumed"]
            panel.set_range(
                (0, DAC_MAX), log_span([x for each in data.curves for x in (each.low, each.high)])
            )
            for each in data.curves:
                self._draw_curve(each)
            panel.key("90 %", translucent(self.theme.muted, 0.3), "block")
            if not self.for_print:
                curve, code = data.converted
                panel.points([code], [curve.values[code]], self.theme.text)

    def _draw_curve(self, curve: Curve) -> None:
        panel, number = self.panel, TIMED_KINDS.index(curve.kind)
        colour, style = self.theme.series(number), _STYLES[number]
        codes = np.arange(len(curve.values))
        shown = codes[::_STRIDE]
        panel.band(shown, curve.low[shown], curve.high[shown], translucent(colour, 0.25))
        panel.line(shown, curve.values[shown], colour, width=1.6, style=style)
        name = f"{curve.kind} ({curve.mode})" if curve.mode and self.for_print else curve.kind
        panel.key(name, colour, style)
        for suffix, values in (("", curve.values), (", 5 %", curve.low), (", 95 %", curve.high)):
            panel.record(name + suffix, codes, values)
