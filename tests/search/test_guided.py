"""The guided search, judged by what the simulated chips truly do."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

import dendrotune
from dendrotune import BackendChoice, Experiment
from dendrotune.backends.virtual import VirtualChip
from dendrotune.notes import Ended
from dendrotune.objectives.objective import Objective
from tests import scoring
from tests.benchmarks._chips import (
    QUIRKS,
    ForeignChip,
    advised_changes,
    random_target,
    score,
    time_constants,
    virtual,
)

GUIDED = {"search.strategy": "guided", "search.seed": 1}
SHARED = {"neuron.genes": "shared"}


def guided(changes, backend="virtual"):
    return dendrotune.run(Experiment().edited(GUIDED | changes), backend, journal=False)


def scored(number, budget, changes=None, **chip):
    experiment = random_target(
        number, budget=budget, changes={"target.repeats": 200} | (changes or {})
    )
    return score(experiment, ForeignChip(experiment, number, **chip))


def said(run):
    return " ".join(run.notes)


@pytest.fixture(scope="module")
def troubled_chips():
    return [scored(number, 15, quirks=QUIRKS) for number in range(201, 221)]


def test_fifteen_measurements_come_near_the_limit_that_noise_sets(troubled_chips):
    errors = [each.error for each in troubled_chips]
    limit = 0.85 * np.sqrt(9 / 25 / 15)
    assert np.median(errors) < 2 * limit
    assert max(errors) < 1


def test_the_intervals_hold_the_reference_about_nine_times_in_ten(troubled_chips):
    assert 0.8 <= np.mean([each.covered for each in troubled_chips]) <= 0.97


def test_the_estimated_error_is_about_the_true_one(troubled_chips):
    ratios = [each.run.estimate.error / (5 * each.error) for each in troubled_chips]
    assert 0.7 < np.median(ratios) < 1.5


@pytest.mark.parametrize("objective", ["length", "length-amplitude"])
@pytest.mark.parametrize("fit", ["offset", "amplitude", "falling-ratio", "rising-ratio"])
def test_two_genes_take_eight_measurements(objective, fit):
    changes = SHARED | {"target.objective": objective, "target.fit": fit}
    assert np.median([scored(n, 8, changes).in_noise_sds for n in (201, 202, 203)]) < 1


def test_a_tree_of_sixteen():
    parents = [child // 2 for child in range(15)]
    assert scored(201, 12, {"neuron.parents": parents, "target.repeats": 50}).error < 0.4


def test_sixty_four_compartments_in_bounded_memory():
    tracemalloc.start()
    found = scored(201, 4, {"neuron.compartments": 64, "target.repeats": 10})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.error < 0.5
    assert peak < 400e6


def test_a_large_budget_goes_into_precision_and_takes_few_steps():
    found = scored(201, 1550, {"target.repeats": 2000})
    assert found.run.measurements == 1550
    assert len(found.run.generations) < 1550 / 10
    assert found.error < 0.06


def test_it_stops_by_itself_and_later_if_more_precision_is_wanted():
    usual, precise = (scored(201, None, {"search.precision": share}) for share in (0.33, 0.15))
    assert usual.run.measurements < 15 < precise.run.measurements
    assert usual.says("its estimated error was below 33 %")
    assert usual.in_noise_sds < 0.5
    assert not any(
        isinstance(note, Ended) for g in usual.run.generations[:-1] for note in g.estimate.findings
    )


def test_without_noise_it_finds_the_reference_and_stops():
    experiment = random_target(201, changes={"target.repeats": 1})
    run = dendrotune.run(experiment, "ideal", journal=False)
    assert np.abs(np.subtract(run.estimate.settings, experiment.target.reference)).max() <= 2
    assert run.measurements <= 10
    assert "more measurements would not help" in said(run)


def test_time_constants_are_as_good_as_the_note_says():
    off = []
    for number in range(201, 209):
        experiment = random_target(number, budget=10)
        chip = virtual(experiment, number)
        run = score(experiment, chip).run
        estimate = run.estimate
        stated = np.repeat(np.array(re.findall(r"(\d+) % for", said(run)), float), [5, 4])
        assert stated.max() < 30
        off.append(100 * np.log(estimate.time_constants / time_constants(chip, estimate)) / stated)
    assert 0.6 < np.sqrt(np.mean(np.square(off))) < 1.4


def test_a_locked_dac_has_its_value_as_its_interval():
    found = scored(201, 6, {"neuron.ranges": {"leak_1": 123, "coupling_2": (400, 500)}})
    intervals = found.run.estimate.intervals
    assert intervals[1] == (123, 123)
    assert 400 <= intervals[6][0] < intervals[6][1] <= 500


def test_only_a_length_alone_leaves_a_direction_open():
    length, both = (guided({"target.objective": o}) for o in ("length", "length-amplitude"))
    assert "not unique" in said(length)
    assert np.ptp(length.estimate.intervals[0]) > 500
    assert "not unique" not in said(both)
    assert np.ptp(both.estimate.intervals[0]) < 80


def test_unmeasured_cells_are_left_out():
    experiment = random_target(201)
    chip = virtual(experiment, 0)
    table = chip.noise_free(np.array([experiment.target.reference]), range(5))[0] + 1
    table[:, 1] = table[3, 0] = table[0, 4] = np.nan
    changes = {"neuron.genes": "individual", "target.objective": "amplitudes"}
    run = guided(changes | {"target.amplitudes": table.tolist()})
    assert run.validation.verdict == "match"


@pytest.mark.parametrize(
    ("length", "amplitude", "key"),
    [(5, 100, "neuron.coupling_mode"), (1, 30, "protocol.weight"), (1, 500, "protocol.sources")],
)
def test_out_of_reach_is_said_early_and_the_advice_works(length, amplitude, key):
    target = {"target.objective": "length-amplitude", "target.length_constant": length}
    target["target.amplitude"] = amplitude
    run = guided(target)
    assert run.measurements <= 10
    assert "out of reach" in said(run)
    closest = re.search(r"length constant of ([\d.]+) .* at the input of (\d+)", said(run))
    measured = run.validation.length_constant, run.validation.amplitudes[0][0]
    assert [float(value) for value in closest.groups()] == pytest.approx(measured, rel=0.03)

    advice = advised_changes(run)
    assert key in advice
    assert guided(target | advice).validation.verdict == "match"


@pytest.mark.parametrize(
    ("fault", "word"), [("dead", "dead"), ("reversed", "reversed"), ("flipped bit", "jump")]
)
def test_a_faulty_dac_is_named_and_worked_around(fault, word):
    found = scored(201, 30, fault=fault)
    experiment = found.run.experiment
    label = experiment.neuron.space.labels[ForeignChip(experiment, 201).faulty]
    assert re.search(rf"fails for {label}\. That DAC seems (to )?{word}", said(found.run))
    assert found.error < 0.5


class UnsettledChip(VirtualChip):
    """Each measurement takes its DACs only halfway to their new values. It gives no traces."""

    _reached = None

    def __init__(self, experiment, choice):
        super().__init__(experiment, choice)
        self.features = ("peak",)

    def read(self, request):
        rows = []
        for wanted in request.settings:
            self._reached = wanted if self._reached is None else (self._reached + wanted) / 2
            rows.append(self._reached)
        return super().read(replace(request, settings=np.array(rows)))


def test_dacs_that_settle_slowly_are_not_called_faulty():
    notes = []
    for number in range(3):
        experiment = random_target(number, budget=20, changes={"target.repeats": 50})
        chip = UnsettledChip(experiment, BackendChoice(chip=number))
        notes.append(said(score(experiment, chip).run))
    assert not any("fails for" in each for each in notes)
    assert sum("more time to settle" in each for each in notes) >= 2


def test_the_leaves_of_a_star_are_not_called_dead():
    star = {"neuron.parents": [0] * 48, "target.objective": "amplitudes", "target.repeats": 5}
    assert "fails for" not in said(guided(star | {"search.validations": 0}))


def test_healthy_chips_raise_no_alarm():
    for number in range(201, 206):
        assert not re.search("fails|reach|outlier", said(scored(number, 20).run))


def test_a_real_recording_is_matched_as_closely_as_the_chip_allows(reference_data):
    table = np.loadtxt(reference_data / "bss2_chain4_amplitudes.csv", delimiter=",")
    changes = {"neuron.compartments": 4, "neuron.genes": "individual"}
    changes |= {"target.objective": "amplitudes", "target.amplitudes": table.tolist()}
    advice = advised_changes(guided(changes))
    assert advice == {"neuron.coupling_mode": "normal"}

    run = guided(changes | advice)
    chip, objective = virtual(run.experiment, 0), Objective(run.experiment)
    best = optimize.least_squares(
        lambda dacs: scoring.residuals(objective, chip.noise_free(dacs[None], range(4)))[0],
        np.full(7, 511.0),
        bounds=(0, 1022),
    )
    assert "out of reach" in said(run)
    assert run.validation.miss == pytest.approx(np.linalg.norm(best.fun), rel=0.05)
    assert run.estimate.error == pytest.approx(run.validation.miss, rel=0.05)


def test_the_length_constant_of_a_real_dendrite():
    """273.7 µm: Berger, Larkum and Lüscher 2001, Fig. 3."""
    changes = {"target.length_constant_um": 273.7, "target.um_per_compartment": 100}
    run = guided(changes | {"target.fit": "rising-ratio", "neuron.coupling_mode": "normal"})
    assert run.validation.length_constant == pytest.approx(2.737, abs=0.05)


def test_a_lock_that_bars_a_reference_is_named_instead_of_a_weight():
    changes = {"search.strategy": "guided", "neuron.ranges": {"leak_4": 50}}
    run = dendrotune.run(dendrotune.load_experiment("amplitudes").edited(changes), seed=1)
    notes = " ".join(run.notes)
    assert "out of reach" in notes and "Unlocking" in notes
    assert "weight" not in notes and "mode " not in notes
