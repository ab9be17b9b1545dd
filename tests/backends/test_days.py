"""A virtual chip drifts from day to day."""

import numpy as np
import pytest
from click.testing import CliRunner

import dendrotune
from dendrotune import notes
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.mismatch import Mismatch
from dendrotune.backends.pynn.neuron import cable_behind, firing_compartments
from dendrotune.backends.virtual import VirtualChip
from dendrotune.errors import InputError
from dendrotune.jobs.specs import ValidationSpec
from dendrotune.neuron.kinds import COUPLING, LEAK, SYNAPSE
from dendrotune_desktop import cli

EVERY = list(range(512))
GUIDED = dendrotune.load_experiment("amplitudes").edited({"search.strategy": "guided"})


@pytest.mark.parametrize("day", [1, 2, 10**9])
def test_any_day_is_five_percent_and_a_few_codes_from_day_0(day):
    def values(chip):
        curves = [chip.curve(kind, EVERY)(np.full(512, 400)) for kind in (LEAK, COUPLING, SYNAPSE)]
        gains = chip.synaptic_gains(EVERY), chip.inhibition_gains(EVERY), *chip.current_gains(EVERY)
        return np.log([*curves, *gains, chip.gains(np.ones((512, 512)), EVERY)[0]])

    then, now = Mismatch(4), Mismatch(4, day=day)
    moved = values(now) - values(then)
    assert moved.std(axis=1) == pytest.approx(0.05, rel=0.12) and np.abs(moved).max() < 0.13
    assert np.std(now.rest(EVERY) - then.rest(EVERY)) == pytest.approx(3, rel=0.12)
    assert not np.allclose(values(now), values(Mismatch(4, day=day + 1)))


def test_the_circuits_that_fire_drift_too():
    experiment = dendrotune.load_experiment("naud-adapting")
    settings = np.array(experiment.neuron.space.untuned)
    then, now = (
        firing_compartments(VirtualChip(experiment, BackendChoice(day=day)), settings)
        for day in (0, 1)
    )
    for name in ("rest", "reset", "threshold", "onset"):
        assert 0 < abs(now[name] - then[name]).max() < 12
    for name in ("leak", "sharpness", "excitation_gain", "source_gain"):
        assert 0 < abs(now[name] / then[name] - 1).max() < 0.14


def test_a_touch_up_repairs_the_drift_and_its_results_keep_their_day(tmp_path):
    first = dendrotune.run(GUIDED, chip=3, seed=1, journal=False)
    touched = dendrotune.touch_up(first, day=1, seed=2, journal=tmp_path / "day1.jsonl")
    (drift,) = (note for note in touched.findings if isinstance(note, notes.Drift))
    assert drift.now > 0.02 and touched.is_proven_match
    assert touched.backend.identity == first.backend.identity

    stored = dendrotune.load_result(touched.journal)
    assert stored.backend.label == "Virtual chip 3 on day 1 (simulated)"
    assert dendrotune.resume(touched.journal).backend == stored.backend
    assert cable_behind(stored).info == stored.backend
    for asked, used in ((None, 1), (0, None), (2, 2)):
        assert ValidationSpec((stored,), 2).on(day=asked).backend.info.day == used
    with pytest.raises(InputError, match="day is 1, but this one is 0"):
        dendrotune.resume(touched.journal, VirtualChip(GUIDED, BackendChoice(chip=3)))


@pytest.mark.parametrize("backend", ["ideal", "neuron", "bss2", "my_lab:rig"])
def test_no_other_back_end_takes_a_day(backend):
    with pytest.raises(InputError, match="only a virtual chip"):
        dendrotune.run(GUIDED, backend, day=1, journal=False)


def test_a_folder_is_validated_on_its_own_day_only_and_exported(tmp_path):
    folder, module = tmp_path / "set", tmp_path / "mine.py"
    small = GUIDED.edited({"neuron.compartments": 2, "search.validations": 1})
    dendrotune.replicate(small, 2, out=folder, day=3, seed=1)

    def command(*words):
        return CliRunner().invoke(cli.dendrotune, [str(each) for each in words])

    assert "verdicts of day 3" in str(command("validate", folder, "--day", 0).exception)
    assert "on day 3" in command("validate", folder).output
    command("export", folder, "--out", module)
    assert module.read_bytes() == (folder / "neurons.py").read_bytes()
