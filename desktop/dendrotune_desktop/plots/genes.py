"""A bar for each DAC, in the order met along the neuron."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QPointF

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.kinds import LEAK
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.report.scaling import cell_values, scaling_of
from dendrotune.results import Estimate, Run
from dendrotune.units import CELL_UNITS, Units
from dendrotune_desktop.plots.axes import Span, Ticks, round_step, rounded_up
from dendrotune_desktop.plots.figure import Figure, Rows
from dendrotune_desktop.plots.marks import Style, UprightText
from dendrotune_desktop.plots.search import Moment
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording import kind_name

_MODE_STYLES: dict[str, Style] = {"division": "o", "normal": "+", "multiplication": "x"}


def _dac_ticks(space: ParameterSpace, low: float, high: float, pixels: float) -> Ticks:
    """Names each bar, with as much of its name as there is room for."""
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


def _code_ticks(low: float, high: float, pixels: float) -> Ticks:
    codes = (0, 256, 511, 767, 1022) if pixels > 80 else (0, 511, 1022)
    return [(code, str(code)) for code in codes]


def _span_of(heights: Sequence[Floats], top: float) -> Span:
    low, high = float(np.min(heights)), float(np.max(heights))
    margin = max(0.12 * (high - low), 0.003 * top)
    return (low - margin if low < 0 else max(0, low - margin)), high + margin


class _Bars:
    """Where each DAC's bar stands, and how high.

    Leaks and couplings as codes share one scale, and stand in the neuron's order. Otherwise each
    kind is a group with a scale of its own. A neuron that fires has too many kinds for the axis,
    so their names run up the bars, which show codes.
    """

    def __init__(self, experiment: Experiment, estimate: Estimate | None, units: Units) -> None:
        space, self.fires = experiment.neuron.space, experiment.target.aim.fires
        self._experiment = experiment
        self._scaling = units.scaling if estimate and not self.fires else None
        self.is_grouped = len(space.kinds) > 2 or self._scaling is not None
        self.order = list(range(len(space)) if self.is_grouped else space.along)
        self.is_crowded = len(space) > 31 or self.fires
        self.x = np.arange(len(space), dtype=float)
        self._tops = np.array([each.kind.highest for each in space.parameters], dtype=float)
        self._corrections = np.ones(len(space))
        self.values: Floats | None = None
        if estimate and self._scaling:
            settings, taus = estimate.settings, estimate.time_constants
            self.values = self._scaling.cell_values(experiment, settings, taus)
            self._corrections = self._scaling.corrections(experiment, settings, taus)
        self.names: Ticks = []
        for gaps, kind in enumerate(space.kinds_in_use if self.is_grouped else ()):
            dacs, unit = space.blocks[kind.name], ""
            self.x[dacs] += 0.3 * gaps if self.fires else gaps
            if self.values is not None and (unit := CELL_UNITS[kind.quantity]):
                self._tops[dacs] = rounded_up(float(self.values[dacs].max()), 4)
            scale = f"0–{self._tops[dacs][0]:g} {unit}".rstrip()
            name = kind_name(kind) if self.fires else f"{kind.name}\n{scale}"
            self.names.append((float(self.x[dacs].mean()), name))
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
        panel = self.panel
        experiment = data.run.experiment_at(data.step) if data else Experiment()
        estimate = data.run.estimate_at(data.step) if data else None
        if data and estimate:
            self.describe(data.run, data.step)
        space, bars = experiment.neuron.space, _Bars(experiment, estimate, self.units)
        title, labels = "DAC values", ("Compartment", "DAC value")
        panel.x.named_ticks, panel.y.named_ticks = partial(_dac_ticks, space), _code_ticks
        if bars.is_grouped:
            labels = "", "% of scale"
            panel.x.named_ticks, panel.y.named_ticks = lambda *_: bars.names, None
        if bars.fires:
            labels, panel.x.named_ticks = ("", "% of highest code"), lambda *_: []
        if estimate and bars.values is not None:
            title = f"Cell values ({'fitted' if estimate.time_constants else 'nominal'})"
        with panel.frame(title, *labels):
            if data is None or estimate is None:
                panel.set_range((0, 1), (0, 1))
                panel.hint("Each parameter's value will show here.")
                return
            shown = [
                self._draw_bars(space, bars, estimate),
                *self._draw_spread(data, bars, estimate),
                *self._draw_reference(data.run, bars),
                *self._draw_others(data, space, bars),
            ]
            span = _span_of(shown, bars.top) if data.close_up else (0, bars.top)
            if (lowest := float(np.min(shown))) < 0 and not data.close_up:
                span = lowest - 0.05 * bars.top, bars.top
            panel.set_range((-0.6, bars.x[-1] + 0.6), span)
            if bars.fires:
                self._name_kinds(bars, max(0, span[0]))
            else:
                self._mark_modes(space, bars, span)
            if data.close_up:
                panel.y.named_ticks = None

    def _name_kinds(self, bars: _Bars, foot: float) -> None:
        self.panel.line((-0.6, bars.x[-1] + 0.6), (0, 0), self.theme.muted)
        for x, name in bars.names:
            self.panel.add(UprightText(QPointF(x, foot), name, self.theme.text))

    def _draw_bars(self, space: ParameterSpace, bars: _Bars, estimate: Estimate) -> Floats:
        """Draws each value in its compartment's colour, or grey, and returns the heights."""
        panel, theme, heights = self.panel, self.theme, bars.heights(estimate.settings)
        sites = np.array([-1 if x.kind.is_of_links else x.site for x in space.parameters])
        sites, opacity = sites[bars.order], 0.9 if bars.is_crowded else 0.62
        opacity, half = (0.4, 0.47) if bars.fires else (opacity, 0.33)
        for site in np.unique(sites).tolist():
            colour = theme.faint if site < 0 else translucent(theme.series(site), opacity)
            at = bars.x[sites == site]
            panel.boxes(at - half, at + half, 0, heights[sites == site], colour)
        if not bars.is_grouped:
            panel.key("leak", translucent(theme.blue, 0.62), "block")
            panel.key("coupling", theme.faint, "block")
        return heights

    def _draw_spread(self, data: Moment, bars: _Bars, estimate: Estimate) -> list[Floats]:
        """Draws each value's interval, or else the population's spread, and returns the ends."""
        panel, colour, x = self.panel, self.theme.text, bars.x
        if estimate.intervals:
            low, high = map(bars.heights, np.array(estimate.intervals).T)
            # It says which codes meet the target, not how well their conductances are known.
            name = "90 % interval" if bars.values is None else "90 % interval of the code"
        else:
            low, high = map(bars.heights, data.run.generations[data.step].settings_spread)
            name = "10–90 %"
        if (high == low).all() and not data.run.experiment.search.reads("population"):
            return [low, high]
        if bars.is_crowded:
            panel.boxes(x - 0.5, x + 0.5, low, high, translucent(colour, 0.16))
            panel.key(name, translucent(colour, 0.16), "block")
        else:
            caps = np.array([-0.08, 0.08, 0, 0, -0.08, 0.08])
            ends = np.column_stack([low, low, low, high, high, high])
            panel.lines(x[:, None] + caps, ends, colour, width=1.4)
            panel.key(name, colour, "line")
        return [low, high]

    def _draw_reference(self, run: Run, bars: _Bars) -> list[Floats]:
        """Marks the values that the target was measured at, if any, and returns their heights."""
        if (reference := run.experiment.reference_settings(run.backend.origin)) is None:
            return []
        panel, colour, heights = self.panel, self.theme.text, bars.heights(reference)
        if bars.is_crowded:
            panel.lines(bars.x[:, None] + [-0.5, 0.5], heights[:, None], colour)
            panel.key("reference", colour, "line")
        else:
            panel.points(bars.x + 0.2, heights, colour, "d", 10)
            panel.key("reference", colour, "d")
        return [heights]

    def _draw_others(self, data: Moment, space: ParameterSpace, bars: _Bars) -> list[Floats]:
        """Marks the values of compared runs that have these DACs, and returns their heights."""
        drawn = []
        for number, other in enumerate(data.others, start=1):
            theirs = other.experiment.neuron.space
            if other.estimate and (theirs.names, theirs.tree) == (space.names, space.tree):
                drawn.append(bars.heights(other.estimate.settings))
                colour = self.theme.series(number)
                self.panel.points(bars.x - 0.2, drawn[-1], colour, outline=self.theme.base)
        return drawn

    def _mark_modes(self, space: ParameterSpace, bars: _Bars, span: Span) -> None:
        """Marks the mode at the foot of each bar whose mode the search chooses."""
        modes = np.array([x.mode if x.kind in space.automatic else "" for x in space.parameters])
        for mode, style in _MODE_STYLES.items():
            if len(at := bars.x[modes[bars.order] == mode]):
                foot = np.full(len(at), span[0] + 0.05 * (span[1] - span[0]))
                self.panel.points(at, foot, self.theme.text, style, 5 if style == "o" else 9)
                self.panel.key(mode, self.theme.text, style)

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
    in_cell = cell_values(scaling, data.run.experiment_at(data.step), estimate)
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
