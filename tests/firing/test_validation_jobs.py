"""The jobs that validate a neuron which fires, on the virtual chip and on an independent rig."""

import csv
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import dendrotune
from dendrotune import notes
from dendrotune.backends.base import BackendChoice
from dendrotune.jobs.repeats import ValidationJob
from dendrotune.jobs.specs import FurtherValidationSpec
from dendrotune.jobs.tuning.search import VALIDATING, SearchJob
from dendrotune.report.outcome import next_steps, outcome_of
from dendrotune.storage.journal.reader import Journal
from tests.firing.rig import Rig

NOMINAL = {"search.budget": 1, "search.seed": 1, "search.strategy": "guided"}


def nominal(**changes):
    return dendrotune.load_experiment("firing").edited(NOMINAL | changes)


def validations_in(journal):
    return [x.row for x in Journal(journal).measurements() if x.phase == "validation"]


@pytest.fixture(scope="module")
def whole():
    return dendrotune.run(nominal(), "ideal", journal=False)


def test_every_hardware_run_is_counted(whole):
    assert whole.hardware_runs == whole.measurements + whole.validation.repeats


def test_the_error_of_a_match_is_that_of_its_worst_figure(whole):
    judged = [x for x in whole.validation.features if x.tolerance]
    outcome = outcome_of(whole)
    assert outcome.state == "match"
    assert outcome.error.percent / outcome.tolerance.percent == pytest.approx(
        max(abs(x.found - x.wanted) / x.tolerance for x in judged)
    )


def test_a_match_is_not_called_out_of_reach(whole):
    short = notes.BeyondRange(("leak 1",), ())
    last = replace(whole.generations[-1], estimate=replace(whole.estimate, findings=(short,)))
    run = replace(whole, generations=(last,))
    assert short not in run.findings and short in replace(run, validation=None).findings


def test_a_journal_resumes_in_the_middle_of_a_validation(whole, tmp_path):
    job = SearchJob(nominal(), BackendChoice(name="ideal"), tmp_path / "run.jsonl")
    with closing(job.snapshots()) as states:
        next(x for x in states if x.progress.activity == VALIDATING and x.hardware_runs == 4)
    assert validations_in(job.state.journal) == [0, 1, 2]
    resumed = dendrotune.resume(job.state.journal)
    assert resumed.validation == whole.validation
    assert validations_in(resumed.journal) == list(range(whole.validation.repeats))
    assert dendrotune.load_result(resumed.journal).validation == whole.validation


def test_validating_further_keeps_the_runs_so_far(whole, tmp_path):
    short = nominal(**{"search.validations": 3})
    run = dendrotune.run(short, "ideal", journal=tmp_path / "run.jsonl")
    (step,) = (each for each in next_steps(run) if each.action == "validate")
    assert (run.validation.reason, step.label) == ("few-runs", "Validate Further")
    further = FurtherValidationSpec(run, 64).on("ideal").result()
    assert further.validation == whole.validation
    assert validations_in(run.journal) == list(range(whole.validation.repeats))


def test_a_solution_is_validated_again_and_its_journal_gives_the_same(whole, tmp_path):
    job = ValidationJob([whole], BackendChoice(name="ideal"), 100, journal=tmp_path / "v.jsonl")
    with closing(job.snapshots()) as states:
        next(x for x in states if x.hardware_runs == 3)
    assert dendrotune.load_result(job.state.journal).samples[0].validation is None
    done = dendrotune.resume(job.state.journal)
    (sample,) = done.samples
    assert done.hardware_runs == sample.validation.repeats < 30
    assert sample.validation.features != whole.validation.features, "its barrages are new"
    assert dendrotune.load_result(done.journal).samples[0].validation == sample.validation
    dendrotune.save(done, tmp_path / "v.csv")
    rows = list(csv.DictReader((tmp_path / "v.csv").read_text("utf-8-sig").splitlines()))
    assert [float(x["found"]) for x in rows] == [x.found for x in sample.validation.features]


def test_a_member_of_a_front_is_validated_afresh(tmp_path):
    search = {"strategy": "nsga-ii", "population": 6, "generations": 1, "validations": 0}
    experiment = dendrotune.load_experiment("firing").edited(
        {f"search.{k}": x for k, x in search.items()}
    )
    run = dendrotune.run(experiment, "ideal", seed=1, journal=tmp_path / "run.jsonl")
    chosen = dendrotune.choose_member(run, len(run.front) - 1)
    assert chosen.validation.verdict == "miss"
    assert chosen.hardware_runs - run.hardware_runs == chosen.validation.repeats < 30
    assert dendrotune.load_result(run.journal).validation == chosen.validation


class Fickle(Rig):
    """It loses a share of its spikes once it is told to."""

    lost = 0.0

    def __call__(self, settings, stimulus):
        found, random = super().__call__(settings, stimulus), np.random.default_rng(self.calls)
        return found | {"spikes": [x[random.random(len(x)) >= self.lost] for x in found["spikes"]]}


RIG = Fickle(1, parents=(0,), spread=0.5)


def test_a_tuned_rig_matches_until_it_loses_spikes(monkeypatch):
    choice = BackendChoice(name=f"{__name__}:RIG")
    run = dendrotune.run(dendrotune.load_experiment("firing"), choice, seed=1, journal=False)
    assert run.is_proven_match, run.validation.summary
    monkeypatch.setattr(RIG, "lost", 0.2)
    (sample,) = ValidationJob([run], choice, 100, journal=False).result().samples
    assert sample.validation.reason in ("rate-off", "count-off")
