"""Length constant, EPSP at the input and fitness over leak and coupling (Fig. 5 and 8)."""

import math
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import contourpy
import numpy as np
from PySide6.QtCore import QRectF

from dendrotune.arrays import Floats, Ints
from dendrotune.objectives.objective import Objective
from dendrotune.registry import OBJECTIVES
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.report.searches import belongs_on, place_on
from dendrotune.results import Run, Sweep
from dendrotune.storage.export import sweep_rows
from dendrotune.units import Unit
from dendrotune_desktop.plots.axes import LOG_FLOOR, Span, linear_ticks, unit_name
from dendrotune_desktop.plots.figure import Figure, Rows
from dendrotune_desktop.plots.marks import Image
from dendrotune_desktop.plots.panel import ColourBar, Panel
from dendrotune_desktop.plots.search import Moment
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording import INPUT_EPSP, LENGTH_CONSTANT, choice_name, number

_CELLS = 26
_LENGTH, _INPUT_EPSP, _FITNESS = range(3)
"""The maps of a sweep."""
_TITLES = (LENGTH_CONSTANT, INPUT_EPSP, "Fitness")
_HINTS = (
    "Press Sweep to map the length constant over all leaks and couplings.",
    "The EPSP at the input is mapped with it.",
    "The fitness shows where the target is met.",
)
_TARGET = "#FF4B3E"
_SOLUTION_COLOURS = ("#56B4E9", "#F58AD0", "#E69F00", "#2FD9A8")


class Contours:
    """Finds a map's contours. Blocks of it are averaged first, or noise would fray every line."""

    def __init__(self, x: Ints, y: Ints, values: Floats) -> None:
        starts = [np.arange(0, len(axis), math.ceil(len(axis) / _CELLS)) for axis in (x, y)]

        def block_sums(grid: Floats) -> Floats:
            return np.add.reduceat(np.add.reduceat(grid, starts[0], 0), starts[1], 1)

        counts = block_sums(np.ones_like(values))
        at_x, at_y = [
            block_sums(grid.astype(float)) / counts for grid in np.meshgrid(x, y, indexing="ij")
        ]
        self._generator = contourpy.contour_generator(at_x, at_y, block_sums(values) / counts)

    def at(self, level: float) -> list[Floats]:
        """Lines of (point, xy), the longest first."""
        return sorted(map(np.asarray, self._generator.lines(level)), key=len, reverse=True)


def joined(lines: list[Floats]) -> Floats:
    """Joins lines into one (xy, point) array, with NaN between them."""
    gap = np.full((1, 2), np.nan)
    return np.vstack([gap, *(part for line in lines for part in (line, gap))]).T


class Landscape(NamedTuple):
    """A sweep, and the runs that are drawn on it."""

    sweep: Sweep
    moment: Moment | None = None
    """The step of a run whose population is drawn."""
    solutions: tuple[Run, ...] = ()


@dataclass
class _Map:
    """One map with its contours, cached so that moving the population does not recompute it."""

    values: Floats
    levels: Span
    lines: Floats
    labels: list[tuple[float, float, str]]
    target: Floats
    image: Image | None = None


class _Derived(NamedTuple):
    """A sweep's values in the units that are shown, and the map for each panel that has one."""

    sweep: Sweep
    units: tuple[Unit, ...]
    values: Floats
    maps: list[_Map | None]


