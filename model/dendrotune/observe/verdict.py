"""Judges fresh measurements of a winner. A match must be shown; doubt is never a match."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dendrotune.arrays import Cube, Floats, Table, to_cube, to_table
from dendrotune.observe.feature_check import check_features
from dendrotune.observe.objective import Objective, fitness_of
from dendrotune.observe.observation import TRACE, Observation
from dendrotune.observe.outliers import outliers, without_outliers
from dendrotune.observe.paper_terms import MORE_SIGNAL
from dendrotune.observe.presence import NO_EPSP, stands_out
from dendrotune.observe.tolerance import Coarseness, Offset
from dendrotune.observe.trace_terms import Features, Traces, reduction_error

Verdict = Literal["match", "miss", "undecided"]
_MOST_OUTLIERS = 0.3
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


def judge(
    objective: Objective,
    readings: Observation,
    ceiling: float = math.inf,
    is_look: bool = False,
    coarseness: Coarseness | None = None,
) -> Validation:
    """`readings` are repeats, of which none has failed. From `ceiling` on, peaks may be clipped.

    `is_look` says that these are one of several looks at a growing number of repeats.
    """
    if single := objective.term(Features):
        objective = Objective(objective.experiment, with_features=False)
    readings = readings.at(objective.inputs)
    wild, usual, repeats = outliers(readings.peaks), readings.map(without_outliers), len(readings)
    sound = repeats - int(wild.sum(axis=0)[objective.used].max())
    mean, residuals = usual.mean(), objective.compare(usual)
    # The paper fits each repeat and averages, which noise would bias for any other target.
    coarseness = coarseness or Coarseness()
    centres = mean if objective.from_outside or coarseness.noise_factor > 1 else usual
    centre = objective.compare(centres).mean(axis=0)
    offset = (
        Offset.of(objective, centre, residuals, sound, is_look, coarseness) if sound > 1 else None
    )
    miss = offset.miss if offset else float(fitness_of(centre))

    verdict: Verdict = "undecided"
    summary = f"Undecided: off by {_off(objective, miss)}, but one measurement cannot show a match."
    if offset:
        doubt = _doubt_about_the_readings(
            objective, usual.peaks, sound / repeats, ceiling, coarseness.noise_factor
        )
        verdict, summary = _weigh(objective, offset, usual, doubt)
    if verdict != "match":
        summary += _worst_trace(objective, centre) or _worst(objective, mean.peaks[0])
    if single and offset and verdict != "miss":
        verdict, summary = _with_features(verdict, summary, *check_features(single, usual, is_look))
    if (lost := reduction_error(objective.experiment)) is not None:
        summary += (
            f" This judges what the chip adds; the reduction of the cell loses {100 * lost:.1f} %."
        )
    fitness, lengths = fitness_of(residuals), _lengths(objective, usual)
    return Validation(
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


def _weigh(
    objective: Objective, offset: Offset, usual: Observation, doubt: str
) -> tuple[Verdict, str]:
    off, allowed = _off(objective, offset.miss), objective.percent(offset.tolerance)
    at_most = objective.percent(offset.most)
    if not any(stands_out(usual.peaks[:, :, j], site) for j, site in enumerate(usual.inputs)):
        return "undecided", f"Undecided: {NO_EPSP}."
    for flaw in filter(None, (term.flaw(usual.mean()) for term in objective.terms)):
        return "miss", f"Misses: {flaw}."
    if offset.miss > offset.tolerance and offset.least > offset.tolerance / 2:
        return "miss", f"Misses by {off}; the tolerance is {allowed}."
    if offset.single_off:
        return "miss", f"Misses: a single value is far off, though all together are off by {off}."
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


def _doubt_about_the_readings(
    objective: Objective,
    amplitudes: Floats,
    sound_share: float,
    ceiling: float,
    noise_factor: float,
) -> str:
    used = amplitudes[:, objective.used]
    mean, noise = used.mean(axis=0), float(np.median(used.std(axis=0, ddof=1)))
    if sound_share < 1 - _MOST_OUTLIERS - 1e-9:
        return f"{100 * (1 - sound_share):.0f} % of the readings of one amplitude are outliers"
    if mean.max() >= ceiling:
        return f"the highest amplitude, {mean.max():.4g}, may be clipped. Lower the weight"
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
