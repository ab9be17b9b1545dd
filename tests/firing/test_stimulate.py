"""`stimulate` on a neuron that fires, against the textbook's simulation of its model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune.errors import InputError
from dendrotune.jobs.stimulate import StimulateSpec
from dendrotune.storage.stimulation import read_protocol
from tests.firing.rig import textbook
from tests.firing.solutions import nominal_solution

STEP = {"compartment": "soma", "start_ms": 100, "stop_ms": 500, "pa": 600}


@pytest.fixture(scope="module")
def solution():
    return nominal_solution()


def test_a_step_gives_the_models_spikes_and_absolute_voltages(solution):
    found = dendrotune.stimulate(solution, {"duration_ms": 600, "repeats": 2, "current": STEP})
    voltages, spikes = textbook(solution.experiment, currents=[(100, 500, 0, 600)], duration=600)
    assert len(spikes[0]) > 5 and len(found.spikes_ms) == 2
    assert found.spikes_ms[0][0][:3] == pytest.approx(spikes[0][:3], abs=2)
    assert len(found.spikes_ms[1][0]) == len(spikes[0]) and not len(found.spikes_ms[1][1])
    assert found.voltages_mv[:, 0] == pytest.approx([-70, -70], abs=0.3)
    dendrite = np.interp(found.times_ms, 0.01 * np.arange(voltages.shape[1]), voltages[1])
    assert np.sqrt(np.mean((found.voltages_mv[1] - dendrite) ** 2)) < 0.7
    assert found.hardware_runs == 2


def test_many_inputs_of_any_size_give_the_models_voltage(solution):
    random = np.random.default_rng(1)
    sizes = random.uniform(15, 120, 150) * random.choice([-1, 1], 150)
    events = list(zip(random.uniform(0, 900, 150), random.integers(0, 2, 150), sizes, strict=True))
    inputs = [{"compartment": site, "times_ms": [t], "pa": pa} for t, site, pa in events]
    found = dendrotune.stimulate(solution, {"duration_ms": 1000, "input": inputs})
    voltages, _ = textbook(solution.experiment, events)
    wanted = [np.interp(found.times_ms, 0.01 * np.arange(len(x)), x) for x in voltages]
    assert np.sqrt(np.mean((found.voltages_mv - wanted) ** 2)) < 0.1 * np.std(wanted)


def test_the_gains_of_the_settings_set_the_codes_and_a_train_keeps_its_mean(solution):
    space, settings = solution.experiment.neuron.space, np.array(solution.estimate.settings)
    train = {"compartment": 1, "times_ms": range(1, 200, 2), "pa": -21}
    protocol = {"duration_ms": 200, "input": train}
    (plain,) = dendrotune.stimulate(solution, protocol).given
    settings[space.names.index("inhibition_gain_1")] *= 2
    estimate = replace(solution.estimate, settings=tuple(settings.tolist()))
    doubled = replace(solution, generations=(replace(solution.generations[0], estimate=estimate),))
    (given,) = dendrotune.stimulate(doubled, protocol).given
    assert given.code == pytest.approx(2 * plain.code, abs=0.02)
    assert [plain.pa, given.pa] == pytest.approx([-21, -21], rel=0.003)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"current": STEP | {"pa": 1e5}}, r"current source of soma gives .* to .* pA"),
        ({"current": STEP | {"pa": -0.01}}, r"current sink of soma gives -.* to -.* pA"),
        ({"input": {"compartment": 1, "times_ms": 5, "pa": 1e6}}, "excitation of dendrite gives"),
        ({"duration_ms": 1e6}, r"can be recorded for .* to .* ms"),
    ],
)
def test_what_the_chip_cannot_give_is_refused_before_any_run(solution, keys, cause):
    job = None
    with pytest.raises(InputError, match=cause):
        job = StimulateSpec(solution, read_protocol({"duration_ms": 600} | keys)).on()
        job.result()
    assert job is None or job.acquisition.hardware_runs == 0


def test_a_protocol_may_fill_a_run(solution):
    longest = 16_000 * solution.experiment.scale.ms_per_us
    step = STEP | {"start_ms": 0, "stop_ms": longest}
    found = dendrotune.stimulate(solution, {"duration_ms": longest, "current": step})
    assert found.times_ms[-1] == longest and found.spikes_ms[0][0][-1] > longest - 200


def test_the_command_saves_spikes_and_says_how_many(solution, cli):
    dendrotune.save(solution, "solution.json")
    keys = "\n".join(f"{key} = {value!r}" for key, value in STEP.items())
    Path("step.toml").write_text(f"duration_ms = 600\n[[current]]\n{keys}")
    printed = cli("stimulate", "solution.json", "step.toml", "--out", "response.json").stdout
    saved = json.loads(Path("response.json").read_text())
    assert f"{len(saved['spikes_ms'][0][0])} in soma" in printed and "above rest" not in printed
    assert saved["simulated"] and saved["rest_mv"] == -70
    assert saved["settings"]["threshold"][1] is None
