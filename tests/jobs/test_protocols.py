"""Searches on protocols and features, with no EPSP in sight."""

from functools import partial

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment
from dendrotune.api import load
from dendrotune.backends.base import Backend
from dendrotune.backends.virtual import IdealChip
from dendrotune.features.responses import spike_count
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import Observation
from dendrotune.observe.term import Feature, Term
from dendrotune.protocols import CurrentStep, Protocol
from dendrotune.registry import OBJECTIVES, ObjectiveEntry

STRONG = Protocol(1000, (), steps=(CurrentStep(0, 0, 1000, 400),), name="strong")
WEAK = Protocol(1000, (), steps=(CurrentStep(0, 0, 1000, 100),), name="weak")
QUICK = {"population": 12, "elites": 2, "generations": 8, "seed": 1}


def counts(goal):
    return [
        Feature("the strong step's count", STRONG, spike_count, 40, 40, tolerance=2),
        Feature("the weak step's count", WEAK, spike_count, 0, 40, tolerance=0.5),
    ]


def rheobase_rig(settings, stimulus):
    """Fires one spike for every five codes by which the current exceeds the leak."""
    (_, _, _, code), duration = stimulus["currents"][0], stimulus["duration"]
    count = max(0, code - settings["leak"][0]) // 5
    times = np.arange(duration + 1)
    spikes = [np.linspace(1, duration - 1, count)]
    return {"times": times, "voltages": np.empty((0, len(times))), "spikes": spikes}


def restless_rig(settings, stimulus):
    found = rheobase_rig(settings, stimulus)
    return found | {"spikes": [np.r_[found["spikes"][0], 500.5]]}


rheobase_rig.protocols = restless_rig.protocols = True


class Rate(Term):
    def read(self, observed):
        return observed.features["rate"]


class RateOnly(IdealChip):
    features = ("rate",)

    def read(self, request):
        return {"rate": request.settings[:, :1] / 10}


def rate(goal):
    return [Rate("rate", "Hz", 30.0)]


def unlike_units(goal):
    return [Rate("rate", "Hz", 2.0), Rate("height", "ADC steps", 200.0)]


@pytest.fixture(autouse=True)
def objectives(monkeypatch):
    for name, features in (("counts", ()), ("rate", ("rate",)), ("unlike_units", ("rate",))):
        monkeypatch.setitem(
            OBJECTIVES, name, ObjectiveEntry(f"{__name__}:{name}", features=features)
        )


def point_neuron(objective, **search):
    neuron = {"compartments": 1, "ranges": {"leak_0": [120, 420]}}
    keys = {"neuron": neuron, "target": {"objective": objective}}
    return Experiment.parse(keys | {"search": QUICK | search})


@pytest.mark.parametrize("strategy", ["ga", "cma-es", "random", "nsga-ii"])
def test_every_blind_search_finds_the_leak_that_gives_the_counts(strategy, tmp_path):
    experiment = point_neuron("counts", strategy=strategy, budget=200, population=50)
    run = dendrotune.run(experiment, f"{__name__}:rheobase_rig", journal=tmp_path / "run.jsonl")
    assert run.estimate.settings[0] == pytest.approx(200, abs=12)
    assert run.is_proven_match
    assert run.hardware_runs == 2 * (run.measurements + run.validation.repeats)
    dendrotune.save(run, tmp_path / "run.json")
    for name in ("run.json", "run.jsonl"):
        stored = load(tmp_path / name).validation
        assert stored == run.validation
        assert len(stored.responses["strong"].spikes[0][0]) == stored.features[0].found


def test_a_wanted_count_of_zero_is_judged_by_its_own_tolerance():
    run = dendrotune.run(point_neuron("counts"), f"{__name__}:restless_rig", journal=False)
    assert (run.validation.verdict, run.validation.reason) == ("miss", "feature-off")
    assert run.validation.features[1].found == 1


def test_a_search_on_protocols_resumes_as_if_it_had_never_stopped(tmp_path):
    start = partial(dendrotune.run, backend=f"{__name__}:rheobase_rig")
    whole = start(point_neuron("counts"), journal=False)
    start(point_neuron("counts", generations=3), journal=tmp_path / "run.jsonl")
    resumed = dendrotune.resume(tmp_path / "run.jsonl", f"{__name__}:rheobase_rig", generations=8)
    assert resumed.generations == whole.generations


def test_a_back_end_may_return_only_a_rate():
    experiment = point_neuron("rate", strategy="cma-es", budget=200)
    run = dendrotune.run(experiment, RateOnly(experiment, BackendChoice()), journal=False)
    assert run.estimate.settings[0] == pytest.approx(300, abs=30)
    assert run.is_proven_match


def test_terms_in_unlike_units_count_by_their_shares():
    found = Observation((), {"rate": np.array([[3.0]])})
    residuals = Objective(point_neuron("unlike_units")).compare(found)
    assert residuals[0] == pytest.approx([1 / 2, -197 / 200])


def test_a_back_end_that_only_plays_protocols_has_epsps_too():
    experiment = dendrotune.load_experiment("amplitudes")
    ideal = IdealChip(experiment, BackendChoice())

    class Player(Backend):
        info, play = ideal.info, staticmethod(ideal.play)

    played = dendrotune.measure(experiment, 1022, Player(experiment, BackendChoice()))
    solved = dendrotune.measure(experiment, 1022, "ideal")
    assert played.samples[0].amplitudes == pytest.approx(solved.samples[0].amplitudes, abs=0.1)
