"""Judges fresh measurements of a winner. A match must be shown; doubt is never a match."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dendrotune.arrays import Cube, Floats, Table, to_cube, to_table
from dendrotune.observe.afterpotentials import departure
from dendrotune.observe.feature_check import check_features
from dendrotune.observe.objective import Objective, fitness_of
from dendrotune.observe.observation import TRACE, Observation
from dendrotune.observe.outliers import outliers, without_outliers
from dendrotune.observe.paper_terms import MORE_SIGNAL
from dendrotune.observe.presence import NO_EPSP, stands_out
from dendrotune.observe.steadiness import Faults, Witness, jitter
from dendrotune.observe.tolerance import Coarseness, Offset, most_share
from dendrotune.observe.trace_terms import Features, Traces, reduction_error
from dendrotune.observe.wander import Wander

Verdict = Literal["match", "miss", "undecided"]
_NO_OFFSET = "no offset shows"
_MORE = "More validations or spikes would tell"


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

    @property
    def wants_more(self) -> bool:
        """Whether further repeats could settle it."""
        return self.verdict == "undecided" and _MORE in self.summary

    @property
    def wants_more_spikes(self) -> bool:
        """Whether the EPSPs are too faint beside the noise for any number of repeats."""
        return self.verdict == "undecided" and MORE_SIGNAL in self.summary

    @property
    def is_proven_match(self) -> bool:
        """Version 1 stored a match for any miss below the noise, however large that was."""
        return self.verdict == "match" and self.tolerance is not None


class Circumstances(NamedTuple):
    """What is known about some repeats beside their values."""

    ceiling: float = math.inf
    """From here on, peaks may be clipped."""
    is_look: bool = False
    """Whether these are one of several looks at a growing number of repeats."""
    coarseness: Coarseness = Coarseness()
    failed: int = 0
    """The readings that gave NaN or were clipped, and so are not among the repeats."""
    earlier: Witness = Witness()
    is_steady: bool = False
    """Whether the back end is built never to fail now and then, nor to wander."""


class Assessment(NamedTuple):
    validation: Validation
    awaits_steadiness: bool
    """Whether more repeats must show that faults are rare, or that the noise does not wander."""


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
    wild, usual, repeats = outliers(readings.peaks), readings.map(without_outliers), len(readings)
    faults = Faults.of(readings, objective.used, known.failed)
    sound = repeats - int(wild.sum(axis=0)[objective.used].max())
    mean, residuals = usual.mean(), objective.compare(usual)
    # The paper fits each repeat and averages, which noise would bias for any other target.
    centres = mean if objective.from_outside or coarseness.noise_factor > 1 else usual
    centre = objective.compare(centres).mean(axis=0)
    offset = None
    if sound > 1:
        is_copy = coarseness.noise_factor > 1
        wander = Wander.of(residuals, is_copy)
        if objective.follows_input:
            # A gain that wanders shows best in the peaks, where no noisy fit hides it.
            wander = wander.or_slower(Wander.of(usual.peaks[:, objective.used], is_copy))
        offset = Offset.of(objective, centre, residuals, sound, is_look, coarseness, wander)
    miss = offset.miss if offset else float(fitness_of(centre))

    verdict: Verdict = "undecided"
    summary = f"Undecided: off by {_off(objective, miss)}, but one measurement cannot show a match."
    unproven = ""
    if offset:
        doubt = _doubt_about_the_readings(objective, usual.peaks, ceiling, coarseness.noise_factor)
        unproven = _unproven_steadiness(objective, offset, faults, known)
        verdict, summary = _weigh(objective, offset, usual, faults, doubt or unproven)
    if verdict != "match":
        summary += _worst_trace(objective, centre) or _worst(objective, mean.peaks[0])
    if single and offset and verdict != "miss":
        verdict, summary = _with_features(verdict, summary, *check_features(single, usual, is_look))
    if (lost := reduction_error(objective.experiment)) is not None:
        summary += (
            f" This judges what the chip adds; the reduction of the cell loses {100 * lost:.1f} %."
        )
    fitness, lengths = fitness_of(residuals), _lengths(objective, usual)
    validation = Validation(
        repeats=repeats,
        verdict=verdict,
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
        outliers=int(wild.sum()),
        traces=to_cube(mean.features[TRACE][0]) if TRACE in mean.features else None,
    )
    return Assessment(validation, bool(unproven) and validation.wants_more)


def _weigh(
    objective: Objective, offset: Offset, usual: Observation, faults: Faults, doubt: str
) -> tuple[Verdict, str]:
    """Every reason for an outcome, the weightiest first. `doubt` is one against a match."""
    off, allowed = _off(objective, offset.miss), objective.percent(offset.tolerance)
    at_most = objective.percent(offset.most)
    if faults.are_frequent:
        return "miss", f"Misses: {_faulty(faults)}, which is too many for outliers."
    if not any(stands_out(usual.peaks[:, :, j], site) for j, site in enumerate(usual.inputs)):
        return "undecided", f"Undecided: {NO_EPSP}."
    for flaw in filter(None, (term.flaw(usual.mean()) for term in objective.terms)):
        return "miss", f"Misses: {flaw}."
    if offset.miss > offset.tolerance and offset.least > offset.tolerance / 2:
        return "miss", f"Misses by {off}; the tolerance is {allowed}."
    if offset.single_off:
        return "miss", f"Misses: a single value is far off, though all together are off by {off}."
    late = departure(usual, objective.used, objective.from_outside, offset.wander.shown)
    if late and late.is_sure:
        return "miss", f"Misses: {late}."
    if not doubt and late:
        doubt = f"perhaps {late}. {_MORE}"
    if not doubt and not offset.most <= offset.tolerance:
        doubt = f"it may be {at_most}, and the tolerance is {allowed}. {_MORE}"
    if not doubt and offset.single_unsure:
        doubt = f"a single value may be far off. {_MORE}"
    if doubt:
        return (
            "undecided",
            f"Undecided: {f'off by {off}' if offset.miss else _NO_OFFSET}, but {doubt}.",
        )
    shown = f"off by {objective.in_words(offset.miss)}" if offset.miss else _NO_OFFSET
    return "match", f"Matches within {allowed}: {shown}; {at_most} at most."


def _with_features(verdict: Verdict, summary: str, state: str, worst: str) -> tuple[Verdict, str]:
    if state == "outside":
        return "miss", f"Misses: {worst}."
    if verdict != "match":
        return verdict, summary
    if state == "unsure":
        return "undecided", f"Undecided: {worst}, give or take the noise. {_MORE}."
    return verdict, f"{summary} Every feature is within its tolerance."


def _worst_trace(objective: Objective, centre: Floats) -> str:
    if (term := objective.term(Traces)) is None:
        return ""
    worst = int(np.abs(centre[: len(term.wanted)]).argmax())
    return f" The traces differ most in {term.name_of(worst)}."


def _unproven_steadiness(
    objective: Objective, offset: Offset, faults: Faults, known: Circumstances
) -> str:
    is_suspect = faults.total or known.earlier.has_faults or offset.wander.shown > 1
    if known.is_steady and not is_suspect:
        return ""
    if objective.follows_input and known.earlier.drift > most_share(objective):
        return f"earlier readings wandered by up to {100 * known.earlier.drift:.0f} %"
    if not faults.are_rare(known.earlier):
        if faults.total:
            return f"{_faulty(faults)}, and that may be frequent. {_MORE}"
        return f"{faults.repeats} repeats cannot show that it responds alike every time. {_MORE}"
    may_wander = offset.wander.shown > 1 or not known.earlier.rules_out_wander
    limit = most_share(objective) * objective.size
    if may_wander and offset.most <= offset.tolerance and offset.most_if_wandering > limit:
        at_most = objective.percent(offset.most_if_wandering)
        return f"if the noise wanders slowly, it may be {at_most}. {_MORE}"
    return ""


def _faulty(faults: Faults) -> str:
    kinds = {"were far from the others": faults.wild, "failed": faults.failed}
    what = " or ".join(words for words, count in kinds.items() if count)
    return f"{faults.total} of {faults.readings} readings of one response {what}"


def _doubt_about_the_readings(
    objective: Objective, amplitudes: Floats, ceiling: float, noise_factor: float
) -> str:
    used = amplitudes[:, objective.used]
    mean, noise = used.mean(axis=0), float(np.median(used.std(axis=0, ddof=1)))
    if mean.max() >= ceiling:
        return f"the highest amplitude, {mean.max():.4g}, may be clipped. Lower the weight"
    spikes = objective.experiment.protocol.spikes / noise_factor**2
    if share := jitter(amplitudes, objective.used, spikes):
        return f"the EPSPs vary together by {100 * share:.0f} %, as if spikes were lost"
    is_extreme = (mean == mean.max()) | (mean <= 0)
    if (is_extreme & (np.ptp(used, axis=0) == 0)).any() and noise > 1e-4 * mean.max():
        return "an amplitude never varies while the others do, so it seems clipped or dead"
    return next(
        filter(None, (term.doubt(mean, noise / noise_factor) for term in objective.terms)), ""
    )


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
    lengths = objective.attenuation.decay(observed.at([site]).peaks[:, :, 0]).length
    return lengths if np.isfinite(lengths).all() else lengths[:0]


def _sd(values: Floats) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None


def _off(objective: Objective, fitness: float) -> str:
    words, percent = objective.in_words(fitness), objective.percent(fitness)
    return words if words == percent else f"{words} ({percent})"
