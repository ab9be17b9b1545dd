"""EPSPs, their peaks and the exponential fit (Fig. 2 and 4)."""

from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.report.attenuation import Fading
from dendrotune.report.responses import target_as_read, target_under
from dendrotune.results import Recording
from dendrotune.units import Units
from dendrotune_desktop.plots.compartments import draw_curves
from dendrotune_desktop.plots.decay import draw_compartments, draw_decay, length_key
from dendrotune_desktop.plots.figure import Figure, Rows
from dendrotune_desktop.plots.spans import rounded_top
from dendrotune_desktop.plots.time_courses import draw_target
from dendrotune_desktop.wording import INPUT_EPSP, number, with_strength

_SHOWN_US = (-15, 100)
_GREY_LINES = 50


class ShownRecording(NamedTuple):
    """A recording, and what is drawn with it."""

    recording: Recording
    kept: Recording | None = None
    """An earlier recording, for comparison."""
    trials: bool = True
    target: bool = True
    selected: int | None = None
    """The compartment whose trace stands out on the screen."""


class TracesFigure(Figure[ShownRecording]):
    name = "Traces"

    def build(self) -> None:
        self.traces = self.add_panel(stretch=3 if self.for_print else 5)
        self.decay = self.add_panel("whole", stretch=2)
        if not self.for_print:
            # The traces need their height more than a common top edge.
            for panel in self.panels:
                panel.header.row = [panel.header]

    def draw(self, data: ShownRecording | None) -> None:
        traces, decay = self.traces, self.decay
        heights = data.recording.amplitudes if data else None
        attenuation = Fading(data.recording.experiment) if data else None
        title = "EPSPs"
        if data:
            self.describe(data.recording)
            title = with_strength(
                title, data.recording, data.recording.experiment.neuron.input_site
            )
        units = self.units = attenuation.shown_in(self.units) if attenuation else self.units
        unit = units.instead_of(attenuation.unit) if attenuation else units.voltage
        with (
            traces.frame(title, ("Time after the spike", units.time), ("EPSP", units.voltage)),
            decay.frame("Peaks", ("Distance", units.length), ("Peak", unit)),
        ):
            if data is None or heights is None or attenuation is None:
                traces.hint("Press Measure to record the EPSPs of the drawn neuron.")
                decay.hint("Their peaks give the length constant.")
                return
            wanted = target_under(data.recording) if data.target else None
            peaks = target_as_read(data.recording).peaks[:, 0] if data.target else heights * np.nan
            kept_peaks = data.kept.amplitudes if data.kept else None
            top = rounded_top(heights, peaks, 0 if kept_peaks is None else kept_peaks)
            traces.set_range(_SHOWN_US, (-0.07 * top, top))
            if data.recording.traces is None:
                traces.hint("This back end returns peaks, not traces.")
            else:
                self._draw_traces(data, data.recording.traces, wanted, peaks)
            self._draw_peaks(attenuation, heights, data.kept, top)

    def _draw_peaks(
        self, attenuation: Fading, peaks: Floats, kept: Recording | None, top: float
    ) -> None:
        panel, theme, units, site = self.decay, self.theme, self.units, attenuation.site
        length = draw_decay(panel, attenuation, peaks, theme.text)
        panel.key(f"length constant {length_key(length, units, 2)}", theme.text, "line")
        if attenuation.along:
            panel.key(attenuation.along.strip(), theme.base, "line")
        height = number(peaks[site] * units.voltage.factor)
        panel.key(f"{INPUT_EPSP} {height}", theme.series(site), "o")
        if kept and (before := kept.amplitudes) is not None:
            then = Fading(kept.experiment)
            links = then.shown_in(units).length.factor / units.length.factor
            length = links * then.decay(before[None]).length[0]
            if then.site == site:
                before = attenuation.comparable(before[:, None], [site])[:, 0]
            panel.points(links * then.distances, before, theme.muted, "d", 11)
            panel.key(f"kept {length_key(length, units, 2)}", theme.muted, "d")
        shown = attenuation.comparable(peaks[:, None], [site])[:, 0]
        draw_compartments(panel, attenuation, shown)
        y_top = rounded_top(shown) if attenuation.shape_only else top
        panel.set_range((-0.3, attenuation.distances.max() + 0.3), (0, y_top))

    def _draw_traces(
        self, data: ShownRecording, recorded: Traces, wanted: Floats | None, peaks: Floats
    ) -> None:
        experiment, kept = data.recording.experiment, data.kept.traces if data.kept else None
        panel, theme, n = self.traces, self.theme, len(recorded.averages)
        # On the screen, one can pan to the rest of the window.
        first_sample, last = np.searchsorted(TIMES, _SHOWN_US if self.for_print else (-30, 200))
        shown = slice(first_sample, last, 12 * (1 + n // 20))
        has_trials = data.trials and recorded.trials.shape[1] > 1
        if has_trials:
            trials = recorded.trials[:, : max(1, _GREY_LINES // n), shown]
            trials = trials.reshape(-1, trials.shape[-1])
            if self.for_print:
                panel.lines(TIMES[shown], trials, theme.faint, width=0.6)
            else:
                panel.lines(TIMES[shown], trials, theme.faint, hairline=True)
        if wanted is not None:
            draw_target(panel, wanted, experiment)
        elif np.isfinite(peaks).any():
            when = TIMES[shown][np.nan_to_num(recorded.averages[:, shown]).argmax(axis=1)]
            panel.lines(when[:, None] + (-6, 6), peaks[:, None], theme.muted, width=2)
            panel.key("target's peak", theme.muted, "line")
        if kept is not None:
            panel.lines(TIMES[shown], kept.averages[:, shown], theme.muted)
        draw_curves(panel, TIMES[shown], recorded.averages[:, shown], experiment.neuron)
        if data.selected is not None and not self.for_print:
            fine = slice(first_sample, last, 12)
            panel.line(
                TIMES[fine],
                recorded.averages[data.selected, fine],
                theme.series(data.selected),
                width=2.6,
            )
        if n > 10 and self.for_print:
            # So many colours are hard to tell apart, so the highest traces carry their number.
            for compartment in np.argsort(-recorded.amplitudes)[:7].tolist():
                peak = recorded.averages[compartment].argmax()
                height = recorded.averages[compartment, peak]
                if height > 0.12 * recorded.amplitudes.max():
                    panel.text(TIMES[peak], height, str(compartment), theme.text, (0.5, 1))
        if has_trials:
            panel.key("trials", theme.faint, "line")
        if kept is not None:
            panel.key("kept", theme.muted, "line")

    def rows(self) -> Rows:
        recording = self.data.recording if self.data else None
        if recording is None or recording.traces is None:
            return super().rows()
        return _rows(recording.traces, super().rows(), self.source, self.units)


def _rows(traces: Traces, amplitudes: Rows, source: str, units: Units) -> Rows:
    """The averages in full, then what the panel of peaks shows."""
    yield from amplitudes
    times = (TIMES * units.time.factor).round(6 if units.scaling else 4).tolist()
    rest = units.time.name, units.voltage.name, source
    for compartment, average in enumerate(traces.averages * units.voltage.factor):
        name = f"compartment {compartment}"
        for time, value in zip(times, average.round(3).tolist(), strict=True):
            yield "EPSPs", name, time, value, *rest
