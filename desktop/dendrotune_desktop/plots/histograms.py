"""Trial-to-trial variation (Fig. 3), and solutions against their target (Fig. 10)."""

import numpy as np
from PySide6.QtCore import QRectF

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.observe.outliers import outliers
from dendrotune.report.attenuation import PathAttenuation, SampleComparison, compare
from dendrotune.results import Samples
from dendrotune.storage.export import sample_rows
from dendrotune.units import Unit
from dendrotune_desktop.plots.axes import linear_ticks, unit_name
from dendrotune_desktop.plots.figure import Figure, Rows
from dendrotune_desktop.plots.panel import ColourBar, Panel
from dendrotune_desktop.theme import VERMILION, translucent
from dendrotune_desktop.wording import INPUT_EPSP, LENGTH_CONSTANT, plus_minus

_FIRST_HINT = "Press Measure to see how much one setting varies from measurement to measurement."
_SECOND_HINT = "Single spikes are compared with their average."
_MOST_HISTOGRAMS = 8
"""The most compartments that get histograms. A larger neuron gets a map of the differences."""


def _edges(values: Floats, bins: int) -> Floats:
    low, high = float(values.min()), float(values.max())
    margin = max(0.04 * (high - low), 0.002 * abs(high), 1e-6)
    return np.linspace(low - margin, high + margin, bins + 1)


def _counts(values: Floats, edges: Floats) -> Ints:
    """A histogram. For so few values this is several times quicker than np.histogram."""
    return np.diff(np.searchsorted(np.sort(values), edges))


def _without_outliers(values: Floats) -> Floats:
    known = values[np.isfinite(values)]
    return known[~outliers(known)]


class _SampleFigure(Figure[Samples]):
    def rows(self) -> Rows:
        return sample_rows(self.data) if self.data else super().rows()


class VariationFigure(_SampleFigure):
    name = "Variation"

    def build(self) -> None:
        for _ in range(2):
            self.add_panel(y="whole")

    def draw(self, data: Samples | None) -> None:
        samples = data.samples if data else ()
        site = data.experiment.neuron.input_site if data else 0
        if data:
            self.describe(data)
            self.name_inputs(data)
        lengths = {sample.label: sample.lengths for sample in samples}
        heights = {s.label: s.amplitudes[:, site, s.inputs.index(site)] for s in samples}
        fading = PathAttenuation(data.experiment if data else Experiment())
        unit = fading.shown_in(self.units).length
        self._draw(self.panels[0], LENGTH_CONSTANT, unit, lengths, _FIRST_HINT, fading.along)
        self._draw(self.panels[1], INPUT_EPSP, self.units.voltage, heights, _SECOND_HINT)

    def _draw(
        self,
        panel: Panel,
        title: str,
        unit: Unit,
        groups: dict[str, Floats],
        hint: str,
        where: str = "",
    ) -> None:
        groups = {
            name: _without_outliers(values)
            for name, values in groups.items()
            if np.isfinite(values).any()
        }
        with panel.frame(title + where, (title, unit), "Measurements"):
            if not groups:
                panel.hint(hint)
                return
            edges, top = _edges(np.concatenate(list(groups.values())), 45), 1
            for number, (name, values) in enumerate(groups.items()):
                counts = _counts(values, edges)
                colour = translucent(self.theme.series(number), 0.65)
                panel.boxes(edges[:-1], edges[1:], 0, counts, colour)
                shown = values * unit.factor
                sd = float(shown.std(ddof=1)) if len(shown) > 1 else None
                panel.key(f"{name}: {plus_minus(shown.mean(), sd, 4)}", colour, "block")
                top = max(top, counts.max())
            panel.set_range((edges[0], edges[-1]), (0, 1.05 * top))


