"""Many runs together: their fitness (Fig. 7 and 9), and their error for the chip time spent."""

import math

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import CHIP_SECONDS
from dendrotune.objectives.objective import Objective
from dendrotune.registry import STRATEGIES
from dendrotune.report.searches import (
    BEST,
    GENERATION,
    MEAN,
    by_strategy,
    error_measure,
    error_quartiles,
    fitness_history,
    noise_floor,
    study_origin,
)
from dendrotune.results import Study, StudyRun
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.fitness import draw_noise, progress_axis, thinned
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.spans import Ticks, log_span
from dendrotune_desktop.theme import translucent

_CHIP_TIMES = {"2 s": 2, "10 s": 10, "1 min": 60, "10 min": 600, "1 h": 3600, "10 h": 36_000}
_PANELS = (
    ("Mean of the population", MEAN, "Press Start to repeat the search with several seeds."),
    ("Best of the population", BEST, "Each run will be one line."),
)
_MOST_LINES = 20
"""For each strategy, on the screen."""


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
        top.set_label(f"Chip time, at {CHIP_SECONDS} s a measurement")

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
