"""A figure with a strip under its plot, for the difference between what is found and wanted."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QGraphicsGridLayout

from dendrotune.arrays import Floats
from dendrotune.units import Unit
from dendrotune_desktop.plots.axis import AxisLabel, Scale
from dendrotune_desktop.plots.figure import D, Figure
from dendrotune_desktop.plots.spans import Span, Ticks

_NO_RESIDUAL = "Found minus wanted will appear here."
_ROUND = np.outer(10.0 ** np.arange(-2, 7), [1, 2, 3, 5]).ravel()


class ResidualFigure(Figure[D]):
    """A plot over a strip of residuals. They share the x axis, which only the strip labels."""

    print_size = (440, 380)
    x_scale: Scale = "linear"

    def build(self) -> None:
        self.panel, self.strip = self.add_panel(self.x_scale), self.add_panel(self.x_scale)
        stack = pg.GraphicsWidget()
        rows = QGraphicsGridLayout(stack)
        rows.setContentsMargins(0, 0, 0, 0)
        rows.setSpacing(2)
        for place, (panel, height, stretch) in enumerate(
            ((self.panel, 110, 4), (self.strip, 104, 1))
        ):
            self._grid.removeItem(panel.item)
            rows.addItem(panel.item, place, 0)
            rows.setRowStretchFactor(place, stretch)
            panel.item.setPreferredHeight(height)
            panel.header.row = [panel.header]
            panel.view.sigXRangeChanged.connect(self._share_x)
            panel.y.column = [self.panel.y, self.strip.y]
        self._grid.addItem(stack, 0, 0, 1, 2)
        self.panel.x.is_bare = True
        self.strip.y.named_ticks = self._three_ticks
        self._reach, self._has_residuals = 1.0, False

    def say(self, text: str) -> None:
        """Shows a hint in place of both plots."""
        with self.panel.frame("EPSPs", "", ""):
            self.panel.set_range((0, 1), (0, 1))
            self.panel.hint(text)
        self._has_residuals = False
        with self.strip.frame("Residual", "", ""):
            self.strip.hint(_NO_RESIDUAL)

    @contextmanager
    def residuals(self, x_label: AxisLabel, unit: Unit) -> Iterator[None]:
        """The strip's frame. It is too low for a label, so its title names the unit."""
        with self.strip.frame(f"Residual ({unit.name})", x_label, ""):
            self.strip.y.factor = unit.factor
            yield

    def span_residuals(self, x: Span, *residuals: Floats) -> None:
        """Sets a round range that is centred on zero."""
        largest = np.nanmax(np.abs(np.concatenate([np.zeros(1), *map(np.ravel, residuals)])))
        factor = self.strip.y.factor
        self._has_residuals = any(np.isfinite(each).any() for each in residuals)
        self._reach = float(_ROUND[np.searchsorted(_ROUND[:-1], largest * factor)]) / factor
        self.strip.set_range(x, (-1.15 * self._reach, 1.15 * self._reach))
        if self._has_residuals:
            self.strip.line(x, (0, 0), self.theme.faint)
        else:
            # An unseen line keeps the axis, which the plot above needs.
            self.strip.line(x, (0, 0), self.theme.base)
            self.strip.hint(_NO_RESIDUAL)

    def _three_ticks(self, low: float, high: float, pixels: float) -> Ticks:
        if not self._has_residuals:
            return []
        shown = self._reach * self.strip.y.factor
        ends = [(-self._reach, f"−{shown:g}"), (self._reach, f"+{shown:g}")]
        return [*ends, (0.0, "0")] if pixels > 40 else ends

    def _share_x(self, view: Any, span: Span) -> None:
        other = self.strip.view if view is self.panel.view else self.panel.view
        if not np.allclose(other.viewRange()[0], span):
            other.setXRange(*span, padding=0)
