"""Judges fresh measurements of a winner. The best of many noisy scores is a lucky one."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats, Table, to_table
from dendrotune.observe.objective import Objective, fitness_of

RESOLUTION = 0.002
"""A miss below this share of the target is about one DAC step, and counts as a match."""


@dataclass(frozen=True)
class Validation:
    repeats: int
    verdict: Literal["match", "miss", "undecided"]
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


def judge(objective: Objective, amplitudes: Floats) -> Validation:
    """`amplitudes` is (repeat, compartment, input), with no failed repeat."""
    repeats, residuals = len(amplitudes), objective.residuals(amplitudes)
    fitness, mean = fitness_of(residuals), residuals.mean(axis=0)
    noise = float(fitness_of(residuals.std(axis=0, ddof=1))) if repeats > 1 else None
    miss = math.sqrt(max(0.0, float(mean @ mean) - (noise or 0.0) ** 2 / repeats))
    resolution = RESOLUTION * float(fitness_of(objective.target / objective.scale))
    off, spread = in_words(objective, miss), in_words(objective, noise or 0.0)

    verdict: Literal["match", "miss", "undecided"]
    if noise is not None and resolution < noise >= miss:
        detail = f"{f'off by {off}' if miss else 'no offset shows'}; the noise is {spread}"
        verdict, summary = "match", f"Matches within noise: {detail}."
    elif miss <= resolution:
        verdict, summary = "match", f"Matches within {RESOLUTION:.1%} of the target: off by {off}."
    elif noise is None:
        verdict, summary = "undecided", f"Off by {off}; one measurement cannot tell if by noise."
    elif noise > 1e-9:
        verdict, summary = "miss", f"Misses by {off}; the noise is {spread}."
    else:
        verdict, summary = "miss", f"Misses by {off}."

    lengths = None
    if (site := objective.attenuation.site) in objective.inputs:
        lengths = objective.attenuation.decay(amplitudes[:, :, objective.inputs.index(site)]).length
    return Validation(
        repeats=repeats,
        verdict=verdict,
        summary=summary,
        fitness_mean=float(fitness.mean()),
        fitness_sd=_sd(fitness),
        miss=miss,
        noise=noise,
        length_constant=None if lengths is None else float(lengths.mean()),
        length_constant_sd=None if lengths is None else _sd(lengths),
        amplitudes=to_table(amplitudes.mean(axis=0)),
        amplitude_sd=to_table(amplitudes.std(axis=0, ddof=1)) if repeats > 1 else None,
    )


def _sd(values: Floats) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None


def in_words(objective: Objective, fitness: float) -> str:
    if objective.name == "amplitudes":
        return f"{_two_digits(fitness / math.sqrt(len(objective.target)))} {objective.unit} RMS"
    if objective.name == "length":
        return f"{_two_digits(fitness)} compartments"
    return f"{_two_digits(100 * fitness)} %"


def _two_digits(value: float) -> str:
    return np.format_float_positional(value, 2, unique=False, fractional=False, trim="-")
