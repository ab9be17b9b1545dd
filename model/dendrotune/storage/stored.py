"""The parts of journals and solutions as files hold them, and their way to and from live types.

A field here is a promise to users: add one only with a new version of the formats.
"""

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np

from dendrotune import protocols, results
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.neuron import Mode
from dendrotune.features.bins import BINS
from dendrotune.hardware import placement
from dendrotune.notes import Note, OutOfReach, Remark
from dendrotune.objectives.objective import Objective
from dendrotune.observe.cadc import Channels, Conversion
from dendrotune.sentences import sentence
from dendrotune.storage import version2
from dendrotune.validation.overall import Overall as LiveOverall
from dendrotune.validation.reasons import Reason
from dendrotune.validation.verdict import Curve as LiveCurve
from dendrotune.validation.verdict import FeatureResult as LiveFeatureResult
from dendrotune.validation.verdict import Validation as LiveValidation

T = TypeVar("T")
Status = Literal["running", "finished", "stopped", "failed", "interrupted"]
_TRACED_STEPS = 16
_PLAYED = ("responses", "expected")
_Table = tuple[tuple[float | None, ...], ...]


@dataclass(frozen=True)
class Backend:
    """Where the numbers come from. DAC values mean nothing anywhere else."""

    name: str
    simulated: bool
    chip: int | str | None = None
    calibration: str | None = None
    circuits: tuple[int, ...] | None = None
    generation: int | None = None
    day: int | None = None

    @classmethod
    def of(cls, live: results.BackendInfo) -> "Backend":
        return _as(cls, live)

    def live(self) -> results.BackendInfo:
        return _as(results.BackendInfo, self)


@dataclass(frozen=True)
class Placement:
    """The circuits of each compartment, the circuit of each parameter, and each one's switches."""

    compartments: tuple[tuple[int, ...], ...]
    parameters: dict[str, int]
    switches: dict[int, dict[str, bool | int]]

    @classmethod
    def of(cls, live: placement.Placement | None) -> "Placement | None":
        return None if live is None else _as(cls, live)

    def live(self, experiment: Experiment) -> placement.Placement:
        found = _as(placement.Placement, self)
        found.check(experiment.neuron.space)
        return found


@dataclass(frozen=True)
class Response:
    """The response to one protocol, in µs and ADC steps."""

    bin_us: float
    voltages: tuple[tuple[float, ...], ...]
    """For each recorded compartment, the mean of each bin."""
    spikes: tuple[tuple[tuple[float, ...], ...], ...]
    """By repeat and compartment."""

    @classmethod
    def of(cls, live: protocols.Response) -> "Response":
        spikes = tuple(tuple(tuple(x.tolist()) for x in repeat) for repeat in live.spikes)
        return cls(2 * float(live.times[0]), tuple(map(tuple, live.voltages[0].tolist())), spikes)

    def live(self) -> protocols.Response:
        bins = len(self.voltages[0]) if self.voltages else 1
        if not (self.bin_us > 0 and bins and self.spikes) or {*map(len, self.voltages)} - {bins}:
            raise InputError("a response is incomplete")
        voltages = np.array(self.voltages, dtype=float).reshape(1, -1, bins)
        spikes = tuple(tuple(np.array(x, dtype=float) for x in repeat) for repeat in self.spikes)
        return protocols.Response(self.bin_us * (np.arange(bins) + 0.5), voltages, spikes)

    @property
    def hardware_runs(self) -> int:
        return max(1, math.ceil(len(self.voltages) / 2))


def stored_responses(live: protocols.Responses | None) -> dict[str, Response] | None:
    return {name: Response.of(each) for name, each in live.items()} if live else None


def live_responses(stored: Mapping[str, Response] | None) -> protocols.Responses:
    return {name: each.live() for name, each in (stored or {}).items()}


