"""The PDF report of one or several solutions, and the layout of its pages."""

import html
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QMarginsF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPageSize, QPainter, QPdfWriter, QTextDocument

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import package_versions, write_whole
from dendrotune.files.kinds import CREATOR, Kind
from dendrotune.neuron.kinds import LEAK
from dendrotune.report.methods import methods_paragraph
from dendrotune.report.outcome import Outcome, outcome_of
from dendrotune.report.responses import comparison
from dendrotune.report.scaling import cell_values, units_of
from dendrotune.report.spikes import spiking_of
from dendrotune.results import Run
from dendrotune.storage.export import check_destination
from dendrotune.units import CELL_UNITS, System, Units
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.export import Steps, lay_out, paint, writable_buffer
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.firing import whole_figure
from dendrotune_desktop.plots.neuron_picture import NeuronPicture, fitted
from dendrotune_desktop.plots.search import Moment
from dendrotune_desktop.plots.traces import MOST_KEYS, Courses, TimeCoursesFigure
from dendrotune_desktop.theme import LIGHT, plot_font
from dendrotune_desktop.wording import (
    feature_lines,
    feature_table,
    number,
    wanted_name,
    with_strength,
)

WIDTH = 680
_DPI, _LEFT, _TOP, _BOTTOM, _GAP = 96, 57, 52, 1060, 10
OUTPUTS = {".pdf": Kind.PLOT}
_NEURON_HEIGHT, _FIGURE_HEIGHT, _ROW_HEIGHT, _TALLEST_NEURON = 150, 300, 100, 760
_KEY_HEIGHT = 8
"""The extra height that a figure gets for each name in a long legend."""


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
        for index, cells in enumerate(rows):
            line = _row_height(cells, widths, is_title=False)
            if self._make_room(line + (0 if index else title_line)) or not index:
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
    pages = PdfPages("Dendrotune report")
    try:
        if remark:
            pages.text(remark)
        if len(runs) > 1:
            _overview(pages, runs, system)
        for place, run in enumerate(runs, start=1):
            title = _title(run)
            if len(runs) > 1:
                pages.new_page()
                title = f"{place}. {title}"
            pages.footer = f"Dendrotune {package_versions()['dendrotune']}. {run.backend.label}"
            yield from _solution(pages, run, title, system)
        yield partial(write_whole, path, pages.finished())
    finally:
        pages.finished()


def _title(run: Run) -> str:
    return run.experiment.name or "Untitled"


def _overview(pages: PdfPages, runs: Sequence[Run], system: System) -> None:
    pages.text(f"{len(runs)} solutions", 20, bold=True)
    rows = [
        [str(place), _title(run), run.backend.origin, outcome.word, _error(outcome)]
        for place, run in enumerate(runs, start=1)
        if (outcome := outcome_of(run, system))
    ]
    pages.table(["", "Name", "Where", "Verdict", "Error"], rows)


def _solution(pages: PdfPages, run: Run, title: str, system: System) -> Iterator[None]:
    units, outcome = units_of(run, system), outcome_of(run, system)
    is_match = outcome.state == "match"
    pages.text(title, 20, bold=True)
    pages.text(run.backend.origin, colour=LIGHT.muted)
    headline = _headline(outcome)
    lines = [outcome.overall.shares if outcome.overall else "", outcome.reason]
    if run.experiment.target.aim.fires:
        headline, lines = outcome.word, [run.verdict]
    pages.text(headline, 13, bold=True, colour=LIGHT.good if is_match else LIGHT.text)
    for line in filter(None, lines):
        pages.text(line)
    tree = run.experiment.neuron.tree
    tips = sum(not tree.children(each) for each in range(tree.size))
    height = min(max(_NEURON_HEIGHT, _ROW_HEIGHT * tips), _TALLEST_NEURON)
    pages.draw(height, partial(_paint_neuron, run))
    yield None
    yield from (_firing if run.experiment.target.aim.fires else _responses)(pages, run, system)
    pages.heading("Parameters")
    pages.table(*_parameters(run, units))
    yield None
    for site in run.experiment.inputs:
        if features := _features(run, units, site):
            heading = f"EPSPs for the input at {run.experiment.neuron.name_of(site)}"
            pages.heading(with_strength(heading, run, site))
            pages.table(*features)
        yield None
    pages.heading("Methods")
    pages.text(methods_paragraph(run))
    for note in run.notes:
        pages.text(note, colour=LIGHT.muted)
    if units.scaling:
        pages.text(f"Scaling: {units.scaling.statement}.", colour=LIGHT.muted)
    yield None


def _error(outcome: Outcome) -> str:
    error, sign = outcome.shown_error
    return f"{sign}{error}" if error else ""


