"""The base of every figure: its panels, its caption, and its data as a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string import ascii_uppercase
from typing import Any, Generic, TypeVar

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGraphicsGridLayout, QGraphicsScene

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.report.scaling import units_of
from dendrotune.results import Samples, Snapshot, Sweep
from dendrotune.units import System, Unit, Units
from dendrotune_desktop.plots.axes import AxisLabel, Scale, Span, Ticks
from dendrotune_desktop.plots.panel import Header, Panel, Series
from dendrotune_desktop.theme import Theme
from dendrotune_desktop.wording import hardware_text, inputs_text

D = TypeVar("D")
Rows = Iterator[Sequence[object]]
_CAPTION_ROW = 12
_NO_RESIDUAL = "Found minus wanted will appear here."
_ROUND = np.outer(10.0 ** np.arange(-2, 7), [1, 2, 3, 5]).ravel()


class Figure(ABC, Generic[D]):
    """Draws data of type D in a widget, for the screen or `for_print`."""

    name: str
    """Its name in menus, file names and screen readers."""
    print_size = (680, 300)
    """Its default size in an export, in pixels at 96 dpi. Two journal columns are 680 wide."""
    captions: tuple[str, ...] = ()
    """For each of its main panels, the sentence under a figure in a report."""
    data: D | None = None

    def __init__(
        self,
        theme: Theme,
        for_print: bool = False,
        system: System = "chip",
        is_narrow: bool = False,
        host: "Figure[Any] | None" = None,
    ) -> None:
        """A narrow figure stacks its panels. A `host` gives it a place among its own parts."""
        self.theme, self.for_print, self.system = theme, for_print, system
        self.is_narrow = is_narrow
        self.units = Units()
        self._remarks: list[str] = []
        """What the caption says after the source."""
        self.panels: list[Panel] = []
        self.source = ""
        """The back end's label. `draw` sets it, and every export carries it."""
        self.root = pg.GraphicsWidget()
        self._grid = QGraphicsGridLayout(self.root)
        self._grid.setContentsMargins(8, 6, 4, 2)
        self._grid.setSpacing(4)
        self.widget: Any = host.widget if host else self._new_widget()
        self.build()
        self._caption = Header(theme)
        self._grid.addItem(self._caption, _CAPTION_ROW, 0, 1, max(1, self._grid.columnCount()))
        self._caption.setMaximumHeight(0)
        if for_print and len(self.main_panels) > 1:
            self.letter(0)

    def _new_widget(self) -> Any:
        widget = pg.GraphicsView(background=self.theme.base)
        # An index of so few items costs more to keep than it saves.
        widget.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        widget.setAccessibleName(f"{self.name} plot")
        widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        widget.setCentralItem(self.root)
        return widget

    @property
    def main_panels(self) -> list[Panel]:
        """Those that have a letter and a caption in print, in the order of reading."""
        return self.panels

    def letter(self, first: int) -> None:
        for place, panel in enumerate(self.main_panels, start=first):
            panel.letter = ascii_uppercase[place % 26]

    @abstractmethod
    def build(self) -> None:
        """Adds the panels."""

    @abstractmethod
    def draw(self, data: D | None) -> None:
        """Draws a frame in each panel. With None, it says how to get data."""

    def add_panel(self, x: Scale = "linear", y: Scale = "linear", stretch: int = 1) -> Panel:
        """Adds a panel beside the others, or in a narrow figure under them."""
        panel, place = Panel(self.theme, self.for_print, x, y), len(self.panels)
        # Equal preferred sizes leave the sharing of the room to the stretch factors.
        panel.item.setPreferredSize(100, 100)
        self.panels.append(panel)
        if self.is_narrow:
            self._grid.addItem(panel.item, 1 + place, 0)
            return panel
        self._grid.addItem(panel.item, 1, place)
        self._grid.setColumnStretchFactor(place, stretch)
        for each in self.panels:
            each.header.row = [other.header for other in self.panels]
        return panel

    def add_panel_above(self) -> Panel:
        """Adds a panel over all the others."""
        panel = Panel(self.theme, self.for_print, "linear", "linear")
        panel.item.setPreferredSize(100, 100)
        self._grid.addItem(panel.item, 0, 0, 1, self._grid.columnCount())
        self.panels.insert(0, panel)
        return panel

    def show(self, data: D | None, caption: bool = True) -> None:
        self.data, self.source, self._remarks = data, "", []
        self.units = Units.of(Experiment(), self.system) if self.system == "cell" else Units()
        self.draw(data)
        if caption:
            self._caption.set("", [], note="; ".join(filter(None, [self.source, *self._remarks])))

    def describe(self, result: Snapshot, step: int = -1) -> None:
        """Takes the source, the units and the caption from the result that is drawn."""
        self.source, self.units = result.backend.label, units_of(result, self.system, step)
        self._remarks = [hardware_text(result)]
        if isinstance(result, Sweep | Samples):
            self._remarks.append(result.shortfall)
        if scaling := self.units.scaling:
            self._remarks.append(scaling.brief)

    def name_inputs(self, result: Snapshot, step: int = -1) -> None:
        """Adds the currents of the test inputs to the caption, after `describe`."""
        if inputs := inputs_text(result, step):
            self._remarks.append(f"inputs of {inputs}")

    def rows(self) -> Rows:
        """The plotted data, as a table."""
        series = [
            (panel.title, panel.x.title, panel.y.title, panel.series) for panel in self.panels
        ]
        return _series_rows(series, self.source)

    def fit(self) -> None:
        for panel in self.panels:
            panel.fit()


def _series_rows(panels: list[tuple[str, str, str, list[Series]]], source: str) -> Rows:
    yield "plot", "series", "x", "y", "x_axis", "y_axis", "backend"
    for title, x_label, y_label, series in panels:
        for name, xs, ys in series:
            for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
                yield title, name, x, y, x_label, y_label, source


class ResidualFigure(Figure[D]):
    """A plot over a strip of residuals. They share the x axis, which only the strip labels."""

    print_size = (440, 380)
    x_scale: Scale = "linear"

    @property
    def main_panels(self) -> list[Panel]:
        return [self.panel]

    def build(self) -> None:
        self.panel, self.strip = self.add_panel(self.x_scale), self.add_panel(self.x_scale)
        stack = pg.GraphicsWidget()
        rows = QGraphicsGridLayout(stack)
        rows.setContentsMargins(0, 0, 0, 0)
        rows.setSpacing(2)
        for place, (panel, height, stretch) in enumerate(
            ((self.panel, 100, 8), (self.strip, 94, 1))
        ):
            self._grid.removeItem(panel.item)
            rows.addItem(panel.item, place, 0)
            rows.setRowStretchFactor(place, stretch)
            panel.item.setPreferredHeight(height)
            panel.header.row = [panel.header]
            panel.view.sigXRangeChanged.connect(self._share_x)
            panel.y.column = [self.panel.y, self.strip.y]
        self._grid.addItem(stack, 0, 0, 1, 1 if self.is_narrow else 2)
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
        """Redraws the strip. It has no room for a y title, so its own title names the unit."""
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
