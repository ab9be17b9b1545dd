"""A neuron that fires: its answer to a barrage, to steps of current, and to a dendrite's trials."""

import math
from functools import partial
from operator import attrgetter

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.report.spikes import Activity, Spiking, Step, TrialCurve
from dendrotune_desktop.plots.axes import Ticks, round_step, rounded_top
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.marks import Colour
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.wording import hardware_text

_STRETCH_MS = 800.0
_MOST_REPEATS, _MOST_STEP_REPEATS = 8, 3
_RASTER_SHARE = 0.36
"""The raster's height, as a share of the voltage's."""
_TICK_PIXELS = 14
_TRIALS = (
    ("Single input", "Input (pA)"),
    ("Coincidence window", "Delay of the second input (ms)"),
    ("Veto", "Inhibition (pA)"),
)
_WAITING = "The spikes appear here once there is a model."


class _SpikingFigure(Figure[Spiking]):
    """Draws in the cell's units, whichever the rest of the window uses."""

    def build(self) -> None:
        """The last step of every subclass's."""

    def draw(self, data: Spiking | None) -> None:
        if data:
            self.source = data.run.backend.label if data.run.backend.name else ""
            self._remarks = [hardware_text(data.run)]

    def _draw_barrage(self, panel: Panel, data: Spiking | None) -> None:
        unseen, title = "Unseen barrage", "Barrage"
        if data and data.trial_curves:
            unseen, title = "Unseen trials", "Voltage of the dendrite"
        title = unseen if data and data.is_unseen else title
        with panel.frame(title, "Time (ms)", "Voltage (mV)"):
            if data is None:
                panel.hint(_WAITING)
                return
            model, chip, colour = data.model, data.chip, self.theme.series(data.site)
            end = float(model.times_ms[-1])
            if data.trial_curves and len(model.trains_ms[0]):
                end = min(end, model.trains_ms[0][-1] + _STRETCH_MS / 8)
            start = max(0, end - _STRETCH_MS)
            shown = np.concatenate([x.voltage_mv[x.times_ms >= start] for x in (model, chip) if x])
            low, high = float(np.nanmin(shown)) - 3, float(np.nanmax(shown)) + 1
            raster = _RASTER_SHARE * (high - low)
            panel.set_range((start, end), (low, high + 1.05 * raster))
            panel.y.named_ticks = partial(_round_ticks, 1.4 * _TICK_PIXELS, high)
            repeats = chip.trains_ms[:_MOST_REPEATS] if chip else ()
            edges = high + raster * np.linspace(0.35, 1, len(repeats) + 1)
            self._draw_voltage(panel, "model", model, self.theme.disabled, 1.6)
            _draw_train(panel, model.trains_ms[0], high, high + 0.3 * raster, self.theme.text)
            panel.key("model", self.theme.disabled, "line")
            if chip:
                self._draw_voltage(panel, "chip", chip, colour, 1.0)
                count = f", {len(repeats)} repeats" if len(repeats) > 1 else ""
                panel.key(f"chip{count}", colour, "line")
            for place, train in enumerate(repeats):
                _draw_train(panel, train, edges[place], edges[place + 1], colour)

    def _draw_voltage(
        self, panel: Panel, name: str, activity: Activity, colour: Colour, width: float
    ) -> None:
        panel.line(activity.times_ms, activity.voltage_mv, colour, width=width)
        panel.record(name, activity.times_ms, activity.voltage_mv)
        for number, train in enumerate(activity.trains_ms, start=1):
            panel.record(f"spikes of the {name}, repeat {number}", train, train * np.nan)

    def _draw_trains(self, panel: Panel, data: Spiking | None) -> None:
        """Gives each step a row, with the chip's repeats over the wanted train."""
        with panel.frame("Steps of current", "Time in the step (ms)", "Current (pA)"):
            if data is None:
                panel.hint(_WAITING)
                return
            colour, length = self.theme.series(data.step_site), data.run.experiment.target.step_ms
            steps = _worth_a_row(data.steps)
            panel.set_range((-0.01 * length, 1.01 * length), (-0.55, len(steps) - 0.45))
            panel.y.named_ticks = partial(_current_ticks, steps)
            rows = np.arange(1, len(steps), 2)
            panel.boxes(-length, 2 * length, rows - 0.5, rows + 0.5, self.theme.window)
            for row, step in enumerate(steps):
                if (wanted := step.wanted_ms) is not None:
                    _draw_train(panel, wanted, row - 0.42, row - 0.02, self.theme.text)
                    panel.record(_whose(data), wanted, np.full(len(wanted), step.pa))
                repeats = step.found_ms[: _MOST_STEP_REPEATS if len(steps) < 7 else 1]
                edges = row + np.linspace(0.02, 0.42, len(repeats) + 1)
                for place, train in enumerate(repeats):
                    _draw_train(panel, train, edges[place], edges[place + 1], colour)
                for number, train in enumerate(step.found_ms, start=1):
                    panel.record(f"chip, repeat {number}", train, np.full(len(train), step.pa))
            if any(step.wanted_ms is not None for step in steps):
                panel.key(_whose(data), self.theme.text, "line")
            elif not any(step.found_ms for step in steps):
                panel.hint("Your table has no spike times.\nThe chip's will appear here.")
            if any(step.found_ms for step in steps):
                panel.key("chip", colour, "line")

    def _draw_curves(self, panel: Panel, data: Spiking | None) -> None:
        with panel.frame("f-I curve", "Current (pA)", "Rate (Hz)"):
            if data is None:
                panel.hint("It appears here once there is a model.")
                return
            theme, per_spike = self.theme, 1000 / data.run.experiment.target.step_ms
            currents = np.array([step.pa for step in data.steps])
            wanted = per_spike * np.array([step.wanted_count for step in data.steps])
            found = per_spike * np.array([step.found_count for step in data.steps])
            fine, model = data.model_curve[0], per_spike * data.model_curve[1]
            top = rounded_top(wanted, found, model, np.ones(1))
            panel.set_range((min(0, currents[0]), max(fine[-1], 1)), (-0.04 * top, top))
            panel.line(fine, model, theme.disabled, width=1.4)
            panel.key("model", theme.disabled, "line")
            panel.record("model", fine, model)
            if data.has_own_data:
                is_out = np.array([step.is_held_out for step in data.steps])
                panel.points(currents[~is_out], wanted[~is_out], theme.text, size=6)
                panel.key(_whose(data), theme.text, "o")
                panel.record(_whose(data), currents, wanted)
                if is_out.any():
                    panel.points(currents[is_out], wanted[is_out], theme.text, "d", 9)
                    panel.key("not fitted", theme.text, "d")
            if (is_played := np.isfinite(found)).any():
                colour, at = theme.series(data.step_site), (currents[is_played], found[is_played])
                if data.has_own_data:
                    panel.line(*at, colour)
                panel.points(*at, colour, "x", 9)
                panel.key("chip", colour, "x")
                panel.record("chip", *at)


