"""A Pareto front: two groups of features against each other, or a line across several."""

import math
from functools import partial

import numpy as np
from PySide6.QtCore import QPointF

from dendrotune.arrays import Floats
from dendrotune.results import Run
from dendrotune.text import capitalised
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.spans import Ticks, rounded_top
from dendrotune_desktop.theme import VERMILION, translucent

_TICK_ROOM = 24
_REACH = 14
"""In pixels, how near to a member a click must be."""


def has_trade_offs(run: Run | None) -> bool:
    return run is not None and bool(run.front) and len(run.front[0].errors) > 1


def _places(run: Run) -> tuple[Floats, Floats]:
    """Where the members are drawn, each as (member, point)."""
    errors = np.array([list(each.errors.values()) for each in run.front])
    if errors.shape[1] == 2:
        return errors[:, :1], errors[:, 1:]
    return np.broadcast_to(np.arange(errors.shape[1]), errors.shape).astype(float), errors


def _common_word(names: list[str]) -> str:
    """Such as "input", if all the names begin with it."""
    firsts = {name.partition(" ")[0] for name in names}
    return firsts.pop() if len(firsts) == 1 else ""


def _group_ticks(names: list[str], low: float, high: float, pixels: float) -> Ticks:
    every, common = math.ceil(_TICK_ROOM * (high - low) / max(pixels, 1)), _common_word(names)
    ticks = [(float(at), name.removeprefix(common).strip()) for at, name in enumerate(names)]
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
