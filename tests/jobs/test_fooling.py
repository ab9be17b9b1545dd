"""The verdict on whole runs. `make bench ARGS=verdict` takes 200 of each."""

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, DendrotuneError, Experiment
from dendrotune.backends.virtual import VirtualChip
from dendrotune.registry import STRATEGIES
from dendrotune.storage.journal.reader import Journal
from tests.jobs.fooling import (
    BERGER,
    FOOLING,
    HONEST,
    LabRig,
    failing,
    honest,
    only_an_offset,
    only_noise,
    outcome,
)
from tests.jobs.rigs import Rig, small


@pytest.mark.parametrize("name", FOOLING)
def test_no_rig_fools_it(name):
    assert not outcome(FOOLING[name], seed=0).is_false_match


@pytest.mark.parametrize("case", HONEST.values(), ids=HONEST)
def test_good_solutions_match(case):
    found = outcome(case, seed=0)
    assert found.matches and found.error < 0.03


@pytest.mark.parametrize("on_a_rig", [False, True])
def test_a_dendrite_is_tuned_to_its_noise_free_length_constant(on_a_rig):
    """With these small EPSPs, the paper's estimator would read λ 6 % too long."""
    changes = BERGER | {"protocol.sources": 2, "search.strategy": "cma-es", "search.budget": 600}
    experiment = Experiment().edited(changes)
    rig = LabRig(experiment, 0, honest)
    run = dendrotune.run(experiment, rig if on_a_rig else rig.chip, seed=0, journal=False)
    true = rig.chip.noise_free(np.array([run.estimate.settings]), [0])[:, :, 0]
    true /= run.experiment.target.readout.gains
    assert dendrotune.length_constant(true, fit="rising-ratio")[0] == pytest.approx(2.737, rel=0.03)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("preset", "rig"), [("length", only_an_offset), ("amplitudes", only_noise)]
)
def test_a_run_without_an_epsp_stops_early(strategy, preset, rig):
    experiment = dendrotune.load_experiment(preset).edited({"search.strategy": strategy})
    with pytest.raises(DendrotuneError, match="stopped early: no EPSP stands out"):
        dendrotune.run(experiment, LabRig(experiment, 0, rig), seed=0, journal="run.jsonl")
    assert len(list(Journal(dendrotune.load_result("run.jsonl").journal).measurements())) <= 17


def test_a_flat_but_real_epsp_is_not_taken_for_noise():
    changes = {"neuron.compartments": 2, "neuron.coupling_mode": "multiplication"}
    experiment = Experiment().edited(changes | {"search.generations": 1})
    assert dendrotune.run(experiment, seed=0, journal=False).status == "finished"


@pytest.mark.parametrize("reading", [65535, 900])
def test_one_wild_reading_does_not_move_a_reference(reading):
    experiment = small().edited({"target.repeats": 100, "search.budget": 1})
    rig = Rig(experiment, lambda count, _: reading if count == 50 else None)
    found, clean = (dendrotune.run(experiment, each).experiment.target for each in (rig, "virtual"))
    np.testing.assert_allclose(found.amplitudes, clean.amplitudes, atol=0.05)
    np.testing.assert_allclose(found.amplitude_sd, clean.amplitude_sd, rtol=0.05)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("objective", "reading"), [("length", np.nan), ("amplitudes", 65535)])
def test_a_bad_reading_where_the_target_has_no_value_fails_nothing(strategy, objective, reading):
    experiment = small(strategy).edited({"neuron.compartments": 4, "target.objective": objective})
    table = VirtualChip(experiment, BackendChoice()).noise_free(np.full((1, 7), 500), range(4))[0]
    table[-1, 0] = np.nan
    experiment = experiment.edited({"target.amplitudes": table.tolist(), "target.reference": None})
    run = dendrotune.run(experiment, Rig(experiment, lambda *_: reading))
    assert run.failures == 0 and run.validation.amplitudes[-1][0] is None
    assert dendrotune.load_result(run.journal).validation == run.validation
    dendrotune.save(run, "solution.json")
    assert dendrotune.load_result("solution.json").estimate == run.estimate


def test_failed_readings_still_count_after_resuming():
    experiment = Experiment().edited({"search.generations": 10})
    run = dendrotune.run(
        experiment, LabRig(experiment, 0, failing(0.25)), seed=0, journal="a.jsonl"
    )
    again = dendrotune.resume("a.jsonl", backend=LabRig(experiment, 0, honest))
    assert all("one response failed" in each.validation.summary for each in (run, again))


def test_a_ceiling_that_few_settings_reach_is_found_by_one_probe():
    found = [outcome(FOOLING["the same behind noise"], seed) for seed in (1015, 1023)]
    assert not any(each.is_false_match for each in found)
