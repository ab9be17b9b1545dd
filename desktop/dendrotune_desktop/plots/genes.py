"""A bar for each DAC, in the order met along the neuron."""

import itertools
from functools import partial

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.kinds import LEAK
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree
from dendrotune_desktop.plots.figure import Figure, Rows
from dendrotune_desktop.plots.fitness import Moment
from dendrotune_desktop.plots.ticks import Ticks, round_step
from dendrotune_desktop.theme import translucent


def _dac_ticks(space: ParameterSpace, low: float, high: float, pixels: float) -> Ticks:
    """As much of each name as there is room for."""
    room, ticks = pixels / (high - low), []
    stride, leaks = max(1, round(round_step(12 / room, 1))), itertools.count()
    for place, each in enumerate(map(space.parameters.__getitem__, space.along)):
        if room >= 48:
            is_short = room < 78 and each.kind.is_of_links
            ticks.append((float(place), each.label.split()[1] if is_short else each.label))
        elif each.kind is LEAK and next(leaks) % stride == 0:
            ticks.append((float(place), str(each.site)))
    return ticks


class GenesFigure(Figure[Moment]):
    name = "DAC values"

    def build(self) -> None:
        self.panel = self.add_panel()
        self.panel.y.named_ticks = lambda low, high, pixels: [
            (value, str(value))
            for value in ((0, 256, 511, 767, 1022) if pixels > 80 else (0, 511, 1022))
        ]
        self.panel.view.setMouseEnabled(y=False)

    def draw(self, data: Moment | None) -> None:
        panel, theme = self.panel, self.theme
        space = data.run.experiment.neuron.space if data else ParameterSpace(Tree.chain(5))
        tree, panel.x.named_ticks = space.tree, partial(_dac_ticks, space)
        with panel.frame("DAC values", "Compartment" if tree.size > 6 else "", "DAC value"):
            panel.set_range((-0.6, len(space) - 0.4), (0, DAC_MAX))
            if data is None or (estimate := data.run.estimate_at(data.step)) is None:
                panel.hint("Each leak and coupling will converge here.")
                return
            run, generation, order = (
                data.run,
                data.run.generations[data.step],
                list(space.along),
            )
            self.source = run.backend.label
            x, values = np.arange(len(space)), np.array(estimate.settings)[order]
            crowded = tree.size > 16
            tone = np.array([5 if x.kind.is_of_links else x.site % 5 for x in space.parameters])[
                order
            ]
            for index in np.unique(tone).tolist():
                colour = (
                    translucent(theme.series(index), 0.9 if crowded else 0.62)
                    if index < 5
                    else theme.faint
                )
                at = x[tone == index]
                panel.boxes(at - 0.33, at + 0.33, 0, values[at], colour)
            panel.key("leak", translucent(theme.blue, 0.62), "block")
            panel.key("coupling", theme.faint, "block")

            low, high = np.array(generation.settings_spread)[:, order]
            name = "population, 10–90 %"
            if estimate.intervals:
                name, (low, high) = "90 % interval", np.array(estimate.intervals)[order].T
            if (high > low).any() or run.experiment.search.reads("population"):
                self._draw_spread(low, high, name, crowded)
            reference = run.experiment.reference_settings(run.backend.origin)
            if reference is not None:
                if crowded:
                    panel.lines(x[:, None] + [-0.5, 0.5], reference[order, None], theme.text)
                else:
                    panel.points(x + 0.2, reference[order], theme.text, "d", 10)
                panel.key("reference", theme.text, "line" if crowded else "d")
            for number, other in enumerate(data.others, start=1):
                if (
                    other.estimate
                    and other.experiment.neuron.space.names == space.names
                    and other.experiment.neuron.tree == tree
                ):
                    theirs = np.array(other.estimate.settings)[order]
                    panel.points(x - 0.2, theirs, theme.series(number), outline=theme.base)

    def _draw_spread(self, low: Floats, high: Floats, name: str, crowded: bool) -> None:
        panel, x, colour = self.panel, np.arange(len(low)), self.theme.text
        if crowded:
            panel.boxes(x - 0.5, x + 0.5, low, high, translucent(colour, 0.16))
            panel.key(name, translucent(colour, 0.16), "block")
        else:
            caps = np.array([-0.08, 0.08, 0, 0, -0.08, 0.08])
            ends = np.column_stack([low, low, low, high, high, high])
            panel.lines(x[:, None] + caps, ends, colour, width=1.4)
            panel.key(name, colour, "line")

    def rows(self) -> Rows:
        return _rows(self.data)


def _rows(data: Moment | None) -> Rows:
    yield (
        "dac",
        "value",
        "population_10",
        "population_90",
        "interval_5",
        "interval_95",
        "reference",
        "backend",
    )
    if data is None or (estimate := data.run.estimate_at(data.step)) is None:
        return
    generation = data.run.generations[data.step]
    space, label = data.run.experiment.neuron.space, data.run.backend.label
    reference = data.run.experiment.reference_settings(data.run.backend.origin)
    for dac in space.along:
        yield (
            space.names[dac],
            estimate.settings[dac],
            *(side[dac] for side in generation.settings_spread),
            *(estimate.intervals[dac] if estimate.intervals else (None, None)),
            None if reference is None else int(reference[dac]),
            label,
        )
