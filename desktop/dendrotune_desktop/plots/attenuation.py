"""The peaks of the EPSPs along the neuron, with their exponential fit and their target."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Neuron
from dendrotune.objectives.goal import Attenuation
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.paper_terms import Height, Length
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.report.responses import found_and_wanted, found_peaks, have_comparable_peaks
from dendrotune.results import Run
from dendrotune.units import Unit, Units
from dendrotune_desktop.plots.axes import Span, rounded_top
from dendrotune_desktop.plots.figure import ResidualFigure
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.search import Moment, key_runs
from dendrotune_desktop.wording import run_name, strengths

_DISTANCE = "Distance from the input"
_SITE = "Recorded compartment"
_INVITATION = (
    "Press Run (Ctrl+R).\nIt measures the reference first,\n"
    "and then tunes the neuron's EPSPs to it."
)
_CROWDED, _SHOWN_INPUTS = 16, 5


def length_key(length: float, units: Units, decimals: int = 3) -> str:
    """A length constant for a legend, where one in compartments goes without its unit."""
    name, factor = units.length
    return f"{length * factor:.4g} {name}" if name == "µm" else f"{length:.{decimals}f}"


def curve_distances(attenuation: Attenuation) -> Floats:
    """Enough distances for a smooth curve over the whole neuron."""
    return np.linspace(0, attenuation.distances.max(), 60)


def draw_decay(panel: Panel, attenuation: Attenuation, peaks: Floats, colour: str) -> float:
    """Draws the exponential that fits the peaks, and returns its length constant."""
    x, decay = curve_distances(attenuation), attenuation.decay(peaks[None])
    curve = decay.at(x)[0]
    panel.line(x, curve, colour, width=1.5)
    panel.record("fit", x, curve)
    return float(decay.length[0])


def draw_compartments(panel: Panel, attenuation: Attenuation, peaks: Floats) -> None:
    """Draws a point for each compartment, in its colour."""
    panel.series_points(attenuation.distances, peaks)
    panel.record("amplitude", attenuation.distances, peaks)


class _Compared(NamedTuple):
    """A run's peaks beside its target's, both (compartment, input)."""

    number: int
    run: Run
    found: Floats
    wanted: Floats

    @property
    def residual(self) -> Floats:
        return self.found - self.wanted


class _Sites(NamedTuple):
    """Where the compartments stand on the x axis, and which of them a line may join."""

    label: str
    x: Floats
    links: Ints

    @classmethod
    def of(cls, neuron: Neuron) -> "_Sites":
        links = np.array(neuron.tree.links, dtype=int).reshape(-1, 2)
        if any(distances := neuron.distances_um or ()):
            return cls("Distance from the soma (µm)", np.array(distances), links)
        return cls(_SITE, np.arange(float(neuron.compartments)), links)

    @property
    def span(self) -> Span:
        margin = 0.3 * (float(np.ptp(self.x)) or 1) / max(len(self.links), 1)
        return self.x.min() - margin, self.x.max() + margin

    def join(self, panel: Panel, values: Floats, colour: str, width: float = 1.0) -> None:
        """Draws the columns of (compartment, input) along the neuron's links."""
        ends = values.T[:, self.links].reshape(-1, 2)
        panel.lines(np.tile(self.x[self.links], (values.shape[1], 1)), ends, colour, width=width)


def _compared(data: Moment) -> list[_Compared]:
    """The other runs whose peaks can be drawn beside this run's, numbered."""
    return [
        _Compared(number, other, *found_and_wanted(Objective(other.experiment), peaks))
        for number, other in enumerate(data.others, start=1)
        if have_comparable_peaks(data.run.experiment, other.experiment)
        and (peaks := found_peaks(other)) is not None
    ]


