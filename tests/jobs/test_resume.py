from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dendrotune
from dendrotune import InputError, SearchJob, load_result
from dendrotune.jobs.loading import choice_for
from dendrotune.jobs.resume import resume_job
from dendrotune.registry import STRATEGIES
from dendrotune.storage.journal.reader import Journal
from tests.jobs.rigs import VIRTUAL, Rig, outcome, small, stop_after

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@every_strategy
def test_a_journal_cut_at_any_byte_resumes_to_the_same_result(strategy):
    whole = dendrotune.run(small(strategy))
    content, cut = whole.journal.read_bytes(), Path("cut.jsonl")
    ends = [i for i, byte in enumerate(content) if byte == ord("\n")]
    lines = list(Journal(whole.journal).measurements())

    @settings(max_examples=30 if strategy == "ga" else 8)
    @given(st.integers(ends[0], len(content)) | st.sampled_from(ends + [end + 1 for end in ends]))
    def check(size):
        cut.write_bytes(content[:size])
        opened, closed = load_result(cut), len(Journal(cut).generations)
        assert not opened.damage
        # Within the first step, the best so far stands in for it.
        assert len(opened.generations) in (closed, closed or 1)
        assert opened.generations[:closed] == whole.generations[:closed]
        complete = content[: content.rfind(b"\n", 0, size + 1)].count(b'"record":"measurement"')
        resumed = dendrotune.resume(cut, rig := Rig(whole.experiment))
        assert outcome(resumed) == outcome(load_result(cut)) == outcome(whole)
        assert len(rig.measured) == len(lines) - complete
        assert list(Journal(cut).measurements()) == lines

    check()


@every_strategy
def test_stopping_again_and_again_measures_nothing_twice(strategy):
    whole = dendrotune.run(small(strategy))
    rig = Rig(small(strategy))
    run = stop_after(SearchJob(small(strategy), rig), 2)
    assert run.status == load_result(run.journal).status == "stopped"
    while run.status != "finished":
        run = stop_after(resume_job(Journal(run.journal), rig), len(rig.measured) + 3)
    assert outcome(run) == outcome(whole)
    assert len(rig.measured) == whole.progress.done


@pytest.mark.parametrize("scheme", ["elitist", "mu-plus-lambda"])
def test_fifteen_and_fifteen_generations_equal_thirty(scheme):
    thirty = dendrotune.load_experiment("length").edited({"search.scheme": scheme})
    first = dendrotune.run(thirty.edited({"search.generations": 15}), seed=3)
    extended = dendrotune.resume(first.journal, generations=30)
    assert outcome(extended) == outcome(dendrotune.run(thirty, seed=3))
    assert outcome(load_result(first.journal)) == outcome(extended)


@every_strategy
def test_a_raised_budget_equals_the_larger_budget_from_the_start(strategy):
    first = dendrotune.run(small(strategy, budget=4))
    dendrotune.resume(first.journal, budget=9)
    extended = dendrotune.resume(first.journal, budget=14)
    assert outcome(extended) == outcome(dendrotune.run(small(strategy, budget=14)))
    assert outcome(load_result(first.journal)) == outcome(extended)


def test_a_budget_alone_extends_a_ga_that_has_had_all_its_generations():
    extended = dendrotune.resume(dendrotune.run(small()).journal, budget=45)
    assert outcome(extended) == outcome(dendrotune.run(small(generations=7, budget=45)))
    assert extended.measurements == 45


def test_stopping_the_replay_of_a_finished_run_keeps_its_verdict():
    whole = dendrotune.run(small())
    stop_after(resume_job(Journal(whole.journal), VIRTUAL), 0)
    assert outcome(load_result(whole.journal)) == outcome(whole)


@pytest.mark.parametrize(
    ("totals", "message"),
    [
        ({"generations": 2}, "has 4 already: for 2 more, give 6"),
        ({"budget": 10}, "has spent 30 already"),
        ({"generations": 10**6}, "search.generations"),
    ],
)
def test_totals_that_cannot_be_met_are_refused(totals, message):
    with pytest.raises(InputError, match=message):
        dendrotune.resume(dendrotune.run(small()).journal, **totals)


@pytest.mark.parametrize(
    ("other", "message"),
    [({"chip": 0}, "chip is 3, but this one is 0"), ({"name": "ideal"}, "back end is virtual")],
)
def test_another_chip_is_refused_and_the_journal_is_untouched(other, message):
    journal = dendrotune.run(small(), chip=3).journal
    before, past = journal.read_bytes(), Journal(journal)
    with pytest.raises(InputError, match=message):
        resume_job(past, choice_for(past.backend, **other), generations=9).result()
    assert journal.read_bytes() == before
    assert dendrotune.resume(journal, generations=9).backend.chip == 3


def test_a_journal_never_runs_the_function_that_it_names():
    Path("planted.py").write_text("open('ran', 'w').close()")
    journal = dendrotune.run(small()).journal
    journal.write_text(journal.read_text().replace('"name":"virtual"', '"name":"planted:measure"'))
    assert load_result(journal).backend.name == "planted:measure"
    with pytest.raises(InputError, match="never runs code"):
        dendrotune.resume(journal)
    assert not Path("ran").exists()
