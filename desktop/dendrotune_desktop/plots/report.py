"""The report: one PDF for one or several solutions."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QPainter

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import package_versions, write_whole
from dendrotune.files.kinds import Kind
from dendrotune.neuron.kinds import LEAK
from dendrotune.report.methods import methods_paragraph
from dendrotune.report.outcome import Outcome, outcome_of
from dendrotune.report.responses import comparison
from dendrotune.report.scaling import units_of
from dendrotune.results import Run
from dendrotune.storage.export import check_destination
from dendrotune.units import CELL_UNITS, System, Units
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.compartments import MOST_KEYS
from dendrotune_desktop.plots.export import Steps, lay_out, paint
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.moment import Moment
from dendrotune_desktop.plots.neuron_picture import NeuronPicture, fitted
from dendrotune_desktop.plots.pdf_pages import WIDTH, PdfPages
from dendrotune_desktop.plots.time_courses import Courses, TimeCoursesFigure
from dendrotune_desktop.theme import LIGHT
from dendrotune_desktop.wording import feature_lines, number, wanted_name, with_strength

OUTPUTS = {".pdf": Kind.PLOT}
_NEURON_HEIGHT, _FIGURE_HEIGHT, _ROW_HEIGHT, _TALLEST_NEURON = 150, 300, 100, 760
_KEY_HEIGHT = 8
"""What each name in a long legend would otherwise take from its plot."""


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
    pages.text(_headline(outcome), 13, bold=True, colour=LIGHT.good if is_match else LIGHT.text)
    for line in filter(None, [outcome.overall.shares if outcome.overall else "", outcome.reason]):
        pages.text(line)
    tree = run.experiment.neuron.tree
    tips = sum(not tree.children(each) for each in range(tree.size))
    height = min(max(_NEURON_HEIGHT, _ROW_HEIGHT * tips), _TALLEST_NEURON)
    pages.draw(height, partial(_paint_neuron, run))
    yield None
    yield from _responses(pages, run, system)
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


def _paint_half(figure: Figure[Any], painter: QPainter, area: QRectF) -> None:
    paint(figure, painter, area.adjusted(0, 0, -WIDTH / 2, 0))


def _parameters(run: Run, units: Units) -> tuple[list[str], list[Sequence[str]]]:
    estimate = run.estimate
    assert estimate is not None
    neuron, taus = run.experiment.neuron, estimate.time_constants
    parameters = neuron.space.parameters
    columns = {"Parameter": [each.label for each in parameters]}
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
        values = units.scaling.cell_values(run.experiment, estimate.settings, taus)
        names = (CELL_UNITS[each.kind.quantity] for each in parameters)
        pairs = zip(values, names, strict=True)
        columns["In the cell"] = [f"{number(x)} {unit}" if unit else "" for x, unit in pairs]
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
