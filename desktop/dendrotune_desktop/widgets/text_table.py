"""A read-only table of text that can be copied into a spreadsheet."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QColor, QGuiApplication, QKeyEvent, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from dendrotune_desktop.widgets.controls import MUTED, plain_tip

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_DISPLAY = int(Qt.ItemDataRole.DisplayRole)
_DECORATION = int(Qt.ItemDataRole.DecorationRole)
_TIP = int(Qt.ItemDataRole.ToolTipRole)


class _Rows(QAbstractTableModel):
    titles: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    title_tips: Sequence[str] = ()
    swatch: Callable[[int], str] | None = None
    """Gives the colour that stands before a row."""

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.titles)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role == _DECORATION and self.swatch and index.column() == 0:
            return QColor(self.swatch(index.row()))
        return self.rows[index.row()][index.column()] if role == _DISPLAY else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        if role == _TIP and self.title_tips:
            return plain_tip(self.title_tips[section])
        return self.titles[section] if role == _DISPLAY else None


class TextTable(QTableView):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.content = _Rows(self)
        self.placeholder = ""
        """Said while there are no rows."""
        self.setModel(self.content)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        self.setIconSize(QSize(10, 10))
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(10)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 4)
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setHighlightSections(False)
        header.setStretchLastSection(True)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)

    def show_rows(self, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        content = self.content
        if is_alike := (titles, len(rows)) == (content.titles, len(content.rows)):
            content.rows = rows
            self.viewport().update()
        else:
            content.beginResetModel()
            content.titles, content.rows = titles, rows
            content.endResetModel()
        for place, title in enumerate(titles):
            longest = max(["", *(row[place] for row in rows[:200])], key=len)
            longest += "000" * bool(content.swatch and place == 0)
            texts = (longest, *title.splitlines())
            width = max(self.fontMetrics().horizontalAdvance(text + "00") for text in texts)
            # Columns that shrank too would jitter while a run goes on.
            if not is_alike or width > self.columnWidth(place):
                self.setColumnWidth(place, width)

    def full_height(self) -> int:
        rows = len(self.content.rows) * self.verticalHeader().defaultSectionSize()
        # More than two columns may not fit a dock, and the scroll bar must not hide a row.
        bar = self.horizontalScrollBar().sizeHint().height() * (len(self.content.titles) > 2)
        return self.horizontalHeader().sizeHint().height() + rows + bar + 2 * self.frameWidth()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.placeholder and not self.content.rows:
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().color(MUTED))
                flags = int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap)
                painter.drawText(self.viewport().rect(), flags, self.placeholder)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            titles = [" ".join(title.split()) for title in self.content.titles]
            lines = ("\t".join(row) for row in (titles, *self.content.rows))
            QGuiApplication.clipboard().setText("\n".join(lines))
        else:
            super().keyPressEvent(event)
