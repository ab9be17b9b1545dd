"""How searches went: one run's convergence and path on a sweep, and a study's statistics."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dendrotune.arrays import Floats
from dendrotune.neuron.kinds import COUPLING, LEAK
from dendrotune.objectives.objective import Objective
from dendrotune.registry import STRATEGIES
from dendrotune.results import Run, Study, StudyRun, Sweep
from dendrotune.units import Unit, Units
from dendrotune.validation.groups import COINCIDENCE, PLATEAUS
from dendrotune.validation.overall import model_error

GENERATION, MEASUREMENTS, BEST, MEAN = range(4)
"""The first rows of a `fitness_history`."""
_RECENT_STEPS = 10


def fitness_history(run: Run) -> Floats:
    """Six rows over the steps: index, measurements so far, and best, mean, low and high fitness."""
    steps = [
        (g.index, g.measurements, g.best, g.mean, *(g.fitness_spread or (None, None)))
        for g in run.generations
    ]
    return np.array(steps, dtype=float).reshape(-1, 6).T


def estimated_errors(run: Run) -> Floats:
    """For each step, the noise-free fitness that the strategy expects; empty if it has no idea."""
    if run.estimate is None or run.estimate.error is None:
        return np.empty(0)
    return np.array(
        [g.estimate.error if g.estimate else None for g in run.generations], dtype=float
    )


def noise_floor(run: Run) -> float | None:
    """The RMS fitness that noise alone gives, from the best evidence so far."""
    target = run.experiment.target
    measured_here = not target.needs_measuring and target.measured_on == run.backend.origin
    if measured_here and (noise := Objective(run.experiment).noise):
        return noise
    if run.validation and (run.validation.noise or 0) > 1e-9:
        return run.validation.noise
    recent = [g.noise for g in run.generations[-_RECENT_STEPS:] if g.noise]
    return float(np.sqrt(np.mean(np.square(recent)))) if recent else None


def belongs_on(run: Run, sweep: Sweep) -> bool:
    """Whether the run's DAC values mean the same as the map's."""
    theirs, ours = (each.experiment.neuron.space.meaning for each in (run, sweep))
    return run.backend == sweep.backend and theirs == ours


def place_on(sweep: Sweep, settings: ArrayLike) -> Floats:
    """The mean leak and the mean coupling of (..., parameter) settings, as (2, ...)."""
    codes, blocks = np.asarray(settings, dtype=float), sweep.experiment.neuron.space.blocks
    return np.array([codes[..., blocks[kind.name]].mean(axis=-1) for kind in (LEAK, COUPLING)])


def error_quartiles(runs: Sequence[StudyRun], points: int = 120) -> tuple[Floats, Floats]:
    """Measurement counts, and at each the quartiles (3, count) of the runs' errors.

    A run that has ended keeps its last error.
    """
    curves = [_errors(each) for each in runs]
    spent = [
        np.array([g.measurements for g in each.run.generations[-len(curve) :]])
        for each, curve in zip(runs, curves, strict=True)
    ]
    first, last = max(each[0] for each in spent), max(each[-1] for each in spent)
    counts = np.unique(np.rint(np.geomspace(first, last, points)))
    errors = [
        curve[np.searchsorted(steps, counts, side="right") - 1]
        for curve, steps in zip(curves, spent, strict=True)
    ]
    return counts, np.percentile(errors, [25, 50, 75], axis=0)


def by_strategy(study: Study) -> dict[str, list[StudyRun]]:
    groups: dict[str, list[StudyRun]] = {name: [] for name in STRATEGIES}
    for each in study.runs:
        groups[each.run.experiment.search.strategy].append(each)
    return {name: runs for name, runs in groups.items() if runs}


def error_measure(study: Study, units: Units | None = None) -> tuple[str, Unit]:
    """What the study's errors are, in words, and their unit."""
    if study.experiment.target.aim.fires:
        return "Validated error", Unit("1 − coincidence factor")
    objective = Objective(study.runs[0].run.experiment)
    kind = "Validated" if study.runs[0].errors is None else "Noise-free"
    unit = (units or Units()).instead_of(objective.unit)
    if len(objective.target) > 1:
        unit = unit._replace(name=f"{unit.name} RMS")
    is_a_share = model_error(objective.experiment) is not None
    return f"{kind} error{' against the model' if is_a_share else ''}", unit


def error_name(study: Study, units: Units | None = None) -> str:
    name, unit = error_measure(study, units)
    return f"{name} ({unit.name})"


def study_origin(study: Study) -> str:
    chips = {each.run.backend.chip for each in study.runs}
    where = f"{len(chips)} virtual chips (simulated)" if len(chips) > 1 else study.backend.label
    return f"{len(study.runs)} runs on {where}"


def study_summary(study: Study, units: Units | None = None) -> list[tuple[str, str]]:
    summary = [("Study", study_origin(study)), ("Medians", error_name(study, units))]
    factor = error_measure(study, units)[1].factor
    for name, runs in by_strategy(study).items():
        spent = np.median([each.run.measurements for each in runs])
        error = factor * np.median([_errors(each)[-1] for each in runs])
        found = "not validated" if np.isnan(error) else f"{error:.3g}"
        matches = sum(each.run.is_proven_match for each in runs)
        text = f"{found} after {spent:,.0f} measurements; {matches} of {len(runs)} match"
        summary.append((name, text))
    return summary


def study_rows(study: Study) -> Iterator[Sequence[object]]:
    """A table with a heading and a row for each run."""
    names = study.experiment.neuron.space.names
    yield (
        "strategy",
        "seed",
        "measurements",
        error_name(study),
        "verdict",
        *names,
        "backend",
        "hardware_runs",
    )
    for each in study.runs:
        run, search = each.run, each.run.experiment.search
        settings = run.estimate.settings if run.estimate else (None,) * len(names)
        error = float(_errors(each)[-1])
        yield (
            search.strategy,
            search.seed,
            run.measurements,
            error,
            run.verdict,
            *settings,
            run.backend.label,
            run.hardware_runs,
        )


def _errors(each: StudyRun) -> Floats:
    """The errors of a run's last steps. Without a noise-free truth, only its validation has one."""
    if each.errors is not None:
        return each.errors
    if (found := each.run.validation) is None:
        return np.array([np.nan])
    if each.run.experiment.target.aim.fires:
        factors = [x.found for x in found.features if x.group == COINCIDENCE]
        factors += [x.found / x.wanted for x in found.features if x.group == PLATEAUS]
        return np.array([1 - min(factors, default=np.nan)])
    # A miss cannot be shown to be smaller than its own standard error.
    miss = np.hypot(found.miss, (found.noise or 0) / np.sqrt(found.repeats))
    return np.array([Objective(each.run.experiment).as_rms(float(miss))])
