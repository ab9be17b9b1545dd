"""Journals, costs, exports and the commands, for a neuron that fires."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import notes
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.virtual import VirtualChip
from dendrotune.errors import InputError
from dendrotune.hardware.cost import protocol_seconds
from dendrotune.jobs import specs
from dendrotune.jobs.costs import Cost, cost_on_chip
from dendrotune.jobs.study import StudySpec
from dendrotune.jobs.tuning.touch_up import following, refining
from dendrotune.report.methods import methods_paragraph
from dendrotune.report.outcome import next_steps, outcome_of
from dendrotune.report.scaling import cell_values, scaling_of
from dendrotune.report.searches import study_summary
from dendrotune.storage.history import describe
from dendrotune.validation.groups import COINCIDENCE
from tests.firing.solutions import nominal_solution


def firing(**search):
    changes = {f"search.{key}": x for key, x in ({"seed": 1} | search).items()}
    return dendrotune.load_experiment("firing").edited(changes)


def with_estimate(run, **changes):
    last = replace(run.generations[-1], estimate=replace(run.estimate, **changes))
    return replace(run, generations=(*run.generations[:-1], last))


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    """A miss whatever the search finds: it is held next to a neuron that fires far too often."""
    nominal = nominal_solution()
    codes = dict(zip(nominal.experiment.neuron.space.names, nominal.estimate.settings, strict=True))
    codes |= {"adaptation_b_0": 0, "source_gain_0": 400, "inhibition_gain_1": 290}
    ranges = {name: (max(code - 1, 0), code) for name, code in codes.items()}
    experiment = firing(strategy="cma-es", budget=30).edited({"neuron.ranges": ranges})
    return dendrotune.run(experiment, journal=tmp_path_factory.mktemp("firing") / "blind.jsonl")


def test_fitted_values_are_shown_as_the_model_names_them():
    run = nominal_solution()
    space, settings = run.experiment.neuron.space, np.array(run.estimate.settings)
    fitted = space.values(settings)
    # The same cell, on a chip whose currents are all twice as strong.
    for kind in ("leak", "coupling", "capacitance", "adaptation_a", "adaptation_b"):
        fitted[space.blocks[kind]] *= 2
    fitted[[name.endswith("_gain", 0, -2) for name in space.names]] = 2
    fitted[space.blocks["onset"]] -= np.log(2) * fitted[space.blocks["sharpness"]]
    # Far from these values, so that none can come from the codes.
    run = with_estimate(run, settings=tuple(space.untuned.tolist()), values=tuple(fitted.tolist()))
    dendrotune.save(run, "fitted.json")
    assert dendrotune.load_result("fitted.json").estimate.values == run.estimate.values
    cell = json.loads(Path("fitted.json").read_text())["cell"]
    soma = {"leak": 12, "capacitance": 200, "synapse": 5, "inhibition": 8, "sharpness": 2}
    soma |= {"refractory": 2, "adaptation_a": 2, "adaptation_b": 60, "adaptation_tau": 300}
    assert {kind: cell["values"][kind][0] for kind in soma} == pytest.approx(soma, rel=0.04)
    potentials = [cell["values"][kind][0] for kind in ("rest", "onset", "reset")]
    assert potentials == pytest.approx([-70, -50, -58], abs=0.2)
    assert cell["values"]["onset"][1] is None and cell["values"]["source_gain"] == [1, 1]
    assert (cell["values_from"], cell["units"]["adaptation_b"]) == ("fit", "pA")


def test_a_blind_search_shows_no_potentials_and_offers_the_guided_one(blind):
    values = cell_values(scaling_of(blind), blind.experiment, blind.estimate)
    by_kind = blind.experiment.neuron.space.by_kind(values)
    assert np.isnan([*by_kind["rest"], *by_kind["threshold"]]).all() and by_kind["leak"].min() > 0
    outcome = outcome_of(blind)
    assert outcome.state == "miss" and outcome.error.percent > outcome.tolerance.percent
    assert [step.action for step in next_steps(blind)] == ["refine"]
    assert (describe(blind.journal).word, describe(blind.journal).error) == ("Miss", outcome.error)
    assert "soma as an adaptive exponential" in methods_paragraph(blind)
    assert "EPSP" not in methods_paragraph(blind)


def test_the_methods_give_a_models_source_sentences_of_its_own(blind):
    fitted = blind.experiment.edited({"target.source": "a.abf: Used sweeps 1-3. It has 90 pF."})
    text = methods_paragraph(replace(blind, experiment=fitted))
    assert "unit. The model comes from a.abf: Used sweeps 1-3. It has 90 pF. The speed-up" in text


def test_a_miss_says_how_far_its_counts_are_off(blind):
    steps = [x for x in blind.validation.features if x.group == "spike counts"]
    worst = max(abs(x.found - x.wanted) for x in steps)
    assert f"spike counts up to {worst:g} from the model's" in blind.verdict


def test_a_refinement_that_misses_may_be_searched_afresh(blind):
    refined = replace(blind, experiment=refining(blind))
    (step,) = next_steps(refined)
    search = following(refined, step).search
    assert (step.label, search.strategy, search.start) == ("Search Afresh", "guided", ())


def test_the_pa_of_a_weight_and_a_code_are_those_that_stimulate_uses(blind):
    dendrotune.save(blind, "blind.json")
    cell = json.loads(Path("blind.json").read_text())["cell"]
    exponents = blind.experiment.neuron.space.by_kind(blind.estimate.settings)
    assert exponents["inhibition_gain"][1] != exponents["excitation_gain"][1]
    scale = blind.experiment.scale
    step = {"compartment": 0, "start_ms": 0, "stop_ms": 9, "pa": 256 * scale.pa_per_code}
    train = {"compartment": 1, "times_ms": 1, "pa": -64 * scale.pa_per_weight}
    given = dendrotune.stimulate(blind, {"duration_ms": 10, "current": step, "input": train}).given
    stated = cell["pa_per_code"]["source"][0], cell["pa_per_weight"]["inhibition"][1]
    assert [x.pa / x.code for x in given] == pytest.approx(stated, rel=0.005)


def test_the_files_hold_the_run(blind):
    for name in ("blind.json", "blind.csv", "blind.toml"):
        dendrotune.save(blind, name)
    assert dendrotune.load_experiment("blind.toml") == blind.experiment
    assert dendrotune.load_result("blind.json").validation.features == blind.validation.features
    assert Path("blind.json").stat().st_size < 300_000 > blind.journal.stat().st_size / 2
    with Path("blind.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == blind.hardware_runs
    (row,) = (x for x in rows if (x["phase"], x["protocol"]) == ("validation", "600 pA"))
    in_ms = blind.validation.responses["600 pA"].spikes[0][0] * blind.experiment.scale.ms_per_us
    assert int(row["spikes"]) == len(in_ms) > 0
    assert [*map(float, row["spike_times_ms"].split())] == pytest.approx(in_ms, abs=1e-3)


@pytest.mark.parametrize("search", [{"budget": 3}, {"strategy": "cma-es", "budget": 30}])
def test_a_run_that_was_cut_off_resumes_to_the_same_end(search):
    whole = dendrotune.run(firing(**search), journal="whole.jsonl")
    lines = Path("whole.jsonl").read_text().splitlines(keepends=True)
    Path("cut.jsonl").write_text("".join(lines[: len(lines) // 3]))
    resumed = dendrotune.resume("cut.jsonl")
    assert resumed.estimate.settings == whole.estimate.settings
    assert resumed.validation.features == whole.validation.features
    assert resumed.hardware_runs == whole.hardware_runs
    assert resumed.estimate.values == whole.estimate.values


@pytest.mark.parametrize("strategy", ["guided", "random"])
def test_the_announced_cost_is_what_is_then_spent(strategy, monkeypatch):
    spec = specs.SearchSpec(firing(strategy=strategy, budget=2, validations=4), journal=False)
    played, respond = [], VirtualChip.respond

    def counting(self, request):
        played.extend(request.protocols * len(request.settings))
        return respond(self, request)

    monkeypatch.setattr(VirtualChip, "respond", counting)
    cost = cost_on_chip(spec, BackendChoice())
    assert cost.hardware_runs == spec.on("virtual").result().hardware_runs == len(played)
    assert cost.seconds == pytest.approx(sum(map(protocol_seconds, played)), rel=0.05)


def test_the_limit_of_a_guided_search_covers_its_verdict():
    cost = Cost.of(specs.SearchSpec(firing()).on("virtual"))
    assert cost.measurements == cost.hardware_runs == 12 + 10
    assert cost.most_hardware_runs == 20 + 64


def test_a_touch_up_mends_a_miss_and_says_how_far_off_it_was():
    good = nominal_solution()
    settings = np.array(good.estimate.settings)
    settings[good.experiment.neuron.space.names.index("rest_0")] -= 60
    off = with_estimate(good, settings=tuple(settings.tolist()))
    touched = dendrotune.touch_up(off, budget=4, seed=1)
    assert touched.is_proven_match and touched.experiment.scale == good.experiment.scale
    assert isinstance(touched.findings[0], notes.Drift) and "its tolerance" in touched.notes[0]
    by_kind = touched.experiment.neuron.space.by_kind
    found = by_kind(cell_values(scaling_of(touched), touched.experiment, touched.estimate))
    assert [*found["capacitance"], *found["leak"]] == pytest.approx([200, 120, 12, 7], rel=0.1)
    reopened = dendrotune.load_result(touched.journal)
    assert reopened.notes == touched.notes and reopened.is_proven_match


def test_a_study_compares_coincidence_factors():
    spec = StudySpec(firing(), ("guided:3", "random:3"), seeds=1, folder=Path("s"), in_turn=True)
    study = spec.on("virtual").result()
    summary = dict(study_summary(study))
    for each in study.runs:
        (factor,) = (x.found for x in each.run.validation.features if x.group == COINCIDENCE)
        assert summary[each.run.experiment.search.strategy].startswith(f"{1 - factor:.3g} after 3")


@pytest.mark.parametrize(
    "start",
    [
        lambda x: dendrotune.sweep(x),
        lambda x: dendrotune.measure(x, 511),
        lambda x: specs.RecordSpec(x, specs.Point()).on("virtual"),
        lambda x: specs.VariationSpec(x, specs.Point(), 5).on("virtual"),
        lambda x: dendrotune.survey(x),
        lambda x: dendrotune.run(x.edited({"search.strategy": "ga", "search.parallel": True})),
    ],
)
def test_jobs_for_passive_neurons_refuse_at_once(start):
    with pytest.raises(InputError, match="the neuron fires, but"):
        start(firing())


def test_the_summary_has_the_cells_values_and_the_verdicts_features(cli, blind):
    lines = [" ".join(x.split()) for x in cli("export", blind.journal).stdout.splitlines()]
    settings = blind.experiment.neuron.space.by_kind(blind.estimate.settings)
    assert "Back end Virtual chip 0 (simulated)" in lines and "Settings soma dendrite" in lines
    assert f"Threshold {settings['threshold'][0]} –" in lines
    assert any(x.startswith(f"Adaptation b {settings['adaptation_b'][0]} = ") for x in lines)
    (step,) = (x for x in blind.validation.features if x.pa == 600)
    assert any(x.endswith(f"{step.state} the count of soma for 600 pA, in spikes") for x in lines)
    assert f"Cost the chip would take {blind.hardware_runs} hardware runs" in lines
