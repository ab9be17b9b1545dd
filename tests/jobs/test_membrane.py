"""What a network gets is the membrane, so that is judged against what the user brought."""

import json
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import notes
from dendrotune.jobs.tuning.touch_up import following
from dendrotune.report.outcome import next_steps, outcome_of
from dendrotune.report.scaling import input_currents
from tests.files import recorded
from tests.jobs.membrane import STEP, TIMES, Rig, model_epsps, run_on, shape_error

SAMPLES = Path(__file__).parent.parent / "files" / "samples"
SMALL = {
    "neuron": {"tune": list(Rig.parameters)},
    "target": {
        "objective": "traces",
        "model": {
            "capacitance_pf": [30, 18, 10],
            "leak_ns": [1.6, 1.0, 0.6],
            "coupling_ns": [5, 2.5],
            "tau_syn_ms": 4,
        },
    },
    "search": {"strategy": "guided"},
}


def thin_tuft():
    """A thick trunk that ends in a thin branch, which no few compartments can follow."""
    rows = ["1 1 0 0 0 10 -1"]
    for i, x in enumerate(range(10, 1160, 10)):
        rows.append(f"{i + 2} 4 {x} 0 0 {2.5 if x < 600 else 0.2} {i + 1}")
    Path("tuft.swc").write_text("\n".join(rows) + "\n")
    return dendrotune.reduce_cell("tuft.swc", compartments=3, circuits=8)


@pytest.mark.parametrize("seed", range(3))
def test_with_read_outs_that_differ_by_7_percent_the_membrane_is_what_matches(seed):
    experiment = dendrotune.Experiment.parse(SMALL)
    run = run_on(rig := Rig(experiment, seed, readout_sd=0.07), experiment)
    found, wanted = rig.membrane_of(run), model_epsps(run.experiment)
    assert run.is_proven_match
    assert shape_error(found, wanted) < min(0.02, run.validation.miss_at_most)
    # One scale: the same pA give the model's mV at every site, for every input.
    currents = input_currents(run)
    mv_for_1_na = 1000 * found.max(axis=2) * currents.mv_per_step / currents.test_pa
    assert mv_for_1_na == pytest.approx(wanted.max(axis=2), rel=0.03)


@pytest.mark.parametrize("strategy", ["guided", "cma-es"])
def test_a_rig_with_peaks_alone_is_tuned_to_the_length_constant_of_its_membrane(strategy):
    changes = {"search.strategy": strategy, "search.budget": 10 if strategy == "guided" else 200}
    experiment = dendrotune.load_experiment("berger").edited(changes)
    run = run_on(rig := Rig(experiment, 2, traces=False), experiment)
    on_membrane = rig.membrane_of(run).max(axis=2)[:, 0]
    lengths = dendrotune.length_constant(
        np.array([on_membrane, on_membrane * rig.readout]), fit="rising-ratio"
    )
    assert lengths[0] == pytest.approx(2.737, rel=0.025)
    assert lengths[1] != pytest.approx(lengths[0], rel=0.03), "the gains must matter here"


def test_gains_that_no_cable_explains_never_give_a_match():
    class NoCable:
        unbiased = True

        def __call__(self, settings, inputs, n_spikes):
            length = 1 + 3 * settings[:, 6:].mean(axis=1) / 1000
            distance = np.abs(np.arange(6)[:, None] - inputs)
            return 400 * np.exp(-distance / length[:, None, None])

    experiment = dendrotune.load_experiment("berger").edited({"search.generations": 8})
    doubted = run_on(NoCable(), experiment).validation
    assert doubted.verdict == "undecided" and doubted.remedy is None and "gains" in doubted.cause
    NoCable.reads_membrane = True
    assert run_on(NoCable(), experiment).is_proven_match


def test_a_solution_is_judged_elsewhere_with_the_gains_that_hold_there(cli):
    run = dendrotune.run(dendrotune.Experiment.parse(SMALL), chip=1, seed=1)
    dendrotune.save(run, "solution.json")
    cli("validate", "solution.json", "--chip", 2, "--repeats", 3, "--journal", "elsewhere.jsonl")
    (sample,) = dendrotune.load_result("elsewhere.jsonl").samples
    there = dendrotune.run(run.experiment, chip=2, seed=2).experiment.target.readout
    assert sample.judged_by.target.readout.gains == pytest.approx(there.gains, rel=0.01)
    assert there.gains != pytest.approx(run.experiment.target.readout.gains, rel=0.01)


