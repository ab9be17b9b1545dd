"""Many neurons on the stand-in, judged by its circuits' own equations."""

import numpy as np
import pytest

import dendrotune
from tests.standin.rig import true_traces

TARGET = np.array([[165, 60], [60, 165]])
PAIR = dendrotune.Experiment.parse(
    {
        "neuron": {
            "compartments": 2,
            "genes": "individual",
            "tune": ["leak", "coupling", "weight"],
        },
        "protocol": {"sources": 6},
        "target": {"objective": "amplitudes", "amplitudes": TARGET.tolist()},
        "search": {"seed": 1, "strategy": "guided", "budget": 4, "validations": 6},
    }
)


@pytest.mark.parametrize(("api", "copies"), [("new", 21), ("old", 3)])
def test_copies_meet_the_target_with_either_converter(rig, api, copies):
    rig.configure(api=api, cadc={"gains": [2.7] * 4})
    rig.spoil(4, "dead")
    done = dendrotune.replicate(PAIR, copies, rig.choice(), out="out")
    assert done.hardware_runs == len(rig.events("run"))
    assert done.cadc_gain == (pytest.approx(2.7, rel=0.02) if api == "new" else None)
    assert list(done.faults) == [4] and "Matches" not in done.verdict_of(1)
    for run in done.runs[:1] + done.runs[2:]:
        active, neuron = run.placement.active, run.experiment.neuron
        peaks, _ = true_traces(neuron, run.estimate.settings, active, active[1:], sources=6)
        assert np.linalg.norm(peaks - TARGET) < 0.03 * np.linalg.norm(TARGET)
