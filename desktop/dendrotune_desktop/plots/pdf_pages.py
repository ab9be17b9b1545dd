"""Lays text, tables and drawings on the pages of a PDF, one below the other."""

import html
from collections.abc import Callable, Sequence

from PySide6.QtCore import QMarginsF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPageSize, QPainter, QPdfWriter, QTextDocument

from dendrotune.files.kinds import CREATOR
from dendrotune_desktop.plots.export import writable_buffer
from dendrotune_desktop.plots.fonts import plot_font
from dendrotune_desktop.theme import LIGHT

WIDTH = 680
_DPI, _LEFT, _TOP, _BOTTOM, _GAP = 96, 57, 52, 1060, 10


def _shared_out(needed: Sequence[float]) -> list[float]:
    """The columns' widths. Where room is short, the widest ones give way."""
    if sum(needed) <= WIDTH:
        return [WIDTH * each / sum(needed) for each in needed]
    order = sorted(needed)
    most = max((WIDTH - sum(order[:kept])) / (len(order) - kept) for kept in range(len(order)))
    return [min(each, most) for each in needed]


def _wrapping(cell: str, width: float, is_title: bool) -> int:
    """The flags that wrap a cell between its words, or anywhere if one of them is too long."""
    metrics = QFontMetricsF(plot_font(is_title, 11))
    words_fit = all(metrics.horizontalAdvance(word) <= width - 6 for word in cell.split())
    wrap = Qt.TextFlag.TextWordWrap if words_fit else Qt.TextFlag.TextWrapAnywhere
    return int(wrap) | int(Qt.TextFlag.TextDontClip) | int(Qt.AlignmentFlag.AlignVCenter)


def _row_height(cells: Sequence[str], widths: Sequence[float], is_title: bool) -> float:
    metrics = QFontMetricsF(plot_font(is_title, 11))
    boxes = (
        metrics.boundingRect(QRectF(0, 0, width - 6, 0), _wrapping(cell, width, is_title), cell)
        for cell, width in zip(cells, widths, strict=True)
    )
    return max(metrics.height(), *(box.height() for box in boxes)) + 3


class PdfPages:
    """A PDF of A4 pages that is being filled. Lengths are in pixels, at 96 to the inch."""

    def __init__(self, title: str) -> None:
        self._buffer = writable_buffer()
        self._writer = QPdfWriter(self._buffer)
        self._writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
        self._writer.setPageMargins(QMarginsF())
        self._writer.setResolution(_DPI)
        self._writer.setTitle(title)
        self._writer.setCreator(CREATOR)
        self._painter = QPainter(self._writer)
        self._y, self._number = float(_TOP), 1
        self.footer = ""

    def text(self, text: str, size: int = 11, bold: bool = False, colour: str = LIGHT.text) -> None:
        document = QTextDocument()
        document.setDefaultFont(plot_font(bold, size))
        document.setDocumentMargin(0)
        document.setHtml(f'<span style="color:{colour}">{html.escape(text)}</span>')
        document.setTextWidth(WIDTH)
        self.draw(document.size().height(), lambda painter, _: document.drawContents(painter))

    def heading(self, text: str, room: float = 60) -> None:
        """Writes a heading, on a new page unless `room` is left under it."""
        self._make_room(room + 3 * _GAP)
        self._y += _GAP / 2
        self.text(text, 13, bold=True)

    def draw(self, height: float, paint: Callable[[QPainter, QRectF], object]) -> None:
        self._make_room(height)
        self._painter.save()
        self._painter.translate(_LEFT, self._y)
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        paint(self._painter, QRectF(0, 0, WIDTH, height))
        self._painter.restore()
        self._y += height + _GAP

    def draw_beside(self, height: float, paint: Callable[[QPainter, QRectF], object]) -> None:
        """Draws in the right half of the last drawing's row."""
        self._y -= height + _GAP
        self.draw(height, lambda painter, area: paint(painter, area.translated(WIDTH / 2, 0)))

    def table(self, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Writes a table, whose titles are repeated on each page. Long cells take more lines."""
        metrics = QFontMetricsF(plot_font(bold=True))
        columns = zip(titles, *rows, strict=True)
        needed = [min(260, max(map(metrics.horizontalAdvance, each))) + 12 for each in columns]
        widths = _shared_out(needed)
        title_line = _row_height(titles, widths, is_title=True)
        for number, cells in enumerate(rows):
            line = _row_height(cells, widths, is_title=False)
            if self._make_room(line + (0 if number else title_line)) or not number:
                self._row(titles, widths, title_line, is_title=True)
            self._row(cells, widths, line, is_title=False)
        self._y += _GAP

    def new_page(self) -> None:
        self._draw_footer()
        self._writer.newPage()
        self._y, self._number = _TOP, self._number + 1

    def finished(self) -> bytes:
        if self._painter.isActive():
            self._draw_footer()
            self._painter.end()
        return bytes(self._buffer.data().data())

    def _make_room(self, height: float) -> bool:
        """Begins a new page if this one lacks the room, and says whether it did."""
        if is_full := self._y > _TOP and self._y + height > _BOTTOM:
            self.new_page()
        return is_full

    def _row(
        self, cells: Sequence[str], widths: Sequence[float], line: float, is_title: bool
    ) -> None:
        painter, left = self._painter, float(_LEFT)
        if is_title:
            painter.fillRect(QRectF(_LEFT, self._y, WIDTH, line), QColor(LIGHT.window))
        painter.setFont(plot_font(is_title, 11))
        painter.setPen(QColor(LIGHT.text))
        for cell, width in zip(cells, widths, strict=True):
            room = QRectF(left + 3, self._y, width - 6, line)
            painter.drawText(room, _wrapping(cell, width, is_title), cell)
            left += width
        self._y += line

    def _draw_footer(self) -> None:
        area = QRectF(_LEFT, _BOTTOM + 14, WIDTH, 16)
        self._painter.setFont(plot_font())
        self._painter.setPen(QColor(LIGHT.muted))
        self._painter.drawText(area, Qt.AlignmentFlag.AlignLeft, self.footer)
        self._painter.drawText(area, Qt.AlignmentFlag.AlignRight, str(self._number))
