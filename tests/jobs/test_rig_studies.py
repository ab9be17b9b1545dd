"""Studies on a back end that can change, and whose truth is unknown."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, StudyJob
from dendrotune.report.searches import error_quartiles, study_summary
from tests.jobs.rigs import small, stop_after

RIG = BackendChoice(name="changing:measure")


@pytest.fixture
def rig(monkeypatch):
    def measure(settings, inputs, n_spikes):
        state.measured += len(settings)
        heights = truth(settings)[:, :, inputs]
        return heights + random.normal(0, 1, heights.shape)

    state, random = SimpleNamespace(measure=measure, measured=0), np.random.default_rng(0)
    monkeypatch.setitem(sys.modules, "changing", state)
    return state


def truth(settings):
    n, conductance = (settings.shape[1] + 1) // 2, 0.02 + settings / 8000
    return 45 * dendrotune.epsp_peaks(range(n - 1), conductance[:, :n], conductance[:, n:], 10)


def test_only_an_interrupted_study_goes_on(rig):
    def spent(seeds, stop=None):
        before, job = rig.measured, StudyJob(small(), RIG, seeds=seeds, folder="study")
        stop_after(job, stop) if stop else job.result()
        return rig.measured - before

    whole = spent(2)
    assert spent(2) == whole
    assert spent(3) > whole
    assert 0 < (part := spent(2, stop=50)) < whole
    assert spent(2) == whole - part


def test_strategies_are_ranked_by_validation_and_not_by_luck(rig):
    experiment = Experiment().edited({"search.validations": 400})
    study = StudyJob(experiment, RIG, strategies=["guided:8", "random:300"], seeds=5).result()
    for name, text in study_summary(study)[2:]:
        runs = [each for each in study.runs if each.run.experiment.search.strategy == name]
        heights = truth(np.array([each.run.estimate.settings for each in runs]))[:, :, 0]
        true = np.median(np.abs(dendrotune.length_constant(heights) - 1.07))
        assert float(text.split()[0]) == pytest.approx(true, abs=0.003)
        assert error_quartiles(runs)[1][1, -1] == pytest.approx(true, abs=0.003)