class AttenuationFigure(ResidualFigure[Moment]):
    name = "Attenuation"
    x_scale = "whole"
    captions = ("The peaks of the EPSPs along the neuron, over their difference from the target.",)

    def draw(self, data: Moment | None) -> None:
        raw = found_peaks(data.run, data.step) if data else None
        if data is None or (raw is None and data.run.experiment.target.needs_measuring):
            is_running = data is not None and data.run.status == "running"
            self.say("Measuring the reference…" if is_running else _INVITATION)
            return
        experiment = data.run.experiment
        self._sites, fading = _Sites.of(experiment.neuron), PathAttenuation(experiment)
        self._strengths = strengths(data.run, data.step)
        if raw is None:
            self.units = Units.of(experiment, self.system)
            raw = np.full((experiment.neuron.compartments, len(experiment.inputs)), np.nan)
        else:
            self.describe(data.run, data.step)
        self.units = fading.shown_in(self.units)
        if experiment.target.needs_measuring:
            self._draw_reference(raw, experiment.inputs)
        elif (objective := Objective(experiment)).term(Length) is None:
            self._draw_matrix(data, objective, raw)
        elif np.isfinite(raw).any():
            self._draw_decay(data, objective, fading, raw)
        else:
            self._draw_wanted_decay(objective, fading)

    def _draw_reference(self, peaks: Floats, inputs: tuple[int, ...]) -> None:
        label, span = self._sites.label, self._sites.span
        with self.panel.frame("Measuring the reference", label, ("Peak", self.units.voltage)):
            self.panel.set_range(span, (0, rounded_top(peaks)))
            self._draw_inputs(self.panel, peaks, inputs)
        with self.residuals(label, self.units.voltage):
            self.span_residuals(span)

    def _draw_inputs(self, panel: Panel, peaks: Floats, inputs: tuple[int, ...]) -> None:
        for column in _shown_columns(inputs):
            colour = self.theme.series(inputs[column])
            self._sites.join(panel, peaks[:, [column]], colour, width=1.6)
            if panel is self.panel and np.isfinite(peaks).any():
                name = str(inputs[column]) if column else f"input {inputs[column]}"
                strength = self._strengths.get(inputs[column])
                panel.key(f"{name}: {strength}" if strength else name, colour, "line")

    def _draw_matrix(self, data: Moment, objective: Objective, raw: Floats) -> None:
        panel, sites, inputs = self.panel, self._sites, objective.inputs
        found, wanted = found_and_wanted(objective, raw)
        shown, span, x = _shown_columns(inputs), sites.span, sites.x
        some = f", {len(shown)} of {len(inputs)} inputs" if len(shown) < len(inputs) else ""
        others = _compared(data)
        runs = [_Compared(0, data.run, found, wanted), *others] if others else []
        unit = _short(self.units.instead_of(objective.attenuation.unit))
        with panel.frame(f"EPSP peaks{some}", sites.label, ("Peak", unit)):
            panel.set_range(
                span, (0, rounded_top(1.08 * wanted, found, *(each.found for each in runs)))
            )
            if len(x) > _CROWDED:
                panel.key("target", self.theme.muted, "line")
                sites.join(panel, wanted[:, shown], self.theme.muted)
            else:
                panel.key("target", self.theme.text, "d")
                at = np.repeat(x, len(shown))
                panel.points(at, wanted[:, shown].ravel(), self.theme.text, "d", 10)
            key_runs(panel, [each[:2] for each in runs])
            for number, _, theirs, _ in runs:
                sites.join(panel, theirs[:, shown], self.theme.series(number), width=1.6)
            if not runs:
                self._draw_inputs(panel, found, inputs)
            for column, site in enumerate(inputs):
                panel.record(f"input {site}", x, found[:, column])
                panel.record(f"target, input {site}", x, wanted[:, column])
                for _, run, theirs, _ in others:
                    panel.record(f"{run_name(run)}: input {site}", x, theirs[:, column])
        with self.residuals(sites.label, unit):
            self.span_residuals(span, found - wanted, *(each.residual for each in others))
            for number, _, theirs, aim in runs:
                sites.join(self.strip, (theirs - aim)[:, shown], self.theme.series(number))
            if not runs:
                self._draw_inputs(self.strip, found - wanted, inputs)
            for column, site in enumerate(inputs):
                self.strip.record(f"input {site}", x, (found - wanted)[:, column])

    def _draw_wanted_decay(self, objective: Objective, fading: PathAttenuation) -> None:
        """Draws the target before anything is measured: without offset, and perhaps in per cent."""
        x, links = fading.distances, objective.attenuation.distances
        if fading.matches_paper_definition:
            x = links = curve_distances(fading)
        has_height = objective.term(Height) is not None
        wanted = (objective.height if has_height else 100) * np.exp(-links / objective.length)
        unit = self.units.voltage if has_height else Unit("%", 1.0)
        with self.panel.frame("EPSP peaks", (_DISTANCE, self.units.length), ("Peak", unit)):
            self.panel.set_range(span := (-0.2, x.max() + 0.2), (0, rounded_top(wanted)))
            if fading.matches_paper_definition:
                self.panel.line(x, wanted, self.theme.text, width=1.5, style="dash")
                length = length_key(objective.length, self.units)
                self.panel.key(f"wanted length constant {length}", self.theme.text, "dash")
            else:
                self.panel.points(x, wanted, self.theme.text, "d", 12)
                self.panel.key("target", self.theme.text, "d")
            self.panel.record("target", x, wanted)
        with self.residuals((_DISTANCE, self.units.length), unit):
            self.span_residuals(span)

    def _draw_decay(
        self, data: Moment, objective: Objective, fading: PathAttenuation, raw: Floats
    ) -> None:
        panel, theme = self.panel, self.theme
        found, wanted = (each[:, 0] for each in found_and_wanted(objective, raw))
        at, unit = fading.distances, _short(self.units.instead_of(fading.unit))
        others = _compared(data)
        span, target = (-0.2, at.max() + 0.2), "target"
        if fading.matches_paper_definition:
            target += f" {length_key(objective.length, self.units)}"
        with panel.frame("EPSP peaks", (_DISTANCE, self.units.length), ("Peak", unit)):
            length = draw_decay(panel, fading, raw[:, 0], theme.muted)
            key = f"length constant {length_key(length, self.units)}{fading.along}"
            panel.key(key, theme.muted, "line")
            if objective.amplitudes is not None or not fading.matches_paper_definition:
                panel.points(at, wanted, theme.text, "d", 12)
                panel.key(target, theme.text, "d")
                panel.record("target", at, wanted)
            else:
                x = curve_distances(fading)
                curve = objective.wanted_beside(raw, x)
                assert curve is not None
                panel.line(x, curve[:, 0], theme.text, width=1.5, style="dash")
                panel.key(target, theme.text, "dash")
                panel.record("target", x, curve[:, 0])
            draw_compartments(panel, fading, found)
            key_runs(panel, [each[:2] for each in others], "x")
            for number, run, theirs, _ in others:
                panel.points(at, theirs[:, 0], theme.series(number), "x", 9)
                panel.record(run_name(run), at, theirs[:, 0])
            panel.set_range(span, (0, rounded_top(found, wanted, *(each.found for each in others))))
        with self.residuals((_DISTANCE, self.units.length), unit):
            self.span_residuals(span, found - wanted, *(each.residual for each in others))
            draw_compartments(self.strip, fading, found - wanted)
            for number, _, theirs, aim in others:
                self.strip.points(at, (theirs - aim)[:, 0], theme.series(number), "x", 9)


def _shown_columns(inputs: tuple[int, ...]) -> list[int]:
    """A few of the inputs, spread along the neuron."""
    return list(range(0, len(inputs), max(1, len(inputs) // _SHOWN_INPUTS)))


def _short(unit: Unit) -> Unit:
    return unit._replace(name="%") if unit.name.startswith("%") else unit
