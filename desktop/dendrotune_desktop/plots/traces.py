"""Voltages over time: a run's EPSPs against its target, and a recording (Fig. 2 and 4)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.experiment.neuron import Neuron
from dendrotune.features.bins import EDGES
from dendrotune.features.shape import smooth
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.report.responses import (
    Comparison,
    Epsps,
    Origin,
    compared_sites,
    comparison,
    target_as_read,
    target_under,
)
from dendrotune.results import Recording
from dendrotune.units import Unit, Units
from dendrotune_desktop.plots.attenuation import draw_compartments, draw_decay, length_key
from dendrotune_desktop.plots.axes import rounded_top
from dendrotune_desktop.plots.figure import Figure, ResidualFigure, Rows
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.search import Moment, key_runs
from dendrotune_desktop.theme import translucent
from dendrotune_desktop.wording import (
    INPUT_EPSP,
    number,
    numbered_name,
    run_name,
    wanted_name,
    with_strength,
)

MOST_KEYS = 10
_FAINTEST_NAMED = 0.04
_COLOURED, _MOST_LANES = 10, 8
_TIMES = (0.0, float(EDGES[-1]))
_FOUND: dict[Origin, str] = {
    "latest": "latest measurement",
    "best": "best of this step",
    "validation": "measured",
}
_SHOWN_US = (-15, 100)
_GREY_LINES = 50


def draw_curves(panel: Panel, times: Floats, curves: Floats, neuron: Neuron) -> None:
    """Draws a (compartment, time) array. If there are many, the legend names the highest."""
    for compartment, curve in enumerate(curves):
        colour = panel.theme.series(compartment)
        panel.line(times, curve, colour, width=1.5 if len(curves) <= 8 else 1.0)
    peaks = np.nan_to_num(curves).max(axis=1)
    named = np.argsort(-peaks)[:MOST_KEYS]
    if len(curves) > MOST_KEYS:
        named = named[peaks[named] >= _FAINTEST_NAMED * peaks.max()]
    for compartment in sorted(named.tolist()):
        panel.key(numbered_name(neuron, compartment), panel.theme.series(compartment), "line")


class Courses(NamedTuple):
    """A run's EPSPs for one input, beside the wanted ones."""

    moment: Moment
    site: int
    """The compartment that gets the input."""
    pair: Comparison


def draw_target(panel: Panel, binned: Floats, experiment: Experiment) -> None:
    """Draws the target's (compartment, bin) traces as pale, broad lines in the background."""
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
    """Times and voltages as (compartment, point). A lone peak takes the time of `other`'s."""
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


def _by_distance(experiment: Experiment, site: int) -> Ints:
    """The compartments that stand for the target's sites, the nearest to this one first."""
    distances = experiment.neuron.tree.distances(site)
    return np.array(sorted(compared_sites(experiment), key=distances.__getitem__))


class LanesFigure(Figure[Courses]):
    """Gives each site a lane and a scale of its own, so that a small EPSP can be read."""

    name = "EPSPs by site"
    print_size = (320, 380)
    captions = ("The EPSP at each site on a scale of its own, with its peak and the wanted one.",)

    def build(self) -> None:
        self.panel = self.add_panel()
        self.panel.y.named_ticks = lambda *_: []
        self.panel.y.is_bare = True

    def draw(self, data: Courses | None) -> None:
        if data is None:
            return
        (run, step, _), panel, theme = data.moment, self.panel, self.theme
        experiment, (origin, found, wanted) = run.experiment, data.pair
        self.units = Units.of(experiment, self.system)
        if origin != "nothing":
            self.describe(run, step)
        unit, name_of = self.units.voltage, experiment.neuron.name_of
        nearest = _by_distance(experiment, data.site).tolist()
        sites = sorted({min(nearest), *nearest[: _MOST_LANES - 1]}, reverse=True)
        title = f"Input at {name_of(data.site)}" if self.for_print else "Each on its own scale"
        with panel.frame(title, ("Time after the spike", self.units.time), ""):
            panel.set_range(_TIMES, (-0.1, len(sites)))
            for lane, site in enumerate(sites):
                peak, aim = found.peaks[site], wanted.peaks[site]
                height = 1.4 * np.nanmax([peak, aim, 1e-9])
                looks = (wanted, theme.pale(site), 4.5), (found, theme.series(site), 1.5)
                for epsps, colour, width in looks:
                    if epsps.traces is not None:
                        times, curve = smooth(epsps.traces[site])
                        panel.line(times, lane + curve / height, colour, width=width)
                        panel.record(name_of(site), times, unit.factor * curve)
                text = name_of(site)
                if origin != "nothing":
                    peaks = f"{number(peak * unit.factor)} ({number(aim * unit.factor)})"
                    text += f"  {peaks} {unit.name.removeprefix('ADC ')}"
                panel.text(_TIMES[1], lane + 0.3, text, theme.text, (1, 1))