class StepsFigure(_SpikingFigure):
    name = "Steps of current"

    def build(self) -> None:
        self.trains, self.curves = self.add_panel(stretch=3), self.add_panel(stretch=2)
        super().build()

    def draw(self, data: Spiking | None) -> None:
        super().draw(data)
        self._draw_trains(self.trains, data)
        self._draw_curves(self.curves, data)


class _UnderTheVoltage(_SpikingFigure):
    """Adds the voltage above another figure's plots, for a picture of the whole result."""

    print_size = (680, 540)

    def build(self) -> None:
        self.barrage = self.add_panel_above()
        self.barrage.view.setMouseEnabled(y=False)

    def draw(self, data: Spiking | None) -> None:
        super().draw(data)
        self._draw_barrage(self.barrage, data)


class TrialsFigure(_SpikingFigure):
    """An active dendrite's input-output curves."""

    name = "Curves of the dendrite"

    def build(self) -> None:
        self.curves = [self.add_panel() for _ in _TRIALS]
        super().build()

    def draw(self, data: Spiking | None) -> None:
        super().draw(data)
        for place, (panel, (title, label)) in enumerate(zip(self.curves, _TRIALS, strict=True)):
            with panel.frame(title, label, "Spikes in a trial"):
                if data and data.trial_curves:
                    self._draw_curve(panel, data, data.trial_curves[place])
                else:
                    panel.hint(_WAITING)

    def _draw_curve(self, panel: Panel, data: Spiking, curve: TrialCurve) -> None:
        experiment, (model, chip) = data.run.experiment, curve
        has_keys = panel is self.curves[-1]
        shown = {data.site: attrgetter("plateaus")}
        if experiment.assays[0].soma is not None:
            shown = {0: attrgetter("somatic_spikes")} | shown
        every = (x for each in data.trial_curves for x in each if x)
        top = max(max(counts(x), default=1) for x in every for counts in shown.values())
        panel.set_range((model.values[0], model.values[-1]), (-0.06 * top, 1.1 * max(top, 1)))
        panel.x.named_ticks = partial(_round_ticks, 3 * _TICK_PIXELS, math.inf)
        for site, counts in shown.items():
            name, colour = experiment.neuron.name_of(site), self.theme.series(site)
            panel.line(model.values, counts(model), colour, width=1.2)
            panel.record(f"{name}, model", model.values, counts(model))
            if has_keys:
                panel.key(name, colour, "line")
            if chip:
                panel.points(chip.values, counts(chip), colour, "x", 8)
                panel.record(f"{name}, chip", chip.values, counts(chip))
        if chip and has_keys:
            panel.key("chip", self.theme.text, "x")


