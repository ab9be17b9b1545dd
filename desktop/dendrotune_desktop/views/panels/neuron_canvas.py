"""The drawn neuron, on which the pointer and the keys select a compartment or a coupling."""

from functools import lru_cache

from PySide6.QtCore import QEvent, QLineF, QPointF, Qt, Signal
from PySide6.QtGui import (
    QFocusEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from dendrotune.neuron.kinds import COUPLING, LEAK, ParameterKind
from dendrotune.neuron.parameters import Parameter, ParameterSpace
from dendrotune.neuron.tree import Tree
from dendrotune_desktop.plots.neuron_picture import Drawing, NeuronPicture, coupling_centre, fitted
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.results import DrawnSettings
from dendrotune_desktop.state.services import Appearance
from dendrotune_desktop.widgets.controls import plain_tip
from dendrotune_desktop.wording import compartment_text

_fitted = lru_cache(maxsize=4)(fitted)


class NeuronCanvas(QWidget):
    """Draws the edited neuron with its values, and owns the selected DAC."""

    selection_changed = Signal()
    typed = Signal(str)
    """A digit, or "" for Enter: the user wants to set the selected DAC."""

    def __init__(self, document: Document, drawn: DrawnSettings, appearance: Appearance) -> None:
        super().__init__()
        self.selected = 0
        """A DAC's index."""
        self.kind = LEAK
        """Whose values stand under the compartments."""
        self._document, self._drawn, self._appearance = document, drawn, appearance
        self.setMinimumSize(200, 100)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._has_sizes = True
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Neuron")
        self.setToolTip(
            "Values stand under the compartments and over the couplings.\n"
            "Click a compartment to select it, and to give it the input.\n"
            "Arrow keys select; type a number to set it."
        )
        self._document.changed.connect(self._follow_document)
        self._drawn.changed.connect(self.update)
        self._appearance.changed.connect(self.update)

    @property
    def tree(self) -> Tree:
        return self._document.experiment.neuron.tree

    @property
    def drawing(self) -> Drawing:
        is_named = bool(self._document.experiment.neuron.names)
        return _fitted(self.tree, self.width(), self.height(), is_named)

    @property
    def space(self) -> ParameterSpace:
        return self._document.experiment.neuron.space

    @property
    def parameter(self) -> Parameter:
        return self.space.parameters[self.selected]

    @property
    def compartment(self) -> int:
        """The selected compartment, or the child of the selected coupling."""
        return self.parameter.site

    def show_sizes(self, has_sizes: bool) -> None:
        self._has_sizes = has_sizes
        self.update()

    def select_compartment(self, compartment: int) -> None:
        self.select(self.dac_of(self.kind, compartment))

    def dac_of(self, kind: ParameterKind, compartment: int) -> int:
        """That compartment's DAC of a kind, or else the first DAC of the kind."""
        sites = self.space.sites(kind)
        return self.space.index(kind, compartment if compartment in sites else sites[0])

    def select(self, dac: int) -> None:
        self.selected = min(dac, len(self.space) - 1)
        if not self.parameter.kind.is_of_links:
            self.kind = self.parameter.kind
        self.setAccessibleDescription(self.parameter.label)
        self.selection_changed.emit()
        self.update()

    def centre_of(self, dac: int) -> QPointF:
        parameter = self.space.parameters[dac]
        if parameter.kind.is_of_links:
            return coupling_centre(self.drawing, parameter.site)
        return QPointF(*self.drawing.centres[parameter.site])

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            dac = self._dac_at(QPointF(event.pos()))
            if dac is not None:
                QToolTip.showText(event.globalPos(), plain_tip(self._text_of(dac)), self)
                return True
        return super().event(event)

    def _text_of(self, dac: int) -> str:
        neuron, parameter = self._document.experiment.neuron, self.space.parameters[dac]
        value = f"{parameter.label.capitalize()}: {self._drawn.settings[dac]}"
        if parameter.kind.is_of_links:
            return value
        text = compartment_text(neuron, parameter.site, self._has_sizes)
        return text if self.drawing.has_values else f"{text}\n{value}"

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (dac := self._dac_at(event.position())) is not None:
            self._point_at(dac)

    def _dac_at(self, place: QPointF) -> int | None:
        radius = self.drawing.radius
        gaps = {
            dac: QLineF(self.centre_of(dac), place).length()
            - (0 if self.space.parameters[dac].kind.is_of_links else radius / 2)
            for dac in self._shown()
        }
        nearest = min(gaps, key=gaps.__getitem__)
        return nearest if gaps[nearest] < radius / 2 + 30 else None

    def _point_at(self, dac: int) -> None:
        self.select(dac)
        if not self.parameter.kind.is_of_links:
            self._drawn.pointed.emit(self.compartment)

    def _shown(self) -> list[int]:
        """The DACs whose values are drawn, in the order met along the neuron."""
        space = self.space
        return [dac for dac in space.along if space.parameters[dac].kind in (self.kind, COUPLING)]

    def keyPressEvent(self, event: QKeyEvent) -> None:
        order, key = self._shown(), Qt.Key
        steps = {
            key.Key_Left: -1,
            key.Key_Right: 1,
            key.Key_Up: -2,
            key.Key_Down: 2,
            key.Key_Home: -999,
            key.Key_End: 999,
        }
        if step := steps.get(key(event.key())):
            self._point_at(order[max(0, min(order.index(self.selected) + step, len(order) - 1))])
        elif event.text().isdecimal() or event.key() in (key.Key_Return, key.Key_Enter):
            self.typed.emit(event.text().strip())
        else:
            super().keyPressEvent(event)

    def _follow_document(self) -> None:
        self.selected = min(self.selected, len(self.space) - 1)
        if self.kind not in self.space.kinds:
            self.kind = LEAK
        if self.parameter.kind not in (self.kind, COUPLING):
            self.selected = self.dac_of(self.kind, self.compartment)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if len(self._drawn.settings) != len(self.space):
            return
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), self._appearance.theme.base)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            neuron, theme = self._document.experiment.neuron, self._appearance.theme
            values = self._drawn.in_cell if self._appearance.units == "cell" else None
            settings = self._drawn.settings
            picture = NeuronPicture(painter, theme, self.drawing, neuron, settings, values)
            picture.paint(self.kind, self.selected, self.hasFocus(), self._has_sizes)
            picture.mark_input()
