"""Judges fresh measurements of a winner. A match must be shown; doubt is never a match."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Cube, Floats, Table, to_cube, to_table
from dendrotune.objectives.goal import on_membrane
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.objectives.trace_terms import Features, Traces
from dendrotune.observe.observation import TRACE, Observation
from dendrotune.observe.outliers import outliers, without_outliers
from dendrotune.observe.presence import stands_out
from dendrotune.protocols import Responses
from dendrotune.text import capitalised, two_digits
from dendrotune.validation.afterpotentials import departure
from dendrotune.validation.autocorrelation import Autocorrelation
from dendrotune.validation.overall import Overall, model_error, overall_error
from dendrotune.validation.reasons import Reason, Remedy, Ruling, Verdict
from dendrotune.validation.steadiness import Faults, SteadinessEvidence, jitter
from dendrotune.validation.tolerance import Coarseness, Offset, check_features, most_share

_MOST_OF_THE_TOLERANCE = 0.9
_NO_OFFSET = "no offset shows"


@dataclass(frozen=True)
class FeatureResult:
    """One value that was judged by itself."""

    name: str
    group: str
    unit: str
    wanted: float
    found: float
    """The mean of the repeats."""
    margin: float | None
    """Of that mean, at 99 %. None from one repeat."""
    tolerance: float | None
    """None for a value that is only shown."""
    leeway: float = 0.0
    """A match is measured within the tolerance, and is surely no further beyond it than this."""
    site: int | None = None
    """The compartment, for a neuron that fires."""
    pa: float | None = None
    """The step of current, if it is of one."""

    @property
    def state(self) -> Verdict:
        off, allowed = abs(self.found - self.wanted), self.tolerance
        if allowed is None:
            return "match"
        if self.margin is None:
            return "undecided"
        if off <= allowed:
            return "match" if off + self.margin <= allowed + self.leeway else "undecided"
        return "miss" if off - self.margin > allowed - self.leeway / 2 else "undecided"

    def __str__(self) -> str:
        allowed = "" if self.tolerance is None else f" ± {self.tolerance:.2g}"
        words = f"{self.name} is {self.found:.3g} instead of {self.wanted:.3g}{allowed} {self.unit}"
        return words.rstrip()


@dataclass(frozen=True)
class Curve:
    """How an active dendrite answered one kind of trial, as means over bins of its value."""

    kind: str
    """A value is the pA of a "single" input or of a "veto", or the ms of a pair's "delay"."""
    values: tuple[float, ...]
    plateaus: tuple[float, ...]
    """The share of the trials in which it fired."""
    somatic_spikes: tuple[float, ...]


@dataclass(frozen=True)
class Validation:
    repeats: int
    verdict: Verdict
    summary: str
    fitness_mean: float
    fitness_sd: float | None
    miss: float
    """The fitness of the mean measurement, less what the remaining noise adds to it."""
    noise: float | None
    """The RMS fitness that trial-to-trial variation alone would give."""
    length_constant: float | None
    length_constant_sd: float | None
    amplitudes: Table
    amplitude_sd: Table | None
    miss_at_most: float | None = None
    """The upper bound of the true miss, at 99 %."""
    tolerance: float | None = None
    """The miss that still matches. None from one repeat, and in files of version 1."""
    outliers: int = 0
    """The readings that were left out of all these figures."""
    traces: Cube | None = None
    """The mean of each binned trace, from a back end that has them."""
    cause: str = ""
    """The reason in words, where the miss and the tolerance do not tell. It is only shown."""
    remedy: Remedy | None = None
    overall: Overall | None = None
    """Against the user's cell or recording. The figures above are against the model of those."""
    reason: Reason | None = None
    """Why this is the verdict. None where a file of version 1 or 2 has only words for it."""
    features: tuple[FeatureResult, ...] = ()
    """Each value, where the objective reads protocols."""
    curves: tuple[Curve, ...] = ()
    """Those of the first active dendrite."""
    responses: Responses = field(default_factory=dict, compare=False, repr=False)
    """To those protocols: the spikes of every repeat, and the voltages of the first."""
    expected: Responses = field(default_factory=dict, compare=False, repr=False)
    """The model's responses to the same."""

    @property
    def wants_more(self) -> bool:
        """Whether further repeats could settle it."""
        return self.remedy == "repeats"

    @property
    def wants_more_spikes(self) -> bool:
        """Whether the EPSPs are too faint beside the noise for any number of repeats."""
        return self.remedy == "signal"

    @property
    def is_proven_match(self) -> bool:
        """Version 1 stored a match at any noise, and version 2 without the read-out's gains."""
        return self.verdict == "match" and self.tolerance is not None and self.remedy is None