class FiringFigure(StepsFigure, _UnderTheVoltage):
    name = "Firing"
    captions = (
        "The voltage for a random synaptic input. Above it are the model's spikes, and then the "
        "chip's in each repeat.",
        "The spikes during steps of current, with the chip's above the wanted ones.",
        "The rate during those steps.",
    )


class DendriteFigure(TrialsFigure, _UnderTheVoltage):
    name = "Dendrite"
    captions = (
        "The dendrite's voltage in random trials, under the times of its spikes.",
        "The spikes for one input. Lines are the model's, and crosses are the chip's.",
        "The same for a pair of inputs.",
        "The same with inhibition.",
    )


def whole_figure(data: Spiking) -> type[Figure[Spiking]]:
    return DendriteFigure if data.trial_curves else FiringFigure


def _whose(data: Spiking) -> str:
    return "recorded" if data.has_own_data else "model"


def _worth_a_row(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """The steps from the last one on at which nothing fires yet."""
    fires = (k for k, step in enumerate(steps) if step.wanted_count or step.found_count > 0)
    return steps[max(0, next(fires, 0) - 1) :]


def _draw_train(panel: Panel, times: Floats, bottom: float, top: float, colour: Colour) -> None:
    if len(times):
        panel.lines(times[:, None], [[bottom, top]], colour, width=1.5)


def _round_ticks(apart: float, highest: float, low: float, high: float, pixels: float) -> Ticks:
    """They are at least so many pixels apart, and stop at the highest value."""
    step = round_step(apart * (high - low) / max(pixels, 1), 1)
    values = step * np.arange(math.ceil(low / step), math.floor(min(high, highest) / step) + 1)
    return [(value, f"{value:g}".replace("-", "−")) for value in values.tolist()]


def _current_ticks(steps: tuple[Step, ...], low: float, high: float, pixels: float) -> Ticks:
    every = math.ceil(_TICK_PIXELS * (high - low) / max(pixels, 1))
    return [(float(row), f"{step.pa:.4g}") for row, step in enumerate(steps)][::every]