class ValidationFigure(_SampleFigure):
    """A histogram of each peak, for the solutions and for their target.

    All share one view, since a plot for each would take too long to draw.
    """

    name = "Validation"
    print_size = (680, 560)

    def build(self) -> None:
        self.panel = self.add_panel()
        self.panel.view.invertY()
        self.bar = ColourBar(self.panel, "CET-D1")

    def draw(self, data: Samples | None) -> None:
        panel, n = self.panel, data.experiment.neuron.compartments if data else 5
        for axis in (panel.x, panel.y):
            axis.kind = "whole"
            axis.named_ticks = lambda low, high, pixels: linear_ticks(low, high, pixels / 24, True)
        fires = data is not None and data.experiment.target.aim.fires
        comparison = compare(data) if data and not fires else None
        if data:
            self.describe(data)
            self.name_inputs(data)
        shown_in = self.units.instead_of(comparison.unit if comparison else "ADC steps")
        unit, factor = unit_name(shown_in), shown_in.factor
        self.bar.set_visible(comparison is not None and n > _MOST_HISTOGRAMS)
        panel.set_square(comparison is not None and n > _MOST_HISTOGRAMS)
        with panel.frame(f"EPSP peaks ({unit})", "Input compartment", "Recorded compartment"):
            panel.set_range((-0.5, n - 0.5), (-0.5, n - 0.5))
            if data is None or comparison is None:
                ready = "Press Measure to check a search's solution."
                panel.hint("A neuron that fires has no peaks to compare." if fires else ready)
                return
            if n <= _MOST_HISTOGRAMS:
                self._draw_histograms(comparison, n, factor)
            elif np.isfinite(comparison.difference).any():
                reach = max(float(np.nanmax(np.abs(comparison.difference))), 1e-3)
                area = QRectF(-0.5, -0.5, n, n)
                self.bar.set((-reach * factor, reach * factor), f"Solutions − target ({unit})")
                panel.add(self.bar.image(factor * comparison.difference.T, area))
            else:
                panel.hint("This target has no peaks to compare with.")

    def _draw_histograms(self, comparison: SampleComparison, n: int, factor: float) -> None:
        panel, theme, bins = self.panel, self.theme, 22
        across = np.repeat(np.linspace(-0.45, 0.45, bins + 1), 2)
        outlines: list[list[tuple[Floats, Floats]]] = [[], []]
        reach = 3 * np.nan_to_num(comparison.sd)
        for i, j in np.ndindex(n, n):
            found, wanted = comparison.solutions[:, i, j], comparison.mean[i, j]
            trials = found[:0] if comparison.trials is None else comparison.trials[:, i, j]
            known = np.concatenate([found, trials, [wanted - reach[i, j], wanted + reach[i, j]]])
            if not np.isfinite(found).any():
                continue
            edges = _edges(known[np.isfinite(known)], bins)
            target = _counts(trials, edges) / max(1, len(trials))
            if not len(trials) and np.isfinite(wanted):
                target = comparison.target_shares(i, j, edges)
            shares = [target, _counts(found, edges) / len(found)]
            scale = 0.62 / max(share.max() for share in shares)
            for outline, share in zip(outlines, shares, strict=True):
                heights = np.concatenate([[0], share.repeat(2), [0]])
                outline.append((j + across, i + 0.45 - scale * heights))
            if self.for_print or panel.view.width() / n > 75:
                ends = (f"{x:.0f}" if factor == 1 else f"{x * factor:.3g}" for x in edges[[0, -1]])
                panel.text(j - 0.45, i - 0.47, " to ".join(ends), theme.muted, (0, 0))
        for outline, name, colour in zip(
            outlines, ("target", "solutions"), (theme.blue, VERMILION), strict=True
        ):
            x, y = np.swapaxes(outline, 0, 1)
            panel.shapes(x, y, translucent(colour, 0.62))
            if np.ptp(y, axis=1).any():
                panel.key(name, translucent(colour, 0.62), "block")
        borders = np.arange(0.5, n - 1)[:, None]
        panel.lines(borders, [-0.5, n - 0.5], theme.faint, hairline=True)
        panel.lines([-0.5, n - 0.5], borders, theme.faint, hairline=True)


def samples_figure(result: Samples) -> type[Figure[Samples]]:
    """The figure that suits these repeats."""
    return ValidationFigure if result.validates else VariationFigure
