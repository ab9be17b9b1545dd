"""The EPSPs that were found for one input, over the wanted ones, and their residual."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES
from dendrotune.features.shape import smooth
from dendrotune.report.responses import Comparison, Epsps, Origin, comparison
from dendrotune.units import Unit, Units
from dendrotune_desktop.plots.compartments import draw_curves
from dendrotune_desktop.plots.moment import Moment, key_runs
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.residual import ResidualFigure
from dendrotune_desktop.plots.spans import rounded_top
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording import numbered_name, run_name, wanted_name, with_strength

_COLOURED = 10
_TIMES = (0.0, float(EDGES[-1]))
_FOUND: dict[Origin, str] = {
    "latest": "latest measurement",
    "best": "best of this step",
    "validation": "measured",
}


class Courses(NamedTuple):
    """A run's EPSPs for one input, beside the wanted ones."""

    moment: Moment
    site: int
    """Of the input."""
    pair: Comparison


def draw_target(panel: Panel, binned: Floats, experiment: Experiment) -> None:
    """Draws (compartment, bin) as pale, broad lines for others to lie on."""
    times, curves = smooth(binned)
    if len(curves) <= _COLOURED:
        for compartment, curve in enumerate(curves):
            panel.line(times, curve, panel.theme.pale(compartment), width=4.5)
    else:
        panel.lines(times, curves, panel.theme.faint, width=3)
    panel.key(wanted_name(experiment), translucent(panel.theme.text, 0.3), "block")
    _record(panel, f"{wanted_name(experiment)}, ", times, curves, experiment)


def draw_found(panel: Panel, binned: Floats, experiment: Experiment) -> None:
    times, curves = smooth(binned)
    draw_curves(panel, times, curves, experiment.neuron)
    _record(panel, "", times, curves, experiment)


def _record(panel: Panel, prefix: str, x: Floats, y: Floats, experiment: Experiment) -> None:
    for compartment, (at, values) in enumerate(zip(*np.broadcast_arrays(x, y), strict=True)):
        if np.isfinite(values).any():
            panel.record(prefix + experiment.neuron.name_of(compartment), at, values)


def _as_drawn(epsps: Epsps, other: Epsps) -> tuple[Floats, Floats]:
    """(compartment, point) times and voltages. A bare peak stands where the other trace has its."""
    if epsps.traces is not None:
        times, curves = smooth(epsps.traces)
        return np.broadcast_to(times, curves.shape), curves
    if other.traces is None:
        return np.full((len(epsps.peaks), 1), np.nan), epsps.peaks[:, None]
    times, curves = smooth(other.traces)
    at = np.where(np.isfinite(curves).any(axis=1), times[np.nan_to_num(curves).argmax(1)], np.nan)
    return at[:, None], epsps.peaks[:, None]


def _residual(pair: Comparison) -> Epsps:
    found, wanted = pair.found.traces, pair.wanted.traces
    traces = None if found is None or wanted is None else found - wanted
    return Epsps(pair.found.peaks - pair.wanted.peaks, traces)


