"""The Python API names an argument of the wrong type."""

import numpy as np
import pytest

import dendrotune as dt

LENGTH = dt.load_experiment("length")
WRONG = {
    "source": lambda: dt.load_experiment(5),
    "experiment": lambda: dt.run(5),
    "backend": lambda: dt.run(LENGTH, print),
    "journal": lambda: dt.run(LENGTH, journal=3),
    "seed": lambda: dt.run(LENGTH, seed=[1]),
    "generations": lambda: dt.resume("run.jsonl", generations="many"),
    "settings": lambda: dt.measure(LENGTH, "511"),
    "repeats": lambda: dt.measure(LENGTH, repeats=2.5),
    "steps": lambda: dt.sweep(LENGTH, steps=None),
    "result": lambda: dt.save(LENGTH, "x.json"),
    "path": lambda: dt.load_result(None),
    "earlier": lambda: dt.starting_from(LENGTH, "solution.json"),
    "changes": lambda: LENGTH.edited("search.seed"),
    "values": lambda: dt.read_table("x.csv", 3),
    "strategies": lambda: dt.StudyJob(LENGTH, dt.BackendChoice(), strategies="ga"),
    "choice": lambda: dt.StudyJob(LENGTH, "virtual"),
    "chip": lambda: dt.BackendChoice(chip="first"),
    "search": lambda: dt.Experiment(search=3),
    "control": lambda: dt.SearchJob(LENGTH, dt.BackendChoice()).snapshots(True),
    "amplitudes": lambda: dt.length_constant("high"),
    "parents": lambda: dt.epsp_peaks(None, [[1]], [[1]], 10),
    "leak": lambda: dt.epsp_peaks([0], [[1, 2], [3]], [[1]], 10),
    "tau_syn": lambda: dt.epsp_peaks([0], [[1, 2]], [[1]], "10"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_type_is_an_input_error(name):
    with pytest.raises(dt.InputError, match=f"^{name}: must"):
        WRONG[name]()


def test_a_setting_of_the_real_chip_does_not_run_on_the_virtual_one():
    with pytest.raises(dt.InputError, match="launcher: needs a back end that reads it"):
        dt.BackendChoice(launcher="srun python")


def test_numpys_numbers_and_paths_pass(tmp_path):
    found = dt.measure(LENGTH, np.array([400, 600]), repeats=np.int64(2), journal=tmp_path / "j")
    assert (
        dt.load_result(tmp_path / "j").samples[0].lengths.tolist()
        == found.samples[0].lengths.tolist()
    )