class Circumstances(NamedTuple):
    """What is known about some repeats beside their values."""

    ceiling: float = math.inf
    """From here on, peaks may be clipped."""
    is_look: bool = False
    """Whether these are one of several looks at a growing number of repeats."""
    coarseness: Coarseness = Coarseness()
    failed: int = 0
    """The readings that gave NaN or were clipped, and so are not among the repeats."""
    earlier: SteadinessEvidence = SteadinessEvidence()
    is_steady: bool = False
    """Whether the back end is built never to fail now and then, nor to drift."""


class Assessment(NamedTuple):
    validation: Validation
    awaits_steadiness: bool
    """Whether more repeats must show that faults are rare, or that the noise does not drift."""


def judge(
    objective: Objective,
    readings: Observation,
    ceiling: float = math.inf,
    is_look: bool = False,
    coarseness: Coarseness | None = None,
) -> Validation:
    """The verdict on repeats from a steady back end. `Circumstances` explains the arguments."""
    known = Circumstances(ceiling, is_look, coarseness or Coarseness(), is_steady=True)
    return assess(objective, readings, known).validation


def assess(objective: Objective, readings: Observation, known: Circumstances) -> Assessment:
    """`readings` are repeats in the order taken, of which none has failed."""
    ceiling, is_look, coarseness = known.ceiling, known.is_look, known.coarseness
    if single := objective.term(Features):
        objective = Objective(objective.experiment, with_features=False)
    readings = readings.at(objective.inputs)
    is_outlier, repeats = outliers(readings.peaks), len(readings)
    usual = readings.map(without_outliers)
    faults = Faults.of(readings, objective.used, known.failed)
    inliers = repeats - int(is_outlier.sum(axis=0)[objective.used].max())
    mean, residuals = usual.mean(), objective.compare(usual)
    # The paper fits each repeat and averages, which noise would bias for any other target.
    centres = mean if objective.from_outside or coarseness.noise_factor > 1 else usual
    centre = objective.compare(centres).mean(axis=0)
    offset = None
    if inliers > 1:
        is_copy = coarseness.noise_factor > 1
        autocorrelation = Autocorrelation.of(residuals, is_copy)
        if objective.follows_input:
            # A gain that drifts shows best in the peaks, where no noisy fit hides it.
            autocorrelation = autocorrelation.elementwise_max(
                Autocorrelation.of(usual.peaks[:, objective.used], is_copy)
            )
        readout_sd = objective.readout_sd(mean)
        offset = Offset.of(
            objective, centre, residuals, inliers, is_look, coarseness, autocorrelation, readout_sd
        )
    miss = offset.miss if offset else float(fitness_of(centre))

    membrane, unproven = on_membrane(usual, objective.readout_gains), None
    traces = mean.features[TRACE][0] if TRACE in mean.features else None
    overall = overall_error(objective, mean.peaks[0], traces, miss, offset.most if offset else None)
    ruling = Ruling("one-repeat")
    if offset:
        doubt = _doubt_about_the_readings(objective, usual.peaks, ceiling, coarseness.noise_factor)
        doubt = doubt or _doubt_about_the_readout(objective, offset)
        unproven = _unproven_steadiness(objective, offset, faults, known)
        ruling = _weigh(objective, offset, membrane, faults, doubt or unproven)
        if single and ruling.verdict != "miss":
            ruling = _with_features(ruling, *check_features(single, membrane, is_look))
    if overall:
        ruling = _with_overall(ruling, overall, objective, offset)
        summary = _overall_summary(ruling, overall)
    else:
        summary = _summary(ruling, objective, miss, offset)
        if ruling.verdict != "match":
            summary += _worst_trace(objective, centre) or _worst(
                objective, membrane.mean().peaks[0]
            )
    if single and ruling.verdict == "match":
        summary += " Every feature is within its tolerance."
    fitness, lengths = fitness_of(residuals), _lengths(objective, usual)
    validation = Validation(
        repeats=repeats,
        verdict=ruling.verdict,
        summary=summary,
        fitness_mean=float(fitness.mean()),
        fitness_sd=_sd(fitness),
        miss=miss,
        noise=offset.noise if offset else None,
        length_constant=float(_lengths(objective, centres).mean()) if len(lengths) else None,
        length_constant_sd=_sd(lengths),
        amplitudes=to_table(mean.peaks[0]),
        amplitude_sd=to_table(usual.peaks.std(axis=0, ddof=1)) if repeats > 1 else None,
        miss_at_most=offset.most if offset else None,
        tolerance=offset.tolerance if offset else None,
        outliers=int(is_outlier.sum()),
        traces=None if traces is None else to_cube(traces),
        cause=ruling.cause,
        remedy=ruling.remedy,
        overall=overall,
        reason=ruling.reason,
    )
    return Assessment(validation, bool(unproven) and validation.wants_more)


