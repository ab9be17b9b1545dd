"""A point neuron, whose EPSP is a difference of two exponentials."""

import numpy as np
import pytest

import dendrotune
from tests.standin.rig import Rig

POINT = {
    "neuron": {"tune": ["leak", "capacitance", "synapse", "weight"]},
    "target": {
        "objective": "traces",
        "model": {"capacitance_pf": [100], "leak_ns": [5], "tau_syn_ms": 4},
    },
    "search": {"strategy": "guided"},
}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_its_model_has_the_epsp_of_the_textbook():
    times = np.linspace(0, 30, 3001)
    epsp_mv = 1000 / 100 * (20 * 4 / 16) * (np.exp(-times / 20) - np.exp(-times / 4))
    assert dendrotune.Experiment.parse(POINT).wanted.amplitudes == pytest.approx(
        epsp_mv.max(), 1e-4
    )


def test_it_is_tuned_saved_and_reported(cli):
    run = dendrotune.run(dendrotune.Experiment.parse(POINT), seed=1)
    assert run.validation.is_proven_match
    dendrotune.save(run, "point.json")
    assert dendrotune.load_experiment("point.json").neuron.compartments == 1
    cli("report", "point.json", "--out", "point.pdf")


def test_it_is_wired_and_measured_on_the_stand_in(tmp_path):
    assert [each["compartment"] for each in dendrotune.wiring([]).values()] == [0, 0]
    experiment = dendrotune.Experiment.parse(POINT)
    measured = dendrotune.measure(experiment, backend=Rig(tmp_path / "rig").choice())
    nominal = dendrotune.measure(experiment, backend="ideal")
    assert measured.samples[0].amplitudes == pytest.approx(nominal.samples[0].amplitudes, rel=0.3)


def test_it_has_no_length_constant():
    with pytest.raises(dendrotune.InputError, match="length constant needs at least two"):
        dendrotune.run(dendrotune.load_experiment("length").edited({"neuron.compartments": 1}))