def test_a_run_that_was_killed_among_the_read_out_measurements_ends_the_same():
    whole = dendrotune.run(dendrotune.Experiment.parse(SMALL), seed=1, journal="whole.jsonl")
    Path("cut.jsonl").write_text("".join(Path("whole.jsonl").read_text().splitlines(True)[:3]))
    resumed = dendrotune.resume("cut.jsonl")
    assert (resumed.experiment, resumed.validation) == (whole.experiment, whole.validation)


def test_the_leading_figure_is_the_membrane_against_the_cell():
    reduction = thin_tuft()
    experiment = reduction.experiment
    run = dendrotune.run(experiment, seed=1, chip=3)
    dendrotune.save(run, "solution.json")
    overall = json.loads(Path("solution.json").read_text("utf-8"))["validation"]["overall"]
    assert run.validation.verdict == "miss" and overall["chip"] < 4 < 10 < overall["error"]
    assert outcome_of(run).error.percent == overall["error"]
    assert run.verdict.startswith(f"Misses your cell by {overall['error']:.0f} %")

    cell, after = experiment.target.detailed_cell, TIMES[TIMES >= 0] + STEP / 2
    at = after * experiment.speed_up / 1000
    theirs = np.apply_along_axis(lambda x: np.interp(at, cell.times_ms, x), 2, cell.traces_mv)
    assert 100 * shape_error(model_epsps(experiment)[:3, :3], theirs) == pytest.approx(
        overall["error"], rel=0.15
    )

    (wider, *_) = next_steps(run)
    assert dendrotune.run(following(run, wider, seed=1), chip=3).is_proven_match
    better = dendrotune.reduce_cell("tuft.swc", points=cell.better.points)
    assert ",".join(map(str, better.points)) in run.notes[0]
    assert dendrotune.run(better.experiment, seed=1, chip=3).is_proven_match


def test_the_fit_to_a_recording_counts_against_its_limit():
    cell = recorded.voltages(recorded.pulse(amplitude=50))[0]
    wobble = 0.35 * np.sin(recorded.TIMES / 4) * recorded.pulse()
    recorded.write_table("steps.csv", {"soma (mV)": recorded.noisy(cell + wobble)})
    experiment = dendrotune.read_recording("steps.csv", pulses=[(40, 160, 50)]).experiment
    overall = dendrotune.run(experiment, seed=1).validation.overall
    expected = 100 * np.linalg.norm(wobble) / np.linalg.norm(cell - recorded.REST)
    assert (overall.against, overall.error) == ("recording", pytest.approx(expected, rel=0.2))
    strict = dendrotune.run(experiment.edited({"target.error_limit": 3}), seed=1)
    assert strict.validation.verdict == "miss"
    assert any(isinstance(note, notes.BeyondLimit) for note in strict.findings)


def test_a_released_match_through_the_read_out_is_no_proven_one():
    run = dendrotune.load_result(SAMPLES / "released" / "version-2" / "tuft.json")
    assert run.validation.verdict == "match" and not run.is_proven_match
    assert outcome_of(run).error.percent > 10


def test_a_released_search_that_was_killed_goes_on_towards_the_membrane():
    lines = (SAMPLES / "released" / "version-2" / "tuft.jsonl").read_text("utf-8").splitlines(True)
    steps = [k for k, line in enumerate(lines) if '"record":"step"' in line]
    Path("cut.jsonl").write_text("".join(lines[: steps[2] + 1]), "utf-8")
    then, now = dendrotune.load_result("cut.jsonl"), dendrotune.resume("cut.jsonl")
    assert now.generations[:3] == then.generations
    assert then.experiment.target.readout is None and now.experiment.target.readout
    assert now.validation.verdict == "miss" and now.validation.overall.chip < 2
    assert dendrotune.load_result(now.journal).validation == now.validation