@dataclass(frozen=True)
class Estimate:
    """What the strategy would have answered at that step. Lists are in the order of settings."""

    settings: tuple[int, ...]
    amplitudes: _Table
    intervals: tuple[tuple[int, int], ...] | None = None
    time_constants: tuple[float | None, ...] | None = None
    error: float | None = None
    notes: tuple[str, ...] = ()
    findings: tuple[dict[str, Any], ...] = ()
    modes: dict[str, Mode] | None = None
    traces: tuple[_Table, ...] | None = None
    responses: dict[str, Response] | None = None
    expected: dict[str, Response] | None = None
    values: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Generation:
    """One step of a search. The fitness values are null if all of its measurements failed."""

    index: int
    measurements: int
    best: float | None
    mean: float | None
    fitness_spread: tuple[float, float] | None
    settings_spread: tuple[tuple[int, ...], tuple[int, ...]]
    noise: float | None
    estimate: Estimate | None

    @classmethod
    def of(
        cls, live: results.Generation, experiment: Experiment, with_traces: bool | None = None
    ) -> "Generation":
        """Stores a step. Unless told, it keeps the traces of the first steps, then of fewer."""
        if (best := live.estimate) is None:
            return _as(cls, live)
        words = tuple(sentence(note, experiment) for note in best.findings)
        data = tuple(map(msgspec.to_builtins, best.findings))
        with_responses = bool(with_traces)
        if with_traces is None:
            with_traces = live.index < _TRACED_STEPS or live.index.bit_count() == 1
        traces = best.traces if with_traces else None
        played = {
            k: stored_responses(getattr(best, k)) if with_responses else None for k in _PLAYED
        }
        kept = _as(Estimate, best, notes=words, findings=data, traces=traces, **played)
        return _as(cls, live, estimate=kept)

    def live(self, experiment: Experiment) -> results.Generation:
        best = self.estimate
        if (
            experiment.target.needs_measuring
            or not _have_each_dac(self.settings_spread, experiment)
            or (best and not _estimate_fits(best, experiment))
        ):
            raise InputError(f"generation {self.index} does not fit the experiment")
        if best is None:
            return _as(results.Generation, self)
        played = {key: live_responses(getattr(best, key)) for key in _PLAYED}
        estimate = _as(results.Estimate, best, findings=_findings(best, experiment), **played)
        return _as(results.Generation, self, estimate=estimate)


@dataclass(frozen=True)
class Overall:
    """The chip against the user's own cell or recording, and its two shares, in per cent."""

    against: Literal["cell", "recording"]
    error: float
    at_most: float | None
    limit: float
    model: float
    chip: float


@dataclass(frozen=True)
class FeatureResult:
    """One value that was judged by itself. The margin is that of the mean, at 99 %."""

    name: str
    group: str
    unit: str
    wanted: float
    found: float
    margin: float | None
    tolerance: float | None
    leeway: float = 0.0
    site: int | None = None
    pa: float | None = None


@dataclass(frozen=True)
class Curve:
    """An active dendrite's mean answer to one kind of trial, against its size or its delay."""

    kind: str
    values: tuple[float, ...]
    plateaus: tuple[float, ...]
    somatic_spikes: tuple[float, ...]


