"""Fitness over the steps of a search, or of several."""

import math
from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.objectives.objective import Objective
from dendrotune.report.searches import (
    BEST,
    GENERATION,
    MEAN,
    MEASUREMENTS,
    estimated_errors,
    fitness_history,
    noise_floor,
)
from dendrotune.results import Run
from dendrotune.search.base import planned_measurements
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.moment import Moment, key_runs
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.spans import Span, log_span
from dendrotune_desktop.theme import GREEN, VERMILION, translucent
from dendrotune_desktop.wording import has_generations, run_name

_POINTS = 150
_ERROR = "Error (%)"
"""Of the target, as on the card, which lets runs with unlike targets share an axis."""


def thinned(history: Floats) -> Floats:
    """The medians of blocks of steps, so that a frame costs the same however long the search is."""
    size = math.ceil(history.shape[1] / _POINTS)
    if size <= 1:
        return history
    whole = history.shape[1] // size * size
    medians = np.sort(history[:, :whole].reshape(len(history), -1, size))[:, :, size // 2]
    return np.hstack([history[:, :1], medians, history[:, -1:]])


def progress_axis(runs: Sequence[Run]) -> tuple[int, str]:
    """The row of the histories that these runs can be plotted against, and its label."""
    if all(map(has_generations, runs)):
        return GENERATION, "Generation"
    return MEASUREMENTS, "Measurements"


def _planned_end(run: Run, x_row: int) -> int:
    """How far the axis reaches ahead of a search that still goes on."""
    if run.status != "running":
        return 0
    search = run.experiment.search
    return search.generations if x_row == GENERATION else planned_measurements(search)


def draw_noise(panel: Panel, noise: float | None, x: Span) -> None:
    if noise:
        panel.line(x, (noise, noise), panel.theme.text, style="dash")
        panel.key("noise", panel.theme.text, "dash")
        panel.record("noise", x, (noise, noise))


class FitnessFigure(Figure[Moment]):
    name = "Fitness"
    print_size = (440, 300)

    def build(self) -> None:
        self.panel = self.add_panel("whole", "log")

    def draw(self, data: Moment | None) -> None:
        panel, theme = self.panel, self.theme
        if data is None or not data.run.generations:
            with panel.frame("Fitness", "Generation", _ERROR):
                panel.set_range((0, 30), (0.01, 100))
                panel.hint("The error falls here\nas the search goes on.")
            return
        run, runs = data.run, (data.run, *data.others)
        self.describe(run)
        self.source = "; ".join(dict.fromkeys(each.backend.label for each in runs))
        x_row, x_label = progress_axis(runs)
        histories = [fitness_history(each) for each in runs]
        objectives = [Objective(each.experiment) for each in runs]
        for history, objective in zip(histories, objectives, strict=True):
            history[BEST:] = objective.in_percent(history[BEST:])
        noise = objectives[0].in_percent(noise_floor(run) or 0.0)
        errors = objectives[0].in_percent(estimated_errors(run))
        end = max(1, _planned_end(run, x_row), *(h[x_row].max(initial=0) for h in histories))
        with panel.frame("Fitness", x_label, _ERROR):
            span = log_span([noise or np.nan, errors, *(history[BEST:] for history in histories)])
            panel.set_range((-0.02 * end, 1.02 * end), span)
            if data.others:
                for number, (each, history) in enumerate(zip(runs, histories, strict=True)):
                    self._draw_compared(number, each, history, x_row)
                key_runs(panel, list(enumerate(runs)))
                panel.key("mean", theme.muted, "dots")
            elif run.measurements:
                self._draw_alone(histories[0], x_row)
                self._draw_estimated(histories[0][x_row], errors)
            else:
                panel.points([0], errors[:1], GREEN)
                panel.key("estimated error", GREEN, "o")
                panel.record("estimated error", [0], errors[:1])
                panel.hint("The chip model alone\ngave this answer.")
            draw_noise(panel, noise, (0, end))
            here = histories[0][:, data.step]
            if not run.is_last_step(data.step):
                panel.line((here[x_row],) * 2, span, theme.muted, style="dots")
            panel.points([here[x_row]], [here[BEST]], theme.blue)

    def _draw_estimated(self, x: Floats, errors: Floats) -> None:
        if np.isfinite(errors).any():
            self.panel.line(x, errors, GREEN, width=1.8)
            self.panel.key("estimated error", GREEN, "line")
            self.panel.record("estimated error", x, errors)

    def _draw_alone(self, history: Floats, x_row: int) -> None:
        panel, theme = self.panel, self.theme
        shown = history if self.for_print else thinned(history)
        x, (best, mean, low, high) = shown[x_row], shown[BEST:]
        has_spread = (high > low).any()
        panel.key("best" if has_spread else "each measurement", theme.blue, "line")
        if has_spread:
            shade = translucent(VERMILION, 0.18)
            panel.band(x, low, high, shade)
            panel.line(x, mean, VERMILION, width=1.8)
            panel.key("mean", VERMILION, "line")
            panel.key("10–90 %", shade, "block")
        panel.line(x, best, theme.blue, width=1.8)
        names = ("best", "mean", "10th percentile", "90th percentile")
        for name, values in zip(names, history[BEST:], strict=True):
            panel.record(name, history[x_row], values)

    def _draw_compared(self, number: int, run: Run, history: Floats, x_row: int) -> None:
        panel, colour, shown = self.panel, self.theme.series(number), thinned(history)
        panel.line(shown[x_row], shown[MEAN], colour, style="dots")
        panel.line(shown[x_row], shown[BEST], colour, width=1.8)
        panel.record(f"{run_name(run)}: best", history[x_row], history[BEST])
        panel.record(f"{run_name(run)}: mean", history[x_row], history[MEAN])
