import sys
from types import SimpleNamespace

import numpy as np
import pytest

import dendrotune
from dendrotune import Experiment, InputError


def cable(settings, inputs, n_spikes):
    conductance = 0.01 + settings / 5000
    peaks = dendrotune.epsp_peaks([0, 1, 2, 3], conductance[:, :5], conductance[:, 5:], 10)
    return 45 * peaks[:, :, inputs]


@pytest.fixture
def tune(monkeypatch):
    def tune(function, **search):
        monkeypatch.setitem(sys.modules, "rig", SimpleNamespace(measure=function))
        monkeypatch.setattr("sys.path", list(sys.path))
        experiment = Experiment.parse({"search": {"seed": 0, "generations": 5, **search}})
        return dendrotune.run(experiment, "rig:measure")

    return tune


def test_a_labs_function_is_tuned_and_not_called_simulated(tune):
    run = tune(cable)
    heights = cable(np.array([run.estimate.settings]), [0], 10)[:, :, 0]
    assert dendrotune.length_constant(heights)[0] == pytest.approx(1.07, abs=0.01)
    assert (run.backend.simulated, run.backend.label) == (False, "rig:measure (your back end)")


def test_a_function_may_overwrite_its_arguments(tune):
    def careless(settings, inputs, n_spikes):
        amplitudes = cable(settings, inputs, n_spikes).tolist()
        settings[:] = 0
        inputs.clear()
        return amplitudes

    assert tune(careless).generations == tune(cable).generations


def test_a_masked_reading_has_failed(tune):
    def masked(settings, inputs, n_spikes):
        amplitudes = np.ma.array(cable(settings, inputs, n_spikes))
        amplitudes[settings[:, 0] < 300] = np.ma.masked
        return amplitudes

    run = tune(masked)
    assert run.failures and run.estimate.settings[0] >= 300


def test_a_function_that_raises_for_one_setting_costs_no_other(tune):
    def fussy(settings, inputs, n_spikes):
        if (settings[:, 0] > 950).any():
            raise ValueError("out of range")
        return cable(settings, inputs, n_spikes)

    def honest(settings, inputs, n_spikes):
        return np.where(settings[:, :1, None] > 950, np.nan, cable(settings, inputs, n_spikes))

    assert [g.mean for g in tune(fussy).generations] == [g.mean for g in tune(honest).generations]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda settings, *_: np.ones((len(settings), 5)), r"shape \(1, 5\), but .* \(1, 5, 1\)"),
        (lambda *_: {"h": 1}, "returned a dict"),
        (lambda *_: None, r"returned the shape \(\)"),
        (42, "not a function"),
    ],
)
def test_a_function_that_breaks_the_contract_is_told_how(tune, function, message):
    with pytest.raises(InputError, match=message):
        tune(function)


def test_a_formula_whose_highest_peak_never_changes_is_not_taken_for_clipped(tune):
    def formula(settings, inputs, n_spikes):
        length = 0.5 + settings[:, 5:].mean(axis=1) / 1000
        return 150 * np.exp(-np.abs(np.arange(5)[:, None] - inputs) / length[:, None, None])

    assert tune(formula).validation.verdict == "match"
