"""Active dendrites, judged against the textbook's neuron."""

from functools import partial
from importlib.resources import files

import pytest
import tomli_w

import dendrotune
from tests.firing.dendrites import (
    FOOLING,
    HONEST,
    MODEL,
    PLATEAU,
    behaviour_of,
    dendrite,
    judged,
    of_the_model,
    pair,
    verdict_on,
)
from tests.firing.judge import tuned
from tests.standin.rig import Rig


def behaving(**keys):
    return dendrotune.Experiment.parse({"target": {"behaviour": keys}})


def test_the_model_has_the_stated_behaviour():
    experiment = behaving(
        threshold_pa=300, height_mv=30, duration_ms=55, window_ms=14, somatic_spikes=4, veto_pa=150
    )
    (assay,), play = experiment.assays, partial(of_the_model, experiment)
    window, duration = behaviour_of(play, assay, -70)
    assert window == pytest.approx(14, abs=1) and duration == pytest.approx(55, rel=0.02)
    both = pair(assay, 0)
    trials = [[(1, 0, 290)], [(1, 0, 310)], both, [*both, (1, 0, -143)], [*both, (1, 0, -157)]]
    counts, _, voltages = play(trials)
    assert counts[:, 1].tolist() == [0, 1, 1, 1, 0] and counts[2, 0] == 4
    assert voltages[1].max() == pytest.approx(-40, abs=0.5)


def test_the_presets_do_what_their_names_say():
    bac, direction = dendrite("bac"), dendrite("direction")
    spike, tuft = both = pair(bac.assays[0], 3)
    assert of_the_model(bac, [[spike], [tuft], both])[0].tolist() == [[1, 0], [0, 0], [3, 1]]
    inwards, outwards = of_the_model(direction, [pair(direction.assays[0], x) for x in (15, -15)])[
        0
    ]
    assert inwards[1] == 1 and inwards[0] > 0 and not outwards.any()


def test_a_plateau_gets_a_holdoff_that_ends_it():
    counts = of_the_model(dendrite("AdEx with a plateau"), [[(1, 0, 3000)], []])[0]
    assert counts[:, 1].tolist() == [1, 0]
    short = MODEL | {"firing": [MODEL["firing"][0], PLATEAU | {"holdoff_ms": 0.5}]}
    with pytest.raises(dendrotune.InputError, match="starts again by itself"):
        dendrotune.Experiment.parse({"target": {"model": short}})


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"duration_ms": 2}, "duration_ms"),
        ({"somatic_spikes": 50}, "somatic_spikes"),
        ({"inputs": [0, 7]}, "inputs"),
        ({"inputs_pa": [5, 5]}, "inputs_pa"),
    ],
)
def test_an_impossible_behaviour_is_named(keys, key):
    with pytest.raises(dendrotune.InputError, match=rf"target\.behaviour\.{key}:"):
        behaving(**keys)


def test_a_reconstructions_site_makes_plateaus(tmp_path):
    swc = files("dendrotune_resources") / "presets" / "cell.swc"
    plateau = {"compartment": 2, "threshold_mv": -45, "reset_mv": -30, "refractory_ms": 30}
    cell = {"file": str(swc), "firing": [{"compartment": 0}, plateau]}
    (path := tmp_path / "cell.toml").write_text(tomli_w.dumps({"cell": cell}), encoding="utf-8")
    experiment = dendrotune.load_experiment(path)
    pa = experiment.assays[0].threshold_pa
    counts = of_the_model(experiment, [[(2, 0, 0.95 * pa)], [(2, 0, 1.05 * pa)]])[0]
    assert counts[:, 2].tolist() == [0, 1]


def test_a_tuned_dendrite_computes_like_its_model():
    run, backend = tuned(dendrite("coincidence"), "steep", 3)
    plateaus, soma, window, duration = judged(run, backend, pairs=76)
    assert plateaus >= 0.95 and soma >= 0.92
    assert window == pytest.approx(1, abs=0.15) and duration == pytest.approx(1, abs=0.05)
    assert run.is_proven_match and run.hardware_runs - run.validation.repeats == 16
    dendrotune.save(run, "tuned.json")
    assert dendrotune.load_result("tuned.json").validation.curves == run.validation.curves != ()


def test_the_genetic_algorithm_takes_a_behaviour():
    search = {"strategy": "ga", "population": 10, "generations": 4, "validations": 0}
    experiment = dendrite("coincidence").edited({f"search.{k}": x for k, x in search.items()})
    first, *_, last = tuned(experiment, "virtual", 1)[0].generations
    assert last.mean < first.mean


def test_the_stand_in_plays_the_trials(tmp_path):
    rig = Rig(tmp_path / "rig")
    experiment = dendrite("coincidence").edited({"search.budget": 8, "search.validations": 2})
    found = dendrotune.run(experiment, rig.choice(), seed=1, journal=False).validation
    figures = {x.group: x.found for x in found.features}
    assert figures["plateaus"] > 85 and figures["duration"] == pytest.approx(40, rel=0.1)


@pytest.mark.parametrize("name", FOOLING)
def test_a_dendrite_built_to_fool_the_verdict_misses(name):
    assert verdict_on(FOOLING[name]).reason in ("trials-off", "behaviour-off", "count-off")


@pytest.mark.parametrize("name", HONEST)
def test_a_good_dendrite_matches(name):
    assert verdict_on(HONEST[name]).is_proven_match
