"""The report: one PDF for one or several solutions."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import package_versions, write_whole
from dendrotune.files.export import check_destination
from dendrotune.files.kinds import Kind
from dendrotune.report.methods import methods_paragraph
from dendrotune.report.scaling import units_of
from dendrotune.results import Run
from dendrotune.units import CELL_UNITS, System, Units
from dendrotune_desktop.plots.export import Write
from dendrotune_desktop.plots.pdf_pages import PdfPages
from dendrotune_desktop.theme import LIGHT
from dendrotune_desktop.wording import feature_lines, number

OUTPUTS = {".pdf": Kind.PLOT}


def report_steps(
    runs: Sequence[Run], path: Path, system: System = "chip"
) -> Generator[Write | None, None, None]:
    """Pauses between stages, so that a window stays live. The last yield needs no GUI thread."""
    check_destination(path, OUTPUTS)
    if not 1 <= len(runs) <= limits.COPIES:
        raise InputError(f"a report holds 1 to {limits.COPIES} solutions, not {len(runs)}")
    if not all(run.estimate for run in runs):
        raise InputError("a run that has not completed a step has no solution to report")
    pages = PdfPages("Dendrotune report")
    try:
        if len(runs) > 1:
            _overview(pages, runs)
        for place, run in enumerate(runs):
            if len(runs) > 1:
                pages.new_page()
            pages.footer = f"Dendrotune {package_versions()['dendrotune']}. {run.backend.label}"
            yield from _solution(pages, run, f"{place + 1}. " * (len(runs) > 1), system)
        yield partial(write_whole, path, pages.finished())
    finally:
        pages.finished()


def _title(run: Run) -> str:
    return run.experiment.name or "Untitled"


def _overview(pages: PdfPages, runs: Sequence[Run]) -> None:
    pages.text(f"{len(runs)} solutions", 20, bold=True)
    rows = [
        [str(place), _title(run), run.backend.origin, run.verdict]
        for place, run in enumerate(runs, start=1)
    ]
    pages.table(["", "Name", "Where", "Verdict"], rows)


def _solution(pages: PdfPages, run: Run, prefix: str, system: System) -> Iterator[None]:
    units = units_of(run, system)
    is_match = bool(run.validation and run.validation.is_proven_match)
    pages.text(prefix + _title(run), 20, bold=True)
    pages.text(run.backend.origin, colour=LIGHT.muted)
    pages.text(run.verdict, 12, bold=True, colour=LIGHT.good if is_match else LIGHT.bad)
    yield None
    pages.heading("Parameters")
    pages.table(*_parameters(run, units))
    yield None
    if features := _features(run, units):
        pages.heading("EPSPs")
        pages.table(*features)
    pages.heading("Methods")
    pages.text(methods_paragraph(run))
    for note in (*run.notes, *([f"Scaling: {units.scaling.statement}."] if units.scaling else [])):
        pages.text(note, colour=LIGHT.muted)
    yield None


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


def _features(run: Run, units: Units) -> tuple[list[str], list[Sequence[str]]] | None:
    neuron = run.experiment.neuron
    columns = {"Found (target)": [neuron.name_of(i) for i in range(neuron.compartments)]}
    for line in feature_lines(run, units):
        wanted = [f" ({x})" for x in line.wanted] if line.wanted else [""] * len(line.found)
        columns[f"{line.name}, {line.unit}"] = list(map(str.__add__, line.found, wanted))
    return (list(columns), list(zip(*columns.values(), strict=True))) if len(columns) > 1 else None
