"""The time constants of one circuit against its codes, as a chip model knows them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.chip_model.curves import TIMED_KINDS, Curve
from dendrotune.limits import DAC_MAX
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.marks import Style
from dendrotune_desktop.plots.spans import log_span
from dendrotune_desktop.theme import translucent

_STYLES: tuple[Style, ...] = ("line", "dash", "dots")
_STRIDE = 7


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
