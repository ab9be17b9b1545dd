"""The guided search for a neuron that fires, judged against the textbook's neuron."""

import numpy as np
import pytest

import dendrotune
from dendrotune import notes
from tests.firing.judge import as_backend, experiment_of, judged, pattern_of, tuned
from tests.firing.rig import Rig


def search_runs(run):
    return run.hardware_runs - run.validation.repeats


@pytest.mark.parametrize(("name", "kind"), [("AdEx", "far"), ("two compartments", "virtual")])
def test_it_fires_like_the_model_for_an_unseen_barrage(name, kind):
    run, backend = tuned(experiment_of(name), kind, 11)
    factor, rate = judged(run, backend, barrages=1)
    assert factor > 0.75 and rate == pytest.approx(1, abs=0.08)
    assert run.is_proven_match and search_runs(run) <= 20


class Shifted(Rig):
    """One of its potentials is far from where the nominal chip has it."""

    def __init__(self, name, steps):
        super().__init__(3)
        self.name, self.steps, self.counts = name, steps, []

    def values(self, settings):
        values = super().values(settings)
        return values | {self.name: values[self.name] + self.steps}

    def __call__(self, settings, stimulus):
        found = super().__call__(settings, stimulus)
        self.counts.append(len(found["spikes"][0]))
        return found


@pytest.mark.parametrize(
    ("name", "steps", "at_first"),
    [
        ("threshold", 300, range(1)),
        ("threshold", -330, range(500, 10_000)),
        ("rest", -420, range(1)),
    ],
    ids=["silent", "without pause", "below the ADC's range"],
)
def test_it_finds_its_way_from_a_useless_start(name, steps, at_first):
    rig = Shifted(name, steps)
    backend = as_backend(rig)
    run = dendrotune.run(experiment_of("LIF"), backend, seed=1, journal=False)
    assert rig.counts[0] in at_first
    assert run.is_proven_match and judged(run, backend, barrages=1)[0] > 0.8


def test_it_names_what_is_out_of_reach():
    run = dendrotune.run(
        experiment_of("LIF"), as_backend(Shifted("tau_e", 14)), seed=1, journal=False
    )
    (beyond,) = (x for x in run.findings if isinstance(x, notes.BeyondRange))
    assert "synapse 0" in beyond.too_low and not run.is_proven_match


def test_an_adaptation_that_cancels_the_leak_does_not_run_away():
    run, _ = tuned(dendrotune.load_experiment("naud-delayed-bursting"), "virtual", 1)
    (is_the_models, wanted), (is_shown, count) = pattern_of(run, "delayed-bursting")
    assert is_the_models and is_shown and count == pytest.approx(wanted, rel=0.1)


def test_a_chip_model_serves_another_model_without_a_measurement(tmp_path):
    first, kept = experiment_of("LIF"), tmp_path / "chip.json"
    learnt, _ = tuned(first, "virtual", 4, chip_model=kept)
    model = learnt.experiment.target.model.model_dump() | {"leak_ns": [15], "tau_syn_ms": 6}
    other = learnt.experiment.edited({"target.model": model, "search.budget": 0})
    run, _ = tuned(other, "virtual", 4, chip_model=kept)
    assert run.hardware_runs == 0 and judged(run, barrages=1)[0] > 0.8
    assert not np.array_equal(run.estimate.settings, learnt.estimate.settings)


def test_it_finds_its_way_from_inputs_that_drive_a_dendrite_out_of_range():
    run, backend = tuned(experiment_of("two compartments"), "far", 734603)
    assert judged(run, backend, barrages=1)[0] > 0.6
