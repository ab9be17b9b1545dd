"""The PDF report of one or several solutions, and the layout of its pages."""

import html
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PySide6.QtCore import QMarginsF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPageSize, QPainter, QPdfWriter, QTextDocument

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import package_versions, write_whole
from dendrotune.files.kinds import CREATOR, Kind
from dendrotune.neuron.kinds import LEAK
from dendrotune.report.methods import methods_paragraph
from dendrotune.report.outcome import outcome_of
from dendrotune.report.responses import comparison
from dendrotune.report.scaling import cell_values, units_of
from dendrotune.report.tables import verdict_figures
from dendrotune.results import Run
from dendrotune.storage.export import check_destination
from dendrotune.units import System, Units
from dendrotune_desktop.plots.export import Steps, lay_out, paint, writable_buffer
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.neuron_picture import NeuronPicture, fitted
from dendrotune_desktop.plots.result import Plate
from dendrotune_desktop.plots.search import Moment
from dendrotune_desktop.plots.traces import Courses, LanesFigure
from dendrotune_desktop.theme import LIGHT, plot_font
from dendrotune_desktop.wording import (
    feature_table,
    inputs_text,
    parameter_table,
    with_wanted,
)

WIDTH = 680
_DPI, _LEFT, _TOP, _BOTTOM, _GAP = 96, 57, 52, 1060, 10
OUTPUTS = {".pdf": Kind.PLOT}
_NEURON_HEIGHT, _ROW_HEIGHT, _TALLEST_NEURON = 130, 100, 760
_LANES_ACROSS, _LANES_SIZE = 2, QSize(WIDTH // 2, 215)
_LEAST_FILLED = 0.35
F = TypeVar("F", bound=Figure[Any])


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


Paint = Callable[[QPainter, QRectF], object]


class _Block(NamedTuple):
    """A piece of a page, which is never cut."""

    height: float
    paint: Paint
    holds_next: bool = False
    """Whether the next block must be on the same page."""
    titles: "_Block | None" = None
    """A table's, which stand over this row if it begins a page."""


def _paginated(blocks: Sequence[_Block], room: float) -> list[list[_Block]]:
    """The first page is filled, and the others take so much."""
    pages: list[list[_Block]] = [[]]
    group: list[_Block] = []
    for block in blocks:
        group.append(block)
        if not block.holds_next:
            if pages[-1] and _height([*pages[-1], *group]) > (
                room if pages[1:] else _BOTTOM - _TOP
            ):
                pages.append([group[0].titles] if group[0].titles else [])
            pages[-1] += group
            group = []
    return pages


def _height(blocks: Sequence[_Block]) -> float:
    return sum(each.height for each in blocks)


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
        self._blocks: list[_Block] = []
        self._number = 0

    def text(self, text: str, size: int = 11, bold: bool = False, colour: str = LIGHT.text) -> None:
        """Writes a paragraph. A bold one is a heading, and stays with what follows."""
        document = QTextDocument()
        document.setDefaultFont(plot_font(bold, size))
        document.setDocumentMargin(0)
        document.setHtml(f'<span style="color:{colour}">{html.escape(text)}</span>')
        document.setTextWidth(WIDTH)
        self.draw(document.size().height(), lambda painter, _: document.drawContents(painter), bold)

    def draw(self, height: float, paint: Paint, holds_next: bool = False) -> None:
        self._blocks.append(_Block(height + _GAP, paint, holds_next))

    def table(self, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Writes a table, whose titles are repeated on each page. Long cells take more lines."""
        metrics = QFontMetricsF(plot_font())
        columns = zip((f"{x}00" for x in titles), *rows, strict=True)
        needed = [min(260, max(map(metrics.horizontalAdvance, each))) + 12 for each in columns]
        widths = _shared_out(needed)
        head = _Block(_row_height(titles, widths, True), partial(_row, titles, widths, True), True)
        self._blocks.append(head)
        for place, cells in enumerate(rows):
            height, holds = _row_height(cells, widths, False), place in (0, len(rows) - 2)
            self._blocks.append(_Block(height, partial(_row, cells, widths, False), holds, head))
        self._blocks.append(_Block(_GAP, lambda *_: None))

    def flush(self, footer: str) -> Iterator[None]:
        """Paints all that was written on new pages, so that the last is not nearly empty."""
        room: float = _BOTTOM - _TOP
        pages = _paginated(self._blocks, room)
        while len(pages) > 2 and _height(pages[-1]) < _LEAST_FILLED * (_BOTTOM - _TOP):
            room -= _GAP
            if len(evener := _paginated(self._blocks, room)) > len(pages):
                break
            pages = evener
        self._blocks, painter = [], self._painter
        for page in pages:
            if self._number:
                self._writer.newPage()
            self._number, y = self._number + 1, float(_TOP)
            for block in page:
                painter.save()
                painter.translate(_LEFT, y)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                block.paint(painter, QRectF(0, 0, WIDTH, block.height))
                painter.restore()
                y += block.height
                if block.height > _ROW_HEIGHT:
                    yield None
            area = QRectF(_LEFT, _BOTTOM + 14, WIDTH, 16)
            painter.setFont(plot_font())
            painter.setPen(QColor(LIGHT.muted))
            painter.drawText(area, Qt.AlignmentFlag.AlignLeft, footer)
            painter.drawText(area, Qt.AlignmentFlag.AlignRight, str(self._number))

    def finished(self) -> bytes:
        if self._painter.isActive():
            self._painter.end()
        return bytes(self._buffer.data().data())


def _row(
    cells: Sequence[str], widths: Sequence[float], is_title: bool, painter: QPainter, area: QRectF
) -> None:
    if is_title:
        painter.fillRect(area, QColor(LIGHT.window))
    painter.setFont(plot_font(is_title, 11))
    painter.setPen(QColor(LIGHT.text))
    for cell, width, right in zip(cells, widths, accumulate(widths), strict=True):
        room = QRectF(right - width + 3, 0, width - 6, area.height())
        painter.drawText(room, _wrapping(cell, width, is_title), cell)


def report_steps(
    runs: Sequence[Run], path: Path, system: System = "chip", remark: str = ""
) -> Steps:
    """Lays out the report: an overview if there are several runs, then the pages of each.

    A `remark` stands at the top.
    """
    check_destination(path, OUTPUTS)
    if not 1 <= len(runs) <= limits.COPIES:
        raise InputError(f"a report holds 1 to {limits.COPIES} solutions, not {len(runs)}")
    if not all(run.estimate for run in runs):
        raise InputError("a run that has not completed a step has no solution to report")
    pages, program = PdfPages("Dendrotune report"), f"Dendrotune {package_versions()['dendrotune']}"
    try:
        if remark:
            pages.text(remark)
        if len(runs) > 1:
            _overview(pages, runs, system)
            yield from pages.flush(program)
        for place, run in enumerate(runs, start=1):
            with ExitStack() as figures:
                pages.text(f"{place}. " * (len(runs) > 1) + _title(run), 20, bold=True)
                yield from _solution(pages, run, system, figures)
                yield from pages.flush(f"{program}. {run.backend.label}")
        yield partial(write_whole, path, pages.finished())
    finally:
        pages.finished()


def _title(run: Run) -> str:
    return run.experiment.name or "Untitled"


def _overview(pages: PdfPages, runs: Sequence[Run], system: System) -> None:
    pages.text(f"{len(runs)} solutions", 20, bold=True)
    rows = []
    for place, run in enumerate(runs, start=1):
        error, sign = (outcome := outcome_of(run, system)).shown_error
        cells = _title(run), run.backend.origin, outcome.word, f"{sign}{error or ''}"
        rows.append([str(place), *cells])
    pages.table(["", "Name", "Where", "Verdict", "Error"], rows)


def _solution(pages: PdfPages, run: Run, system: System, figures: ExitStack) -> Iterator[None]:
    units, outcome, experiment = units_of(run, system), outcome_of(run, system), run.experiment
    pages.text(run.backend.origin, colour=LIGHT.muted)
    pages.text(outcome.word, 13, True, LIGHT.good if outcome.state == "match" else LIGHT.text)
    if found := verdict_figures(run, outcome):
        pages.table([x.name for x in found], [[with_wanted(x) for x in found]])
    if reason := run.verdict if experiment.target.aim.fires else outcome.reason:
        pages.text(reason)

    def laid_out(kind: type[F], data: object, size: QSize) -> Generator[None, None, F]:
        figure = kind(LIGHT, for_print=True, system=system)
        figures.callback(figure.widget.deleteLater)
        yield None
        yield from lay_out(figure, data, size, caption=False)
        return figure

    plate = yield from laid_out(Plate, run, size := QSize(*Plate.print_size))
    pages.draw(size.height(), partial(_paint_side_by_side, [plate], size), holds_next=True)
    pages.text(f"Figure 1. {plate.caption}")
    tree = experiment.neuron.tree
    tips = sum(not tree.children(each) for each in range(tree.size))
    height = min(max(_NEURON_HEIGHT, _ROW_HEIGHT * tips), _TALLEST_NEURON)
    pages.draw(height, partial(_paint_neuron, run, units), holds_next=True)
    pages.text("Figure 2. The neuron on the chip, with its couplings above and its leaks below.")
    pairs = {site: comparison(run, -1, site) for site in experiment.inputs}
    traced = [Courses(Moment.at_end(run), site, x) for site, x in pairs.items() if x.has_traces]
    if len(traced) > 1:
        for first in range(0, len(traced), _LANES_ACROSS):
            row = []
            for each in traced[first : first + _LANES_ACROSS]:
                row.append((yield from laid_out(LanesFigure, each, _LANES_SIZE)))
            is_last = first + _LANES_ACROSS >= len(traced)
            pages.draw(
                _LANES_SIZE.height(), partial(_paint_side_by_side, row, _LANES_SIZE), is_last
            )
        pages.text(f"Figure 3. All inputs. {LanesFigure.captions[0]}")
    tables = {"Parameters": parameter_table(run, units)}
    yield None
    tables["What was measured"] = feature_table(run, units, experiment.inputs)
    for heading, (titles, rows) in tables.items():
        if rows:
            yield None
            pages.text(heading, 13, bold=True)
            pages.table(titles, rows)
    pages.text("Methods", 13, bold=True)
    pages.text(methods_paragraph(run))
    facts = {"Test inputs": inputs_text(run), "Scaling": units.scaling and units.scaling.statement}
    for note in (*run.notes, *(f"{name}: {text}." for name, text in facts.items() if text)):
        pages.text(note, colour=LIGHT.muted)


def _paint_neuron(run: Run, units: Units, painter: QPainter, area: QRectF) -> None:
    assert run.estimate is not None
    neuron, scaling = run.experiment.neuron, units.scaling
    drawing = fitted(neuron.tree, area.width(), area.height(), bool(neuron.names))
    values = cell_values(scaling, run.experiment_at(-1), run.estimate) if scaling else None
    picture = NeuronPicture(
        painter, LIGHT, drawing, neuron, np.array(run.estimate.settings), values
    )
    picture.paint(LEAK, selected=-1, has_focus=False, has_sizes=True)
    picture.mark_input()


def _paint_side_by_side(
    figures: Sequence[Figure[Any]], size: QSize, painter: QPainter, _: QRectF
) -> None:
    for place, figure in enumerate(figures):
        paint(figure, painter, QRectF(place * size.width(), 0, size.width(), size.height()))
