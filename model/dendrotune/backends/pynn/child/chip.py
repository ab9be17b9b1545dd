"""Drives BrainScaleS-2 with copies of one neuron on it, and checks what it records.

A single neuron is copy 0. Voltages are in ADC steps, and times in µs.
"""

import base64
import hashlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.pynn.child.network import (
    CADC,
    FAST_ADC,
    Added,
    Layout,
    Network,
    Pulse,
    Reweight,
    Tuning,
)
from dendrotune.backends.pynn.child.packing import (
    Repeat,
    pack,
    pack_repeat,
    pack_sweeps,
    response_times,
)
from dendrotune.features.bins import whole_window
from dendrotune.hardware import cadc
from dendrotune.hardware.schedule import (
    LEAD_IN_US,
    PROTOCOL_TAIL_US,
    HardwareRun,
    read_together,
    recording_turns,
    runs,
)
from dendrotune.observe.traces import (
    BASELINE_US,
    SAMPLES_PER_US,
    SPIKE_SAMPLE,
    TIMES,
    WINDOW_US,
    Traces,
    amplitude,
    cut_trials,
    spike_triggered_average,
    unbiased_amplitude,
)

_LONGEST_GAP_US = 5.0
_ADC_RANGE = (0, 1023)
_USABLE_REST = (120, 600)
"""Assumed. In the BrainScaleS-2 demos, a calibrated circuit rests near 255, and no input drives it
below about 115. The upper end is a little above the range that calix treats as reliable."""
_DRIFT = 15.0
"""Assumed: about ten times the noise of a baseline."""
_LARGEST_TAIL = 0.8
"""The share of an EPSP that may be left at the end of its window."""
_TOP, _TOP_NOISES, _FLAT = 0.03, 8.0, 0.65
"""Four times as far below its peak, a round top is twice as wide, and a pointed one more than that.
These are the first depth, as a share of the height and in SDs, and the ratio of a flattened top."""


class Clipped(Exception):
    """A reading is out of range. The settings are to blame, so the connection stays."""


class BadTrace(Exception):
    """Samples are missing, which is all that shows of a lost link to the chip."""


def check_samples(compartment: int, times: Floats, start: float, stop: float) -> None:
    """Raises BadTrace unless the samples cover that time and a baseline, without a gap."""
    trace = f"the trace of compartment {compartment}"
    if len(times) < 2:
        raise BadTrace(f"{trace} is empty")
    first, last = times.min(), times.max()
    if first > start - BASELINE_US / 2 or last < stop:
        raise BadTrace(f"{trace} is short: {first:.0f} to {last:.0f} of {stop:.0f} µs")
    if (gap := np.diff(times).max()) > _LONGEST_GAP_US:
        raise BadTrace(f"{trace} has a gap of {gap:.0f} µs")


def check_trials(compartment: int, trials: Floats) -> None:
    """Raises Clipped unless one run's (input, spike, sample) trials are within range."""
    if problem := _rest_problem(trials) or _clipping(trials):
        raise Clipped(f"compartment {compartment} {problem}")


def check_rest(compartment: int, rest: float) -> None:
    if problem := _unusable_rest(rest):
        raise Clipped(f"compartment {compartment} {problem}")


def _unusable_rest(rest: float) -> str | None:
    lowest, highest = _USABLE_REST
    if lowest <= rest <= highest:
        return None
    return (
        f"rests at {rest:.0f} ADC steps, outside the usable {lowest} to {highest}; "
        "raise its leak, or check the calibration"
    )


