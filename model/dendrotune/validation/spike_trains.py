"""Compares a neuron's spikes with its model's and its cell's, with margins for chance.

docs/reference/firing-verdict.md gives the reasons for the tolerances and the margins.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.features.spikes import coincidence_factor, coincidence_factor_of, coincident
from dendrotune.validation import groups
from dendrotune.validation.tolerance import student_quantile
from dendrotune.validation.verdict import FeatureResult

COINCIDENCE_MS = 2.0
LEAST_COINCIDENCE, _COINCIDENCE_LEEWAY = 0.7, 0.05
RATE_TOLERANCE = 0.08
_STRAY_SHARE = 0.03
"""Of the model's highest rate under a barrage: what may fire where the model is silent. A
compartment that fires less than this in the model counts as silent."""
_STEP_SHARE, _STEP_SPIKES = 0.1, 1.5
_CELL_SHARE, _CELL_SPIKES = 0.05, 1.5
FEWEST_BARRAGE_RUNS = 8
"""A neuron that is right in half of its runs gets through so many once in 256 times."""
BLOCKS = 8
"""Into which a barrage is cut, as samples of the input."""
_UNSEEN_SPIKES = 6.0
"""A fault that is expected in so many spikes shows in none of them once in 400 times."""
FEWEST_SPIKES = math.ceil(_UNSEEN_SPIKES / (1.5 * RATE_TOLERANCE))
"""With fewer from the model, not even equal trains show that the rates agree."""
_COUNT_VARIANCE, _LOST_SHARE, _ASSUMED_RUNS = 0.09, 0.02, 2
"""A step's count is taken to vary as its last spike and the chip's lost spikes make it. That
assumption weighs as much as so many runs."""
_SURE = student_quantile(10**6, is_look=True)

Trains = Sequence[Floats]
"""The spike times of each compartment, in ms of the cell."""


class Barrage(NamedTuple):
    """One input, with the model's answer and that of each run."""

    model: Trains
    runs: list[Trains]


class Step(NamedTuple):
    """The counts of one compartment for one step of current."""

    pa: float
    site: int
    runs: Floats
    model: float
    nearby: tuple[float, float]
    """The model's for a little less current and a little more."""

    @property
    def mean(self) -> float:
        return float(self.runs.mean())

    @property
    def variance(self) -> float:
        """Of the mean."""
        assumed = _COUNT_VARIANCE + _LOST_SHARE * max(self.mean, self.model)
        squares = _ASSUMED_RUNS * assumed + ((self.runs - self.mean) ** 2).sum()
        return float(squares / (_ASSUMED_RUNS + len(self.runs) - 1) / len(self.runs))


def barrage_results(
    barrages: Sequence[Barrage], names: Sequence[str], start: float, stop: float, rests: bool
) -> Iterator[FeatureResult]:
    """The input lasts from `start` to `stop`. Before that, a model that `rests` is silent."""
    edges = np.linspace(start, stop, BLOCKS + 1)
    tables = [np.array([_tally(x, site, edges) for x in barrages]) for site in range(len(names))]
    stray_hz = _STRAY_SHARE * max(_hz(*table.sum(axis=(0, 1))[[1, 3]]) for table in tables)
    for site, (name, table) in enumerate(zip(names, tables, strict=True)):
        found, wanted, _, ms = table.sum(axis=(0, 1))
        if (hz := _hz(wanted, ms)) > stray_hz:
            yield from _against_the_model(barrages, table, site, name, (start, stop))
        elif found or wanted:
            counts = table[..., 0].sum(axis=1)
            rare = stray_rate(f"the rate of {name}", groups.RATE, counts, ms, stray_hz, site)
            yield replace(rare, wanted=hz)
    if rests:
        counts = np.array([sum((x < start).sum() for y in b.runs for x in y) for b in barrages])
        ms = start * sum(len(each.runs) for each in barrages)
        yield stray_rate("the rate without input", groups.AT_REST, counts, ms, stray_hz, None)


def _tally(barrage: Barrage, site: int, edges: Floats) -> Floats:
    """For each block, summed over the runs: the spikes found, wanted and paired, and the time."""
    wanted, table = barrage.model[site], np.zeros((BLOCKS, 4))
    for run in barrage.runs:
        paired = wanted[coincident(run[site], wanted, COINCIDENCE_MS)]
        counts = [np.diff(np.searchsorted(x, edges)) for x in (run[site], wanted, paired)]
        table += np.column_stack([*counts, np.diff(edges)])
    return table


