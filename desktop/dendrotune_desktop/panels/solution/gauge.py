"""A run's error against its tolerance, on one line."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import QWidget

from dendrotune.report.outcome import Outcome
from dendrotune_desktop.widgets.controls import MUTED, PLAIN

_EDGE = 6


class Gauge(QWidget):
    """Draws the tolerance as a shaded bar, the error as a dot and its upper bound as a whisker."""

    def __init__(self) -> None:
        super().__init__()
        self._error = self._at_most = self._tolerance = 0.0
        self.setFixedHeight(16)
        self.setAccessibleName("The error against the tolerance")

    def show_outcome(self, outcome: Outcome, tone: QPalette.ColorRole) -> None:
        error, at_most, tolerance = outcome.error, outcome.at_most, outcome.tolerance
        self.setVisible(tolerance is not None)
        if error and at_most and tolerance:
            self._error, self._at_most = error.percent, at_most.percent
            self._tolerance = tolerance.percent
            self.setForegroundRole(tone)
            self.setToolTip(
                f"The dot is the error. The line reaches to the most that it may be, {at_most}.\n"
                "For a match, all of it lies in the shaded tolerance."
            )
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colour, middle = self.palette().color, self.height() / 2
        scale = (self.width() - 2 * _EDGE) / max(2 * self._tolerance, 1.1 * self._at_most, 1e-9)
        error, most, limit = (
            _EDGE + scale * each for each in (self._error, self._at_most, self._tolerance)
        )
        track, shade = QColor(colour(MUTED)), QColor(colour(MUTED))
        track.setAlphaF(0.15)
        shade.setAlphaF(0.35)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(QRectF(0, middle - 4, self.width(), 8), track)
            painter.fillRect(QRectF(0, middle - 4, limit, 8), shade)
            painter.setPen(QPen(colour(PLAIN), 1.5))
            painter.drawLine(QPointF(limit, 0), QPointF(limit, self.height()))
            painter.setPen(QPen(colour(self.foregroundRole()), 2.5))
            painter.drawLine(QPointF(error, middle), QPointF(most, middle))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour(self.foregroundRole()))
            painter.drawEllipse(QPointF(error, middle), 5, 5)