class TimeCoursesFigure(ResidualFigure[Courses]):
    name = "Time courses"
    captions = ("The EPSPs for one input, over their difference from the wanted ones.",)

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
        self._near = _by_distance(experiment, data.site)
        others = [
            (series, other, comparison(other, -1, data.site))
            for series, other in enumerate(data.moment.others, start=1)
            if data.site in other.experiment.inputs
        ]
        shown = [(0 if others else None, run, pair), *others]
        time = ("Time after the spike", self.units.time)
        title = f"Input at {experiment.neuron.name_of(data.site)}"
        if is_measured:
            title = with_strength(title, run, data.site, data.moment.step)
        with panel.frame(title, time, ("EPSP", voltage)):
            heights = [self._draw_wanted(pair, experiment, is_grey=bool(others))]
            for series, each, its in shown:
                x, y = _as_drawn(its.found, its.wanted if its.has_traces else pair.wanted)
                self._draw_rows(panel, x, y, series)
                _record(panel, f"{run_name(each)}: " if others else "", x, y, each.experiment)
                heights.append(y[self._near])
            if others:
                key_runs(panel, [(series or 0, each) for series, each, _ in shown])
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
            self.span_residuals(_TIMES, *(y[self._near] for _, y in drawn))
            for (series, each, _), (x, y) in zip(shown, drawn, strict=True):
                self._draw_rows(self.strip, x, y, series, width=1.0)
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
        self, panel: Panel, x: Floats, y: Floats, series: int | None, width: float = 1.5
    ) -> None:
        for rows, colour in self._colours(series):
            if y.shape[1] == 1:
                panel.points(x[rows, 0], y[rows, 0], colour)
            elif len(rows) > _COLOURED:
                panel.lines(x[rows], y[rows], colour, hairline=True)
            else:
                panel.lines(x[rows], y[rows], colour, width=width)

    def _colours(self, series: int | None) -> Iterator[tuple[Ints, str]]:
        """Groups of compartments, each with its colour.

        A compared run has one colour. Otherwise the compartments near the input have theirs.
        """
        if series is not None:
            yield self._near, self.theme.series(series)
            return
        if len(self._near) > _COLOURED:
            yield self._near[_COLOURED:], self.theme.muted
        for site in self._near[:_COLOURED].tolist():
            yield np.array([site]), self.theme.series(site)


class ShownRecording(NamedTuple):
    """A recording, and what is drawn with it."""

    recording: Recording
    kept: Recording | None = None
    """An earlier recording, for comparison."""
    trials: bool = True
    target: bool = True
    selected: int | None = None
    """The compartment whose trace stands out on the screen."""


