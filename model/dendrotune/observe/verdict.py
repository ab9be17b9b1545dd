"""Judges fresh measurements of a winner. A match must be shown; doubt is never a match."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats, Table, to_table
from dendrotune.observe.objective import Objective, fitness_of
from dendrotune.observe.outliers import outliers, without_outliers
from dendrotune.observe.presence import NO_EPSP, stands_out
from dendrotune.observe.tolerance import Offset

Verdict = Literal["match", "miss", "undecided"]
_MOST_OUTLIERS = 0.3
_OFF_THE_CURVE = 0.25
"""Of h_00. A cable fades only roughly as an exponential, so this finds a broken one."""
_RISE, _RISE_OFFSET = 1.35, 0.03
"""Unequal read-outs and noise explain a rise by this factor, and by this share of h_00."""
_FAINT_SDS = 8.0
CLEAR_SDS = 105.0
"""With h_00 at fewer SDs, the bias of the paper's estimator can move λ by more than 5 %."""
_NO_OFFSET = "no offset shows"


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

    @property
    def is_proven_match(self) -> bool:
        """Version 1 stored a match for any miss below the noise, however large that was."""
        return self.verdict == "match" and self.tolerance is not None


def judge(objective: Objective, readings: Floats, ceiling: float = math.inf) -> Validation:
    """`readings` is (repeat, compartment, input), with no failed repeat.

    Amplitudes from the `ceiling` on may be clipped.
    """
    wild = outliers(readings)
    amplitudes, repeats = without_outliers(readings, wild), len(readings)
    sound = repeats - int(wild.sum(axis=0)[objective.used].max())
    mean, residuals = amplitudes.mean(axis=0), objective.residuals(amplitudes)
    # The paper fits each repeat and averages, which noise would bias for any other target.
    centres = mean[None] if objective.from_outside else amplitudes
    centre = objective.residuals(centres).mean(axis=0)
    offset = Offset.of(objective, centre, residuals, sound) if sound > 1 else None
    miss = offset.miss if offset else float(fitness_of(centre))

    verdict: Verdict = "undecided"
    summary = f"Undecided: off by {_off(objective, miss)}, but one measurement cannot show a match."
    if offset:
        verdict, summary = _weigh(objective, offset, amplitudes, sound / repeats, ceiling)
    if verdict != "match":
        summary += f" {_worst(objective, mean)}"
    fitness, lengths = fitness_of(residuals), _lengths(objective, amplitudes)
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
        amplitudes=to_table(mean),
        amplitude_sd=to_table(amplitudes.std(axis=0, ddof=1)) if repeats > 1 else None,
        miss_at_most=offset.most if offset else None,
        tolerance=offset.tolerance if offset else None,
        outliers=int(wild.sum()),
    )


def _weigh(
    objective: Objective, offset: Offset, amplitudes: Floats, sound_share: float, ceiling: float
) -> tuple[Verdict, str]:
    off, allowed = _off(objective, offset.miss), _percent(objective, offset.tolerance)
    columns = enumerate(objective.inputs)
    if not any(stands_out(amplitudes[:, :, column], site) for column, site in columns):
        return "undecided", f"Undecided: {NO_EPSP}."
    if flaw := _flaw_of_the_fit(objective, amplitudes.mean(axis=0)):
        return "miss", f"Misses: {flaw}."
    if offset.miss > offset.tolerance and offset.least > offset.tolerance / 2:
        return "miss", f"Misses by {off}; the tolerance is {allowed}."
    if offset.single_off:
        return "miss", f"Misses: a single value is far off, though all together are off by {off}."
    doubt = _doubt_about_the_readings(objective, amplitudes, sound_share, ceiling)
    if not doubt and not offset.most <= offset.tolerance:
        doubt = (
            f"it may be {_percent(objective, offset.most)}, and the tolerance is {allowed}. "
            "More validations or spikes would tell"
        )
    if not doubt and offset.single_unsure:
        doubt = "a single value may be far off. More validations or spikes would tell"
    if doubt:
        return (
            "undecided",
            f"Undecided: {f'off by {off}' if offset.miss else _NO_OFFSET}, but {doubt}.",
        )
    shown = f"off by {in_words(objective, offset.miss)}" if offset.miss else _NO_OFFSET
    return (
        "match",
        f"Matches within {allowed}: {shown}; {_percent(objective, offset.most)} at most.",
    )


