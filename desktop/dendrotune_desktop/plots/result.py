"""What the user brought, and the plate that shows a whole result in print."""

from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QPointF

from dendrotune.report.responses import (
    compared_sites,
    comparison,
    recorded_response,
    response_to_recorded_pulses,
    shown_input,
)
from dendrotune.report.spikes import spiking_of
from dendrotune.results import Run
from dendrotune_desktop.plots.attenuation import AttenuationFigure
from dendrotune_desktop.plots.axes import round_step
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.firing import whole_figure
from dendrotune_desktop.plots.panel import Header, Panel
from dendrotune_desktop.plots.search import FitnessFigure, Moment
from dendrotune_desktop.plots.traces import Courses, LanesFigure, TimeCoursesFigure

_REACH = 16
"""In pixels, how near to a site a click must be."""


class CellFigure(Figure[Moment]):
    name = "Cell"
    print_size = (320, 380)
    captions = ("The reconstructed cell, with its sites.",)

    def build(self) -> None:
        self.panel = self.add_panel()
        self.panel.has_axes = False
        self.panel.view.setAspectLocked()
        self.panel.view.sigResized.connect(self.fit)
        self.places = np.empty((0, 2))

    def draw(self, data: Moment | None) -> None:
        cell, panel = data.run.experiment.target.detailed_cell if data else None, self.panel
        if not (cell and (sketch := cell.sketch)):
            return
        x, y, parents = (np.array(each) for each in (sketch.x_um, sketch.y_um, sketch.parents))
        self.places = np.c_[x, y][list(sketch.sites)]
        size = max(np.ptp(x), np.ptp(y), 1)
        bar, left, foot = round_step(size, 8), x.min(), y.min() - 0.05 * size
        with panel.frame("Your cell", "", ""):
            panel.lines(np.c_[x, x[parents]], np.c_[y, y[parents]], self.theme.muted, width=0.8)
            panel.line((left, left + bar), (foot, foot), self.theme.text, width=2)
            panel.text(left + bar, foot, f" {bar:g} µm", self.theme.text, (0, 0.5))
            for site, (across, up) in enumerate(self.places.tolist()):
                panel.points([across], [up], self.theme.series(site), size=17)
                panel.text(across, up, str(site), self.theme.base)
            margin = 0.06 * size
            right = max(x.max(), left + 3 * bar) + margin
            panel.set_range((left - margin, right), (foot - margin, y.max() + margin))

    def site_at(self, position: QPointF) -> int | None:
        view = self.panel.view
        at = view.mapSceneToView(position)
        gaps = np.hypot(*(self.places - (at.x(), at.y())).T) / view.viewPixelSize()[0]
        return int(gaps.argmin()) if gaps.min(initial=np.inf) <= _REACH else None


class RecordedFigure(Figure[Moment]):
    name = "Recording"
    print_size = (440, 300)
    captions = (
        "The mean of the recorded sweeps. The chip's response to the same current is worked out "
        "from its measured EPSPs.",
    )

    def build(self) -> None:
        self.panel = self.add_panel()

    def draw(self, data: Moment | None) -> None:
        if not (data and (recorded := recorded_response(data.run.experiment))):
            return
        panel, times, voltages = self.panel, recorded.times_ms, np.array(recorded.voltages_mv)
        found = response_to_recorded_pulses(data.run, data.step)
        with panel.frame("Your recording", "Time (ms)", "Above rest (mV)"):
            margin = 0.1 * np.ptp(voltages)
            panel.set_range(
                (times[0], times[-1]), (voltages.min() - margin, voltages.max() + margin)
            )
            for site, voltage in enumerate(voltages):
                panel.line(times, voltage, self.theme.pale(site), width=3.5)
                panel.record(f"recorded, {site}", times, voltage)
            if found is not None:
                self.describe(data.run, data.step)
                for site, voltage in enumerate(found):
                    panel.line(times, voltage, self.theme.series(site), width=1.5)
                    panel.record(f"chip, {site}", times, voltage)
                panel.key("chip, from its EPSPs", self.theme.text, "line")


class Part(NamedTuple):
    kind: type[Figure[Any]]
    data: object


def passive_parts(moment: Moment, site: int) -> list[Part]:
    """The figures that show a passive neuron beside what the user brought, for one input."""
    experiment, cell = moment.run.experiment, moment.run.experiment.target.detailed_cell
    courses = Courses(moment, site, comparison(moment.run, moment.step, site))
    parts = [Part(CellFigure, moment)] if cell and cell.sketch else []
    parts += [Part(RecordedFigure, moment)] if recorded_response(experiment) else []
    parts += [Part(TimeCoursesFigure, courses)] if courses.pair.has_traces else []
    is_traced = experiment.target.objective == "traces" and courses.pair.has_traces
    if is_traced and not moment.others:
        return parts + [Part(LanesFigure, courses)] * (len(compared_sites(experiment)) > 1)
    return [*parts, Part(AttenuationFigure, moment)]


class Plate(Figure[Run]):
    """A whole result for print: lettered panels, and one legend for them. It is drawn once."""

    name = "Result"
    print_size = (680, 600)

    def build(self) -> None:
        self.parts: list[Figure[Any]] = []
        self._legend = Header(self.theme)

    @property
    def main_panels(self) -> list[Panel]:
        return [panel for part in self.parts for panel in part.main_panels]

    def draw(self, data: Run | None) -> None:
        if data is None:
            return
        self.describe(data)
        moment, fires = Moment.at_end(data), data.experiment.target.aim.fires
        if fires:
            parts = [Part(whole_figure(spiking := spiking_of(data)), spiking)]
        else:
            parts = passive_parts(moment, shown_input(data.experiment))
        columns = 1 if self.is_narrow or fires else 2
        for place, (kind, shown) in enumerate([*parts, Part(FitnessFigure, moment)]):
            part = kind(self.theme, True, self.system, self.is_narrow, host=self)
            part.letter(len(self.main_panels))
            part.root.setPreferredSize(100, 100)
            row, column = divmod(place, columns)
            is_last = place == len(parts)
            self._grid.addItem(part.root, 1 + row, column, 1, columns - column if is_last else 1)
            is_alone = is_last and not column
            self._grid.setRowStretchFactor(1 + row, 1 if is_alone else 2 + 3 * fires)
            part.show(shown, caption=False)
            self.parts.append(part)
            self.panels += part.panels
        self._grid.addItem(self._legend, 0, 0, 1, columns)
        self._grid.removeItem(self._caption)
        self._grid.addItem(self._caption, self._grid.rowCount(), 0, 1, columns)
        sharing = [x for x in self.parts[:-1] if not isinstance(x, AttenuationFigure)]
        keys = [key for part in sharing for panel in part.panels for key in panel.give_up_keys()]
        self._legend.set("", list({(x.text, x.style): x for x in keys}.values()))

    @property
    def caption(self) -> str:
        texts = (text for part in self.parts for text in part.captions)
        return " ".join(
            f"({x.letter}) {text}" for x, text in zip(self.main_panels, texts, strict=True)
        )
