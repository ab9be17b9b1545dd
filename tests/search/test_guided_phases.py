"""The order of the guided search's phases, on healthy, faulty and failing chips."""

from itertools import groupby

import numpy as np
import pytest

from dendrotune.backends.base import Request
from dendrotune.objectives.objective import Objective
from dendrotune.search.guided import Guided
from tests import scoring
from tests.benchmarks._chips import ForeignChip, random_target

START = {"search.start": [[400] * 9, [600] * 9]}


@pytest.mark.parametrize(
    ("changes", "fault", "failures", "expected"),
    [
        ({}, None, 0, "Survey Refinement"),
        (START, None, 0, "StartingPoints Survey Refinement"),
        ({}, None, 2, "Survey RandomProbe Refinement"),
        ({}, "dead", 0, "Survey Refinement Survey Confirmation"),
    ],
)
def test_the_phases_of_a_search_that_stops_by_itself(changes, fault, failures, expected):
    experiment = random_target(202, changes=changes)
    chip, inputs = ForeignChip(experiment, 202, fault=fault), experiment.inputs
    table = chip.noise_free(np.array([experiment.target.reference]), inputs)[0]
    experiment = experiment.edited({"target.amplitudes": table.tolist()})
    objective = Objective(experiment)
    strategy, phases = Guided(experiment, objective), []
    while (genes := strategy.ask()) is not None:
        amplitudes = chip.measure(Request.of(genes, inputs, step=len(phases)))
        amplitudes *= np.nan if len(phases) < failures else 1
        phases.append(type(strategy._schedule.phases[0]).__name__)
        strategy.tell(genes, amplitudes, scoring.fitness(objective, amplitudes))
    assert " ".join(name for name, _ in groupby(phases)).startswith(expected)
    assert phases[-1] in ("Refinement", "Confirmation")
    assert ("Confirmation" in phases) == bool(fault)
