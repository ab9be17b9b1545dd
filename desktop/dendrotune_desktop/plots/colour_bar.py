"""A horizontal colour bar under a panel."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF

from dendrotune_desktop.plots.axes import Axis, Scale, Span
from dendrotune_desktop.plots.panel import Panel


class ColourBar:
    def __init__(self, panel: Panel, colour_map: str, scale: Scale = "linear") -> None:
        self.lookup = pg.colormap.get(colour_map).getLookupTable(nPts=256)
        self._view = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
        self._image = pg.ImageItem(np.linspace(0, 1, 256)[:, None], levels=(0, 1), lut=self.lookup)
        self._view.addItem(self._image, ignoreBounds=True)
        self._axis = Axis("bottom", self._view, panel, scale)
        panel.grid.setRowSpacing(3, 7)
        panel.grid.addItem(self._view, 4, 1)
        panel.grid.addItem(self._axis.item, 5, 1)
        self._view.sigResized.connect(self._retick)
        self._levels: Span | None = None
        self.set_visible(True)

    def set(self, levels: Span, label: str) -> None:
        self._axis.set_label(label)
        if levels != self._levels:
            self._levels = levels
            low, high = np.asarray(self._axis.position(levels)).tolist()
            self._image.setRect(QRectF(low, 0, high - low, 1))
            self._view.setRange(xRange=(low, high), yRange=(0, 1), padding=0)
            self._retick()

    def set_visible(self, visible: bool) -> None:
        self._view.setFixedHeight(11 if visible else 0)
        self._view.setVisible(visible)
        self._axis.set_visible(visible)

    def _retick(self, *_: object) -> None:
        self._axis.retick()