class TimeCoursesFigure(ResidualFigure[Courses]):
    name = "Time courses"

    def draw(self, data: Courses | None) -> None:
        if data is None or not data.pair.has_traces:
            self.say("No traces are known here yet.")
            return
        run, pair, panel = data.moment.run, data.pair, self.panel
        experiment, is_measured = run.experiment, pair.origin != "nothing"
        self.units = Units.of(experiment, self.system)
        if is_measured:
            self.describe(run, data.moment.step)
        is_in_percent = experiment.target.is_shape and not is_measured
        voltage = Unit("%", 1.0) if is_in_percent else self.units.voltage
        self._near = np.argsort(experiment.neuron.tree.distances(data.site), kind="stable")
        others = [
            (number, other, comparison(other, -1, data.site))
            for number, other in enumerate(data.moment.others, start=1)
            if data.site in other.experiment.inputs
        ]
        shown = [(0 if others else None, run, pair), *others]
        time = ("Time after the spike", self.units.time)
        title = f"Input at {experiment.neuron.name_of(data.site)}" if self.for_print else "EPSPs"
        if is_measured:
            title = with_strength(title, run, data.site, data.moment.step)
        with panel.frame(title, time, ("EPSP", voltage)):
            heights = [self._draw_wanted(pair, experiment, is_grey=bool(others))]
            for number, each, its in shown:
                x, y = _as_drawn(its.found, its.wanted if its.has_traces else pair.wanted)
                self._draw_rows(panel, x, y, number)
                _record(panel, f"{run_name(each)}: " if others else "", x, y, each.experiment)
                heights.append(y)
            if others:
                key_runs(panel, [(number or 0, each) for number, each, _ in shown])
            elif pair.found.traces is not None:
                panel.key(_FOUND[pair.origin], self.theme.text, "line")
            elif pair.origin != "nothing":
                panel.key(f"peaks, {_FOUND[pair.origin]}", self.theme.text, "o")
            # In the window, the neuron beside the plot is its legend.
            if self.for_print and not others:
                for site in sorted(self._near[:_COLOURED]):
                    name = numbered_name(experiment.neuron, site)
                    panel.key(name, self.theme.series(site), "line")
            top = rounded_top(*heights)
            panel.set_range(_TIMES, (-0.04 * top, top))
        with self.residuals(time, voltage):
            drawn = [
                _as_drawn(_residual(its), its.found if its.wanted.traces is None else its.wanted)
                for *_, its in shown
            ]
            self.span_residuals(_TIMES, *(y for _, y in drawn))
            for (number, each, _), (x, y) in zip(shown, drawn, strict=True):
                self._draw_rows(self.strip, x, y, number, width=1.0)
                _record(self.strip, f"{run_name(each)}: " if others else "", x, y, each.experiment)

    def _draw_wanted(self, pair: Comparison, experiment: Experiment, is_grey: bool) -> Floats:
        panel, name = self.panel, wanted_name(experiment)
        x, y = _as_drawn(pair.wanted, pair.found)
        if not np.isfinite(y).any():
            return y
        _record(panel, f"{name}, ", x, y, experiment)
        if pair.wanted.traces is None:
            panel.points(x.ravel(), y.ravel(), self.theme.text, "d", 10)
            panel.key(f"{name} peaks", self.theme.text, "d")
            return y
        if is_grey:
            panel.lines(x, y, self.theme.faint, width=4.5 if len(y) <= _COLOURED else 1)
        else:
            far = self._near[_COLOURED:]
            panel.lines(x[far], y[far], self.theme.faint, hairline=True)
            for site in self._near[:_COLOURED].tolist():
                panel.line(x[site], y[site], self.theme.pale(site), width=4.5)
        panel.key(name, translucent(self.theme.text, 0.3), "block")
        return y

    def _draw_rows(
        self, panel: Panel, x: Floats, y: Floats, number: int | None, width: float = 1.5
    ) -> None:
        for rows, colour in self._colours(len(y), number):
            if y.shape[1] == 1:
                panel.points(x[rows, 0], y[rows, 0], colour)
            elif len(rows) > _COLOURED:
                panel.lines(x[rows], y[rows], colour, hairline=True)
            else:
                panel.lines(x[rows], y[rows], colour, width=width)

    def _colours(self, count: int, number: int | None) -> Iterator[tuple[Ints, str]]:
        """Groups of compartments, each with its colour.

        A compared run has one colour. Otherwise the compartments near the input have theirs.
        """
        if number is not None:
            yield np.arange(count), self.theme.series(number)
            return
        if count > _COLOURED:
            yield self._near[_COLOURED:], self.theme.muted
        for site in self._near[:_COLOURED].tolist():
            yield np.array([site]), self.theme.series(site)
