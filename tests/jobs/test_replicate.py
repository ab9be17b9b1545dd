"""Many neurons in the same hardware runs, also on chips that are built to fool the CADC."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, InputError
from dendrotune.backends.mismatch import Mismatch
from dendrotune.backends.virtual import VirtualChip
from dendrotune.backends.virtual_cadc import VirtualHost
from dendrotune.hardware.cadc import Sweeps
from dendrotune.hardware.cost import paired_runs
from dendrotune.hardware.placement import free_places
from dendrotune.hardware.wiring import wire
from dendrotune.jobs.sharing.replicate import ReplicateJob
from dendrotune.jobs.specs import ReplicateSpec
from dendrotune.notes import Drift
from dendrotune.storage.journal.reader import Journal
from tests.jobs.rigs import outcome

COPIES = 22
"""From 21 of these on, the CADC is the cheaper converter."""
PAIR = Experiment.parse(
    {
        "neuron": {
            "compartments": 2,
            "genes": "individual",
            "tune": ["leak", "coupling", "weight"],
        },
        "protocol": {"sources": 6},
        "target": {"objective": "amplitudes", "reference": [500, 500, 45]},
        "search": {"seed": 1, "strategy": "guided"},
    }
)
DEAD, ROGUE, STUCK = 3, 5, 7


class TrickyHost(VirtualHost):
    """Its CADC is 15 % too steep and 1.5 µs late, one channel is steeper yet, and one is stuck."""

    def _sweeps(self, number, request):
        times, codes = super()._sweeps(number, request)
        gains = np.array([1.15 * (1.12 if number == ROGUE else 1), 1.15 * (number != STUCK)])
        return Sweeps(times + 1.5, 80 + (codes - 80) * gains[:, None, None, None])


class TrickyChip(VirtualChip):
    host = f"{__name__}:TrickyHost"

    def place(self, placement):
        super().place(placement)
        self.gain = self.gain * (1e-9 if placement.circuits[0] == 4 * DEAD else 1)


def true_error(run):
    """As a share, against the first circuits at the reference."""
    home, own = (VirtualChip(run.experiment, BackendChoice(chip=2)) for _ in range(2))
    own.place(run.placement)
    wanted = home.noise_free(PAIR.neuron.space.settings(PAIR.target.reference)[None], [0, 1])
    reached = own.noise_free(np.array([run.estimate.settings]), [0, 1])
    return np.linalg.norm(reached - wanted) / np.linalg.norm(wanted)


def test_a_chip_holds_48_chains_that_pair_off_for_the_fast_adc():
    def layout(first):
        return wire(Experiment().neuron.space, first)

    places = free_places(layout, 0, ())
    circuits = [circuit for each in places for circuit in each.circuits]
    assert len(places) == 48 and len(set(circuits)) == 480 and paired_runs(places) == 120
    assert free_places(layout, 0, {places[5].circuits[3]}) == places[:5] + places[6:]


def test_each_copy_gets_its_own_true_verdict_whatever_the_cadc_does():
    chip = TrickyChip(PAIR, BackendChoice(chip=2))
    done = dendrotune.replicate(PAIR, COPIES + 2, chip, out="out", chip_model="chip.json")
    sound = [run for copy, run in enumerate(done.runs) if copy != DEAD]
    assert max(map(true_error, sound)) < 0.02 and done.matches >= COPIES
    assert "no EPSP" in done.verdict_of(DEAD) and list(done.faults) == [4 * DEAD, 4 * DEAD + 2]

    summary = json.loads(Path("out/summary.json").read_text())
    cadc, mismatch = summary["cadc"], Mismatch(2)
    assert str(STUCK) not in cadc["gains"]
    assert cadc["lag_us"] == pytest.approx(1.5 + mismatch.cadc_lag, abs=0.15)
    true = mismatch.cadc(done.placements[ROGUE].active)[0] / [1.15 * 1.12, 1.15]
    assert cadc["gains"][str(ROGUE)] == pytest.approx(true, rel=0.025)
    assert (summary["hardware_runs"], summary["matches"]) == (done.hardware_runs, done.matches)
    stored = dendrotune.load_result("out/neuron-05.json")
    assert (stored.estimate, stored.placement) == (done.runs[5].estimate, done.placements[5])

    again = dendrotune.replicate(PAIR.edited({"search.budget": 0}), 5, chip, chip_model="chip.json")
    assert [each.circuits[0] for each in again.placements] == [0, 4, 8, 16, 20]
    assert max(map(true_error, again.runs)) < 0.02 and not again.matches


def test_copies_that_cannot_reach_the_target_are_no_match_though_the_cadc_is_noisy():
    locked = {"weight_0": 45, "weight_1": 45, "leak_0": 500, "leak_1": 500}
    done = dendrotune.replicate(
        PAIR.edited({"neuron.ranges": locked, "search.budget": 2}), COPIES, chip=2
    )
    errors = {"match": [], "miss": [], "undecided": []}
    for run in done.runs:
        errors[run.validation.verdict].append(true_error(run))
    assert done.cadc_gain and len(errors["miss"]) >= COPIES / 2
    assert max(errors["match"]) < 0.03 and min(errors["miss"]) > 0.02


def test_an_interrupted_job_goes_on_and_measures_nothing_twice():
    brief = PAIR.edited({"search.budget": 3, "search.validations": 6})
    whole = dendrotune.replicate(brief, COPIES, chip=2)
    with closing(ReplicateJob(brief, BackendChoice(chip=2), COPIES, "out").snapshots()) as states:
        next(state for state in states if state.runs and state.runs[5].measurements == 2)
        with pytest.raises(InputError, match="another job is writing"):
            dendrotune.replicate(brief, COPIES, chip=2, out="out")
    assert dendrotune.load_neurons("out").status == "stopped"
    with pytest.raises(InputError, match="chip is 2, but this one is 3"):
        dendrotune.replicate(brief, COPIES, chip=3, out="out")
    done = dendrotune.replicate(brief, COPIES, chip=2, out="out")
    assert list(map(outcome, done.runs)) == list(map(outcome, whole.runs))
    assert done.cadc_gain and done.hardware_runs == whole.hardware_runs
    assert len(list(Journal(done.runs[0].journal).measurements())) == 3 + 6
    with pytest.raises(InputError, match="goes on only with them"):
        dendrotune.resume(done.runs[0].journal)
    with pytest.raises(InputError, match="another job; choose another folder"):
        dendrotune.replicate(brief, 13, chip=2, out="out")


def test_a_finished_folder_is_restored_or_touched_up_but_never_passed_off_as_new():
    first = dendrotune.replicate(PAIR, 2, chip=2, out="out")
    Path("out/neurons.py").unlink()
    again = dendrotune.replicate(PAIR, 2, chip=2, out="out")
    assert again.was_finished and again.hardware_runs == first.hardware_runs
    assert Path("out/neurons.py").exists()
    elsewhere = BackendChoice(name="virtual", chip=2, first_circuit=40)
    for backend, cause in ((BackendChoice(chip=3), "chip is 2"), (elsewhere, "other circuits")):
        with pytest.raises(InputError, match=cause):
            dendrotune.replicate(PAIR, 2, backend, out="out")

    class Weaker(VirtualChip):
        def place(self, placement):
            super().place(placement)
            self.gain = 0.9 * self.gain

    later = dendrotune.touch_up_neurons("out", Weaker(PAIR, BackendChoice(chip=2)), out="later")
    assert later.matches == 2 and later.placements == first.placements
    size = np.linalg.norm(first.experiment.target.amplitudes)
    for run in later.runs:
        (drift,) = (note for note in run.findings if isinstance(note, Drift))
        assert drift.now == pytest.approx(0.1 * size, rel=0.15)


def test_what_cannot_work_is_refused_at_once():
    Path("taken").mkdir()
    Path("taken/neurons.py").write_text("mine")
    for copies, backend, out, cause in (
        (0, "virtual", None, "from 1 to 256"),
        (2, "rig:measure", None, "has one neuron"),
        (2, "virtual", "taken", "exists already"),
        (2, "virtual", "taken/neurons.py", "not a folder"),
    ):
        with pytest.raises(InputError, match=cause):
            dendrotune.replicate(PAIR, copies, backend, out=out)
    with pytest.raises(InputError, match="room for 48 of these neurons, not 49"):
        dendrotune.replicate(Experiment(), 49)
    assert Path("taken/neurons.py").read_text() == "mine"


def test_the_parallel_ga_takes_one_pass_a_generation_and_resumes():
    search = {"strategy": "ga", "parallel": True, "population": 24, "elites": 2, "generations": 10}
    experiment = PAIR.edited(
        {"neuron.tune": ["leak", "coupling"]}
        | {"target.reference": [400, 700]}
        | {f"search.{key}": value for key, value in search.items()}
    )
    short = dendrotune.run(experiment, chip=2, journal="a.jsonl")
    run = dendrotune.resume("a.jsonl", generations=20)
    chip = VirtualChip(experiment, BackendChoice(chip=2))
    last = [x for x in Journal(run.journal).measurements() if (x.phase, x.step) == ("search", 20)]
    truth = chip.noise_free(np.array([x.settings for x in last]), [0, 1])
    off = [x.amplitudes for x in last] - truth
    # Elsewhere these conductances would give EPSPs that differ by some 10 steps.
    assert np.abs(off.mean(axis=0)).max() < 2.5 and off.std(axis=0).max() < 2.5
    assert run.generations[-1].mean < run.generations[0].mean / 3
    assert outcome(run) == outcome(dendrotune.run(run.experiment, chip=2))
    # Six spikes for each of two inputs, and the new winner's validation.
    assert run.hardware_runs - short.hardware_runs == 10 * 12 + 10
    with pytest.raises(InputError, match="needs a chip with circuits"):
        dendrotune.run(experiment, "ideal")


def test_copies_get_all_kinds_of_parameter_unless_the_experiment_states_its_own():
    def replicated(**neuron):
        target = {"objective": "amplitudes", "reference": 511}
        asked = {"neuron": {"compartments": 2, "genes": "individual", **neuron}, "target": target}
        return dendrotune.replicate(Experiment.parse(asked), 3, chip=3, seed=1).runs

    assert [run.validation.verdict for run in replicated()] == ["match"] * 3
    kept = replicated(tune=["leak", "coupling"])
    assert [len(run.estimate.settings) for run in kept] == [3] * 3
    assert "miss" in [run.validation.verdict for run in kept]


def test_traces_too_faint_for_the_cadc_are_left_to_the_fast_adc():
    def uses_cadc(coupling_ns):
        model = {"capacitance_pf": [9] * 5, "leak_ns": [1] * 5, "coupling_ns": [coupling_ns] * 4}
        target = {"objective": "traces", "model": model | {"tau_syn_ms": 4}}
        experiment = dendrotune.Experiment.parse({"target": target})
        return ReplicateSpec(experiment, 12, None).on("virtual").chip.uses_cadc

    assert uses_cadc(20) is True and uses_cadc(0.8) is False
