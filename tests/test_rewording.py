"""No decision may depend on how anything is worded, so these tests change the words."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, failures, notes, results
from dendrotune.backends.virtual import VirtualChip
from dendrotune.failures import CircuitFault
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.report.outcome import is_usual_shortfall, outcome_of
from dendrotune.storage import stored, version2
from dendrotune.storage.chip_model import change_chip_model
from dendrotune.storage.journal.reader import Journal
from dendrotune.validation import reasons
from tests.files.test_samples import SAMPLES
from tests.jobs.rigs import Rig, small
from tests.jobs.test_replicate import PAIR

RELEASED_TAGS = """OutOfReach Advice Hint OpenDirection FaultyDac Unrepeatable Misfit TracesSetAside
Outliers Blocked Ended TimeConstantSd Predicted Widened Drift Kept AtLimit TargetFromElsewhere
Failures BeyondLimit UnprovenMatch Remark"""
OTHER_WORDS = "etwas ganz anderes"


@pytest.fixture
def reworded(monkeypatch):
    """Gives every reason for a verdict or a failure the same words."""
    for reason, rule in reasons.RULES.items():
        other = rule._replace(words=OTHER_WORDS, advice=OTHER_WORDS)
        monkeypatch.setitem(reasons.RULES, reason, other)
    for kind in failures.WORDS:
        monkeypatch.setitem(failures.WORDS, kind, OTHER_WORDS)
    monkeypatch.setattr("dendrotune.jobs.measuring.epsp_check.NO_EPSP", OTHER_WORDS)


def test_every_reason_has_a_rule():
    assert set(reasons.RULES) == set(get_args(reasons.Reason))


def test_validate_further_is_offered_in_any_words(reworded):
    run = dendrotune.run(small("guided", validations=2))
    dendrotune.save(run, "run.json")
    for each in (run, *map(dendrotune.load_result, ("run.json", run.journal))):
        assert each.validation.cause == f"{OTHER_WORDS}. {OTHER_WORDS}"
        assert each.validation.reason == "error-unsure"
        assert "Validate Further" in [step.label for step in outcome_of(each).steps]


def test_a_near_miss_of_the_genetic_algorithm_is_told_by_its_reason(reworded):
    run = dendrotune.run(small(validations=12, generations=12))
    assert run.validation.reason == "beyond-tolerance" and run.validation.cause == OTHER_WORDS
    assert is_usual_shortfall(run, outcome_of(run))
    broken = replace(run, validation=replace(run.validation, reason="afterpotential", cause=""))
    assert not is_usual_shortfall(broken, outcome_of(broken))


def silence(peaks):
    return np.random.default_rng(int(1e6 * peaks.sum())).normal(2, 0.3, peaks.shape)


def raising(error):
    def spoil(peaks):
        raise error

    return spoil


@pytest.mark.parametrize(
    ("spoil", "bad"),
    [
        (silence, [4, 6]),
        (lambda peaks: peaks * np.inf, []),
        (lambda peaks: peaks * np.nan, [4]),
        (raising(OSError("the cable is clipped to the board")), [4]),
    ],
    ids=["silent", "clipped", "nan", "an error that sounds clipped"],
)
def test_the_same_circuits_are_remembered_as_bad_in_any_words(reworded, spoil, bad):
    class SecondCopySpoilt(VirtualChip):
        def measure(self, request):
            peaks = super().measure(request)
            return spoil(peaks) if self.placement.circuits[0] == 4 else peaks

    brief = PAIR.edited({"search.budget": 7, "search.validations": 2})
    dendrotune.replicate(brief, 3, SecondCopySpoilt(brief, BackendChoice()), chip_model="m.json")
    assert list(dendrotune.load_chip_model("m.json").faults) == bad


@pytest.mark.parametrize(
    ("spoil", "probed"), [(lambda _: np.inf, 1022), (raising(OSError("clipped")), 511)]
)
def test_only_a_clipped_reading_is_probed_at_the_highest_conductances(reworded, spoil, probed):
    rig = Rig(small(), lambda count, settings: spoil(settings) if count <= 3 else None)
    dendrotune.run(small(generations=1), rig)
    assert set(rig.measured[3]) == {probed}


def test_the_failures_of_released_journals_are_read_by_their_own_words(reworded):
    clipped = "the EPSP is clipped by the ADC; lower the weight or the number of sources"
    words = clipped, "the reading was NaN", "OSError: the reading was NaN"
    assert [version2.failure(x).kind for x in words] == ["clipped", "nan", "exception"]


def test_a_released_verdict_gets_its_reason_and_its_remedy():
    solution = json.loads((SAMPLES / "solution-2.json").read_text("utf-8"))

    def read(verdict, summary):
        solution["validation"] |= {"verdict": verdict, "summary": summary}
        Path("old.json").write_text(json.dumps(solution))
        found = dendrotune.load_result("old.json").validation
        return found.reason, found.remedy

    assert read("miss", "Misses by 7 %; the tolerance is 2 %.") == ("beyond-tolerance", None)
    assert read("miss", "Misses: compartment 1 shows no EPSP.") == (None, None)
    doubt = "a single value may be far off. More validations or spikes would tell"
    assert read("undecided", f"Undecided: off by 2 %, but {doubt}.") == (None, "repeats")


def test_notes_keep_the_tags_that_files_hold():
    tags = {each.__struct_config__.tag for each in get_args(notes.Note)}
    assert tags >= set(RELEASED_TAGS.split())


def test_a_live_type_may_gain_a_field():
    @dataclass(frozen=True)
    class Larger(results.BackendInfo):
        temperature: float = 40.0

    kept = stored.Backend.of(Larger("virtual", True, chip=3))
    assert kept.live() == results.BackendInfo("virtual", True, chip=3)


@pytest.mark.parametrize(
    ("spoil", "bad_readings"), [(lambda _: np.inf, 1), (raising(OSError("clipped")), 0)]
)
def test_a_journal_tells_bad_readings_from_errors_in_any_words(reworded, spoil, bad_readings):
    rig = Rig(small(), lambda count, settings: spoil(settings) if count == 2 else None)
    journal = Journal(dendrotune.run(small(generations=1), rig).journal)
    batch = Batch.repeating("target", 0, np.zeros(5, int), 4, Readout.of(small()))
    batch.restore(journal)
    assert (batch.bad_readings, journal.failures) == (bad_readings, 1)


def test_the_faults_of_circuits_are_stored_as_data_and_read_from_released_words(monkeypatch):
    released = {
        "its leak DAC is dead": CircuitFault("dead", "leak"),
        "it shows no EPSP": CircuitFault("no-epsp"),
        "the neuron from here on cannot be read (x)": CircuitFault("unreadable", message="x"),
        "written by hand": CircuitFault("other", message="written by hand"),
    }
    assert list(map(str, released.values())) == list(released)
    monkeypatch.setattr(CircuitFault, "__str__", lambda _: "its leak DAC is odd")
    old = json.loads((SAMPLES / "chip-model-1.json").read_text("utf-8"))
    Path("m.json").write_text(json.dumps(old | {"faults": dict(enumerate(released, 100))}))
    change_chip_model(Path("m.json"), lambda kept: kept.with_faults({7: CircuitFault("no-epsp")}))
    assert "DAC is dead" not in Path("m.json").read_text("utf-8")
    wanted = {7: CircuitFault("no-epsp"), **dict(enumerate(released.values(), 100))}
    assert dendrotune.load_chip_model("m.json").faults == wanted