def _weigh(
    objective: Objective, offset: Offset, usual: Observation, faults: Faults, doubt: Ruling | None
) -> Ruling:
    """Every reason for an outcome, the weightiest first. `doubt` is one against a match."""
    if faults.are_frequent:
        return Ruling("frequent-faults", faults=faults)
    if not any(stands_out(usual.peaks[:, :, j], site) for j, site in enumerate(usual.inputs)):
        return Ruling("no-epsp")
    for flaw in filter(None, (term.flaw(usual.mean()) for term in objective.terms)):
        return Ruling("invalid-response", flaw=flaw)
    if offset.miss > offset.tolerance and offset.least > offset.tolerance / 2:
        return Ruling("beyond-tolerance")
    if offset.single_off:
        return Ruling("single-value-off", miss=_off(objective, offset.miss))
    late = departure(usual, objective.used, objective.from_outside, offset.autocorrelation.shown)
    if late and late.is_sure:
        return Ruling("afterpotential", departure=late)
    if doubt:
        return doubt
    if late:
        return Ruling("afterpotential-unsure", departure=late)
    if not offset.most <= offset.tolerance:
        at_most, allowed = objective.percent(offset.most), objective.percent(offset.tolerance)
        whose = "the error" if model_error(objective.experiment) is None else "the chip's share"
        return Ruling("error-unsure", whose=whose, at_most=at_most, tolerance=allowed)
    if offset.single_unsure:
        return Ruling("single-value-unsure")
    return Ruling("within-tolerance")


def _with_features(ruling: Ruling, state: str, worst: str) -> Ruling:
    if state == "outside":
        return Ruling("feature-off", feature=worst)
    if ruling.verdict == "match" and state == "unsure":
        return Ruling("feature-unsure", feature=worst)
    return ruling


def _with_overall(
    ruling: Ruling, overall: Overall, objective: Objective, offset: Offset | None
) -> Ruling:
    """A match with the model is one only if the user's cell or recording is met too."""
    if offset and ruling.reason == "beyond-tolerance":
        return Ruling("chip-beyond-tolerance", tolerance=objective.percent(offset.tolerance))
    has_figure = offset and ruling.reason != "no-epsp"
    if ruling.verdict != "miss" and has_figure and overall.is_beyond_limit:
        return Ruling("beyond-limit")
    if ruling.verdict == "match" and not overall.is_surely_within_limit:
        return Ruling("limit-unsure", at_most=two_digits(overall.at_most or 0))
    return ruling


def _summary(ruling: Ruling, objective: Objective, miss: float, offset: Offset | None) -> str:
    if offset is None or ruling.verdict == "undecided":
        if ruling.reason == "no-epsp":
            return f"Undecided: {ruling.cause}."
        shown = f"off by {_off(objective, miss)}" if miss or not offset else _NO_OFFSET
        return f"Undecided: {shown}, but {ruling.cause}."
    allowed = objective.percent(offset.tolerance)
    if ruling.verdict == "match":
        shown = f"off by {objective.in_words(miss)}" if miss else _NO_OFFSET
        return f"Matches within {allowed}: {shown}; {objective.percent(offset.most)} at most."
    if ruling.reason != "beyond-tolerance":
        return f"Misses: {ruling.cause}."
    return f"Misses by {_off(objective, miss)}; the tolerance is {allowed}."


