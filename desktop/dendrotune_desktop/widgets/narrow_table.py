"""A table that never scrolls: the columns that do not fit go on a further line of their row."""

from collections.abc import Sequence

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QStyledItemDelegate, QStyleOptionViewItem

from dendrotune_desktop.widgets.controls import MUTED
from dendrotune_desktop.widgets.text_table import Index, TextTable

_INDENT = 14
_WRAPPED = int(Qt.TextFlag.TextWordWrap)


class _AtTheTop(QStyledItemDelegate):
    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        option.displayAlignment = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft


class NarrowTable(TextTable):
    """A table for a narrow dock, as high as its rows need."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._widths: list[int] = []
        self._overflow: list[str] = []
        self._at_the_top, self._usual = _AtTheTop(self), QStyledItemDelegate(self)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setToolTip("Ctrl+C copies the whole table")
        self.horizontalHeader().setMinimumSectionSize(10)

    def show_rows(self, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        is_alike = (titles, len(rows)) == (self.content.titles, len(self.content.rows))
        super().show_rows(titles, rows)
        advance = self.fontMetrics().horizontalAdvance
        widths = [max(map(advance, set(texts))) + 10 for texts in zip(titles, *rows, strict=True)]
        self._widths = list(map(max, widths, self._widths)) if is_alike else widths
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._fit()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        first, last = self.rowAt(event.rect().top()), self.rowAt(event.rect().bottom())
        line = self.fontMetrics().height()
        with QPainter(self.viewport()) as painter:
            painter.setPen(self.palette().color(MUTED))
            for row in range(max(first, 0), last + 1 if last >= 0 else len(self._overflow)):
                top = self.rowViewportPosition(row) + line
                place = QRect(_INDENT, top, self._room, self.rowHeight(row) - line)
                painter.drawText(place, _WRAPPED, self._overflow[row])

    @property
    def _room(self) -> int:
        return max(40, self.viewport().width() - _INDENT - 2)

    def _packed(self, cells: list[str]) -> str:
        line = " · ".join(cells)
        is_short = len(cells) < 2 or self.fontMetrics().horizontalAdvance(line) <= self._room
        return line if is_short else "\n".join(cells)

    def _fit(self) -> None:
        """Hides the columns that do not fit, and makes room for their texts under each row."""
        titles, rows, metrics = self.content.titles, self.content.rows, self.fontMetrics()
        fitting = len(titles)
        while fitting > 1 and sum(self._widths[:fitting]) > self.viewport().width():
            fitting -= 1
        spare = max(0, self.viewport().width() - sum(self._widths[:fitting])) // max(1, fitting)
        for place, width in enumerate(self._widths):
            self.setColumnHidden(place, place >= fitting)
            self.setColumnWidth(place, width + spare)
        self._overflow = [
            self._packed([f"{titles[i]}: {row[i]}" for i in range(fitting, len(row)) if row[i]])
            for row in rows
        ]
        self.setItemDelegate(self._at_the_top if any(self._overflow) else self._usual)
        room = QRect(0, 0, self._room, 0)
        extra = {
            x: metrics.boundingRect(room, _WRAPPED, x).height() for x in {*self._overflow} if x
        }
        for row, text in enumerate(self._overflow):
            self.setRowHeight(row, metrics.height() + 4 + extra.get(text, 0))
        header = self.horizontalHeader().sizeHint().height()
        self.setFixedHeight(header + self.verticalHeader().length() + 2 * self.frameWidth())
