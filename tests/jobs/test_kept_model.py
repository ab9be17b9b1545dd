"""Runs that start from a chip model and add to it, judged by the simulated chips' own truth."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, InputError, SearchJob, notes
from dendrotune.failures import CircuitFault
from dendrotune.jobs.resume import resume_job
from dendrotune.jobs.sharing.survey import SurveyJob
from dendrotune.storage.chip_model import change_chip_model
from dendrotune.storage.journal.reader import Journal
from tests.benchmarks._calibrated import (
    OtherCurves,
    calibrated,
    like_real,
    steep,
    surveyed_and_solved,
)
from tests.benchmarks._chips import ForeignChip, random_target, score, virtual
from tests.jobs.rigs import outcome, stop_after


def target(number, budget, **changes):
    return random_target(number, budget=budget, changes={"neuron.compartments": 3} | changes)


def error(chip, experiment, run):
    settings = np.array([experiment.target.reference, run.estimate.settings])
    return np.sqrt(np.mean(np.diff(chip.noise_free(settings, range(3)), axis=0) ** 2))


def found(run, kind):
    return [note for note in run.findings if isinstance(note, kind)]


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    path = tmp_path_factory.mktemp("survey") / "chip.json"
    return dendrotune.survey(target(1, None), chip=7, chip_model=path).chip_model


@pytest.fixture
def model(surveyed):
    return Path(shutil.copy(surveyed, "chip.json"))


def test_a_new_target_is_met_with_no_measurement_but_never_called_a_match(model):
    before, experiment = model.read_bytes(), target(2, 0, **{"search.validations": None})
    run = dendrotune.run(experiment, chip=7, chip_model=model, journal="a.jsonl")
    assert error(virtual(experiment, 7), experiment, run) < 0.6
    assert run.validation is None and run.verdict.startswith("Not validated: nothing")
    assert {each.phase for each in Journal(run.journal).measurements()} == {"target"}
    assert model.read_bytes() == before
    dendrotune.save(run, "a.json")
    for path in ("a.json", "a.jsonl"):
        assert dendrotune.load_result(path).estimate == run.estimate
    assert dendrotune.resume("a.jsonl", budget=2).measurements == 2


def test_no_measurement_needs_a_model_of_those_very_dacs(model):
    with pytest.raises(InputError, match="needs a chip model"):
        dendrotune.run(target(2, 0), chip=7)
    elsewhere = BackendChoice(name="virtual", chip=7, first_circuit=4)
    with pytest.raises(InputError, match="has not measured the leak of circuit 6"):
        dendrotune.run(target(2, 0), elsewhere, chip_model=model)
    more = target(2, 0, **{"neuron.tune": ["leak", "coupling", "synapse"]})
    with pytest.raises(InputError, match="has not measured the synapse of circuit 0"):
        dendrotune.run(more, chip=7, chip_model=model)
    with pytest.raises(InputError, match="from 1 to 28"):
        dendrotune.survey(more, budget=0)
    with pytest.raises(InputError, match="at least 1"):
        random_target(2, "ga", budget=0)


def test_codes_and_time_constants_convert_both_ways(model):
    kept, chip = dendrotune.load_chip_model(model), virtual(target(1, None), 7)
    for code in (150, 500, 850):
        leaks, couplings = chip.conductances(np.full(5, code))
        for kind, true in (("leak", 1 / leaks[2]), ("coupling", 1 / couplings[1])):
            curve = dendrotune.curve(kept, 4, kind)
            value, low, high = curve.time_constant(code)
            assert value == pytest.approx(true, rel=0.06) and low < value < high < 1.25 * low
            assert curve.code(value).value == code and curve.code(value).low < code
    with pytest.raises(InputError, match=r"reaches .* µs in the mode division, not 500"):
        curve.code(500)
    normal, division = (dendrotune.curve(kept, 4, "leak", x) for x in ("normal", "division"))
    assert normal.values[500] == pytest.approx(division.values[500] / 8)


def test_age_and_a_new_calibration_widen_the_model(model):
    kept, now = dendrotune.load_chip_model(model), datetime.now(UTC)

    def width(model):
        _, low, high = dendrotune.curve(model, 2, "coupling").time_constant(500)
        return high / low

    month = replace(kept, fits=(replace(kept.fits[0], date=now - timedelta(30)),))
    assert width(kept.at(now, None)) == width(kept) < width(month) < width(kept.at(now, "new"))
    assert width(kept.at(now, "new").at(now, "new")) == width(kept.at(now, "new"))


def test_a_drifted_solution_is_touched_up_in_three_measurements():
    experiment = target(3, 3, **{"search.validations": 6})
    chip = ForeignChip(experiment, 7, traces=True)
    wanted = chip.noise_free(np.array([experiment.target.reference]), range(3))
    dendrotune.survey(experiment, chip, chip_model="m.json")
    earlier = dendrotune.run(experiment, chip, chip_model="m.json")
    assert not found(earlier, notes.Widened)

    chip.curves *= np.array([[1.06], [1.04], [1.05], [0.95], [1.06]])
    run = dendrotune.touch_up(earlier, chip, budget=3, seed=1, chip_model="m.json")
    settings = np.array([each.estimate.settings for each in (earlier, run)])
    before, after = np.sqrt(((chip.noise_free(settings, range(3)) - wanted) ** 2).sum(axis=(1, 2)))
    (drift,) = found(run, notes.Drift)
    assert drift.now == pytest.approx(before, rel=0.2) and after / 3 < 0.6 < before / 9
    assert found(run, notes.Widened) and (run.populations[0] == settings[0]).all()
    unmeasured = earlier.experiment.edited({"search.budget": 0})
    again = dendrotune.run(unmeasured, chip, chip_model="m.json")
    assert np.abs(again.estimate.settings - settings[1]).max() < 12


@pytest.mark.parametrize(("traces", "gains"), [(True, 0.95), (False, 0.95), (True, [1, 0.93, 1])])
def test_a_drift_of_the_gain_is_not_taken_for_outliers(traces, gains):
    experiment = target(3, 5)
    chip = ForeignChip(experiment, 7, traces=traces)
    dendrotune.survey(experiment, chip, chip_model="m.json")
    chip.gain = chip.gain * gains
    run = dendrotune.run(experiment, chip, chip_model="m.json")
    (widened,) = found(run, notes.Widened)
    assert error(chip, experiment, run) < 0.6 and 0.025 < widened.drift < 0.07


@pytest.mark.parametrize("traces", [True, False])
def test_another_chip_of_the_same_name_is_learnt_anew(traces):
    experiment = target(4, 12)
    dendrotune.survey(experiment, ForeignChip(experiment, 7, traces=traces), chip_model="m.json")
    chip = ForeignChip(experiment, 8, traces=traces)
    chip.info = replace(chip.info, chip=7)
    run = dendrotune.run(experiment, chip, chip_model="m.json")
    assert error(chip, experiment, run) < 0.6 and found(run, notes.Widened)


def test_another_chips_model_and_other_files_are_refused_and_left_alone(model):
    before = model.read_bytes()
    with pytest.raises(InputError, match=r"that of Virtual chip 7 .* this is Virtual chip 8"):
        dendrotune.run(target(2, 3), chip=8, chip_model=model)
    assert model.read_bytes() == before
    stored = json.loads(before)
    torn = stored | {"fits": [stored["fits"][0] | {"mean": [0.0]}]}
    for text, cause in (
        ("a,b\n1,2\n", "not a chip model"),
        (before.decode()[:5000], "damaged"),
        (json.dumps(torn), "do not agree"),
        (json.dumps(stored | {"version": 3}), "newer Dendrotune"),
    ):
        model.write_text(text)
        with pytest.raises(InputError, match=cause):
            dendrotune.survey(target(2, 3), chip=7, chip_model=model)
        assert model.read_text() == text


def test_a_run_resumes_and_repeats_exactly_though_the_model_has_moved_on(model):
    experiment = target(5, 4, **{"search.validations": 2, "target.repeats": 5})
    choice = BackendChoice(chip=7)
    whole = dendrotune.run(experiment, choice, chip_model=dendrotune.load_chip_model(model))
    stopped = stop_after(SearchJob(experiment, choice, "a.jsonl", model), 7)
    assert stopped.status == "stopped" and stopped.measurements == 2
    assert dendrotune.load_chip_model(model).fits[0].measurements == 10
    choice = BackendChoice(chip=7, chip_model=str(model))
    assert outcome(resume_job(Journal(Path("a.jsonl")), choice).result()) == outcome(whole)
    assert dendrotune.load_chip_model(model).fits[0].measurements == 12
    assert outcome(dendrotune.run(experiment, chip=7, chip_model="a.jsonl")) == outcome(whole)


def test_writers_that_overlap_lose_nothing(model):
    def begun(first_circuit, seed):
        choice = BackendChoice(name="virtual", chip=7, first_circuit=first_circuit)
        snapshots = SurveyJob(target(seed, None), choice, 3, 1, model).snapshots()
        next(snapshots)
        return snapshots

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(list, [begun(0, 1), begun(0, 2), begun(20, 3), begun(40, 4)]))
    kept = dendrotune.load_chip_model(model)
    assert {min(x.circuits): x.measurements for x in kept.fits} == {0: 14, 20: 3, 40: 3}


def test_a_dead_dac_is_remembered_avoided_and_cleared_by_a_survey():
    experiment = target(6, 3)
    broken = virtual(experiment, 7)
    leak = broken.curves["leak"]
    broken.curves["leak"] = replace(leak, floor=np.array([leak.floor[0], 1, leak.floor[2]]))
    broken.place = lambda placement: None
    survey = dendrotune.survey(experiment, broken, chip_model="auto")
    assert survey.faults == {2: CircuitFault("dead", "leak")}
    assert dendrotune.run(experiment, chip=7, chip_model="auto").placement.circuits[0] >= 6
    assert dendrotune.run(experiment, chip=8, chip_model="auto").placement.circuits[0] == 0
    assert dendrotune.survey(experiment, chip=7).faults == {}


def check_is_learnt_and_not_accused(family, traces):
    found = [surveyed_and_solved(family, number, traces) for number in (3, 15, 16, 22, 28)]
    faults, errors = zip(*found, strict=True)
    assert not any(faults) and np.sqrt(np.mean(np.square(errors))) < 0.5


@pytest.mark.parametrize(("family", "traces"), [(steep, True), (steep, False), (like_real, True)])
def test_steep_curves_are_learnt_and_not_accused(family, traces):
    check_is_learnt_and_not_accused(family, traces)


def test_really_calibrated_circuits_are_learnt_and_not_accused(reference_data):
    check_is_learnt_and_not_accused(calibrated(reference_data / "chip"), traces=True)


def test_a_steep_curve_is_not_taken_to_fall_at_its_top():
    experiment = random_target(6013, budget=8)
    found = score(experiment, steep(experiment, 6013))
    assert experiment.target.reference[5] == 916
    assert found.run.estimate.settings[5] == pytest.approx(916, abs=30) and found.error < 0.4


def test_a_short_run_spends_nothing_on_a_curve_for_being_steep():
    experiment = random_target(39, budget=8)
    chip = ForeignChip(experiment, 39, ("compression",))
    chip.curves = np.vstack([each.values for each in steep(experiment, 39).curves.values()])
    assert score(experiment, chip).error < 0.6


@pytest.mark.parametrize("fault", ["dead", "reversed", "jumping"])
def test_a_faulty_dac_stands_out_among_steep_curves(fault):
    experiment = random_target(15)
    chip = steep(experiment, 15)
    curve = chip.curves["leak"].values[2]
    jumping = curve * np.where(np.arange(1023) > 500, 1.6, 1)
    curve[:] = {"dead": curve[500], "reversed": curve[::-1].copy(), "jumping": jumping}[fault]
    faults = dendrotune.survey(experiment, chip, chip_model="m.json").faults
    assert faults == {4: CircuitFault(fault, "leak")}


def test_circuits_that_version_1_called_odd_are_free_again_and_unmeasured(model):
    faults = {"2": "its coupling DAC is odd", "40": "its leak DAC is dead"}
    model.write_text(json.dumps(json.loads(model.read_text()) | {"version": 1, "faults": faults}))
    assert dendrotune.load_chip_model(model).faults == {40: CircuitFault("dead", "leak")}
    with pytest.raises(InputError, match="has not measured the leak of circuit 2"):
        dendrotune.run(target(2, 0), chip=7, chip_model=model)
    assert dendrotune.run(target(2, 3), chip=7, chip_model=model).placement.circuits[0] == 0
    assert "odd" not in model.read_text()


def with_leaks(factors):
    chip = OtherCurves(target(1, None), 7, lambda kind, count: None)
    leak = chip.curves["leak"]
    chip.tables["leak"] = chip.curves["leak"] = replace(leak, middle=leak.middle * factors)
    return chip


def code_for_what_400_gives(chip):
    true = 1 / chip.conductances(np.full(5, 400))[0][1]
    return dendrotune.curve(dendrotune.load_chip_model("m.json"), 2).code(true)


@pytest.mark.parametrize("factors", [1.5, np.array([1, 1.5, 1])])
def test_one_run_with_a_high_leak_does_not_poison_the_model(factors):
    healthy = with_leaks(1)
    dendrotune.survey(target(1, None), healthy, chip_model="m.json")
    dendrotune.run(target(2, 8), with_leaks(factors), chip_model="m.json")
    value, low, high = code_for_what_400_gives(healthy)
    assert abs(value - 400) < 40 and low < 200 and high > 400
    run = dendrotune.run(target(3, 8), healthy, chip_model="m.json")
    _, low, high = code_for_what_400_gives(healthy)
    assert 330 < low < 400 < high < 470 and error(healthy, target(3, 8), run) < 0.6


@pytest.mark.parametrize("jobs", [[dendrotune.survey], [dendrotune.run, dendrotune.run]])
def test_a_survey_or_a_second_run_establishes_a_large_change(jobs):
    dendrotune.survey(target(1, None), with_leaks(1), chip_model="m.json")
    for number, job in enumerate(jobs, start=2):
        job(target(number, 8), with_leaks(1.5), chip_model="m.json")
        _, low, high = code_for_what_400_gives(with_leaks(1.5))
        assert low < 400 < high
    assert abs(code_for_what_400_gives(with_leaks(1.5)).value - 400) < 40
    _, low, high = code_for_what_400_gives(with_leaks(1))
    assert (low < 400 < high) == (jobs == [dendrotune.survey])


def test_values_that_no_chip_can_have_are_refused(model):
    stored = json.loads(model.read_text())
    (fit,) = stored["fits"]
    rows = fit["covariance_factor"]
    for changes, cause in (
        ({"mean": [900, *fit["mean"][1:]]}, "leak/chip/0 is 900"),
        ({"mean": [float("nan"), *fit["mean"][1:]]}, "damaged"),
        ({"covariance_factor": [[900], *rows[1:]]}, "± 900"),
        ({"covariance_factor": [[1e-300], *rows[1:]]}, "singular"),
        ({"covariance_factor": [[0.1] * (len(row) - 1) + [1e-4] for row in rows]}, "singular"),
        ({"tuned": ["leak/100"]}, "lacks the curve of leak/100"),
        ({"date": "9999-12-31T23:59:59Z"}, "dated 9999"),
    ):
        model.write_text(text := json.dumps(stored | {"fits": [fit | changes]}))
        with pytest.raises(InputError, match=cause):
            dendrotune.run(target(2, 3), chip=7, chip_model=model)
        assert model.read_text() == text


def test_a_killed_survey_has_saved_its_steps_and_a_whole_one_counts_each_once(monkeypatch):
    monkeypatch.setattr("dendrotune.jobs.sharing.survey._SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("dendrotune.backends.virtual.VirtualChip.costly", True)
    snapshots = SurveyJob(target(1, None), BackendChoice(), 4, 1, "m.json").snapshots()
    next(each for each in snapshots if each.measurements == 3)
    assert [fit.measurements for fit in dendrotune.load_chip_model("m.json").fits] == [2]
    list(snapshots)
    assert [fit.measurements for fit in dendrotune.load_chip_model("m.json").fits] == [4]


def test_a_stopped_survey_keeps_what_it_has_measured():
    job = SurveyJob(target(1, None), BackendChoice(), 8, 1, "m.json")
    assert stop_after(job, 3).status == "stopped"
    assert dendrotune.load_chip_model("m.json").fits[0].measurements == 3
    change_chip_model(
        Path("m.json"),
        lambda kept: kept.with_faults(dict.fromkeys(range(512), CircuitFault("no-epsp"))),
    )
    with pytest.raises(InputError, match=r"room for 0 .* would lie on bad circuits"):
        dendrotune.run(target(1, 3), chip_model="m.json")
