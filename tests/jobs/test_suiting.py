"""What the user leaves unsaid follows the back end, and what is stated is refused."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import dendrotune as dt
from dendrotune.experiment.reshape import with_tuned
from dendrotune.jobs.queue import planned_job
from dendrotune.jobs.specs import Point, RecordSpec, SearchSpec, SurveySpec, SweepSpec
from dendrotune.neuron.kinds import KINDS
from dendrotune_desktop.cli import search

RIG = "rig:measure"
TWO = ("leak", "coupling")
TIMES = np.arange(-20.0, 200.0)
QUICK = {"search.strategy": "random", "search.budget": 4, "search.validations": 0}


def epsps(length, inputs):
    rise = np.maximum(TIMES, 0) / 15
    distance = np.abs(np.arange(3)[:, None] - inputs)
    return 150 * np.exp(-distance / length[:, None, None])[..., None] * rise * np.exp(1 - rise)


def connect(monkeypatch, has_traces=True, **declared):
    def measure(settings, inputs, n_spikes):
        traces = epsps(0.5 + settings[:, 3:5].mean(axis=1) / 1000, inputs)
        return 300 + traces if has_traces else traces.max(axis=-1)

    vars(measure).update(declared, **({"times": TIMES} if has_traces else {}))
    monkeypatch.setitem(sys.modules, "rig", SimpleNamespace(measure=measure))
    monkeypatch.setattr("sys.path", list(sys.path))


def write_table(sites=3):
    columns = np.column_stack([TIMES, *epsps(np.ones(1), [0])[0, :sites, 0]])
    heading = ",".join(["time (us)", *(f"compartment {k} (ADC steps)" for k in range(sites))])
    np.savetxt("traces.csv", columns, "%.4f", ",", header=heading, comments="")
    return "traces.csv"


@pytest.fixture
def imported():
    return dt.read_table(write_table()).applied_to(dt.load_experiment("length")).edited(QUICK)


@pytest.mark.parametrize("kinds", [TWO, (*TWO, "weight")])
def test_a_table_of_traces_tunes_the_kinds_of_the_rig(monkeypatch, imported, kinds):
    connect(monkeypatch, parameters=kinds)
    run = dt.run(imported, RIG)
    assert (run.experiment.neuron.tune, run.experiment.target.objective) == (kinds, "traces")
    assert dt.starting_from(imported, run).neuron.tune == kinds
    assert dt.resume(run.journal, RIG, budget=6).experiment.neuron.tune == kinds
    assert planned_job(imported, dt.BackendChoice(name=RIG)).experiment["neuron"]["tune"] == [
        *kinds
    ]


def test_every_job_follows_the_rig(monkeypatch, imported):
    connect(monkeypatch)
    assert SurveySpec(imported).on(RIG).experiment.neuron.tune == TWO
    drawn = Point.at(imported.neuron.space.untuned)
    for done in (
        dt.measure(imported, None, RIG),
        SweepSpec(imported, 2, False, drawn).on(RIG).result(),
        RecordSpec(imported, drawn).on(RIG).result(),
    ):
        assert (done.status, done.experiment.neuron.tune) == ("finished", TWO)


@pytest.mark.parametrize("name", ["cell", "traces"])
def test_a_preset_follows_a_rig_but_stays_whole_on_the_chip(monkeypatch, name):
    connect(monkeypatch)
    spec = SearchSpec(dt.load_experiment(name))
    neuron = spec.on(RIG).experiment.neuron
    assert (neuron.tune, neuron.circuits, neuron.leak_mode) == (TWO, None, "division")
    assert spec.on().experiment.neuron == spec.experiment.neuron


def test_a_rig_without_traces_matches_the_peaks_and_says_so(monkeypatch, imported):
    connect(monkeypatch, has_traces=False)
    target = dt.run(imported, RIG).experiment.target
    assert (target.objective, target.source) == ("amplitudes", "traces.csv, peaks only")


def test_a_single_peak_does_not_stand_for_a_trace(monkeypatch):
    connect(monkeypatch, has_traces=False)
    with pytest.raises(dt.InputError, match="does not measure the trace"):
        dt.run(dt.read_table(write_table(1)).applied_to(dt.Experiment()), RIG)


def test_what_the_user_stated_is_refused(monkeypatch, imported):
    connect(monkeypatch, has_traces=False)
    Path("own.toml").write_text(f'[neuron]\ntune = {[*KINDS]}\n[target]\ntable = "traces.csv"')
    for stated in (with_tuned(imported, [*KINDS]), dt.load_experiment("own.toml")):
        with pytest.raises(dt.InputError, match="cannot set capacitance, synapse, weight"):
            dt.run(stated, RIG)
    with pytest.raises(dt.InputError, match="cannot set capacitance"):
        dt.measure(imported, [40] * len(imported.neuron.space), RIG)
    with pytest.raises(dt.InputError, match="does not measure the trace"):
        dt.run(imported.edited({"target.objective": "traces"}), RIG)


def test_a_suggested_strategy_gives_way_where_it_cannot_search(monkeypatch):
    monkeypatch.setattr("dendrotune.limits.GUIDED_TRACES", 4)
    experiment = dt.load_experiment("traces")
    assert SearchSpec(experiment).on().experiment.search.strategy == "cma-es"
    with pytest.raises(dt.InputError, match="at most 4 traces"):
        SearchSpec(experiment.edited({"search.strategy": "guided"})).on()


def test_a_suggestion_makes_no_other_experiment(imported):
    assert dt.Experiment.parse(imported.model_dump()) == imported


def test_the_command_says_what_it_tunes(monkeypatch):
    connect(monkeypatch)
    words = ["length", "--target", write_table(), "--backend", RIG, "--budget", "2"]
    done = CliRunner().invoke(search.run, [*words, "--validate", "0"], catch_exceptions=False)
    assert "the job tunes leak, coupling." in done.stderr
    refused = CliRunner().invoke(search.run, [*words, "--tune", ",".join(KINDS)])
    assert "cannot set" in f"{refused.exception}{refused.stderr}"
