"""The measured fading of the EPSP, against the target."""

import numpy as np

from dendrotune.arrays import Floats, from_table
from dendrotune.observe.goal import Attenuation
from dendrotune.observe.objective import Objective
from dendrotune.observe.paper_terms import Length
from dendrotune.observe.trace_terms import Traces
from dendrotune.report.responses import Responses, target_responses
from dendrotune.units import Units
from dendrotune_desktop.plots.axes import Measure
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.fitness import Moment
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.plots.ticks import round_step

DISTANCE = "Distance from the input"


def height_label(attenuation: Attenuation, units: Units) -> Measure:
    return "Amplitude", units.instead_of(attenuation.unit)


def length_key(length: float, units: Units, decimals: int = 3) -> str:
    name, factor = units.length
    return f"{length * factor:.4g} {name}" if name == "µm" else f"{length:.{decimals}f}"


def rounded_top(*heights: Floats | float) -> float:
    top = 1.04 * float(np.nanmax(np.concatenate([np.ravel(each) for each in (*heights, 1.0)])))
    step = round_step(top, 8)
    return float(np.ceil(top / step) * step)


def draw_decay(panel: Panel, attenuation: Attenuation, heights: Floats, colour: str) -> float:
    """Draws the exponential that fits the amplitudes, and returns its λ."""
    x, decay = np.linspace(0, attenuation.distances.max(), 60), attenuation.decay(heights[None])
    panel.line(x, decay.at(x)[0], colour, width=1.5)
    panel.record("fit", x, decay.at(x)[0])
    return float(decay.length[0])


def draw_compartments(panel: Panel, attenuation: Attenuation, heights: Floats) -> None:
    """A point for each compartment, in its colour."""
    for first in range(min(5, len(heights))):
        panel.points(attenuation.distances[first::5], heights[first::5], panel.theme.series(first))
    panel.record("amplitude", attenuation.distances, heights)


class AttenuationFigure(Figure[Moment]):
    name = "Attenuation"
    print_size = (440, 300)

    def build(self) -> None:
        self.panel = self.add_panel("whole")

    def draw(self, data: Moment | None) -> None:
        estimate = data.run.estimate_at(data.step) if data else None
        if data is None or estimate is None:
            with self.panel.frame(
                "Attenuation", (DISTANCE, self.units.length), ("Amplitude", self.units.voltage)
            ):
                self.panel.set_range((-0.2, 4.2), (0, 160))
                self.panel.hint("The best amplitudes will\nappear here, with the target.")
            return
        self.describe(data.run, data.step)
        objective, heights = Objective(data.run.experiment), from_table(estimate.amplitudes)
        if objective.term(Length) is None:
            self._draw_matrix(
                objective, objective.attenuation.comparable(heights, objective.inputs)
            )
        else:
            self._draw_decay(objective, heights)

    def _draw_matrix(self, objective: Objective, heights: Floats) -> None:
        panel, x = self.panel, np.arange(len(heights))
        wanted = (
            np.full_like(heights, np.nan) if objective.amplitudes is None else objective.amplitudes
        )
        if objective.term(Traces) and objective.attenuation.shape_only:
            wanted = target_responses(
                objective.experiment, Responses(objective.inputs, heights)
            ).peaks
        # Of many inputs, some are shown: the stride gives each a colour of its own.
        stride = max(1, len(objective.inputs) // 5)
        shown = list(range(0, len(objective.inputs), stride + (stride % 5 == 0)))
        crowded = len(x) > 16
        with panel.frame(
            "Attenuation", "Recorded compartment", height_label(objective.attenuation, self.units)
        ):
            panel.set_range((-0.3, len(x) - 0.7), (0, rounded_top(1.15 * wanted, heights)))
            panel.key(
                "target",
                self.theme.muted if crowded else self.theme.text,
                "line" if crowded else "d",
            )
            for column in shown:
                site = objective.inputs[column]
                panel.line(x, heights[:, column], self.theme.series(site), width=1.6)
                panel.key(
                    f"input {site}" if column == 0 else str(site), self.theme.series(site), "line"
                )
            if crowded:
                panel.lines(x, wanted[:, shown].T, self.theme.muted)
            else:
                panel.points(
                    np.repeat(x, len(shown)), wanted[:, shown].ravel(), self.theme.text, "d", 10
                )
            for column, site in enumerate(objective.inputs):
                panel.record(f"input {site}", x, heights[:, column])
                panel.record(f"target, input {site}", x, wanted[:, column])

    def _draw_decay(self, objective: Objective, raw: Floats) -> None:
        panel, theme, attenuation = self.panel, self.theme, objective.attenuation
        heights = attenuation.comparable(raw, objective.inputs)[:, 0]
        x = np.linspace(0, attenuation.distances.max(), 60)
        with panel.frame(
            "Attenuation", (DISTANCE, self.units.length), height_label(attenuation, self.units)
        ):
            length = draw_decay(panel, attenuation, raw[:, 0], theme.muted)
            panel.key(f"λ = {length_key(length, self.units)}", theme.muted, "line")
            if objective.amplitudes is not None:
                x, wanted = attenuation.distances, objective.amplitudes[:, 0]
                panel.points(x, wanted, theme.text, "d", 12)
                panel.key(f"target {length_key(objective.length, self.units)}", theme.text, "d")
            else:
                curve = objective.wanted_beside(raw, x)
                assert curve is not None
                wanted = curve[:, 0]
                panel.line(x, wanted, theme.text, width=1.5, mark="dash")
                panel.key(f"target {length_key(objective.length, self.units)}", theme.text, "dash")
            panel.record("target", x, wanted)
            draw_compartments(panel, attenuation, heights)
            panel.set_range((-0.2, x.max() + 0.2), (0, rounded_top(heights, wanted)))
