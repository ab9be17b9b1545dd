"""A result keeps its circuits, and on a virtual chip other circuits are other circuits."""

import json

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, InputError
from dendrotune.api import load
from dendrotune.backends.virtual import VirtualChip
from dendrotune.jobs.loading import choice_for
from dendrotune.jobs.repeats import ValidationJob
from tests.jobs.rigs import small


def at(first_circuit):
    return BackendChoice(name="virtual", chip=3, first_circuit=first_circuit)


def leaks(first_circuit, compartments=5):
    chip = VirtualChip(
        Experiment().edited({"neuron.compartments": compartments}), at(first_circuit)
    )
    return chip.conductances(np.full(2 * compartments - 1, 511))[0]


def test_mismatch_belongs_to_the_circuit():
    assert leaks(0)[2:].tolist() == leaks(4)[:3].tolist()
    everywhere = np.log(20 * np.concatenate([leaks(first, 64) for first in range(0, 512, 128)]))
    assert len(set(everywhere.tolist())) > 240
    assert everywhere.std() == pytest.approx(0.12, abs=0.02)
    with pytest.raises(InputError, match="at most 502"):
        leaks(503)


def test_a_run_is_resumed_on_its_own_circuits(tmp_path):
    journal = tmp_path / "run.jsonl"
    dendrotune.run(small(generations=2), at(200), journal=journal)
    straight = dendrotune.run(small(generations=4), at(200), journal=False)
    assert dendrotune.resume(journal, generations=4).generations == straight.generations
    with pytest.raises(InputError, match="placement is from 200 on"):
        dendrotune.resume(journal, at(0), generations=5)


def test_a_stored_placement_is_used_and_not_worked_out_again(tmp_path):
    path = tmp_path / "solution.json"
    dendrotune.save(dendrotune.run(small(generations=2), at(0), journal=False), path)

    def validated():
        run = load(path)
        job = ValidationJob([run], choice_for(run.backend), 20)
        return job.result().samples[-1].amplitudes.mean(axis=0)

    before, solution = validated(), json.loads(path.read_text())
    solution["placement"]["parameters"]["leak_0"] = 1
    path.write_text(json.dumps(solution))
    assert abs(validated()[0, 0] - before[0, 0]) > 0.5
    solution["placement"]["parameters"]["leak_0"] = 77
    path.write_text(json.dumps(solution))
    with pytest.raises(InputError, match="placement does not fit"):
        load(path)
