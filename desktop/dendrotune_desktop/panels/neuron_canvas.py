"""The drawn neuron: compartments with their leaks, couplings between them, and the input."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from dendrotune.limits import DAC_MAX
from dendrotune.neuron.kinds import COUPLING, LEAK
from dendrotune.neuron.parameters import Parameter, ParameterSpace
from dendrotune.neuron.tree import Tree
from dendrotune_desktop.panels.neuron_layout import grid_places
from dendrotune_desktop.plots.header import plot_font
from dendrotune_desktop.state.appearance import Appearance
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.drawn import DrawnSettings
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.widgets.controls import plain_tip
from dendrotune_desktop.wording import compartment_text

_RADIUS, _COLUMN, _LANE, _MARGIN = 13, 62, 66, 24
_NAME_HEIGHT, _NAMED_MARGIN = 26, 33
_CENTRED = Qt.AlignmentFlag.AlignCenter


class NeuronCanvas(QWidget):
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
        self._centres: list[QPointF] = []
        self._laid_out_for: tuple[Tree, int, QSize] | None = None
        self._has_sizes = True
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Neuron")
        self.setToolTip(
            "Values of the chosen kind stand under the compartments, couplings over the links.\n"
            "Arrow keys select; type a number to set it."
        )
        self._document.changed.connect(self._lay_out)
        self._drawn.changed.connect(self.update)
        self._appearance.changed.connect(self.update)

    @property
    def tree(self) -> Tree:
        return self._document.experiment.neuron.tree

    @property
    def outline(self) -> tuple[Tree, int]:
        """What decides the room that the drawing needs: its tree, and the height of its names."""
        return self.tree, _NAME_HEIGHT * bool(self._document.experiment.neuron.names)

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
        self.select(self.space.index(self.kind, compartment))

    def select(self, dac: int) -> None:
        self.selected = min(dac, len(self.space) - 1)
        if not self.parameter.kind.is_of_links:
            self.kind = self.parameter.kind
        self.setAccessibleDescription(self.parameter.label)
        self.selection_changed.emit()
        self.update()

    def centre_of(self, dac: int) -> QPointF:
        parameter = self.space.parameters[dac]
        if not parameter.kind.is_of_links:
            return self._centres[parameter.site]
        start, *bends, end = self._link(parameter.site)
        if not bends:
            return (start + end) / 2
        if start.x() == end.x():
            return QPointF(bends[0].x() + (bends[0].x() - end.x()) * 0.85, end.y() - _LANE / 2 + 11)
        return QPointF((bends[0].x() + end.x() - _RADIUS) / 2 + 1, end.y())

    def sizeHint(self) -> QSize:
        return QSize(300, 90)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            for compartment, centre in enumerate(self._centres):
                if (centre - QPointF(event.pos())).manhattanLength() < 2 * _RADIUS:
                    neuron = self._document.experiment.neuron
                    text = compartment_text(neuron, compartment, self._has_sizes)
                    QToolTip.showText(event.globalPos(), plain_tip(text), self)
                    return True
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        gaps = {
            dac: (self.centre_of(dac) - event.position()).manhattanLength()
            for dac in sorted(self._shown())
        }
        if gaps[nearest := min(gaps, key=gaps.__getitem__)] < 3 * _RADIUS:
            self.select(nearest)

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
            self.select(order[max(0, min(order.index(self.selected) + step, len(order) - 1))])
        elif event.text().isdecimal() or event.key() in (key.Key_Return, key.Key_Enter):
            self.typed.emit(event.text().strip())
        else:
            super().keyPressEvent(event)

    def _lay_out(self) -> None:
        parent = self.parentWidget()
        (tree, names), room = self.outline, (parent or self).size()
        width, lane = room.width(), _LANE + names
        self.selected = min(self.selected, len(self.space) - 1)
        if self.kind not in self.space.kinds:
            self.kind = LEAK
        if self.parameter.kind not in (self.kind, COUPLING):
            self.selected = self.space.index(self.kind, self.compartment)
        if (tree, names, room) != self._laid_out_for:
            self._laid_out_for = (tree, names, room)
            fitting = (width - 2 * _MARGIN) // _COLUMN + 1
            # A chain that has to turn needs room for the values at its bows.
            places = grid_places(tree, fitting if tree.size <= fitting else max(2, fitting - 1))
            columns, lanes = (max(axis) for axis in zip(*places, strict=True))
            spare = 2 * _MARGIN + (_COLUMN if lanes else 16)
            pitch = max(_COLUMN, min(90, (width - spare) / max(columns, 1)))
            margin = _NAMED_MARGIN if names else _MARGIN
            left = max(margin, (width - columns * pitch) / 2)
            top = max(36, (room.height() - lanes * lane - names) / 2 - 4)
            self._centres = [QPointF(left + x * pitch, top + y * lane) for x, y in places]
            self.setMinimumSize(
                0 if tree.is_chain else columns * _COLUMN + 2 * margin, lanes * lane + names + 82
            )
        self.update()

    def _link(self, child: int) -> list[QPointF]:
        start, end = self._centres[self.tree.parents[child - 1]], self._centres[child]
        if start.y() == end.y():
            return [start, end]
        turn = start.x() + _RADIUS + 6
        if start.x() == end.x():
            # A chain turns in a bow, clear of the leak's value.
            turn = start.x() + (_RADIUS + 6) * (1 if start.x() > self._centres[0].x() else -1)
            return [start, QPointF(turn, start.y()), QPointF(turn, end.y()), end]
        return [start, QPointF(turn, start.y() + _RADIUS + 6), QPointF(turn, end.y()), end]

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, tree = self._appearance.theme, self.tree
        if len(self._centres) != tree.size or len(self._drawn.settings) != len(self.space):
            return
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), theme.base)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            seen = QRectF(event.rect()).adjusted(-_COLUMN * 2, -_LANE * 2, _COLUMN * 2, _LANE)
            for child, _ in tree.links:
                self._paint_coupling(painter, child)
            for compartment, centre in enumerate(self._centres):
                if seen.contains(centre):
                    self._paint_compartment(painter, compartment, centre)

    def _paint_coupling(self, painter: QPainter, child: int) -> None:
        theme, dac = self._appearance.theme, self.space.index(COUPLING, child)
        strength = self._drawn.settings[dac] / DAC_MAX
        painter.setPen(QPen(QColor(theme.muted), 1 + 3 * strength))
        painter.drawPolyline(self._link(child))
        self._paint_value(painter, dac, self.centre_of(dac) + QPointF(0, -11))

    def _paint_compartment(self, painter: QPainter, compartment: int, centre: QPointF) -> None:
        theme, colour = self._appearance.theme, self._appearance.theme.series(compartment)
        dac = self.space.index(self.kind, compartment)
        strength = self._drawn.settings[self.space.index(LEAK, compartment)] / DAC_MAX
        painter.setPen(QPen(QColor(colour), 1 + 3 * strength, c=Qt.PenCapStyle.FlatCap))
        painter.drawLine(centre, centre + QPointF(0, _RADIUS + 7))
        painter.setPen(QPen(QColor(colour), 1.4))
        for depth, half in ((7, 6), (10, 3)):
            painter.drawLine(
                centre + QPointF(-half, _RADIUS + depth), centre + QPointF(half, _RADIUS + depth)
            )
        painter.setPen(QPen(QColor(colour), 3.2 if dac == self.selected else 1.8))
        for fill in (QColor(theme.base), translucent(colour, 0.2)):
            painter.setBrush(fill)
            painter.drawEllipse(centre, _RADIUS, _RADIUS)
        painter.setPen(QColor(theme.text))
        painter.setFont(plot_font(bold=True))
        painter.drawText(
            QRectF(centre - QPointF(20, 20), centre + QPointF(20, 20)), _CENTRED, str(compartment)
        )
        self._paint_value(painter, dac, centre + QPointF(0, _RADIUS + 20))
        self._paint_name_and_size(painter, compartment, centre)
        if compartment == self._document.experiment.neuron.input_site:
            tip = centre - QPointF(0, _RADIUS + 2)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.text))
            painter.drawPolygon([tip, tip + QPointF(-5, -7), tip + QPointF(5, -7)])
            if centre.y() == self._centres[0].y():
                painter.setPen(QColor(theme.muted))
                painter.drawText(QRectF(tip.x() - 25, tip.y() - 21, 50, 14), _CENTRED, "input")

    def _paint_name_and_size(self, painter: QPainter, compartment: int, centre: QPointF) -> None:
        theme, neuron = self._appearance.theme, self._document.experiment.neuron
        painter.setPen(QColor(theme.muted))
        metrics = painter.fontMetrics()
        if neuron.circuits and self._has_sizes:
            size = f"×{neuron.circuits[compartment]}"
            painter.drawText(centre + QPointF(-8 - metrics.horizontalAdvance(size), 23), size)
        first, *rest = (neuron.names[compartment].split() if neuron.names else []) or [""]
        for line, words in enumerate((first, " ".join(rest))):
            text = metrics.elidedText(words, Qt.TextElideMode.ElideRight, _COLUMN - 4)
            width, top = metrics.horizontalAdvance(text), _RADIUS + 27 + line * _NAME_HEIGHT / 2
            box = QRectF(centre.x() - width / 2, centre.y() + top, width, _NAME_HEIGHT / 2)
            # A branch's link may pass behind it.
            painter.fillRect(box, theme.base)
            painter.drawText(box, _CENTRED | Qt.TextFlag.TextDontClip, text)

    def _paint_value(self, painter: QPainter, dac: int, centre: QPointF) -> None:
        """A locked value is boxed, and one with a narrowed range is boxed with dashes."""
        theme, text = self._appearance.theme, str(self._drawn.settings[dac])
        span = self._document.experiment.neuron.ranges.get(self.space.names[dac])
        painter.setFont(plot_font())
        half = painter.fontMetrics().horizontalAdvance(text) / 2 + 2
        box = QRectF(centre.x() - half, centre.y() - 7, 2 * half, 14)
        style = (
            Qt.PenStyle.NoPen
            if span is None
            else Qt.PenStyle.SolidLine
            if span[0] == span[1]
            else Qt.PenStyle.DashLine
        )
        painter.setPen(QPen(QColor(theme.text), 1, style))
        selected = translucent(theme.blue, 0.5 if self.hasFocus() else 0.22)
        painter.setBrush(selected if dac == self.selected else QColor(Qt.GlobalColor.transparent))
        painter.drawRoundedRect(box, 3, 3)
        painter.setPen(QColor(theme.text))
        painter.drawText(box, _CENTRED, text)