class LandscapeFigure(Figure[Landscape]):
    name = "Landscape"
    print_size = (860, 370)
    maps: tuple[int, ...] = (_LENGTH, _INPUT_EPSP, _FITNESS)

    def build(self) -> None:
        self.bars = []
        for which in self.maps:
            panel = self.add_panel()
            self.bars.append(
                ColourBar(panel, "cividis", "log")
                if which == _FITNESS
                else ColourBar(panel, "viridis")
            )
        self._derived: _Derived | None = None

    def draw(self, data: Landscape | None) -> None:
        if data is None:
            self._derived = None
        else:
            self.describe(data.sweep)
            if along := PathAttenuation(data.sweep.experiment).along:
                self._remarks.append(f"the length constant is fitted{along}")
            if self._derived is None or self._derived.sweep.rows is not data.sweep.rows:
                self._derived = self._derive(data.sweep)
        derived = self._derived
        for place, (which, panel, bar) in enumerate(
            zip(self.maps, self.panels, self.bars, strict=True)
        ):
            shown = derived.maps[place] if derived else None
            with panel.frame(_TITLES[which], "Leak (DAC)", "Coupling (DAC)"):
                bar.set_visible(shown is not None)
                panel.set_square(shown is not None)
                if data is None or derived is None or shown is None:
                    panel.hint(_HINTS[which] if data is None else "Not measured yet.")
                    continue
                bar.set(shown.levels, unit_name(derived.units[which]))
                self._draw_map(panel, bar, data.sweep, shown)
                self._draw_runs(panel, data, place)

    def _derive(self, sweep: Sweep) -> _Derived:
        objective = None if sweep.experiment.target.needs_measuring else Objective(sweep.experiment)
        fitness = self.units.instead_of(objective.unit if objective else "")
        fading = PathAttenuation(sweep.experiment)
        units = (fading.shown_in(self.units).length, self.units.voltage, fitness)
        factors = np.array([unit.factor for unit in units])
        values = sweep.maps() * factors[:, None, None]
        targets = np.full(len(units), np.nan)
        if objective:
            targets[_LENGTH] = _wanted_length(objective, fading)
            if objective.follows_input:
                targets[_INPUT_EPSP] = objective.height
        maps = [_map(sweep, values[i], i, targets[i] * factors[i]) for i in self.maps]
        return _Derived(sweep, units, values, maps)

    def _draw_map(self, panel: Panel, bar: ColourBar, sweep: Sweep, shown: _Map) -> None:
        x, y = sweep.leak, sweep.coupling
        dx, dy = ((axis[-1] - axis[0]) / (len(axis) - 1) / 2 for axis in (x, y))
        area = QRectF(x[0] - dx, y[0] - dy, x[-1] - x[0] + 2 * dx, y[-1] - y[0] + 2 * dy)
        panel.set_range((area.left(), area.right()), (area.top(), area.bottom()))
        if shown.image is None:
            shown.image = bar.image(shown.values, area)
        panel.add(shown.image)
        panel.line(shown.lines[0], shown.lines[1], translucent("#FFFFFF", 0.75))
        for label in shown.labels:
            panel.text(*label, "#FFFFFF", fill=translucent("#000000", 0.5))
        if np.isfinite(shown.target).any():
            panel.line(shown.target[0], shown.target[1], _TARGET, width=2)
            panel.key("target", _TARGET, "line")

    def _draw_runs(self, panel: Panel, data: Landscape, place: int) -> None:
        """Draws the reference, the population and the solutions. Each has its key in one panel."""
        sweep, last = data.sweep, place == len(self.maps) - 1

        if (reference := sweep.experiment.reference_settings(sweep.backend.origin)) is not None:
            x, y = place_on(sweep, reference[None])
            panel.points(x, y, _TARGET, "+", 22, outline="#FFFFFF")
            if place == len(self.maps) - 2:
                panel.key("reference", _TARGET, "+")
        if data.moment and belongs_on(data.moment.run, sweep):
            x, y = place_on(sweep, data.moment.run.populations[data.moment.step][:500])
            panel.points(x, y, "#FFFFFF", size=5, outline="#000000")
            # A solution file keeps the population of its last step only.
            if place == 0 and len(x):
                panel.key("population", self.theme.muted, "o")
        winners: dict[str, list[tuple[int, ...]]] = {name: [] for name in OBJECTIVES}
        for run in data.solutions:
            if run.estimate and belongs_on(run, sweep):
                winners[run.experiment.target.objective].append(run.estimate.settings)
        for (objective, found), colour in zip(winners.items(), cycle(_SOLUTION_COLOURS)):
            if found:
                x, y = place_on(sweep, found)
                panel.points(x, y, colour, "x", 12, outline="#000000")
                if last:
                    kinds = sum(map(bool, winners.values()))
                    name = choice_name("objective", objective) if kinds > 1 else "solutions"
                    panel.key(name, colour, "x")

    def reading_at(self, leak: float, coupling: float) -> tuple[int, int, Floats] | None:
        """The nearest point of the grid, with its value in each of the three maps."""
        if self._derived is None:
            return None
        sweep, maps = self._derived.sweep, self._derived.values
        row, column = np.abs(sweep.leak - leak).argmin(), np.abs(sweep.coupling - coupling).argmin()
        return int(sweep.leak[row]), int(sweep.coupling[column]), maps[:, row, column]

    def reading_in_words(self, values: Floats) -> str:
        assert self._derived is not None
        units = map(unit_name, self._derived.units)
        parts = zip(("length constant", INPUT_EPSP, "fitness"), values, units, strict=True)
        return ", ".join(f"{name} {number(x)} {unit}".strip() for name, x, unit in parts)

    def rows(self) -> Rows:
        return _rows(self.data) if self.data else super().rows()


class ObservablesFigure(LandscapeFigure):
    """The paper's Fig. 5."""

    maps = (_LENGTH, _INPUT_EPSP)
    print_size = (680, 420)


class SolutionsFigure(ObservablesFigure):
    """The paper's Fig. 8."""

    maps = (_LENGTH, _FITNESS)


def _wanted_length(objective: Objective, fading: PathAttenuation) -> float:
    """The target's length constant along the map's path; NaN if it states none there."""
    if fading.matches_paper_definition:
        return objective.length
    peaks = objective.experiment.wanted.amplitudes
    return np.nan if peaks is None else float(fading.decay(peaks[None, :, fading.site]).length[0])


def _rows(data: Landscape) -> Rows:
    """The grid, then the solutions on it."""
    grid = sweep_rows(data.sweep)
    headings = next(grid)
    yield *headings, "point"
    yield from ((*row, "grid") for row in grid)
    for run in data.solutions:
        if run.estimate and belongs_on(run, data.sweep):
            place = place_on(data.sweep, run.estimate.settings).tolist()
            point = f"solution of {run.experiment.target.objective}"
            cells = {"leak": place[0], "coupling": place[1], "backend": run.backend.label}
            yield *(cells.get(str(each)) for each in headings), point


def _map(sweep: Sweep, values: Floats, which: int, target: float) -> _Map | None:
    if not np.isfinite(values).any():
        return None
    nothing = joined([])
    if which == _FITNESS:
        logs = np.log10(np.maximum(values, LOG_FLOOR))
        low, high = np.nanpercentile(logs, 0.3), np.nanmax(logs) + 1e-3
        return _Map(values, (10**low, 10**high), nothing, [], nothing)
    low, high = float(np.nanmin(values)), float(np.nanmax(values)) + 1e-3
    contours, lines, labels = Contours(sweep.leak, sweep.coupling, values), [], []
    for place, (level, text) in enumerate(linear_ticks(low, high, 9)):
        found = contours.at(level)
        lines += found
        if found and len(found[0]) > 9:
            # Neighbours are labelled at different places, since their lines may lie close.
            x, y = found[0][(1 + place % 2) * len(found[0]) // 3]
            labels.append((x, y, text))
    at_target = contours.at(target) if np.isfinite(target) else []
    return _Map(values, (low, high), joined(lines), labels, joined(at_target))
