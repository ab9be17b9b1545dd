import dendrotune
from dendrotune import SearchJob, load_result
from dendrotune.report.outcome import outcome_of
from dendrotune.storage import history
from tests.jobs.rigs import VIRTUAL, small, stop_after
from tests.journals import journal_paths


def test_past_runs_are_listed_newest_first_with_their_state():
    assert journal_paths() == []
    finished = dendrotune.run(small().edited({"name": "first"}), chip=2)
    stop_after(SearchJob(small(), VIRTUAL), 12)
    killed = dendrotune.run(small()).journal
    killed.write_bytes(killed.read_bytes()[:-200])
    dendrotune.sweep(small(), steps=2)
    running = SearchJob(small(), VIRTUAL).snapshots()
    next(running)

    listed = [history.describe(path) for path in journal_paths()]
    assert [(run.strategy, run.status) for run in listed] == [
        ("ga", "running"),
        ("sweep", "finished"),
        ("ga", "interrupted"),
        ("ga", "stopped"),
        ("ga", "finished"),
    ]
    assert listed[-1] == history.PastRun(
        finished.journal,
        "first",
        finished.started,
        "amplitudes",
        "ga",
        "Virtual chip 2 (simulated)",
        "finished",
        finished.verdict,
        outcome_of(finished).word,
        outcome_of(finished).shown_error[0],
        not finished.validation.miss,
        finished.measurements,
        finished.hardware_runs,
        finished.experiment.search.seed,
        finished.experiment.neuron.compartments,
    )
    running.close()


def test_the_long_last_line_of_the_largest_neuron_is_found():
    run = dendrotune.run(small(budget=1).edited({"neuron.compartments": 64}))
    assert history.describe(run.journal).verdict == run.verdict


def test_a_name_follows_the_run_and_leaves_its_journal_alone():
    journal = dendrotune.run(small()).journal
    before = journal.read_bytes()
    history.rename(journal, "Layer 5, Ü")
    assert history.describe(journal).name == load_result(journal).experiment.name == "Layer 5, Ü"
    assert journal.read_bytes() == before and journal_paths() == [journal]
    assert dendrotune.resume(journal, generations=5).experiment.name == "Layer 5, Ü"


def test_an_unreadable_journal_is_listed_with_the_reason(tmp_path):
    (tmp_path / "noise.jsonl").write_bytes(b"\xff\xfe\n")
    for name in ("noise.jsonl", "gone.jsonl"):
        described = history.describe(tmp_path / name)
        assert described.status is None and described.verdict.startswith("Unreadable: ")