def _headline(outcome: Outcome) -> str:
    parts = [f"{outcome.word}: off by {_error(outcome)}" if outcome.error else outcome.word]
    if outcome.overall:
        parts[0] += f" from the {outcome.overall.against}"
    if outcome.tolerance:
        bound = "limit" if outcome.overall else "tolerance"
        parts.append(f"the {bound} is {outcome.tolerance.percent_text}")
    return "; ".join(parts) + "."


def _paint_neuron(run: Run, painter: QPainter, area: QRectF) -> None:
    assert run.estimate is not None
    neuron = run.experiment.neuron
    drawing = fitted(neuron.tree, area.width(), area.height(), bool(neuron.names), has_epsps=False)
    picture = NeuronPicture(painter, LIGHT, drawing, neuron, np.array(run.estimate.settings))
    picture.paint(LEAK, selected=-1, has_focus=False, has_sizes=True)
    picture.mark_inputs(None)


def _responses(pages: PdfPages, run: Run, system: System) -> Iterator[None]:
    """Draws the peaks, and the traces for every input, two to a row."""
    moment = Moment.at_end(run)
    figures: list[tuple[type[Figure[Any]], object]] = [(AttenuationFigure, moment)]
    for site in run.experiment.inputs:
        if (pair := comparison(run, -1, site)) and pair.has_traces:
            figures.append((TimeCoursesFigure, Courses(moment, site, pair)))
    keys = min(len(run.experiment.neuron.names or ()), MOST_KEYS)
    size = QSize(WIDTH // 2, _FIGURE_HEIGHT + _KEY_HEIGHT * max(0, keys - 4))
    for place, (kind, data) in enumerate(figures):
        figure = kind(LIGHT, for_print=True, system=system)
        try:
            yield None
            yield from lay_out(figure, data, size, caption=False)
            draw = pages.draw_beside if place % 2 else pages.draw
            draw(size.height(), partial(_paint_half, figure))
        finally:
            figure.widget.deleteLater()
        yield None


def _firing(pages: PdfPages, run: Run, system: System) -> Iterator[None]:
    kind = whole_figure(spiking := spiking_of(run))
    figure, size = kind(LIGHT, for_print=True), QSize(*kind.print_size)
    try:
        yield None
        yield from lay_out(figure, spiking, size, caption=False)
        pages.draw(size.height(), partial(paint, figure))
    finally:
        figure.widget.deleteLater()
    if run.validation:
        pages.heading("What the verdict measured")
        pages.table(*feature_table(run))
    yield None


def _paint_half(figure: Figure[Any], painter: QPainter, area: QRectF) -> None:
    paint(figure, painter, area.adjusted(0, 0, -WIDTH / 2, 0))


def _parameters(run: Run, units: Units) -> tuple[list[str], list[Sequence[str]]]:
    estimate = run.estimate
    assert estimate is not None
    neuron, taus = run.experiment.neuron, estimate.time_constants
    parameters = neuron.space.parameters
    columns = {"Parameter": [each.label.replace("_", " ") for each in parameters]}
    if neuron.names:
        columns["Compartment"] = [neuron.name_of(each.site) for each in parameters]
    if run.placement:
        columns["Circuit"] = [str(run.placement.parameters[each.name]) for each in parameters]
    columns["Code"] = list(map(str, estimate.settings))
    if estimate.intervals:
        columns["90 % interval"] = [f"{low} to {high}" for low, high in estimate.intervals]
    columns["Mode"] = [each.mode for each in parameters]
    if taus:
        factor, name = units.time.factor, units.time.name
        columns[f"Time constant ({name})"] = [number(x * factor) if x else "" for x in taus]
    if units.scaling:
        values = cell_values(units.scaling, run.experiment, estimate)
        names = (CELL_UNITS[each.kind.quantity] for each in parameters)
        pairs = zip(values, names, strict=True)
        columns["In the cell"] = [
            f"{number(x)} {unit}" if unit and np.isfinite(x) else "" for x, unit in pairs
        ]
    return list(columns), list(zip(*columns.values(), strict=True))


def _features(run: Run, units: Units, site: int) -> tuple[list[str], list[Sequence[str]]] | None:
    neuron = run.experiment.neuron
    columns = {
        f"Found ({wanted_name(run.experiment)})": [
            neuron.name_of(i) for i in range(neuron.compartments)
        ]
    }
    for line in feature_lines(run, units, site=site):
        wanted = [f" ({x})" for x in line.wanted] if line.wanted else [""] * len(line.found)
        columns[f"{line.name}, {line.unit}"] = [
            ours + theirs for ours, theirs in zip(line.found, wanted, strict=True)
        ]
    return (list(columns), list(zip(*columns.values(), strict=True))) if len(columns) > 1 else None
