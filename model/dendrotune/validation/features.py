"""Judges an objective whose values each have a tolerance of their own."""

import math

import numpy as np

from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.observe.observation import Observation
from dendrotune.protocols import Response, Responses
from dendrotune.text import capitalised
from dendrotune.validation.reasons import Ruling
from dendrotune.validation.tolerance import student_quantile
from dendrotune.validation.verdict import FeatureResult, Validation

_MOST_FAILED = 0.1
"""The share of the readings that may fail before that counts as a fault of the neuron."""


def judge_features(
    objective: Objective, readings: Observation, is_look: bool = False, failed: int = 0
) -> Validation:
    """It is a match only if every value is surely within its tolerance."""
    repeats, results = len(readings), feature_results(objective, readings, is_look)
    residuals = objective.compare(readings)
    fitness, miss = fitness_of(residuals), float(fitness_of(residuals.mean(axis=0)))
    noise = float(fitness_of(residuals.std(axis=0, ddof=1))) if repeats > 1 else None
    ruling = _ruling(results, repeats, failed)
    lead = {"match": "Matches", "miss": "Misses", "undecided": "Undecided"}[ruling.verdict]
    tolerances = np.concatenate([term.tolerance for term in objective.terms]) / objective.scale
    reach = student_quantile(max(1, repeats - 1), is_look) / math.sqrt(repeats)
    return Validation(
        repeats=repeats,
        verdict=ruling.verdict,
        summary=capitalised(f"{lead}: {ruling.cause or 'every feature is within its tolerance'}."),
        fitness_mean=float(fitness.mean()),
        fitness_sd=float(fitness.std(ddof=1)) if repeats > 1 else None,
        miss=miss,
        noise=noise,
        length_constant=None,
        length_constant_sd=None,
        amplitudes=((),) * objective.experiment.neuron.compartments,
        amplitude_sd=None,
        miss_at_most=None if noise is None else miss + reach * noise,
        tolerance=None if noise is None else float(fitness_of(tolerances[tolerances < np.inf])),
        cause=ruling.cause,
        remedy=ruling.remedy,
        reason=ruling.reason,
        features=results,
        responses=_repeats_of(readings),
        expected=objective.expected,
    )


def feature_results(
    objective: Objective, readings: Observation, is_look: bool
) -> tuple[FeatureResult, ...]:
    repeats, results = len(readings), []
    reach = student_quantile(max(1, repeats - 1), is_look) / math.sqrt(repeats)
    for term in objective.terms:
        for index, values in enumerate(term.read(readings).T):
            tolerance = float(term.tolerance[index])
            results.append(
                FeatureResult(
                    name=term.name_of(index),
                    group=term.title or term.symbol,
                    unit=term.unit_of(index),
                    wanted=float(term.wanted[index]),
                    found=float(values.mean()),
                    margin=reach * float(values.std(ddof=1)) if repeats > 1 else None,
                    tolerance=tolerance if tolerance < np.inf else None,
                )
            )
    return tuple(results)


def _ruling(results: tuple[FeatureResult, ...], repeats: int, failed: int) -> Ruling:
    if repeats == 1:
        return Ruling("one-repeat")

    def worst(state: str) -> FeatureResult | None:
        found = (each for each in results if each.state == state)
        return max(found, key=lambda x: abs(x.found - x.wanted) / (x.tolerance or 1), default=None)

    if outside := worst("miss"):
        return Ruling("feature-off", feature=outside)
    if unsure := worst("undecided"):
        return Ruling("feature-unsure", feature=unsure)
    if are_faults_frequent(failed, repeats):
        return Ruling("faults-unsure", faults=f"{failed} of {repeats + failed} readings failed")
    return Ruling("within-tolerance")


def are_faults_frequent(failed: int, good: int) -> bool:
    return failed > _MOST_FAILED * (good + failed)


def _repeats_of(readings: Observation) -> Responses:
    """For each protocol, the spikes of all measurements with the voltages of the first."""
    return {
        name: Response(x.times, x.voltages, tuple(y[name].spikes[0] for y in readings.responses))
        for name, x in (readings.responses[0] if readings.responses else {}).items()
    }
