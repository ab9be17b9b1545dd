"""A touch-up never leaves the user with a worse neuron."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, notes
from dendrotune.backends.virtual import VirtualChip
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.jobs.tuning.touch_up import touching_up
from dendrotune.storage.journal.reader import Journal

PAIR = Experiment.parse(
    {
        "neuron": {"compartments": 2, "genes": "individual"},
        "target": {"objective": "amplitudes", "reference": 500},
        "search": {"seed": 1, "strategy": "guided"},
    }
)


class Drifted(VirtualChip):
    """Its leaks are higher. With `lies`, a search reads EPSPs a tenth too high."""

    lies = False

    def __init__(self, codes=40):
        super().__init__(PAIR, BackendChoice())
        self.shift = np.array([codes, codes, 0])

    def observe(self, request):
        found = super().observe(replace(request, settings=request.settings + self.shift))
        return found.map(lambda x: 1.1 * x) if self.lies and request.trial.stream == 1 else found


@pytest.fixture(scope="module")
def earlier():
    return dendrotune.run(PAIR, journal=False)


def phases(run):
    return {each.phase for each in Journal(run.journal).measurements()}


@pytest.mark.parametrize("seed", range(3))
def test_a_neuron_that_still_matches_keeps_its_settings_without_a_search(earlier, seed):
    run = dendrotune.touch_up(earlier, seed=seed)
    assert run.is_proven_match and run.estimate.settings == earlier.estimate.settings
    assert phases(run) == {"validation"} and notes.Kept(still_matches=True) in run.findings
    dendrotune.save(run, "kept.json")
    for again in (dendrotune.load_result("kept.json"), dendrotune.resume(run.journal)):
        assert again.is_proven_match and again.estimate.settings == earlier.estimate.settings


def test_a_drifted_neuron_is_corrected(earlier):
    run = dendrotune.touch_up(earlier, Drifted(), seed=1)
    assert run.is_proven_match and phases(run) == {"validation", "search"}
    undone = np.subtract(earlier.estimate.settings, run.estimate.settings)
    assert undone[:2] == pytest.approx([40, 40], abs=12)


@pytest.mark.parametrize(
    "stop_at", [None, "Checking the earlier settings", "Validating the winner"]
)
def test_a_search_that_ends_worse_leaves_the_earlier_settings_also_when_resumed(earlier, stop_at):
    chip = Drifted()
    chip.lies = True
    job = SearchJob(
        touching_up(earlier, 4).edited({"search.seed": 1}), chip, "a.jsonl", "", earlier
    )
    with closing(job.snapshots()) as states:
        next((state for state in states if state.progress.activity == stop_at), None)
    for run in (dendrotune.resume("a.jsonl", chip), dendrotune.load_result("a.jsonl")):
        assert run.estimate.settings == earlier.estimate.settings and run.measurements == 4
        assert run.validation.verdict == "miss" and notes.Kept(still_matches=False) in run.findings
        settings = np.array([run.estimate.settings + chip.shift, [500] * 3])
        true = np.linalg.norm(np.subtract(*chip.noise_free(settings, [0, 1])))
        assert run.validation.miss == pytest.approx(true, rel=0.2)
