"""The step of a run that the figures of a search show, and the legend of compared runs."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from dendrotune.results import Run
from dendrotune_desktop.plots.marks import Style
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.wording import run_name, start_time

_KEYED_RUNS = 5


class Moment(NamedTuple):
    """A run at one of its steps, and the runs that it is compared with."""

    run: Run
    step: int
    others: tuple[Run, ...] = ()
    close_up: bool = False
    """Whether the bars show only the span in which their values lie."""

    @classmethod
    def at_end(cls, run: Run) -> Self:
        return cls(run, len(run.generations) - 1)


def key_runs(panel: Panel, runs: Sequence[tuple[int, Run]], style: Style = "line") -> None:
    """Adds numbered runs to the legend. Runs of one name are told apart by their time alone."""
    is_one_name = len({run.experiment.name for _, run in runs}) == 1 and len(runs) > 1
    for number, run in runs[:_KEYED_RUNS]:
        name = start_time(run) if is_one_name else run_name(run)
        panel.key(name, panel.theme.series(number), style)
