"""A horizontal colour bar under a panel."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF

from dendrotune.arrays import Floats
from dendrotune_desktop.plots.axis import Axis, Scale
from dendrotune_desktop.plots.marks import Canvas, Image
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.spans import Span

_COLOURS = 256


class ColourBar:
    """The scale of a panel's map, which also turns values into that map."""

    def __init__(self, panel: Panel, colour_map: str, scale: Scale = "linear") -> None:
        self._colours = pg.colormap.get(colour_map).getLookupTable(nPts=_COLOURS, alpha=True)
        self._view = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
        self._canvas = Canvas(self._view, panel.for_print)
        self._axis = Axis("bottom", self._view, panel.theme, scale)
        panel.add_below(self._view, self._axis)
        self._view.sigResized.connect(self._axis.retick)
        self._levels: Span | None = None
        self.set_visible(True)

    def set(self, levels: Span, label: str) -> None:
        """`levels` are the values of the first colour and the last."""
        self._axis.set_label(label)
        if levels != self._levels:
            self._levels = levels
            low, high = self._axis.position(levels).tolist()
            ramp = np.linspace(0, 1, _COLOURS)[:, None]
            self._canvas.show_marks([Image.of(ramp, self._colours, QRectF(low, 0, high - low, 1))])
            self._view.setRange(xRange=(low, high), yRange=(0, 1), padding=0)
            self._axis.retick()

    def image(self, values: Floats, area: QRectF) -> Image:
        """The map of (x, y) values, in the colours that were last set."""
        low, high = self._axis.position(self._levels)
        return Image.of((self._axis.position(values) - low) / (high - low), self._colours, area)

    def set_visible(self, visible: bool) -> None:
        self._view.setFixedHeight(11 if visible else 0)
        self._view.setVisible(visible)
        self._axis.set_visible(visible)