def _flaw_of_the_fit(objective: Objective, mean: Floats) -> str:
    if objective.name == "amplitudes":
        return ""
    attenuation = objective.attenuation
    decay, heights = attenuation.decay(mean.T), attenuation.comparable(mean, objective.inputs)
    if decay.at_bound[0]:
        return f"the fit ends at a bound, with λ = {decay.length[0]:.3g}, which is no result"
    distances, own = attenuation.distances, heights[:, 0]
    for link in attenuation.tree.links:
        near, far = sorted(link, key=lambda i: distances[i])
        if own[far] > _RISE * own[near] + _RISE_OFFSET * own[attenuation.site]:
            return f"the EPSP rises from compartment {near} to {far}, as it does in no cable"
    curve = decay.at(attenuation.distances).T
    # A table may itself be far from an exponential, and is then the better guide.
    off = (np.nanmax(np.abs(heights - each)) for each in (curve, objective.wanted_beside(mean)))
    if min(off) > _OFF_THE_CURVE * heights[attenuation.site, 0]:
        return "the EPSP does not fade as an exponential, so its λ means nothing"
    return ""


def _doubt_about_the_readings(
    objective: Objective, amplitudes: Floats, sound_share: float, ceiling: float
) -> str:
    used = amplitudes[:, objective.used]
    mean, sd = used.mean(axis=0), used.std(axis=0, ddof=1)
    if sound_share < 1 - _MOST_OUTLIERS - 1e-9:
        return f"{100 * (1 - sound_share):.0f} % of the readings of one amplitude are outliers"
    if mean.max() >= ceiling:
        return f"the highest amplitude, {mean.max():.4g}, may be clipped. Lower the weight"
    is_extreme = (mean == mean.max()) | (mean <= 0)
    if (is_extreme & (np.ptp(used, axis=0) == 0)).any() and np.median(sd) > 1e-4 * mean.max():
        return "an amplitude never varies while the others do, so it seems clipped or dead"
    if objective.name == "amplitudes":
        return ""
    if objective.suffers_bias and mean.max() < CLEAR_SDS * np.median(sd):
        return "noise raises such small EPSPs enough to bend λ. Use more spikes or sources"
    if objective.attenuation.fit == "rising-ratio" and mean.min() <= _FAINT_SDS * np.median(sd):
        return (
            "λ rests on EPSPs that hardly stand out from the noise. "
            "Use fewer compartments, or more sources or spikes"
        )
    return ""


def _worst(objective: Objective, mean: Floats) -> str:
    found = objective.attenuation.comparable(mean, objective.inputs)
    wanted = objective.wanted_beside(mean)
    off = np.nan_to_num(np.abs(found - wanted), nan=-1)
    worst = np.unravel_index(off.argmax(), off.shape)
    unit = "% of h_00" if objective.attenuation.shape_only else "ADC steps"
    return (
        f"The worst amplitude is in compartment {worst[0]}, for input "
        f"{objective.inputs[worst[1]]}: {found[worst]:.4g} instead of {wanted[worst]:.4g} {unit}."
    )


def _lengths(objective: Objective, amplitudes: Floats) -> Floats:
    """Empty where the readings give none."""
    if (site := objective.attenuation.site) not in objective.inputs:
        return np.empty(0)
    lengths = objective.attenuation.decay(amplitudes[:, :, objective.inputs.index(site)]).length
    return lengths if np.isfinite(lengths).all() else lengths[:0]


def _sd(values: Floats) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None


def _off(objective: Objective, fitness: float) -> str:
    words, percent = in_words(objective, fitness), _percent(objective, fitness)
    return percent if objective.name == "length-amplitude" else f"{words} ({percent})"


def _percent(objective: Objective, fitness: float) -> str:
    return f"{_two_digits(100 * fitness / objective.size)} %"


def in_words(objective: Objective, fitness: float) -> str:
    if objective.name == "amplitudes":
        return f"{_two_digits(fitness / math.sqrt(len(objective.target)))} {objective.unit} RMS"
    if objective.name == "length":
        return f"{_two_digits(fitness)} compartments"
    return _percent(objective, fitness)


def _two_digits(value: float) -> str:
    return np.format_float_positional(value, 2, unique=False, fractional=False, trim="-")
