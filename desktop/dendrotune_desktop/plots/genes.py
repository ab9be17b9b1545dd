"""A bar for each DAC, in the order met along the neuron."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.kinds import LEAK
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.report.scaling import scaling_of
from dendrotune.results import Estimate
from dendrotune.units import CELL_UNITS, Units
from dendrotune_desktop.plots.axes import Span
from dendrotune_desktop.plots.figure import Figure, Rows
from dendrotune_desktop.plots.fitness import Moment
from dendrotune_desktop.plots.header import Mark
from dendrotune_desktop.plots.ticks import Ticks, round_step
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording.names import SHORT_KINDS

_SHORT_KINDS = SHORT_KINDS | {"coupling": "coup."}
_MODE_MARKS: dict[str, Mark] = {"division": "o", "normal": "+", "multiplication": "x"}


def _dac_ticks(space: ParameterSpace, low: float, high: float, pixels: float) -> Ticks:
    """As much of each name as there is room for."""
    room, ticks = pixels / (high - low), []
    stride, leaks = max(1, round(round_step(12 / room, 1))), itertools.count()
    for place, each in enumerate(map(space.parameters.__getitem__, space.along)):
        if room >= 48:
            is_short = room < 78 and each.kind.is_of_links
            ticks.append((float(place), each.label.split()[1] if is_short else each.label))
        elif room >= 28:
            ticks.append((float(place), each.label.split()[1]))
        elif each.kind is LEAK and next(leaks) % stride == 0:
            ticks.append((float(place), str(each.site)))
    return ticks


def _kind_ticks(names: Ticks, low: float, high: float, pixels: float) -> Ticks:
    """Without room for a kind's name and scale, the name is cut."""
    letters = int(pixels / len(names) / 6)
    if all(len(text) <= letters for _, text in names):
        return names
    return [(place, _cut(text)) for place, text in names]


def _cut(text: str) -> str:
    kind, _, scale = text.partition(" ")
    return f"{_SHORT_KINDS.get(kind, kind)} {scale.removeprefix('0–')}"


def _code_ticks(low: float, high: float, pixels: float) -> Ticks:
    codes = (0, 256, 511, 767, 1022) if pixels > 80 else (0, 511, 1022)
    return [(code, str(code)) for code in codes]


def _span_of(heights: Sequence[Floats], top: float) -> Span:
    low, high = float(np.min(heights)), float(np.max(heights))
    margin = max(0.12 * (high - low), 0.003 * top)
    return max(0, low - margin), high + margin


class _Bars:
    """Where each DAC's bar stands, and how high.

    Leaks and couplings as codes share one scale, and stand in the neuron's order. Otherwise each
    kind is a group with a scale of its own.
    """

    def __init__(self, experiment: Experiment, estimate: Estimate | None, units: Units) -> None:
        self._experiment, self._scaling = experiment, units.scaling if estimate else None
        space = experiment.neuron.space
        self.is_grouped = len(space.kinds) > 2 or self._scaling is not None
        self.order = list(range(len(space)) if self.is_grouped else space.along)
        self.x = np.arange(len(space), dtype=float)
        self._tops = np.array([each.kind.highest for each in space.parameters], dtype=float)
        self._corrections = np.ones(len(space))
        self.values: Floats | None = None
        if estimate and self._scaling:
            settings, taus = estimate.settings, estimate.time_constants
            self.values = self._scaling.cell_values(experiment, settings, taus)
            self._corrections = self.values / self._scaling.cell_values(experiment, settings).clip(
                1e-12
            )
        self.names: Ticks = []
        for gaps, kind in enumerate(space.kinds if self.is_grouped else ()):
            dacs, unit = space.blocks[kind.name], ""
            self.x[dacs] += gaps
            if self.values is not None and (unit := CELL_UNITS[kind.quantity]):
                step = round_step(highest := float(self.values[dacs].max()), 4)
                self._tops[dacs] = step * np.ceil(highest / step)
            scale = f"0–{self._tops[dacs][0]:g} {unit}".rstrip()
            self.names.append((float(self.x[dacs].mean()), f"{kind.name} {scale}"))
        self.top = 100 if self.is_grouped else DAC_MAX

    def heights(self, settings: Sequence[int] | Ints) -> Floats:
        values = np.array(settings, dtype=float)
        if self._scaling:
            values = self._scaling.cell_values(self._experiment, settings) * self._corrections
        return np.asarray(self.top * values / self._tops)[self.order]


