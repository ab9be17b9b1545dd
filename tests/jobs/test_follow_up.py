"""What is done with a run that has ended."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import dendrotune
from dendrotune.jobs.specs import FurtherValidationSpec
from dendrotune.jobs.tuning.touch_up import touching_up
from dendrotune.notes import TimeConstantSd
from dendrotune.objectives.objective import Objective
from dendrotune.sentences import sentence
from dendrotune.storage.journal.reader import Journal
from tests import scoring
from tests.jobs.rigs import VIRTUAL, small


def margin_in_standard_errors(run):
    """How far the upper bound of the miss lies beyond the mean residual."""
    peaks = [x.amplitudes for x in Journal(run.journal).measurements() if x.phase == "validation"]
    residuals = scoring.residuals(Objective(run.experiment), np.array(peaks))
    distance = np.linalg.norm(centre := residuals.mean(axis=0))
    return (run.validation.miss_at_most - distance) / stats.sem(residuals @ centre / distance)


def test_a_further_validation_is_a_second_look_also_when_it_is_resumed():
    first = dendrotune.run(small(validations=5))
    assert margin_in_standard_errors(first) == pytest.approx(stats.t.ppf(0.99, 4), rel=0.01)
    further = FurtherValidationSpec(first, 21).build(VIRTUAL).result()
    assert margin_in_standard_errors(further) == pytest.approx(stats.t.ppf(0.9975, 20), rel=0.01)
    assert dendrotune.resume(first.journal).validation == further.validation


def test_a_touch_up_remembers_that_no_offset_showed():
    run = dendrotune.run(small(), journal=False)
    exact = replace(run, validation=replace(run.validation, miss=0.0))
    assert touching_up(exact).search.earlier_miss == 0


def test_the_time_constants_of_a_single_kind_make_a_whole_sentence():
    note = TimeConstantSd({"leak": 4.0}, from_traces=True)
    assert sentence(note, small()) == "The SD of the time constants is about 4 % for leaks."