def _overall_summary(ruling: Ruling, overall: Overall) -> str:
    error, yours = f"{two_digits(overall.error)} %", f"your {overall.against}"
    at_most = f"{two_digits(overall.at_most or 0)} %"
    lead = {
        "match": f"Matches {yours}: off by {error}, and {at_most} at most",
        "miss": f"Misses {yours} by {error}",
        "undecided": f"Undecided: off by {error} from {yours}",
    }[ruling.verdict]
    if ruling.verdict == "miss" and not overall.is_beyond_limit:
        return f"Misses: {ruling.cause}. It is off by {error} from {yours}. {overall.shares}"
    cause = f" {capitalised(ruling.cause)}." if ruling.cause else ""
    return f"{lead}; the limit is {overall.limit:g} %. {overall.shares}{cause}"


def _worst_trace(objective: Objective, centre: Floats) -> str:
    if (term := objective.term(Traces)) is None:
        return ""
    worst = int(np.abs(centre[: len(term.wanted)]).argmax())
    return f" The traces differ most in {term.name_of(worst)}."


def _unproven_steadiness(
    objective: Objective, offset: Offset, faults: Faults, known: Circumstances
) -> Ruling | None:
    is_suspect = faults.total or known.earlier.has_faults or offset.autocorrelation.shown > 1
    if known.is_steady and not is_suspect:
        return None
    if objective.follows_input and known.earlier.drift > most_share(objective):
        return Ruling("earlier-drift", percent=100 * known.earlier.drift)
    if not faults.are_rare(known.earlier):
        if faults.total:
            return Ruling("faults-unsure", faults=faults)
        return Ruling("steadiness-unsure", repeats=faults.repeats)
    may_drift = offset.autocorrelation.shown > 1 or not known.earlier.rules_out_drift
    limit = most_share(objective) * objective.size
    if may_drift and offset.most <= offset.tolerance and offset.most_if_drifting > limit:
        return Ruling("drift-unsure", at_most=objective.percent(offset.most_if_drifting))
    return None


def _doubt_about_the_readings(
    objective: Objective, amplitudes: Floats, ceiling: float, noise_factor: float
) -> Ruling | None:
    used = amplitudes[:, objective.used]
    mean, noise = used.mean(axis=0), float(np.median(used.std(axis=0, ddof=1)))
    if mean.max() >= ceiling:
        return Ruling("near-ceiling", height=mean.max())
    spikes = objective.experiment.protocol.spikes / noise_factor**2
    if share := jitter(amplitudes, objective.used, spikes):
        return Ruling("lost-spikes", percent=100 * share)
    is_extreme = (mean == mean.max()) | (mean <= 0)
    if (is_extreme & (np.ptp(used, axis=0) == 0)).any() and noise > 1e-4 * mean.max():
        return Ruling("stuck-amplitude")
    for doubt in filter(None, (term.doubt(mean, noise / noise_factor) for term in objective.terms)):
        return Ruling("faint-epsps", doubt=doubt)
    return None


def _doubt_about_the_readout(objective: Objective, offset: Offset) -> Ruling | None:
    """No number of repeats makes up for gains that are this uncertain."""
    if offset.readout_margin <= _MOST_OF_THE_TOLERANCE * offset.tolerance:
        return None
    return Ruling("unknown-gains", margin=objective.percent(offset.readout_margin))


def _worst(objective: Objective, mean: Floats) -> str:
    if (wanted := objective.wanted_beside(mean)) is None:
        return ""
    found = objective.attenuation.comparable(mean, objective.inputs)
    off = np.nan_to_num(np.abs(found - wanted), nan=-1)
    worst = np.unravel_index(off.argmax(), off.shape)
    return (
        f" The worst amplitude is in compartment {worst[0]}, for input "
        f"{objective.inputs[worst[1]]}: {found[worst]:.4g} instead of {wanted[worst]:.4g} "
        f"{objective.attenuation.unit}."
    )


def _lengths(objective: Objective, observed: Observation) -> Floats:
    """Empty where the readings give none."""
    if (site := objective.attenuation.site) not in observed.inputs:
        return np.empty(0)
    heights = observed.at([site]).peaks[:, :, 0] / objective.readout_gains
    lengths = objective.attenuation.decay(heights).length
    return lengths if np.isfinite(lengths).all() else lengths[:0]


def _sd(values: Floats) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None


def _off(objective: Objective, fitness: float) -> str:
    words, percent = objective.in_words(fitness), objective.percent(fitness)
    return words if words == percent else f"{words} ({percent})"
