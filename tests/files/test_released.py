"""Files that the first release wrote, for every strategy, a tree, a dendrite and the stand-in."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from tests.files.test_samples import SAMPLES, assert_kept, lines_of
from tests.standin.rig import Rig

RELEASED = SAMPLES / "released"
NAMES = sorted(path.stem for path in RELEASED.glob("*.jsonl"))
every_sample = pytest.mark.parametrize("name", NAMES)


def backend_of(name, tmp_path):
    return Rig(tmp_path / "rig").choice(first_circuit=130) if name == "stand-in" else None


@every_sample
def test_the_experiment_is_written_again_with_all_its_values(name):
    stored = tomllib.loads((RELEASED / f"{name}.toml").read_text("utf-8"))
    dendrotune.write_experiment(dendrotune.load_experiment(RELEASED / f"{name}.toml"), "e.toml")
    del stored["version"]
    assert_kept(stored, tomllib.loads(Path("e.toml").read_text("utf-8")))


@every_sample
@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
def test_the_solution_is_written_again_with_all_its_values(name, suffix):
    stored = json.loads((RELEASED / f"{name}.json").read_text("utf-8"))
    dendrotune.save(dendrotune.load_result(RELEASED / f"{name}{suffix}"), "again.json")
    again = json.loads(Path("again.json").read_text("utf-8"))
    assert set(stored.pop("notes")) <= set(again["notes"])
    del stored["packages"], stored["version"], stored["experiment"]["version"]
    assert_kept(stored, again)


@every_sample
def test_a_killed_run_resumes_and_extends_without_measuring_twice(name, tmp_path):
    lines = (RELEASED / f"{name}.jsonl").read_text("utf-8").splitlines(keepends=True)
    last_step = max(k for k, line in enumerate(lines) if '"record":"step"' in line)
    Path("run.jsonl").write_text("".join(lines[:last_step]), "utf-8")
    then = dendrotune.load_result(RELEASED / f"{name}.json")
    resumed = dendrotune.resume("run.jsonl", backend_of(name, tmp_path))
    assert (resumed.status, resumed.measurements) == ("finished", then.measurements)
    assert resumed.generations[:-1] == then.generations[:-1]
    tolerance = 25 if name == "guided" else 0
    np.testing.assert_allclose(resumed.estimate.settings, then.estimate.settings, atol=tolerance)

    extended = dendrotune.resume(
        "run.jsonl", backend_of(name, tmp_path), budget=then.measurements + 6
    )
    assert extended.measurements == then.measurements + 6
    searched = [
        line
        for line in lines_of(Path("run.jsonl").resolve(), "measurement")
        if line["phase"] == "search"
    ]
    assert len(searched) == extended.measurements


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"stand-in", "dendrite"}))
def test_the_virtual_chip_is_still_the_same_chip(name):
    """Noise depends only on a measurement's place, so a new validation repeats the stored one."""
    then = dendrotune.load_result(RELEASED / f"{name}.json")
    now = dendrotune.resume(shutil.copy(RELEASED / f"{name}.jsonl", "."))
    np.testing.assert_allclose(now.validation.amplitudes, then.validation.amplitudes, atol=0.002)
