"""How searches progress: one run's fitness, many runs (Fig. 7 and 9), and a Pareto front."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from PySide6.QtCore import QPointF

from dendrotune.arrays import Floats
from dendrotune.backends.base import CHIP_SECONDS
from dendrotune.objectives.objective import Objective
from dendrotune.registry import STRATEGIES
from dendrotune.report.searches import (
    BEST,
    GENERATION,
    MEAN,
    MEASUREMENTS,
    by_strategy,
    error_measure,
    error_quartiles,
    estimated_errors,
    fitness_history,
    noise_floor,
    study_origin,
)
from dendrotune.results import Run, Study, StudyRun
from dendrotune.search.base import planned_measurements
from dendrotune.text import capitalised
from dendrotune_desktop.plots.axes import Span, Ticks, log_span, rounded_top
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.marks import Style
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.theme import GREEN, VERMILION, translucent
from dendrotune_desktop.wording import has_generations, run_name, start_time

_KEYED_RUNS = 5
_POINTS = 150
_ERROR = "Error (%)"
"""In per cent of the target, so that runs with different targets can share an axis."""
_CHIP_TIMES = {"2 s": 2, "10 s": 10, "1 min": 60, "10 min": 600, "1 h": 3600, "10 h": 36_000}
_PANELS = (
    ("Mean of the population", MEAN, "Press Start to repeat the search with several seeds."),
    ("Best of the population", BEST, "Each run will be one line."),
)
_MOST_LINES = 20
"""The most runs of one strategy that are drawn on the screen."""
_TICK_ROOM = 24
_REACH = 14
"""In pixels, how near to a member a click must be."""


class Moment(NamedTuple):
    """A run at one of its steps, and the runs that it is compared with."""

    run: Run
    step: int
    others: tuple[Run, ...] = ()

    @classmethod
    def at_end(cls, run: Run) -> Self:
        return cls(run, len(run.generations) - 1)


def key_runs(panel: Panel, runs: Sequence[tuple[int, Run]], style: Style = "line") -> None:
    """Adds numbered runs to the legend. Runs of one name are told apart by their time alone."""
    is_one_name = len({run.experiment.name for _, run in runs}) == 1 and len(runs) > 1
    for number, run in runs[:_KEYED_RUNS]:
        name = start_time(run) if is_one_name else run_name(run)
        panel.key(name, panel.theme.series(number), style)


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
    captions = ("The convergence of the search.",)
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
                panel.key("estimated", GREEN, "o")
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
            self.panel.key("estimated", GREEN, "line")
            self.panel.record("estimated error", x, errors)

    def _draw_alone(self, history: Floats, x_row: int) -> None:
        panel, theme = self.panel, self.theme
        shown = history if self.for_print else thinned(history)
        x, (best, mean, low, high) = shown[x_row], shown[BEST:]
        has_spread = (high > low).any()
        panel.key("best" if has_spread else "measured", theme.blue, "line")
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


class RepeatedRunsFigure(Figure[Study]):
    name = "Repeated runs"

    def build(self) -> None:
        self.add_panel("whole", "log")
        self.add_panel("whole", "log")

    def draw(self, data: Study | None) -> None:
        groups = by_strategy(data) if data else {}
        if data is None or not groups:
            for panel, (title, _, hint) in zip(self.panels, _PANELS, strict=True):
                with panel.frame(title, "Generation", "Fitness"):
                    panel.hint(hint)
            return
        self.describe(data)
        self.source, first = study_origin(data), data.runs[0].run
        x_row, x_label = progress_axis([each.run for each in data.runs])
        most = None if self.for_print else _MOST_LINES
        histories = {
            name: [(each, fitness_history(each.run)) for each in runs[:most]]
            for name, runs in groups.items()
        }
        everything = [history for group in histories.values() for _, history in group]
        end, noise = max(1, *(history[x_row, -1] for history in everything)), noise_floor(first)
        x = (0 if x_row == GENERATION else 0.9, end)
        unit = self.units.instead_of(Objective(first.experiment).unit)
        for panel, (title, row, _) in zip(self.panels, _PANELS, strict=True):
            panel.x.kind = "whole" if x_row == GENERATION else "log"
            with panel.frame(title, x_label, ("Fitness", unit)):
                panel.set_range(x, log_span([noise or np.nan, *(h[row] for h in everything)]))
                for name, group in histories.items():
                    _draw_runs(panel, name, group, x_row, row)
                    if len(groups) > 1:
                        panel.key(STRATEGIES[name].label, _colour(panel, name), "line")
                draw_noise(panel, noise, x)


def _colour(panel: Panel, strategy: str) -> str:
    return panel.theme.series(list(STRATEGIES).index(strategy))


def _draw_runs(
    panel: Panel, strategy: str, group: list[tuple[StudyRun, Floats]], x_row: int, y_row: int
) -> None:
    colour = translucent(_colour(panel, strategy), 0.75)
    for each, history in group:
        shown, run = thinned(history), each.run
        panel.line(shown[x_row], shown[y_row], colour)
        name = f"{strategy}, chip {run.backend.chip}, seed {run.experiment.search.seed}"
        panel.record(name, history[x_row], history[y_row])


def _chip_time_ticks(low: float, high: float, _pixels: float) -> Ticks:
    places = ((math.log10(seconds / CHIP_SECONDS), text) for text, seconds in _CHIP_TIMES.items())
    return [(place, text) for place, text in places if low <= place <= high]


class ErrorFigure(Figure[Study]):
    name = "Error against cost"
    print_size = (680, 380)

    def build(self) -> None:
        self.panel = self.add_panel("log", "log")
        top = self.panel.add_top_axis()
        top.named_ticks = _chip_time_ticks
        top.set_title(f"Chip time, at {CHIP_SECONDS} s a measurement")

    def draw(self, data: Study | None) -> None:
        panel, groups = self.panel, (by_strategy(data) if data else {})
        if data is None or not groups:
            with panel.frame("Median error", "Measurements", "Error"):
                panel.hint("Tick several strategies and press Start to compare them.")
            return
        self.describe(data)
        self.source, label = study_origin(data), error_measure(data, self.units)
        curves = {name: error_quartiles(runs) for name, runs in groups.items()}
        with panel.frame("Median and quartiles", "Measurements", label):
            spent = np.concatenate([counts for counts, _ in curves.values()])
            panel.set_range(
                (0.8 * spent.min(), 1.25 * spent.max()), log_span([q for _, q in curves.values()])
            )
            for name, (counts, (low, median, high)) in curves.items():
                colour = _colour(panel, name)
                panel.band(counts, low, high, translucent(colour, 0.16))
                panel.line(counts, median, colour, width=2)
                panel.points(counts[-1:], median[-1:], colour)
                panel.key(STRATEGIES[name].label, colour, "line")
                for part, values in (("25 %", low), ("median", median), ("75 %", high)):
                    panel.record(f"{name}, {part}", counts, values)


def has_trade_offs(run: Run | None) -> bool:
    return run is not None and bool(run.front) and len(run.front[0].errors) > 1


def _places(run: Run) -> tuple[Floats, Floats]:
    """Where the members are drawn, each as (member, point)."""
    errors = np.array([list(each.errors.values()) for each in run.front])
    if errors.shape[1] == 2:
        return errors[:, :1], errors[:, 1:]
    return np.broadcast_to(np.arange(errors.shape[1]), errors.shape).astype(float), errors


def _common_word(names: list[str]) -> str:
    """The word that all names begin with, such as "input", or else an empty text."""
    firsts = {name.partition(" ")[0] for name in names}
    return firsts.pop() if len(firsts) == 1 else ""


def _group_ticks(names: list[str], low: float, high: float, pixels: float) -> Ticks:
    every, common = math.ceil(_TICK_ROOM * (high - low) / max(pixels, 1)), _common_word(names)
    short = (name.removeprefix(common).removeprefix("spike").strip() for name in names)
    ticks = [(float(at), name) for at, name in enumerate(short)]
    return [tick for tick in ticks[::every] if low <= tick[0] <= high]


class FrontFigure(Figure[Run]):
    name = "Pareto front"
    print_size = (440, 300)

    def build(self) -> None:
        self.panel = self.add_panel()

    def draw(self, data: Run | None) -> None:
        panel, blue = self.panel, self.theme.blue
        if data is None or not has_trade_offs(data):
            with panel.frame(self.name, "", ""):
                panel.hint("NSGA-II's front appears here.")
            return
        self.describe(data)
        names, (x, y) = list(data.front[0].errors), _places(data)
        is_pair = len(names) == 2
        if is_pair:
            labels = [f"{capitalised(name)} (%)" for name in names]
            right = rounded_top(x)
            across = -0.04 * right, right
        else:
            labels = [_common_word(names).capitalize() or "Group", "Error (%)"]
            across = -0.3, len(names) - 0.7
        with panel.frame(self.name, labels[0], labels[1]):
            top = rounded_top(y)
            panel.set_range(across, (-0.04 * top, top))
            panel.x.named_ticks = None if is_pair else partial(_group_ticks, names)
            if is_pair:
                panel.line(x.ravel(), y.ravel(), translucent(blue, 0.4))
                panel.record("front", x.ravel(), y.ravel())
            else:
                panel.lines(x, y, translucent(blue, 0.3))
                for number, row in enumerate(zip(x, y, strict=True)):
                    panel.record(f"member {number}", *row)
            panel.points(x, y, blue, size=6 if is_pair else 4)
            if (chosen := data.chosen) is not None:
                panel.line(x[chosen], y[chosen], VERMILION, width=1.8)
                panel.points(x[chosen], y[chosen], VERMILION, size=10 if is_pair else 7)
                panel.key(f"member {chosen}", VERMILION, "o")
                panel.record("chosen", x[chosen], y[chosen])

    def member_at(self, position: QPointF) -> int | None:
        """The number of the member that is drawn nearest to a place in the scene, within reach."""
        view = self.panel.view
        if not (self.data and self.data.front and view.sceneBoundingRect().contains(position)):
            return None
        (x, y), at = _places(self.data), view.mapSceneToView(position)
        width, height = view.viewPixelSize()
        gaps = np.hypot((x - at.x()) / width, (y - at.y()) / height).min(axis=1)
        return int(gaps.argmin()) if gaps.min() <= _REACH else None
