"""Fitness over the steps of a search, or of several."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.observe.objective import Objective
from dendrotune.report.convergence import estimated_errors, fitness_history, noise_floor
from dendrotune.results import Run
from dendrotune.search.base import planned_measurements
from dendrotune_desktop.plots.axes import LOG_FLOOR, Span
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.header import Mark
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.theme import GREEN, VERMILION, translucent
from dendrotune_desktop.wording.names import run_name, step_name

_POINTS, _KEYED_RUNS = 150, 5
_ERROR = "Error (%)"
"""Of the target, as on the card, which lets runs with unlike targets share an axis."""


class Moment(NamedTuple):
    """A run at one of its steps, and the runs that it is compared with."""

    run: Run
    step: int
    others: tuple[Run, ...] = ()
    close_up: bool = False
    """Whether the bars show only the span in which their values lie."""


def log_span(values: Sequence[Floats | float]) -> Span:
    """In half decades, so that the axis seldom moves during a run."""
    known = np.concatenate([np.ravel(each) for each in [*values, np.nan]])
    logs = np.log10(np.maximum(known[np.isfinite(known)], LOG_FLOOR))
    if not len(logs):
        return 0.01, 100
    return 10 ** (math.floor(2 * logs.min() - 0.1) / 2), 10 ** (math.ceil(2 * logs.max() + 0.1) / 2)


def thinned(history: Floats) -> Floats:
    """The medians of runs of steps, so that a frame costs the same however long the search is."""
    size = math.ceil(history.shape[1] / _POINTS)
    if size <= 1:
        return history
    whole = history.shape[1] // size * size
    medians = np.sort(history[:, :whole].reshape(len(history), -1, size))[:, :, size // 2]
    return np.hstack([history[:, :1], medians, history[:, -1:]])


def key_runs(panel: Panel, runs: Sequence[tuple[int, Run]], mark: Mark = "line") -> None:
    """Each in the colour of its number. Runs of one name are told apart by their time alone."""
    is_one_name = len({run.experiment.name for _, run in runs}) == 1 and len(runs) > 1
    for number, run in runs[:_KEYED_RUNS]:
        name = f"{run.started.astimezone():%H:%M:%S}" if is_one_name else run_name(run)
        panel.key(name, panel.theme.series(number), mark)


def draw_noise(panel: Panel, noise: float | None, x: Span) -> None:
    if noise:
        panel.line(x, (noise, noise), panel.theme.text, mark="dash")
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
        by_generation = all(step_name(each) == "Generation" for each in runs)
        histories = [fitness_history(each) for each in runs]
        shares = [100 / Objective(each.experiment).size for each in runs]
        for history, share in zip(histories, shares, strict=True):
            history[2:] *= share
        x_row, search = 0 if by_generation else 1, run.experiment.search
        end = search.generations if by_generation else planned_measurements(search)
        end = max(1, end * (run.status == "running"), *(h[x_row].max(initial=0) for h in histories))
        noise, errors = (noise_floor(run) or 0) * shares[0], estimated_errors(run) * shares[0]
        x_label = "Generation" if by_generation else "Measurements"
        with panel.frame("Fitness", x_label, _ERROR):
            span = log_span([noise or np.nan, errors, *(history[2:] for history in histories)])
            panel.set_range((-0.02 * end, 1.02 * end), span)
            if data.others:
                for number, (each, history) in enumerate(zip(runs, histories, strict=True)):
                    self._draw_compared(number, each, history, x_row)
                key_runs(panel, list(enumerate(runs)))
                panel.key("mean", theme.muted, "dots")
            elif not run.measurements:
                panel.points([0], errors[:1], GREEN)
                panel.key("estimated error", GREEN, "o")
                panel.record("estimated error", [0], errors[:1])
                panel.hint("The chip model alone\ngave this answer.")
            else:
                self._draw_alone(histories[0], x_row)
                if np.isfinite(errors).any():
                    panel.line(histories[0][x_row], errors, GREEN, width=1.8)
                    panel.key("estimated error", GREEN, "line")
                    panel.record("estimated error", histories[0][x_row], errors)
            draw_noise(panel, noise, (0, end))
            here = histories[0][:, data.step]
            if data.step < len(run.generations) - 1:
                panel.line((here[x_row],) * 2, span, theme.muted, mark="dots")
            panel.points([here[x_row]], [here[2]], theme.blue)

    def _draw_alone(self, history: Floats, x_row: int) -> None:
        panel, theme = self.panel, self.theme
        shown = history if self.for_print else thinned(history)
        x, (best, mean, low, high) = shown[x_row], shown[2:]
        panel.key("best" if (high > low).any() else "each measurement", theme.blue, "line")
        if (high > low).any():
            shade = translucent(VERMILION, 0.18)
            panel.band(x, low, high, shade)
            panel.line(x, mean, VERMILION, width=1.8)
            panel.key("mean", VERMILION, "line")
            panel.key("10–90 %", shade, "block")
        panel.line(x, best, theme.blue, width=1.8)
        names = ("best", "mean", "10th percentile", "90th percentile")
        for name, values in zip(names, history[2:], strict=True):
            panel.record(name, history[x_row], values)

    def _draw_compared(self, number: int, run: Run, history: Floats, x_row: int) -> None:
        panel, colour, shown = self.panel, self.theme.series(number), thinned(history)
        panel.line(shown[x_row], shown[3], colour, mark="dots")
        panel.line(shown[x_row], shown[2], colour, width=1.8)
        panel.record(f"{run_name(run)}: best", history[x_row], history[2])
        panel.record(f"{run_name(run)}: mean", history[x_row], history[3])
