"""Rigs that cannot set every kind of parameter of a neuron that fires."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import dendrotune as dt
from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.jobs.spot_checks import ConnectionJob
from dendrotune.jobs.suiting import changes_in_words, suited
from tests.firing.rig import KINDS, Rig, textbook

RIG = "partial_rig:respond"


def model(**firing):
    firing = {"threshold_mv": -52, "reset_mv": -62, "refractory_ms": 3} | firing
    cell = {"capacitance_pf": [200], "leak_ns": [12], "tau_syn_ms": 8, "firing": [firing]}
    return dt.Experiment.parse({"target": {"model": cell, "steps_pa": [300, 400]}})


@pytest.fixture
def without(monkeypatch):
    def install(*lacking):
        rig = Rig(1)
        rig.parameters, given = tuple(x for x in KINDS if x not in lacking), set()

        def respond(settings, stimulus):
            given.update(settings)
            return rig({"coupling": []} | settings, stimulus)

        vars(respond).update(protocols=True, simulated=True, parameters=rig.parameters)
        monkeypatch.setitem(sys.modules, "partial_rig", SimpleNamespace(respond=respond))
        return rig, given

    return install


@pytest.mark.parametrize(
    ("kind", "firing"),
    [
        ("threshold", {}),
        ("onset", {"slope_mv": 2}),
        ("adaptation_b", {"b_pa": 40}),
        ("holdoff", {"reset_mv": -35, "holdoff_ms": 10}),
    ],
)
def test_a_needed_kind_is_named_before_anything_is_measured(without, kind, firing):
    rig, _ = without(kind, "capacitance")
    with pytest.raises(InputError, match=f"cannot set {kind}\\. If it can, list"):
        dt.run(model(**firing), backend=RIG, journal=False)
    assert rig.calls == 0


def test_a_rig_for_a_plain_point_neuron_is_tuned_with_what_it_has(without):
    dispensable = "capacitance", "synapse", "inhibition", "holdoff"
    unused = "coupling", "onset", "sharpness", "adaptation_a", "adaptation_b", "adaptation_tau"
    rig, given = without(*dispensable, *unused)
    asked, choice = model(holdoff_ms=1), BackendChoice(name=RIG)
    assert ", ".join(dispensable) in changes_in_words(asked, suited(asked, choice))
    assert ConnectionJob(suited(asked, choice), choice).result().passed
    run = dt.run(asked.edited({"search.validations": 0}), backend=RIG, seed=1, journal=False)
    assert given == set(rig.parameters)
    step = {
        "duration_ms": 700,
        "current": [{"compartment": 0, "start_ms": 50, "stop_ms": 650, "pa": 350}],
    }
    (wanted,) = textbook(asked, currents=[(50, 650, 0, 350)], duration=700)[1]
    found = dt.stimulate(run, step, backend=RIG).spikes_ms[0][0]
    np.testing.assert_allclose(len(found), len(wanted), rtol=0.1)