def _rest_problem(trials: Floats) -> str | None:
    baselines = np.nanmean(trials[..., :SPIKE_SAMPLE], axis=-1)
    rest = baselines[0, 0]
    if problem := _unusable_rest(rest):
        return problem
    # From the second spike on, an input's baselines all hold the same tail of earlier EPSPs.
    drift = np.ptp(baselines[:, 1:], axis=1).max() if baselines.shape[1] > 1 else 0.0
    left = np.abs(np.nanmean(trials[..., -BASELINE_US * SAMPLES_PER_US // 2 :], axis=-1) - rest)
    if drift > _DRIFT or left.max() > max(_DRIFT, _LARGEST_TAIL * (np.nanmax(trials) - rest)):
        moved = max(drift, left.max())
        return f"floats: its rest moves by {moved:.0f} ADC steps within a run; raise its leak"
    return None


def _clipping(trials: Floats) -> str | None:
    advice = "lower the weight or the number of sources"
    if np.nanmin(trials) <= _ADC_RANGE[0] or np.nanmax(trials) >= _ADC_RANGE[1]:
        return f"is clipped by the ADC; {advice}"
    for average in spike_triggered_average(trials):
        if _has_flat_top(average):
            return f"is clipped: its EPSP levels off at {np.nanmax(average):.0f} steps; {advice}"
    return None


def _has_flat_top(average: Floats) -> bool:
    each_us = average.reshape(-1, SAMPLES_PER_US).mean(axis=1)
    baseline, epsp = (part[np.isfinite(part)] for part in np.split(each_us, [BASELINE_US]))
    # Differences over 10 µs see slow noise, but not the tail of an earlier EPSP.
    noise = np.std(baseline[10:] - baseline[:-10]) / np.sqrt(2)
    height = epsp.max()
    depth = max(_TOP * height, _TOP_NOISES * noise, 1.0)
    if 4 * depth > height / 2 or epsp[-1] > height - 4 * depth:
        return False
    fine = np.interp(np.arange(0, len(epsp), 0.05), np.arange(len(epsp)), epsp)
    return bool((fine > height - depth).sum() > _FLAT * (fine > height - 4 * depth).sum())


Site = tuple[int, int]
"""A copy and one of its compartments."""
Answer = dict[str, Any]
"""For one copy: its "result", or else an "error" and a "reason"."""


class NoNightlyCalibration(Exception):
    """Today's calibration can be neither read nor downloaded."""


class Chip:
    """The child's driver for BrainScaleS-2. Its public methods are the parent's calls."""

    def __init__(self, still_working: Callable[[], None]) -> None:
        self._pynn = importlib.import_module("pynn_brainscales.brainscales2")
        self._still_working = still_working
        self._network: Network | None = None

    def open(self, path: str, content: str | None) -> dict[str, Any]:
        """Names the chip and loads its calibration.

        It comes before `build`, since these look-ups open a connection of their own.
        """
        helper = self._pynn.helper
        identifier = helper.get_unique_identifier()
        chip = identifier if isinstance(identifier, str) else identifier[0]
        if chip == "zeromock":
            raise RuntimeError(
                "the connection is a mock, not a chip: unset HXCOMM_ENABLE_ZERO_MOCK"
            )
        data = self._read_calibration(path) if content is None else base64.b64decode(content)
        try:
            self._calibration = helper.chip_from_portable_binary(data)
        except Exception as error:
            raise ValueError(f"the calibration is not a *_cocolist.pbin file ({error})") from error
        return {
            "chip": chip,
            "is_new_api": hasattr(self._pynn, "get_execution_instance_data"),
            "path": str(Path(path).expanduser().resolve()) if path else "",
            "checksum": hashlib.sha256(data).hexdigest(),
            "content": base64.b64encode(data).decode() if content is None else None,
        }

    def _read_calibration(self, path: str) -> bytes:
        """The bytes of a calibration. `chip_from_nightly` would give none to checksum and keep."""
        helper = self._pynn.helper
        file = Path(path).expanduser() if path else helper.nightly_calib_path()
        try:
            if path or file.exists():
                return file.read_bytes()
            with urlopen(helper.nightly_calib_url(), timeout=60) as response:
                return bytes(response.read())
        except OSError as error:
            what = f"the calibration {path}" if path else "the nightly calibration"
            kind = OSError if path else NoNightlyCalibration
            raise kind(f"cannot read {what}: {error.strerror or error}") from error

    def build(self, layouts: list[Layout], sources: int, weight: int) -> bool:
        """Replaces the network, and says whether PyNN can read the CADC."""
        self.close()
        self._network = Network(self._pynn, self._calibration, layouts, sources, weight)
        self._network.build()
        return self._network.has_cadc

    def measure(
        self,
        tunings: list[Tuning],
        compartments: list[int],
        inputs: list[int],
        spikes: int,
        unbiased: bool,
    ) -> list[Answer]:
        """For each compartment: peaks as [input], and the same trials as [input][bin]."""

        def summary(each_run: list[tuple[Floats, Floats]]) -> tuple[Any, Any]:
            halves, counts = _halves(each_run)
            averages = halves.sum(axis=0) / spikes
            if unbiased:
                heights = unbiased_amplitude(halves / counts[:, None, None])
            else:
                heights = amplitude(averages)
            bins = whole_window(TIMES[SPIKE_SAMPLE:], averages[..., SPIKE_SAMPLE:])
            return heights.round(3).tolist(), bins.round(2).tolist()

        schedule = runs(len(inputs), spikes, unbiased)
        return self._read(tunings, compartments, inputs, schedule, _alternate_sums, summary)

    def record(
        self, tunings: list[Tuning], compartments: list[int], site: int, spikes: int
    ) -> list[Answer]:
        """For each compartment, its packed traces."""

        def summary(each_run: list[Floats]) -> str:
            return pack(Traces.of([np.concatenate(each_run)]))[0]

        schedule = runs(1, spikes)
        return self._read(tunings, compartments, [site], schedule, lambda x: x[0], summary)

    def play(
        self,
        tunings: list[Tuning],
        recorded: list[list[tuple[int, int]]],
        firing: list[int],
        lead_in: float,
        duration: float,
        repeats: int,
        inputs: list[list[float]],
        added: list[Added],
        pulses: list[Pulse],
        reweights: list[Reweight],
    ) -> list[list[Repeat]]:
        """Plays the same spikes to these copies, whose compartments `firing` have a threshold.

        `recorded` are each copy's compartments, with the circuit at which each is read.
        """
        assert self._network
        actives = [self._network.layouts[each["copy"]]["active"] for each in tunings]
        stimuli = (
            {i: lead_in + np.array(times) for i, times in enumerate(inputs) if times},
            lead_in + duration + PROTOCOL_TAIL_US,
            [(number, lead_in + on, lead_in + off) for number, on, off in pulses],
            [(i, number, lead_in + at, weights) for i, number, at, weights in reweights],
        )
        self._network.tune(tunings, [(site, count, sign) for site, count, sign in added])
        sites = {number: (k, i) for k, own in enumerate(recorded) for i, number in own}
        turns = recording_turns(list(dict.fromkeys(x for _, x in own)) for own in recorded)
        voltages: list[dict[Site, Floats]] = [{} for _ in range(repeats)]
        spikes: list[dict[Site, Floats]] = [{} for _ in range(repeats)]
        unread = {k for k, own in enumerate(recorded) if not own}
        for group in turns:
            read = [sites[number] for number in group]
            # A recorded compartment's spikes are those of the trial that its voltage shows.
            copies = unread | {k for k, _ in read}
            each = ((k, i) for k in sorted(copies) for i in firing)
            heard = {actives[x[0]][x[1]]: x for x in each if x in read or x not in spikes[0]}
            for repeat in range(repeats):
                found = self._network.run(FAST_ADC, group, *stimuli, list(heard))
                self._still_working()
                for number, site in zip(group, read, strict=True):
                    voltages[repeat][site] = _voltage(
                        site[1], *found.signals[number], lead_in, duration, bool(firing)
                    )
                for number, site in heard.items():
                    times = (found.spikes[number] - lead_in).round(3)
                    spikes[repeat][site] = times[(times >= 0) & (times <= duration)]
        return [
            [
                pack_repeat(
                    (shown[k, i] for i, _ in own),
                    (fired.get((k, i), np.empty(0)) for i in range(len(actives[k]))),
                )
                for shown, fired in zip(voltages, spikes, strict=True)
            ]
            for k, own in enumerate(recorded)
        ]

    def sample(self, tunings: list[Tuning], inputs: list[int], spikes: int) -> list[str]:
        """For each copy, its packed sweeps."""
        assert self._network
        self._network.tune(tunings)
        layouts = self._network.layouts
        # Always all of them, since another choice would take a new network.
        circuits = [number for layout in layouts for number in layout["recorded"]]
        wanted = np.array([layouts[each["copy"]]["recorded"] for each in tunings])
        shape = *wanted.shape, len(inputs), spikes, cadc.SAMPLES
        times, codes = np.full(shape, np.nan), np.full(shape, np.nan)
        for spike, at in enumerate(cadc.spike_times(spikes)):
            for column, site in enumerate(inputs):
                signals, _ = self._network.run(CADC, circuits, {site: np.array([at])}, cadc.RUN_US)
                self._still_working()
                if not any(len(stamps) for stamps, _ in signals.values()):
                    raise BadTrace("the CADC gave no samples")
                for place, number in np.ndenumerate(wanted):
                    stamps, values = (x[: cadc.SAMPLES] for x in signals[int(number)])
                    times[place][column, spike, : len(stamps)] = stamps - at
                    # Its unsigned bytes arrive as signed ones.
                    codes[place][column, spike, : len(values)] = values % (cadc.HIGHEST_CODE + 1)
        return [pack_sweeps(cadc.Sweeps(*each)) for each in zip(times, codes, strict=True)]

    def close(self) -> None:
        if self._network:
            self._network.close()

    def _read(
        self,
        tunings: list[Tuning],
        compartments: list[int],
        inputs: list[int],
        schedule: list[HardwareRun],
        keep: Callable[[Floats], Any],
        summary: Callable[[list[Any]], Any],
    ) -> list[Answer]:
        """Reads the compartments of these copies with the fast ADC.

        `keep` gets one run's trials at one site, as (input, spike, sample), and `summary` gets what
        was kept of all its runs.
        """
        assert self._network
        self._network.tune(tunings)
        copies, layouts = [each["copy"] for each in tunings], self._network.layouts
        sites = {layouts[copy]["recorded"][i]: (copy, i) for copy in copies for i in compartments}
        results: dict[Site, Any] = {}
        failures: dict[int, Answer] = {}
        for group in read_together(list(sites)):
            pair = {number: sites[number] for number in group}
            kept: dict[Site, list[Any]] = {site: [] for site in pair.values()}
            for site, trials in self._trials(pair, inputs, schedule, failures):
                kept[site].append(keep(trials))
            results.update((x, summary(each)) for x, each in kept.items() if x[0] not in failures)
        return [
            failures.get(copy) or {"result": [results[copy, i] for i in compartments]}
            for copy in copies
        ]

    def _trials(
        self,
        sites: dict[int, Site],
        inputs: list[int],
        schedule: list[HardwareRun],
        failures: dict[int, Answer],
    ) -> Iterator[tuple[Site, Floats]]:
        """The trials of each run and site. A copy that fails enters `failures`, and is left out."""
        assert self._network
        for run in schedule:
            if all(copy in failures for copy, _ in sites.values()):
                return
            spike_times = dict(zip(inputs, run.spike_times, strict=True))
            signals, _ = self._network.run(FAST_ADC, list(sites), spike_times, run.duration)
            self._still_working()
            for number, (copy, compartment) in sites.items():
                times, voltage = signals[number]
                try:
                    last = run.spike_times.max() + WINDOW_US * 3 / 4
                    check_samples(compartment, times, run.spike_times.min(), last)
                    trials = cut_trials(times, voltage, run.spike_times)
                    check_trials(compartment, trials)
                except (BadTrace, Clipped) as error:
                    failures.setdefault(copy, {"error": type(error).__name__, "reason": str(error)})
                else:
                    yield (copy, compartment), trials


def _voltage(
    site: int, times: Floats, values: Floats, start: float, duration: float, fires: bool
) -> Floats:
    """A protocol's checked samples, on the grid of its response."""
    check_samples(site, times, start, start + duration)
    # The rest of a neuron that fires is tuned, so a search needs to see a wrong one.
    if not fires:
        check_rest(site, values[(times > LEAD_IN_US) & (times < start)].mean())
    order = times.argsort(kind="stable")
    return np.interp(start + response_times(duration), times[order], values[order])


def _alternate_sums(trials: Floats) -> tuple[Floats, Floats]:
    """Sums of a run's even and odd spikes, as (half, input, sample), and how many each has."""
    sums, counts = np.zeros((2, len(trials), len(TIMES))), np.zeros(2)
    for half in range(2):
        if count := trials[:, half::2].shape[1]:
            sums[half], counts[half] = count * spike_triggered_average(trials[:, half::2]), count
    return sums, counts


def _halves(each_run: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """`_alternate_sums` over all runs. The half that is behind takes a run's first spike."""
    sums, counts = (np.zeros_like(each) for each in each_run[0])
    for more_sums, more_counts in each_run:
        order = counts.argsort(kind="stable")
        sums[order] += more_sums
        counts[order] += more_counts
    return sums, counts
