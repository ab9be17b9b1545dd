"""A bar for each parameter: along the neuron, or in a group for each kind."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.kinds import LEAK
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.report.scaling import cell_values, scaling_of, wanted_values
from dendrotune.results import Estimate, Run
from dendrotune.units import CELL_UNITS, Units
from dendrotune_desktop.plots.axes import Ticks, round_step
from dendrotune_desktop.plots.figure import Figure, Rows
from dendrotune_desktop.plots.search import Moment
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording import kind_name, number

_LOWEST_MV = -90.0
_NARROWEST_GROUP = 3
_MOST_DOTS = 900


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


class _Bars:
    """Where each parameter's bar stands, and how high.

    Leaks and couplings as codes share one axis, in the neuron's order. Otherwise each kind is a
    group with a scale of its own, which the number over its highest bar gives.
    """

    def __init__(self, experiment: Experiment, estimate: Estimate, units: Units) -> None:
        space, scaling = experiment.neuron.space, units.scaling
        self._nominal = partial(scaling.cell_values, experiment) if scaling else np.array
        self.values = np.array(estimate.settings, dtype=float)
        self.wanted = np.full(len(space), np.nan)
        if scaling:
            self.values, self.wanted = (
                cell_values(scaling, experiment, estimate),
                wanted_values(experiment),
            )
        self._shift = self.values - self._nominal(estimate.settings)
        self.is_grouped = len(space.kinds) > 2 or scaling is not None
        self.x = np.argsort(space.along).astype(float)
        self._feet, self._spans = np.zeros(len(space)), np.ones(len(space))
        self.names: Ticks = []
        self.highest: list[int] = []
        self.end = len(space) - 0.4
        if not self.is_grouped:
            return
        self.x[:], self.end = np.nan, -0.6
        for kind in space.kinds_in_use:
            dacs, unit = space.blocks[kind.name], CELL_UNITS[kind.quantity] if scaling else ""
            values = self.values[dacs]
            if kind.quantity == "factor" or (scaling and not (unit and np.isfinite(values).any())):
                continue
            width = max(len(values) + 1, _NARROWEST_GROUP)
            self.x[dacs] = self.end + (width - len(values) + 1) / 2 + np.arange(len(values))
            self.names.append((self.end + width / 2, f"{kind_name(kind, True)}\n{unit}".strip()))
            self.end += width
            foot = self._feet[dacs] = _LOWEST_MV if scaling and kind.quantity == "voltage" else 0
            top = np.nanmax(np.abs(np.r_[values, self.wanted[dacs]] - foot))
            self._spans[dacs] = max(top, 1e-9) if scaling else kind.highest
            self.highest.append(dacs.start + int(np.nanargmax(values)))

    def heights(self, values: Floats) -> Floats:
        heights = (values - self._feet) / self._spans
        return np.asarray(heights.clip(-1, 1) if self.is_grouped else heights)

    def heights_of_codes(self, settings: Sequence[int] | Ints) -> Floats:
        return self.heights(self._nominal(settings) + self._shift)


class GenesFigure(Figure[Moment]):
    name = "Parameters"

    def build(self) -> None:
        self.panel = self.add_panel()
        self.panel.view.setMouseEnabled(y=False)

    def draw(self, data: Moment | None) -> None:
        panel = self.panel
        if data is None or (estimate := data.run.estimate_at(data.step)) is None:
            with panel.frame("Parameters", "", ""):
                panel.hint("Each parameter's value will show here.")
            return
        self.describe(data.run, data.step)
        experiment = data.run.experiment_at(data.step)
        space, bars = experiment.neuron.space, _Bars(experiment, estimate, self.units)
        title = "DAC values"
        if self.units.scaling:
            is_fitted = estimate.time_constants or estimate.values
            title = f"Cell values ({'fitted' if is_fitted else 'nominal'})"
        panel.x.named_ticks, panel.y.named_ticks = partial(_dac_ticks, space), _code_ticks
        if bars.is_grouped:
            panel.x.named_ticks, panel.y.named_ticks = lambda *_: bars.names, lambda *_: []
        panel.y.is_bare = bars.is_grouped
        with panel.frame(title, "", "" if bars.is_grouped else "DAC value"):
            heights, wanted = bars.heights(bars.values), bars.heights(bars.wanted)
            span = (np.nanmin(heights, initial=0), 1.3) if bars.is_grouped else (0, DAC_MAX)
            panel.set_range((-0.6, bars.end), span)
            self._draw_bars(space, bars, heights)
            self._draw_spread(data, bars, estimate)
            self._draw_wanted(data.run, bars)
            self._draw_others(data, space, bars)
            for dac in bars.highest:
                text = number(bars.values[dac]).replace("-", "−")
                panel.text(
                    bars.x[dac],
                    np.nanmax([heights[dac], wanted[dac], 0]),
                    text,
                    self.theme.text,
                    (0.5, 1),
                )

    def _draw_bars(self, space: ParameterSpace, bars: _Bars, heights: Floats) -> None:
        """Draws each value in its compartment's colour, and a coupling in grey."""
        panel, theme = self.panel, self.theme
        sites = np.array([-1 if x.kind.is_of_links else x.site for x in space.parameters])
        is_drawn, half = np.isfinite(bars.x + heights), 0.42 if bars.is_grouped else 0.33
        for site in np.unique(sites).tolist():
            colour = theme.faint if site < 0 else translucent(theme.series(site), 0.62)
            own = is_drawn & (sites == site)
            panel.boxes(bars.x[own] - half, bars.x[own] + half, 0, heights[own], colour)

    def _draw_spread(self, data: Moment, bars: _Bars, estimate: Estimate) -> None:
        """Draws each value's interval, or else the population that is converging on it."""
        panel, colour, (run, step, _) = self.panel, self.theme.text, data
        if estimate.intervals:
            ends = np.transpose([*map(bars.heights_of_codes, np.array(estimate.intervals).T)])
            panel.lines(bars.x[:, None], ends, translucent(colour, 0.6), width=1.2)
            panel.key("90 % interval of the code", translucent(colour, 0.6), "line")
        elif len(run.populations) == len(run.generations) or run.is_last_step(step):
            population = run.populations[step if step < len(run.populations) else -1 :][:1]
            for rows in (x[: _MOST_DOTS // len(bars.x) + 1] for x in population if len(x) > 1):
                x = bars.x + np.linspace(-0.28, 0.28, len(rows))[:, None]
                y = [*map(bars.heights_of_codes, rows)]
                panel.points(x, y, translucent(colour, 0.55), size=3)
                panel.key("population", translucent(colour, 0.55), "o")

    def _draw_wanted(self, run: Run, bars: _Bars) -> None:
        """Marks the values that the target was measured at, or those of its model."""
        name, heights = "your model", bars.heights(bars.wanted)
        if (reference := run.experiment.reference_settings(run.backend.origin)) is not None:
            name, heights = "reference", bars.heights_of_codes(reference)
        if np.isfinite(heights).any():
            self.panel.lines(
                bars.x[:, None] + [-0.46, 0.46], heights[:, None], self.theme.bad, width=2
            )
            self.panel.key(name, self.theme.bad, "line")

    def _draw_others(self, data: Moment, space: ParameterSpace, bars: _Bars) -> None:
        for series, other in enumerate(data.others, start=1):
            theirs = other.experiment.neuron.space
            if other.estimate and (theirs.names, theirs.tree) == (space.names, space.tree):
                heights = bars.heights_of_codes(other.estimate.settings)
                self.panel.points(
                    bars.x, heights, self.theme.series(series), outline=self.theme.base
                )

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