def _against_the_model(
    barrages: Sequence[Barrage], table: Floats, site: int, name: str, span: tuple[float, float]
) -> Iterator[FeatureResult]:
    def gamma(sums: Floats) -> Floats:
        return coincidence_factor_of(*np.moveaxis(sums, -1, 0), window=COINCIDENCE_MS)

    def ratio(sums: Floats) -> Floats:
        return np.asarray(sums[..., 0] / sums[..., 1].clip(1))

    total, spikes = table.sum(axis=(0, 1)), model_spikes(barrages, site, span[0])
    yield FeatureResult(
        f"the coincidence factor of {name}",
        groups.COINCIDENCE,
        "",
        wanted=1.0,
        found=float(gamma(total)),
        margin=jackknife_margin(gamma, table, spikes),
        tolerance=1 - LEAST_COINCIDENCE,
        leeway=_COINCIDENCE_LEEWAY,
        site=site,
    )
    if len(runs := barrages[0].runs) > 1:
        first, second = (x[site][x[site] >= span[0]] for x in runs[:2])
        if len(first) or len(second):
            own = coincidence_factor(second, first, COINCIDENCE_MS, span[1] - span[0])
            title = f"the coincidence factor of {name} with its own repeat"
            yield FeatureResult(title, groups.REPEATABILITY, "", 1.0, own, None, None, site=site)
    hz, margin = _hz(total[1], total[3]), jackknife_margin(ratio, table, spikes)
    yield FeatureResult(
        f"the rate of {name}",
        groups.RATE,
        "Hz",
        wanted=hz,
        found=_hz(total[0], total[3]),
        margin=margin and margin * hz,
        tolerance=RATE_TOLERANCE * hz,
        leeway=RATE_TOLERANCE * hz / 2,
        site=site,
    )


def model_spikes(barrages: Sequence[Barrage], site: int, start: float) -> int:
    """How many spikes the comparison of that compartment rests on."""
    return sum(int((each.model[site] >= start).sum()) for each in barrages)


def jackknife_margin(
    statistic: Callable[[Floats], Floats], table: Floats, spikes: int
) -> float | None:
    """The blocks sample the input, and whole barrages show what changes from run to run."""
    if len(table) == 1:
        return None
    blocks, runs = table.reshape(-1, table.shape[-1]), table.sum(axis=1)
    of_blocks = student_quantile(len(blocks) - 1, True) * _jackknife_sd(statistic, blocks)
    of_runs = student_quantile(len(runs) - 1, False) * _jackknife_sd(statistic, runs)
    return math.hypot(max(of_blocks, of_runs), _UNSEEN_SPIKES / spikes)


def _jackknife_sd(statistic: Callable[[Floats], Floats], parts: Floats) -> float:
    return float(statistic(parts.sum(axis=0) - parts).std() * math.sqrt(len(parts) - 1))


def stray_rate(
    name: str, group: str, counts: Floats, ms: float, allowed: float, site: int | None
) -> FeatureResult:
    """A rate that should be about zero, from the spikes of each barrage."""
    n, margin = len(counts), None
    if n > 1:
        margin = _hz(student_quantile(n - 1, False) * math.sqrt(n) * counts.std(ddof=1), ms)
    found = _hz(counts.sum(), ms)
    return FeatureResult(name, group, "Hz", 0.0, found, margin, allowed, allowed, site)


def _hz(spikes: float, ms: float) -> float:
    return float(1000 * spikes / ms)


def step_result(step: Step, name: str, is_judged: bool) -> FeatureResult:
    """Near the rheobase a little current makes many spikes, which widens the tolerance that way."""
    side = 1 if step.mean > step.model else -1
    steep = max(side * (each - step.model) for each in step.nearby) + 0.5
    return FeatureResult(
        f"the count of {name} for {step.pa:g} pA",
        groups.STEP,
        "spikes",
        wanted=step.model,
        found=step.mean,
        margin=_SURE * math.sqrt(step.variance),
        tolerance=max(_STEP_SPIKES, _STEP_SHARE * step.model, steep) if is_judged else None,
        leeway=max(1.0, _STEP_SHARE * step.model / 2),
        site=step.site,
        pa=step.pa,
    )


def cell_results(
    steps: Sequence[Step], counts: Mapping[float, float], held_out: Sequence[float]
) -> Iterator[FeatureResult]:
    """The chip's f-I curve against the user's `counts`, and the shares of the fit and the chip."""
    chip, model, cell = np.array([(x.mean, x.model, counts[x.pa]) for x in steps]).T
    error, noise = _rms(chip - cell), float(np.mean([x.variance for x in steps]))
    added_by_noise = error - math.sqrt(max(0, error**2 - noise))
    allowed = max(_CELL_SPIKES, _CELL_SHARE * max(counts.values()))
    margin = math.hypot(_SURE * math.sqrt(noise / len(steps)), added_by_noise)
    name, unit = "the f-I curve's error against your cell", "spikes RMS"
    yield FeatureResult(name, groups.CELL_ERROR, unit, 0.0, error, margin, allowed, allowed / 3)
    is_held_out = np.isin([x.pa for x in steps], held_out)
    for name, group, errors in (
        ("the model's error against your cell", groups.FIT_ERROR, model - cell),
        ("the chip's error against the model", groups.CHIP_ERROR, chip - model),
        ("the error at the held-out steps", groups.HELD_OUT_ERROR, (chip - cell)[is_held_out]),
    ):
        if len(errors):
            yield FeatureResult(name, group, unit, 0.0, _rms(errors), None, None)
    for x in steps:
        yield FeatureResult(
            f"the count for {x.pa:g} pA against your cell",
            groups.CELL_STEP,
            "spikes",
            wanted=counts[x.pa],
            found=x.mean,
            margin=_SURE * math.sqrt(x.variance),
            tolerance=None,
            site=x.site,
            pa=x.pa,
        )


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
