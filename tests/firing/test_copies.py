"""Copies of a neuron that fires, which share their hardware runs."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import dendrotune
from dendrotune.backends.base import Request
from dendrotune.backends.pynn.bss2 import Bss2Backend
from dendrotune.hardware.stimuli import Stimuli
from dendrotune.hardware.wiring import wire
from dendrotune.jobs.control import Control
from dendrotune.jobs.costs import Cost
from dendrotune.jobs.sharing.chip import SharedChip
from dendrotune.jobs.sharing.job import placements_for
from dendrotune.jobs.specs import ReplicateSpec
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain
from tests.firing.judge import experiment_of, judge_of_copies
from tests.standin.rig import Rig

LIF = experiment_of("LIF").edited({"search.seed": 3})


def test_copies_fire_alike_and_are_restored_after_a_drift():
    with closing(ReplicateSpec(LIF, 4, "today").on("virtual", chip=5).snapshots()) as states:
        next(x for x in states if x.hardware_runs > 9)
    today = dendrotune.replicate(LIF, 4, chip=5, out="today")
    judge = judge_of_copies(today.experiment, barrages=1)
    factors, rates = judge(today.runs)
    assert today.matches == 4 and factors.min() > 0.85 and np.abs(rates - 1).max() < 0.04
    assert today.hardware_runs == 4 * 2 + 8 + 11
    assert len({run.experiment.scale for run in today.runs}) == 1

    assert judge(today.runs, day=1)[0].min() < 0.7
    later = dendrotune.touch_up_neurons("today", out="later", day=1, seed=4)
    factors, rates = judge(later.runs, day=1)
    assert later.matches == 4 and factors.min() > 0.85 and np.abs(rates - 1).max() < 0.04

    again = dendrotune.validate_neurons("later", copies=[0, 1, 2, 3])
    assert again.matches == 4 and again.hardware_runs == later.hardware_runs + 11


@pytest.mark.parametrize("backend", ["virtual", "bss2"])
def test_point_neurons_fill_the_chip_and_are_recorded_in_pairs(backend):
    half, full = (Cost.of(ReplicateSpec(LIF, n, None).on(backend)) for n in (128, 256))
    assert full.hardware_runs - half.hardware_runs == 4 * 64


@pytest.mark.parametrize("weight", [31.0, 4.3, 17.93, -22.56, 0.4])
def test_shared_sources_give_each_copy_its_own_mean_weight(weight):
    def sources(x):
        train = SpikeTrain(0, tuple(np.arange(1.0, 161)), x)
        found = Stimuli.of_a_copy(Protocol(200, (), (train,)), wire(LIF.neuron.space), 8)
        return found.tuned + found.added

    own, other = sources(weight), sources(np.sign(weight) * 100.5)
    assert [x.times for x in own] == [x.times for x in other]
    assert sum(sum(x.weights) * len(x.times) for x in own) / 160 == pytest.approx(
        weight, abs=1 / 32
    )


def test_the_stand_in_plays_copies_as_it_does_each_alone_in_the_runs_that_are_counted(tmp_path):
    rig, experiment = Rig(tmp_path / "rig"), LIF.with_fixed_scale()
    first = Bss2Backend(experiment, rig.choice())
    chip, space = SharedChip(first, placements_for(first, 4, ())), experiment.neuron.space
    trains = SpikeTrain(0, tuple(np.arange(20.0, 300, 2)), 20.5), SpikeTrain(0, (99.0, 150.0), -60)
    played = Protocol(600, (0,), trains, (CurrentStep(0, 350, 550, 500),), name="both")
    settings = np.tile(space.untuned, (4, 1))
    settings[:, space.names.index("excitation_gain_0")] *= [1, 2, 1, 2]
    settings[:, space.names.index("source_gain_0")] //= [1, 1, 2, 2]
    requests = {
        n: replace(Request.of(row, ()), protocols=(played if n else played.for_spikes,))
        for n, row in enumerate(settings)
    }
    with closing(chip):
        chip.open(Control())
        rig.forget()
        together = chip.observe(requests)
        assert len(rig.events("run")) == chip.fast_cost(requests[1], [1, 2, 3], 1)[0] == 2
        for n, request in requests.items():
            found, alone = (
                x.responses[0]["both"] for x in (together[n], chip.copies[n].observe(request))
            )
            assert len(found.spikes[0][0]) == pytest.approx(len(alone.spikes[0][0]), abs=1)
            assert found.voltages.shape == alone.voltages.shape
            assert not n or np.median(np.abs(found.voltages - alone.voltages)) < 4
    assert len({len(x.responses[0]["both"].spikes[0][0]) for x in together.values()}) > 2