@dataclass(frozen=True)
class Validation:
    """Fresh measurements of the settings. Distances are in the unit of the fitness."""

    repeats: int
    verdict: Literal["match", "miss", "undecided"]
    summary: str
    fitness_mean: float
    fitness_sd: float | None
    miss: float
    noise: float | None
    length_constant: float | None
    length_constant_sd: float | None
    amplitudes: _Table
    amplitude_sd: _Table | None
    miss_at_most: float | None = None
    tolerance: float | None = None
    outliers: int = 0
    traces: tuple[_Table, ...] | None = None
    cause: str | None = None
    remedy: Literal["repeats", "signal"] | None = None
    overall: Overall | None = None
    reason: Reason | None = None
    features: tuple[FeatureResult, ...] = ()
    curves: tuple[Curve, ...] = ()
    responses: dict[str, Response] | None = None
    expected: dict[str, Response] | None = None

    @classmethod
    def of(cls, live: LiveValidation | None) -> "Validation | None":
        if live is None:
            return None
        return _as(
            cls,
            live,
            overall=live.overall and _as(Overall, live.overall),
            features=tuple(_as(FeatureResult, each) for each in live.features),
            curves=tuple(_as(Curve, each) for each in live.curves),
            **{key: stored_responses(getattr(live, key)) for key in _PLAYED},
        )

    def live(self, experiment: Experiment) -> LiveValidation:
        tables = (table for table in (self.amplitudes, self.amplitude_sd) if table is not None)
        has_bins = _has_bins(self.traces, experiment)
        if not (has_bins and all(_fits(table, experiment) for table in tables)):
            raise InputError("the validation does not fit the experiment")
        found = _as(
            LiveValidation,
            self,
            overall=self.overall and _as(LiveOverall, self.overall),
            features=tuple(_as(LiveFeatureResult, each) for each in self.features),
            curves=tuple(_as(LiveCurve, each) for each in self.curves),
            **{key: live_responses(getattr(self, key)) for key in _PLAYED},
        )
        return version2.completed(found, experiment) if self.cause is None else found


class Cadc(msgspec.Struct):
    """As measured against the fast ADC. A neuron without gains is read with that one."""

    gain: float | None
    gains: dict[int, tuple[Annotated[float, msgspec.Meta(gt=0)], ...]]
    gain_sds: dict[int, float]
    peak_terms: tuple[float, float, float] | None
    lag_us: float

    @classmethod
    def of(cls, live: Conversion) -> "Cadc":
        gains = {n: each.gains for n, each in live.channels.items()}
        sds = {n: each.gain_sd for n, each in live.channels.items()}
        terms = msgspec.convert(live.peak_terms or None, tuple[float, float, float] | None)
        return cls(live.gain, gains, sds, terms, live.lag)

    def live(self) -> Conversion:
        own = {n: Channels(x, self.gain_sds.get(n, 0)) for n, x in self.gains.items()}
        return Conversion(own if self.peak_terms else {}, self.peak_terms or (), self.lag_us)


def _as(kind: type[T], twin: object, **changes: object) -> T:
    """A `kind` with the fields that `twin` has too. Its others keep their defaults."""
    names = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: value for name, value in (vars(twin) | changes).items() if name in names})


def _estimate_fits(estimate: Estimate, experiment: Experiment) -> bool:
    lists = estimate.settings, estimate.intervals, estimate.time_constants, estimate.values
    return (
        _have_each_dac(lists, experiment)
        and set(estimate.modes or ()) <= set(experiment.neuron.space.names)
        and _fits(estimate.amplitudes, experiment)
        and _has_bins(estimate.traces, experiment)
    )


def _have_each_dac(lists: Sequence[Sized | None], experiment: Experiment) -> bool:
    count = len(experiment.neuron.space)
    return all(each is None or len(each) == count for each in lists)


def _fits(table: Sequence[Sized], experiment: Experiment) -> bool:
    """Whether it has a row for each compartment and a column for each input."""
    return list(map(len, table)) == [len(experiment.inputs)] * experiment.neuron.compartments


def _has_bins(traces: tuple[_Table, ...] | None, experiment: Experiment) -> bool:
    return traces is None or (
        _fits(traces, experiment) and {len(x) for row in traces for x in row} == {BINS}
    )


def _findings(estimate: Estimate, experiment: Experiment) -> tuple[Note, ...]:
    """The notes of an estimate. Those without data behind them, as in version 1, stay words."""
    if not estimate.findings:
        return tuple(map(Remark, estimate.notes))
    try:
        found: tuple[Note, ...] = msgspec.convert(estimate.findings, tuple[Note, ...])
        for note in found:
            for worst in note.closest if isinstance(note, OutOfReach) else ():
                # Raises an IndexError if the note names a value that the objective lacks.
                Objective(experiment).terms[worst.term].wanted[worst.index]
    except (msgspec.ValidationError, IndexError) as error:
        raise InputError(f"a finding does not fit the experiment: {error}") from None
    return found
