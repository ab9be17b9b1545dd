"""The verdict on spike trains whose flaws are known."""

import numpy as np
import pytest

import dendrotune
from dendrotune.features.spikes import coincidence_factor
from dendrotune.objectives.stimuli import ScaledModel
from dendrotune.validation import groups
from tests.firing import fooling
from tests.firing.fooling import FOOLING, HONEST, edited, experiment_of, outcome, verdict_on


def of_group(validation, group):
    return [each for each in validation.features if each.group == group]


@pytest.mark.parametrize("name", FOOLING)
def test_a_neuron_built_to_fool_it_misses(name):
    found = outcome(FOOLING[name], seed=1)
    assert found.verdict == "miss", found.summary
    assert FOOLING[name].reason in (None, found.reason)


@pytest.mark.parametrize("name", HONEST)
def test_a_good_neuron_matches(name):
    found = outcome(HONEST[name], seed=1)
    assert found.is_proven_match, found.summary


def test_the_coincidence_factor_is_that_of_the_formula():
    wanted, found = np.array([10.0, 30, 50, 70]), np.array([11.0, 11.5, 33, 69, 90])
    chance = 2 * 2 * 5 / 100
    expected = (2 - chance * 4) / (4.5 * (1 - chance))
    assert coincidence_factor(found, wanted, 2, 100) == pytest.approx(expected)


def test_the_margins_cover_the_true_values_though_no_run_is_noisy():
    """Only the input is sampled here, since the neuron answers alike every time."""
    neuron, experiment = fooling.perturbed(leak=1.04), experiment_of("slow")
    found = [verdict_on(neuron, experiment, seed, most=10) for seed in range(6)]
    factors = [of_group(each, groups.COINCIDENCE)[0] for each in found]
    mean = np.mean([each.found for each in factors])
    assert all(0 < abs(each.found - mean) < each.margin < 0.2 for each in factors)
    assert {of_group(each, groups.REPEATABILITY)[0].found for each in found} == {1}


def test_a_clear_match_takes_ten_runs_of_which_one_barrage_has_a_voltage():
    played = []

    def right(run):
        played.append(run.protocol)
        return run.right

    assert verdict_on(right, experiment_of("usual")).repeats == len(played) == 10
    barrages = [each for each in played if each.trains]
    assert len({each.trains for each in barrages}) == 7
    assert [bool(each.recorded) for each in barrages] == [True] + [False] * 7


def test_only_the_step_in_doubt_is_repeated():
    played = []

    def once_short(run):
        played.append(run.protocol.name)
        is_short = played.count("600 pA") == 1 and run.protocol.name == "600 pA"
        return [run.right[0][2:], run.right[1]] if is_short else run.right

    assert verdict_on(once_short, experiment_of("usual")).is_proven_match
    assert played[10:] == ["600 pA"] * (len(played) - 10) != []


@pytest.mark.parametrize(
    ("model", "most", "reason"), [("usual", 9, "few-runs"), ("nearly silent", 12, "few-spikes")]
)
def test_equal_trains_are_no_match_while_they_are_few(model, most, reason):
    found = verdict_on(edited(), experiment_of(model), most=most)
    assert (found.verdict, found.reason, found.wants_more) == ("undecided", reason, True)


def test_a_step_at_the_very_rheobase_lets_a_good_neuron_match():
    # A leaky integrator with 10 nS and 20 mV to its threshold begins to fire at 200 pA.
    firing = {"threshold_mv": -50, "reset_mv": -60, "refractory_ms": 2}
    model = {"capacitance_pf": [100], "leak_ns": [10], "firing": [firing]}
    target = {"objective": "firing", "model": model, "steps_pa": [201]}
    experiment = dendrotune.Experiment.parse({"neuron": {"compartments": 1}, "target": target})
    found = verdict_on(fooling.perturbed(source_gain=0.99), experiment)
    (step,) = of_group(found, groups.STEP)
    assert (step.found, step.wanted > 8, found.verdict) == (0, True, "match")
    assert verdict_on(fooling.perturbed(source_gain=1.15), experiment).reason == "count-off"


def test_the_users_own_counts_lead():
    experiment = experiment_of("near cell")
    found, scaled = verdict_on(lambda run: run.right, experiment), ScaledModel.of(experiment)
    counts = {x.pa: x.count for x in experiment.target.sweeps}
    assert {x.pa: x.wanted for x in of_group(found, groups.CELL_STEP)} == counts
    assert all(scaled.step(pa).name in found.responses for pa in counts)
    # Of the 17 differences, eight are 1 and three are 2.
    error = np.sqrt((8 * 1 + 3 * 4) / 17)
    assert found.features[0].group == groups.CELL_ERROR
    assert found.features[0].found == pytest.approx(error)
    assert of_group(found, groups.FIT_ERROR)[0].found == pytest.approx(error)
    assert of_group(found, groups.CHIP_ERROR)[0].found == 0
    assert found.summary.startswith("Matches: the f-I curve is 1.1 spikes RMS from your cell's")


def test_the_cells_counts_with_wrong_times_are_said_to_miss_the_model():
    found = verdict_on(edited(misplaced=1), experiment_of("near cell"))
    assert (found.reason, found.features[0].state) == ("timing-off", "match")
    assert found.summary.startswith("Misses the model, though the f-I curve is")
