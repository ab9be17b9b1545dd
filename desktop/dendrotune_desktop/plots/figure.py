"""A figure: panels side by side, the data that they show, and where that data comes from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGraphicsGridLayout, QGraphicsScene

from dendrotune.experiment import Experiment
from dendrotune.report.scaling import units_of
from dendrotune.results import Samples, Snapshot, Sweep
from dendrotune.units import System, Units
from dendrotune_desktop.plots.axis import Scale
from dendrotune_desktop.plots.header import Header
from dendrotune_desktop.plots.panel import Panel, Series
from dendrotune_desktop.theme import Theme
from dendrotune_desktop.wording import hardware_text, inputs_text

D = TypeVar("D")
Rows = Iterator[Sequence[object]]


class Figure(ABC, Generic[D]):
    """Draws data of type D in a widget, for the screen or `for_print`."""

    name: str
    """For menus, file names and screen readers."""
    print_size = (680, 300)
    """At 96 to the inch; 680 is a journal's two columns."""
    data: D | None = None

    def __init__(self, theme: Theme, for_print: bool = False, system: System = "chip") -> None:
        self.theme, self.for_print, self.system = theme, for_print, system
        self.units = Units()
        self._remarks: list[str] = []
        """What the caption says after the source."""
        self.panels: list[Panel] = []
        self.source = ""
        """The back end's label. `draw` sets it, and every export carries it."""
        self.widget = pg.GraphicsView(background=theme.base)
        # An index of so few items costs more to keep than it saves.
        self.widget.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        self.widget.setAccessibleName(f"{self.name} plot")
        self.widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        root = pg.GraphicsWidget()
        self._grid = QGraphicsGridLayout(root)
        self._grid.setContentsMargins(8, 6, 4, 2)
        self._grid.setSpacing(4)
        self.widget.setCentralItem(root)
        self.build()
        self._caption = Header(theme)
        self._grid.addItem(self._caption, 1, 0, 1, len(self.panels))
        self._caption.setMaximumHeight(0)

    @abstractmethod
    def build(self) -> None:
        """Adds the panels."""

    @abstractmethod
    def draw(self, data: D | None) -> None:
        """Draws a frame in each panel. With None, it says how to get data."""

    def add_panel(self, x: Scale = "linear", y: Scale = "linear", stretch: int = 1) -> Panel:
        panel = Panel(self.theme, self.for_print, x, y)
        # Equal preferred widths leave the sharing of the room to the stretch factors.
        panel.item.setPreferredWidth(100)
        self._grid.addItem(panel.item, 0, len(self.panels))
        self._grid.setColumnStretchFactor(len(self.panels), stretch)
        self.panels.append(panel)
        for each in self.panels:
            each.header.row = [other.header for other in self.panels]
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
            (panel.title, panel.x.label, panel.y.label, panel.series) for panel in self.panels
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
