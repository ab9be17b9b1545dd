"""A kind of parameter, an objective and a source of targets, each added from outside."""

import json

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, InputError
from dendrotune.api import load
from dendrotune.backends.virtual import IdealChip
from dendrotune.experiment.sources import SourceTable, Wanted
from dendrotune.experiment.target import SOURCES
from dendrotune.hardware.wiring import wire
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.kinds import KINDS, DacCurve, ParameterKind
from dendrotune.observe.observation import Observation
from dendrotune.observe.term import Term
from dendrotune.registry import OBJECTIVES, ObjectiveEntry

SHUNT = ParameterKind("shunt", "leak", DacCurve(1 / 20, 0, 1), "adaptation_a", untuned=0)
QUICK = {"search.population": 20, "search.elites": 2, "search.generations": 15}


class Width(Term):
    def read(self, observed):
        return observed.features["width"][:, 0, :1]


def width(goal):
    return [Width("width", "µs", 30.0)]


class ChipWithWidths(IdealChip):
    features = ("peak", "width")

    def observe(self, request):
        found = super().observe(request)
        widths = np.broadcast_to(10 + request.settings[:, :1, None] / 20, found.peaks.shape)
        return Observation(found.inputs, {**found.features, "width": widths})


class Halving(SourceTable):
    tag, label = "halving", "Halves at each link"
    top: float = 100.0

    def wanted(self, neuron):
        amplitudes = np.full((neuron.compartments,) * 2, np.nan)
        amplitudes[:, 0] = self.top / 2.0 ** neuron.tree.distances(0)
        return Wanted(amplitudes=amplitudes)


def plain_rig(settings, inputs, n_spikes):
    return np.full((len(settings), 5, len(inputs)), settings[0, 0])


def rig(settings, inputs, n_spikes):
    return plain_rig(settings, inputs, n_spikes)


rig.parameters = ("shunt", "leak", "coupling")


@pytest.fixture(autouse=True)
def _added(monkeypatch):
    monkeypatch.setitem(KINDS, SHUNT.name, SHUNT)
    entry = ObjectiveEntry(f"{__name__}:width", fits_length=True, features=("peak", "width"))
    monkeypatch.setitem(OBJECTIVES, "width", entry)
    monkeypatch.setitem(SOURCES, Halving.tag, Halving)


def shunted(**changes):
    return Experiment().edited(QUICK | {"neuron.tune": ["shunt", "coupling"]} | changes)


def test_a_new_kind_acts_on_the_cable():
    found = dendrotune.measure(shunted(), [511, 511, 511], "ideal").samples[0].amplitudes[0]
    expected = dendrotune.epsp_peaks(
        [0, 1, 2, 3], [[1 / 20 + 1 / 20] * 5], [[1 / 10] * 4], TAU_SYN
    )[0]
    np.testing.assert_allclose(found / found[0, 0], expected / expected[0, 0], rtol=1e-6)


@pytest.mark.parametrize("strategy", ["ga", "cma-es", "random"])
def test_a_new_kind_is_tuned_and_stored(strategy, tmp_path):
    changes = {"search.strategy": strategy, "target.length_constant": 0.7, "search.budget": 300}
    run = dendrotune.run(shunted(**changes), seed=1, journal=tmp_path / "run.jsonl")
    assert run.validation.length_constant == pytest.approx(0.7, rel=0.03)
    dendrotune.save(run, tmp_path / "run.json")
    settings = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert settings["leak"] == [511] * 5
    for name in ("run.json", "run.jsonl"):
        assert load(tmp_path / name).estimate == run.estimate


def test_a_new_kind_reaches_its_circuit_and_a_rig_that_knows_it():
    space = shunted().neuron.space
    circuits = wire(space, 0).configuration(space, space.settings([1, 2, 3]).tolist())
    assert [circuit.get("adaptation_a") for circuit in circuits] == [3, None] * 5
    found = dendrotune.measure(shunted(), [1, 2, 30], f"{__name__}:rig", journal=False)
    assert found.samples[0].amplitudes.min() == 30
    with pytest.raises(InputError, match="cannot set shunt"):
        dendrotune.measure(shunted(), 511, f"{__name__}:plain_rig", journal=False)


def test_a_strategy_refuses_a_kind_that_it_cannot_tune():
    with pytest.raises(InputError, match="Guided search cannot tune shunt"):
        dendrotune.run(shunted(**{"search.strategy": "guided"}), journal=False)


def test_a_new_objective_reads_a_new_feature(tmp_path):
    experiment = Experiment().edited({"target.objective": "width", "search.generations": 15})
    chip, journal = ChipWithWidths(experiment, BackendChoice()), tmp_path / "run.jsonl"
    run = dendrotune.run(experiment, chip, seed=1, journal=journal)
    assert run.estimate.settings[0] == pytest.approx((30 - 10) * 20, abs=6)
    assert run.validation.verdict == "match"
    longer = dendrotune.resume(journal, chip, generations=17)
    assert longer.generations[:16] == run.generations
    with pytest.raises(InputError, match="width"):
        dendrotune.run(experiment, journal=False)


def test_a_new_source_gives_the_target(tmp_path):
    path = tmp_path / "halving.toml"
    path.write_text(
        '[neuron]\ncompartments = 3\ngenes = "individual"\n[search]\nstrategy = "guided"\n'
        '[target]\nobjective = "amplitudes"\n[target.halving]\ntop = 160\n'
    )
    run = dendrotune.run(dendrotune.load_experiment(path), seed=1, journal=False)
    assert run.validation.verdict == "match"
    np.testing.assert_allclose(np.ravel(run.validation.amplitudes), [160, 80, 40], atol=1.6)
    dendrotune.save(run, tmp_path / "run.json")
    assert load(tmp_path / "run.json").experiment.target.basis == Halving(top=160)
