"""Read-only tables of text, which can be copied into a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import (
    QColor,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QPaintEvent,
)
from PySide6.QtWidgets import (
    QHeaderView,
    QTableView,
)

from dendrotune.files.disk import spreadsheet_row
from dendrotune_desktop.widgets.controls import paint_placeholder, plain_tip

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
    """Shows rows of text under their titles. Ctrl+C copies them all."""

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
        is_alike = (titles, len(rows)) == (content.titles, len(content.rows))
        if is_alike:
            content.rows = rows
            self.viewport().update()
        else:
            content.beginResetModel()
            content.titles, content.rows = titles, rows
            content.endResetModel()
        for place, title in enumerate(titles):
            longest = max(["", *(row[place] for row in rows[:200])], key=len)
            if content.swatch and place == 0:
                longest += "000"
            texts = (longest, *title.splitlines())
            width = max(self.fontMetrics().horizontalAdvance(text + "00") for text in texts)
            # Columns that shrank too would jitter while a run goes on.
            if not is_alike or width > self.columnWidth(place):
                self.setColumnWidth(place, width)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.placeholder and not self.content.rows:
            paint_placeholder(self, self.placeholder)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            titles = [" ".join(title.split()) for title in self.content.titles]
            rows = [list(map(_number_or_text, row)) for row in self.content.rows]
            QGuiApplication.clipboard().setText(spreadsheet_text([titles, *rows]))
        else:
            super().keyPressEvent(event)


def _number_or_text(cell: str) -> Decimal | str:
    """Turns a negative number into a number, so that it is not taken for a formula."""
    return Decimal(cell) if re.fullmatch(r"-\d+(\.\d+)?(e[-+]\d+)?", cell) else cell


def spreadsheet_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as text to paste into a spreadsheet, in which a user's text stays text."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(spreadsheet_row, rows))
    return text.getvalue()