class GenesFigure(Figure[Moment]):
    name = "DAC values"

    def build(self) -> None:
        self.panel = self.add_panel()
        self.panel.view.setMouseEnabled(y=False)

    def draw(self, data: Moment | None) -> None:
        panel, theme = self.panel, self.theme
        experiment = data.run.experiment_at(data.step) if data else Experiment()
        estimate = data.run.estimate_at(data.step) if data else None
        if data and estimate:
            self.describe(data.run, data.step)
        space, bars = experiment.neuron.space, _Bars(experiment, estimate, self.units)
        tree, order, x = space.tree, bars.order, bars.x
        title, labels = "DAC values", ("Compartment", "DAC value")
        panel.x.named_ticks, panel.y.named_ticks = partial(_dac_ticks, space), _code_ticks
        if bars.is_grouped:
            labels = "", "% of scale"
            panel.x.named_ticks, panel.y.named_ticks = partial(_kind_ticks, bars.names), None
        if estimate and bars.values is not None:
            title = f"Cell values ({'fitted' if estimate.time_constants else 'nominal'})"
        with panel.frame(title, *labels):
            if data is None or estimate is None:
                panel.set_range((0, 1), (0, 1))
                panel.hint("Each parameter's value will show here.")
                return
            run, generation = data.run, data.run.generations[data.step]
            values, crowded = bars.heights(estimate.settings), len(space) > 31
            tone = np.array([-1 if x.kind.is_of_links else x.site for x in space.parameters])[order]
            for index in np.unique(tone).tolist():
                colour = (
                    translucent(theme.series(index), 0.9 if crowded else 0.62)
                    if index >= 0
                    else theme.faint
                )
                at = x[tone == index]
                panel.boxes(at - 0.33, at + 0.33, 0, values[tone == index], colour)
            if not bars.is_grouped:
                panel.key("leak", translucent(theme.blue, 0.62), "block")
                panel.key("coupling", theme.faint, "block")

            low, high = map(bars.heights, generation.settings_spread)
            name = "10–90 %"
            if estimate.intervals:
                name, (low, high) = (
                    "90 % interval",
                    map(bars.heights, np.array(estimate.intervals).T),
                )
                # It says which codes meet the target, not how well their conductances are known.
                name += " of the code" * (bars.values is not None)
            marked = [values, low, high]
            if (high != low).any() or run.experiment.search.reads("population"):
                self._draw_spread(x, low, high, name, crowded)
            reference = run.experiment.reference_settings(run.backend.origin)
            if reference is not None:
                marked.append(bars.heights(reference))
                if crowded:
                    panel.lines(
                        x[:, None] + [-0.5, 0.5], bars.heights(reference)[:, None], theme.text
                    )
                else:
                    panel.points(x + 0.2, bars.heights(reference), theme.text, "d", 10)
                panel.key("reference", theme.text, "line" if crowded else "d")
            for number, other in enumerate(data.others, start=1):
                if (
                    other.estimate
                    and other.experiment.neuron.space.names == space.names
                    and other.experiment.neuron.tree == tree
                ):
                    theirs = bars.heights(other.estimate.settings)
                    panel.points(x - 0.2, theirs, theme.series(number), outline=theme.base)
                    marked.append(theirs)
            span = _span_of(marked, bars.top) if data.close_up else (0, bars.top)
            panel.set_range((-0.6, x[-1] + 0.6), span)
            self._mark_modes(space, bars, span)
            if data.close_up:
                panel.y.named_ticks = None

    def _mark_modes(self, space: ParameterSpace, bars: _Bars, span: Span) -> None:
        """At the foot of each bar whose mode the search chooses."""
        modes = np.array([x.mode if x.kind in space.automatic else "" for x in space.parameters])
        for mode, mark in _MODE_MARKS.items():
            if len(at := bars.x[modes[bars.order] == mode]):
                foot = np.full(len(at), span[0] + 0.05 * (span[1] - span[0]))
                self.panel.points(at, foot, self.theme.text, mark, 5 if mark == "o" else 9)
                self.panel.key(mode, self.theme.text, mark)

    def _draw_spread(self, x: Floats, low: Floats, high: Floats, name: str, crowded: bool) -> None:
        panel, colour = self.panel, self.theme.text
        if crowded:
            panel.boxes(x - 0.5, x + 0.5, low, high, translucent(colour, 0.16))
            panel.key(name, translucent(colour, 0.16), "block")
        else:
            caps = np.array([-0.08, 0.08, 0, 0, -0.08, 0.08])
            ends = np.column_stack([low, low, low, high, high, high])
            panel.lines(x[:, None] + caps, ends, colour, width=1.4)
            panel.key(name, colour, "line")

    def rows(self) -> Rows:
        return _rows(self.data)


def _rows(data: Moment | None) -> Rows:
    yield (
        "dac",
        "value",
        "population_10",
        "population_90",
        "interval_5",
        "interval_95",
        "reference",
        "backend",
        "mode",
        "cell_value",
        "cell_unit",
    )
    if data is None or (estimate := data.run.estimate_at(data.step)) is None:
        return
    generation = data.run.generations[data.step]
    space, label = data.run.experiment_at(data.step).neuron.space, data.run.backend.label
    reference = data.run.experiment.reference_settings(data.run.backend.origin)
    scaling = scaling_of(data.run, data.step)
    in_cell = scaling.cell_values(
        data.run.experiment_at(data.step), estimate.settings, estimate.time_constants
    )
    for dac in space.along:
        yield (
            space.names[dac],
            estimate.settings[dac],
            *(side[dac] for side in generation.settings_spread),
            *(estimate.intervals[dac] if estimate.intervals else (None, None)),
            None if reference is None else int(reference[dac]),
            label,
            space.parameters[dac].mode,
            float(in_cell[dac]),
            CELL_UNITS[space.parameters[dac].kind.quantity],
        )
