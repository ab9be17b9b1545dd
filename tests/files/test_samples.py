"""Files of each format's versions. They are never made anew: every release must open them."""

import json
import shutil
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

import dendrotune
from dendrotune import load_result
from dendrotune.storage.history import describe
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.stored import Generation
from tests.cells import ball_and_stick

SAMPLES = Path(__file__).parent / "samples"


def lines_of(name, record):
    lines = map(json.loads, (SAMPLES / name).read_text("utf-8").splitlines())
    return [line for line in lines if line["record"] == record]


def assert_kept(stored, opened):
    """Every stored value is still there. A later release may add keys."""

    def compare(old, new):
        if isinstance(old, dict):
            for key in old.keys() - {"version"}:
                compare(old[key], new[key])
        elif isinstance(old, list):
            for pair in zip(old, new, strict=True):
                compare(*pair)
        else:
            assert old == new

    compare(stored, json.loads(msgspec.json.encode(opened)))


@pytest.mark.parametrize("name", ["experiment-1.toml", "experiment-2.toml", "experiment-3.toml"])
def test_the_experiment(name):
    path = SAMPLES / name
    experiment = dendrotune.load_experiment(path)
    assert_kept(tomllib.loads(path.read_text("utf-8")), experiment.model_dump())
    assert dendrotune.run(experiment).status == "finished"


@pytest.mark.parametrize(
    "name",
    ["solution-1.json", "solution-2.json", "solution-3.json", "front-3.json", "firing-3.json"],
)
def test_the_solution(name):
    stored = json.loads((SAMPLES / name).read_text("utf-8"))
    dendrotune.save(load_result(SAMPLES / name), "again.json")
    del stored["packages"], stored["notes"]
    if stored["version"] == 2:
        # These are worked out anew, since version 2 gave each input a voltage scale of its own.
        cell = stored["cell"]
        del cell["scaling"]["mv_per_step"]
        del cell["features"]["found"]["peak"], cell["features"]["target"]["peak"]
    assert_kept(stored, json.loads(Path("again.json").read_text("utf-8")))


@pytest.mark.parametrize("name", ["search-1.jsonl", "sweep-1.jsonl"])
def test_every_line_of_a_journal_is_read(name):
    journal = Journal(SAMPLES / name)
    assert (journal.damage, journal.size) == ("", (SAMPLES / name).stat().st_size)
    assert (journal.status, journal.failures) == ("finished", 1)
    assert describe(SAMPLES / name).status == "finished"
    assert_kept(lines_of(name, "header")[0], journal.header)
    assert_kept(lines_of(name, "revision")[-1]["experiment"], journal.experiment.model_dump())
    assert_kept(lines_of(name, "measurement"), list(journal.measurements()))


def test_the_search_opens_and_can_be_extended():
    run = load_result(shutil.copy(SAMPLES / "search-1.jsonl", "."))
    history = [Generation.of(each, run.experiment) for each in run.generations]
    assert_kept([line["generation"] for line in lines_of("search-1.jsonl", "step")], history)
    assert_kept(lines_of("search-1.jsonl", "end")[-1]["validation"], run.validation)
    extended = dendrotune.resume(run.journal, generations=4)
    assert extended.generations[:3] == run.generations and len(extended.generations) == 5


def test_a_search_with_read_out_gains_opens_with_its_verdict_on_the_cell():
    run = load_result(SAMPLES / "search-3.jsonl")
    assert_kept(
        lines_of("search-3.jsonl", "revision")[-1]["experiment"], run.experiment.model_dump()
    )
    assert_kept(lines_of("search-3.jsonl", "end")[-1]["validation"], run.validation)
    assert run.experiment.target.readout and run.validation.overall.against == "cell"


def test_a_search_for_firing_opens_with_its_spikes_and_can_be_extended():
    name = "firing-3.jsonl"
    run = load_result(shutil.copy(SAMPLES / name, "."))
    history = [Generation.of(each, run.experiment) for each in run.generations]
    assert_kept([line["generation"] for line in lines_of(name, "step")], history)
    assert_kept(lines_of(name, "header")[0], Journal(run.journal).header)
    assert_kept(lines_of(name, "measurement"), list(Journal(run.journal).measurements()))
    extended = dendrotune.resume(run.journal, budget=2)
    assert extended.generations[0] == run.generations[0] and extended.hardware_runs == 2


def test_the_sweep_opens():
    lines = lines_of("sweep-1.jsonl", "measurement")
    sound = [line for line in lines if line["phase"] == "sweep" and "amplitudes" in line]
    heights = np.reshape([line["amplitudes"][0][0] for line in sound], (3, 3))
    np.testing.assert_array_equal(load_result(SAMPLES / "sweep-1.jsonl").maps()[1], heights)


def test_a_match_by_the_first_versions_rule_is_not_a_proven_one():
    stored = json.loads((SAMPLES / "solution-1.json").read_text("utf-8"))
    stored["validation"]["verdict"] = "match"
    Path("old.json").write_text(json.dumps(stored))
    run = load_result("old.json")
    assert not run.validation.is_proven_match and "Validate it again" in run.notes[0]


def test_the_repeats_open_with_their_verdict():
    name = "repeats-2.jsonl"
    assert_kept(lines_of(name, "header")[0], Journal(SAMPLES / name).header)
    target, solution = load_result(SAMPLES / name).samples
    stored = [line["amplitudes"] for line in lines_of(name, "measurement")]
    assert [*target.amplitudes.tolist(), *solution.amplitudes.tolist()] == stored
    assert (target.validation, solution.validation.repeats) == (None, 3)


def test_the_validation_of_a_first_version_is_measured_anew():
    """Its readings may have been clipped, and nothing in the journal tells."""
    journal = Path(shutil.copy(SAMPLES / "search-1.jsonl", "."))
    before = len(list(Journal(journal).measurements()))
    run = dendrotune.resume(journal)
    assert len(list(Journal(journal).measurements())) == before + run.validation.repeats


def test_a_reduction_has_the_keys_of_its_sample():
    Path("cell.swc").write_text(ball_and_stick(length=900, radius=0.5))
    dendrotune.save_reduction(dendrotune.reduce_cell("cell.swc"), "now.json")
    then, now = (
        json.loads(x.read_bytes()) for x in (SAMPLES / "reduction-2.json", Path("now.json"))
    )
    assert then.keys() <= now.keys() and then["cell_peaks_mv"] == now["cell_peaks_mv"]
