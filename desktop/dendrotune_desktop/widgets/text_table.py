"""A read-only table of text that can be copied into a spreadsheet."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QHeaderView, QTableView

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_DISPLAY = int(Qt.ItemDataRole.DisplayRole)


class _Rows(QAbstractTableModel):
    titles: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.titles)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        return self.rows[index.row()][index.column()] if role == _DISPLAY else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        is_title = role == _DISPLAY and orientation == Qt.Orientation.Horizontal
        return self.titles[section] if is_title else None


class TextTable(QTableView):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.content = _Rows(self)
        self.setModel(self.content)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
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
            longest = max([title, *(row[place] for row in rows[:200])], key=len)
            width = self.fontMetrics().horizontalAdvance(longest + "00")
            # Columns that shrank too would jitter while a run goes on.
            if not is_alike or width > self.columnWidth(place):
                self.setColumnWidth(place, width)

    def full_height(self) -> int:
        rows = len(self.content.rows) * self.verticalHeader().defaultSectionSize()
        # More than two columns may not fit a dock, and the scroll bar must not hide a row.
        bar = self.horizontalScrollBar().sizeHint().height() * (len(self.content.titles) > 2)
        return self.horizontalHeader().sizeHint().height() + rows + bar + 2 * self.frameWidth()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            lines = ("\t".join(row) for row in (self.content.titles, *self.content.rows))
            QGuiApplication.clipboard().setText("\n".join(lines))
        else:
            super().keyPressEvent(event)