class TracesFigure(Figure[ShownRecording]):
    name = "Traces"

    def build(self) -> None:
        self.traces = self.add_panel(stretch=3 if self.for_print else 5)
        self.decay = self.add_panel("whole", stretch=2)
        if not self.for_print:
            # The traces need their height more than a common top edge.
            for panel in self.panels:
                panel.header.row = [panel.header]

    def draw(self, data: ShownRecording | None) -> None:
        traces, decay = self.traces, self.decay
        heights = data.recording.amplitudes if data else None
        attenuation = PathAttenuation(data.recording.experiment) if data else None
        title = "EPSPs"
        if data:
            self.describe(data.recording)
            title = with_strength(
                title, data.recording, data.recording.experiment.neuron.input_site
            )
        units = self.units = attenuation.shown_in(self.units) if attenuation else self.units
        unit = units.instead_of(attenuation.unit) if attenuation else units.voltage
        with (
            traces.frame(title, ("Time after the spike", units.time), ("EPSP", units.voltage)),
            decay.frame("Peaks", ("Distance", units.length), ("Peak", unit)),
        ):
            if data is None or heights is None or attenuation is None:
                traces.hint("Press Measure to record the EPSPs of the drawn neuron.")
                decay.hint("Their peaks give the length constant.")
                return
            wanted = target_under(data.recording) if data.target else None
            peaks = target_as_read(data.recording).peaks[:, 0] if data.target else heights * np.nan
            kept_peaks = data.kept.amplitudes if data.kept else None
            top = rounded_top(heights, peaks, 0 if kept_peaks is None else kept_peaks)
            traces.set_range(_SHOWN_US, (-0.07 * top, top))
            if data.recording.traces is None:
                traces.hint("This back end returns peaks, not traces.")
            else:
                self._draw_traces(data, data.recording.traces, wanted, peaks)
            self._draw_peaks(attenuation, heights, data.kept, top)

    def _draw_peaks(
        self, attenuation: PathAttenuation, peaks: Floats, kept: Recording | None, top: float
    ) -> None:
        panel, theme, units, site = self.decay, self.theme, self.units, attenuation.site
        length = draw_decay(panel, attenuation, peaks, theme.text)
        panel.key(f"length constant {length_key(length, units, 2)}", theme.text, "line")
        if attenuation.along:
            panel.key(attenuation.along.strip(), theme.base, "line")
        height = number(peaks[site] * units.voltage.factor)
        panel.key(f"{INPUT_EPSP} {height}", theme.series(site), "o")
        if kept and (before := kept.amplitudes) is not None:
            then = PathAttenuation(kept.experiment)
            links = then.shown_in(units).length.factor / units.length.factor
            length = links * then.decay(before[None]).length[0]
            if then.site == site:
                before = attenuation.comparable(before[:, None], [site])[:, 0]
            panel.points(links * then.distances, before, theme.muted, "d", 11)
            panel.key(f"kept {length_key(length, units, 2)}", theme.muted, "d")
        shown = attenuation.comparable(peaks[:, None], [site])[:, 0]
        draw_compartments(panel, attenuation, shown)
        y_top = rounded_top(shown) if attenuation.shape_only else top
        panel.set_range((-0.3, attenuation.distances.max() + 0.3), (0, y_top))

    def _draw_traces(
        self, data: ShownRecording, recorded: Traces, wanted: Floats | None, peaks: Floats
    ) -> None:
        experiment, kept = data.recording.experiment, data.kept.traces if data.kept else None
        panel, theme, n = self.traces, self.theme, len(recorded.averages)
        # On the screen, one can pan to the rest of the window.
        first_sample, last = np.searchsorted(TIMES, _SHOWN_US if self.for_print else (-30, 200))
        shown = slice(first_sample, last, 12 * (1 + n // 20))
        has_trials = data.trials and recorded.trials.shape[1] > 1
        if has_trials:
            trials = recorded.trials[:, : max(1, _GREY_LINES // n), shown]
            trials = trials.reshape(-1, trials.shape[-1])
            if self.for_print:
                panel.lines(TIMES[shown], trials, theme.faint, width=0.6)
            else:
                panel.lines(TIMES[shown], trials, theme.faint, hairline=True)
        if wanted is not None:
            draw_target(panel, wanted, experiment)
        elif np.isfinite(peaks).any():
            when = TIMES[shown][np.nan_to_num(recorded.averages[:, shown]).argmax(axis=1)]
            panel.lines(when[:, None] + (-6, 6), peaks[:, None], theme.muted, width=2)
            panel.key("target's peak", theme.muted, "line")
        if kept is not None:
            panel.lines(TIMES[shown], kept.averages[:, shown], theme.muted)
        draw_curves(panel, TIMES[shown], recorded.averages[:, shown], experiment.neuron)
        if data.selected is not None and not self.for_print:
            fine = slice(first_sample, last, 12)
            panel.line(
                TIMES[fine],
                recorded.averages[data.selected, fine],
                theme.series(data.selected),
                width=2.6,
            )
        if n > 10 and self.for_print:
            # So many colours are hard to tell apart, so the highest traces carry their number.
            for compartment in np.argsort(-recorded.amplitudes)[:7].tolist():
                peak = recorded.averages[compartment].argmax()
                height = recorded.averages[compartment, peak]
                if height > 0.12 * recorded.amplitudes.max():
                    panel.text(TIMES[peak], height, str(compartment), theme.text, (0.5, 1))
        if has_trials:
            panel.key("trials", theme.faint, "line")
        if kept is not None:
            panel.key("kept", theme.muted, "line")

    def rows(self) -> Rows:
        recording = self.data.recording if self.data else None
        if recording is None or recording.traces is None:
            return super().rows()
        return _rows(recording.traces, super().rows(), self.source, self.units)


def _rows(traces: Traces, amplitudes: Rows, source: str, units: Units) -> Rows:
    """The averages in full, then what the panel of peaks shows."""
    yield from amplitudes
    times = (TIMES * units.time.factor).round(6 if units.scaling else 4).tolist()
    rest = units.time.name, units.voltage.name, source
    for compartment, average in enumerate(traces.averages * units.voltage.factor):
        name = f"compartment {compartment}"
        for time, value in zip(times, average.round(3).tolist(), strict=True):
            yield "EPSPs", name, time, value, *rest
