"""Edits of an experiment that fires leave nothing stale."""

from pathlib import Path

import pytest

import dendrotune
from dendrotune.errors import InputError
from dendrotune.experiment import reshape
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.sources import Dendrite, Numbers, Reference
from dendrotune.jobs.specs import SearchSpec
from dendrotune.jobs.tuning.touch_up import refining, starting_from, touching_up
from dendrotune.storage.experiment import with_source, write_experiment
from tests.firing.solutions import nominal_solution

RANGES = {"threshold_0": (300, 600), "rest_1": (400, 700), "leak_0": (10, 900)}


@pytest.fixture
def begun():
    return dendrotune.load_experiment("firing").edited({"neuron.ranges": RANGES}).with_fixed_scale()


def model_with(experiment, **changes):
    return {"target.model": experiment.target.model.model_dump() | changes}


def test_firing_tables_and_ranges_follow_their_compartments(begun):
    (soma,) = begun.target.model.firing
    second = soma.model_dump() | {"compartment": 1, "threshold_mv": -45}
    both = begun.edited(model_with(begun, firing=[soma, second], rest_mv=-65)).with_fixed_scale()
    longer = reshape.with_compartment_after(both, 0)
    model = longer.target.model
    assert {x.compartment: x.threshold_mv for x in model.firing} == {0: -50, 2: -45}
    assert (model.rest_mv, model.tau_inh_ms, longer.target.scale) == (-65, 8, None)
    assert longer.neuron.parts["threshold"] == (0, 2)
    assert set(longer.neuron.ranges) == {"threshold_0", "rest_2", "leak_0"}
    alone = reshape.without_compartment(both, 0)
    assert [(x.compartment, x.threshold_mv) for x in alone.target.model.firing] == [(0, -45)]
    assert alone.neuron.ranges == {"rest_0": (400, 700)}
    assert reshape.with_size(alone, 3).neuron.parts["membrane"] == (0, 1, 2)
    with pytest.raises(InputError, match="only compartment that fires"):
        reshape.without_compartment(begun, 0)


def test_other_tuned_kinds_keep_the_ranges_of_the_active_ones(begun):
    fewer = reshape.with_tuned(begun, ["leak", "coupling"])
    assert fewer.neuron.ranges == RANGES and fewer.target.scale is None
    with pytest.raises(InputError, match="leave out weight"):
        reshape.with_tuned(begun, ["leak", "weight"])


@pytest.mark.parametrize("source", [Numbers, Dendrite, Reference, CellModel])
def test_a_passive_target_leaves_nothing_of_the_firing(begun, source):
    passive = with_source(source, begun)
    assert not (passive.target.aim.fires or passive.neuron.parts or passive.target.scale)
    assert passive.neuron.ranges == {"leak_0": (10, 900)}


def test_a_model_that_fires_suits_a_passive_neuron_to_itself(begun):
    keys = {"compartments": 2, "tune": ["leak", "weight"], "ranges": {"weight_0": 5}}
    fires = dendrotune.Experiment.parse({"neuron": keys}).retargeted(model_with(begun))
    assert fires.neuron.space.names == begun.neuron.space.names and not fires.neuron.ranges
    assert (fires.neuron.genes, fires.protocol) == ("individual", begun.protocol)


def test_a_saved_experiment_reopens_equal_and_an_edited_file_gets_a_new_scale(begun):
    write_experiment(begun, path := Path("begun.toml"))
    assert dendrotune.load_experiment(path) == begun
    text = path.read_text()
    path.write_text(text.replace("[200.0, 120.0]", "[2000.0, 1200.0]"))
    job = SearchSpec(dendrotune.load_experiment(path)).on("ideal")
    assert job.experiment.scale.compartment_pf > 2 * begun.scale.compartment_pf
    path.write_text(text.replace("[target]\n", "[target]\nspeed_up = 77\n"))
    with pytest.raises(InputError, match=r"target.scale: .* and not 77"):
        dendrotune.load_experiment(path)


def test_an_earlier_solution_keeps_its_scale_and_modes():
    preset = dendrotune.load_experiment("firing")
    earlier = nominal_solution(
        preset.edited({"target.speed_up": 3200, "target.compartment_pf": 60})
    )
    then = earlier.experiment
    assert then.neuron.modes != preset.with_fixed_scale().neuron.modes
    started = starting_from(preset, earlier)
    narrowed = started.edited({"neuron.ranges": {"leak_0": (1, 1000)}})
    for experiment in (started, narrowed, refining(earlier), touching_up(earlier)):
        now = SearchSpec(experiment).on("ideal").experiment
        assert (now.scale, now.neuron.modes) == (then.scale, then.neuron.modes)
    higher = starting_from(preset.edited(model_with(preset, rest_mv=-65)), earlier).scale
    assert higher.rest_mv == -65 and higher.to_mv(400) == pytest.approx(then.scale.to_mv(400))
    other = started.edited(model_with(started, leak_ns=[20, 7]))
    assert (other.target.scale, other.search.start) == (None, ())


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"threshold_mv": -0.05, "reset_mv": -0.058}, "threshold_mv: -0.05 looks like volts"),
        ({"threshold_mv": -80, "slope_mv": 0}, "reset_mv: must lie below the -80 mV"),
        # The soma's 12 nS, beside the dendrite's 7 nS behind a coupling of 9 nS.
        ({"a_ns": -16}, "a_ns: must be at least -15.9"),
    ],
)
def test_a_mistyped_model_is_refused_by_its_key(begun, typed, message):
    (soma,) = begun.target.model.firing
    with pytest.raises(InputError, match=message):
        begun.edited(model_with(begun, firing=[soma.model_dump() | typed]))


def test_a_speed_up_at_which_a_step_outlasts_its_run_is_refused(begun):
    with pytest.raises(InputError, match=r"speed_up: must be at least 100, not 20, .* 600 ms"):
        begun.edited({"target.speed_up": 20})
    slowest = begun.edited({"target.speed_up": 100, "search.budget": 1, "search.validations": 0})
    run = dendrotune.run(slowest, "ideal", seed=1, journal=False)
    with pytest.raises(InputError, match="speed_up: must be at least 334, not 100"):
        starting_from(dendrotune.load_experiment("firing").edited({"target.step_ms": 2000}), run)


def test_a_single_number_for_a_list_asks_for_brackets(begun):
    with pytest.raises(InputError, match="capacitance_pf: must be a list in brackets, not 200"):
        begun.edited(model_with(begun, capacitance_pf=200))
