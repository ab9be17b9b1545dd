"""Which steps, sweeps and stretches of a recording reach the fit."""

import numpy as np
import pytest

from dendrotune import read_recording
from dendrotune.errors import InputError
from dendrotune.targets.recordings import analysis
from dendrotune.targets.recordings.current_steps import levels_of
from dendrotune.targets.recordings.signal import Signal
from tests.files import recorded
from tests.files.known import known
from tests.files.recorded import REST, TIMES, noisy, pulse, voltages, with_spike

UNIT = voltages(pulse())[0] - REST


@pytest.fixture
def reaching(monkeypatch):
    """Reads a recording, and gives its analysis and the pulses that the fit is handed."""

    def read(path):
        handed = []

        def stop(response, pulses, *_):
            handed.extend(pulses)
            raise InputError("the fit is reached")

        monkeypatch.setattr(analysis, "fit_chain", stop)
        return read_recording(path), np.array(handed, dtype=float)

    return read


def abf(tmp_path, sweeps):
    channels = [("soma", "mV", 200), ("Im", "pA", 1000)][: len(sweeps[0])]
    return recorded.write_abf(tmp_path / "cell.abf", channels, sweeps)


@pytest.mark.parametrize(
    ("number", "pulses"),
    [
        (3, [[50, 200, np.nan], [300, 450, np.nan], [450, 600, np.nan]]),
        (10, [[30, 160, 40]]),
        (11, [[50, 150, -50], [150, 300, 30]]),
        (12, [[50, 300, -50]]),
        (14, [[50, 300, -50]]),
    ],
)
def test_the_steps_of_blemished_files_are_found(reaching, number, pulses):
    found = reaching(known(number))[1]
    assert found == pytest.approx(np.array(pulses), abs=1, nan_ok=True)


def test_a_blip_does_not_shift_the_baseline(reaching):
    response = reaching(known(2))[0].response
    assert response.voltages[0, response.within((10, 50))].mean() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_step_as_small_as_twice_the_noise_is_found_above_a_holding_current(seed):
    current = noisy(pulse(amplitude=10) - 80, 5, seed)
    levels = levels_of(Signal.of_samples(TIMES, current))
    assert levels.edges == pytest.approx([0, 40, 160, 300], abs=1)
    assert levels.values == pytest.approx([-80, -70, -80], abs=1)


@pytest.mark.parametrize(
    "other", [pulse(220, 260, -30), (TIMES - 220).clip(0)], ids=["test pulse", "ramp"]
)
def test_a_family_is_used_up_to_the_next_current(tmp_path, reaching, other):
    currents = [pulse(amplitude=pa) + other for pa in (-60, -30, 0, 30)]
    found, pulses = reaching(abf(tmp_path, [[noisy(voltages(x)[0]), x - 25] for x in currents]))
    assert found.sweeps == [1, 2, 4]
    assert pulses == pytest.approx(np.array([[40, 160, -45]]), abs=0.1)
    assert found.response.times[-1] == pytest.approx(220, abs=3)
    assert found.response.voltages[0, :2000] == pytest.approx(-45 * UNIT[:2000], abs=0.15)


@pytest.mark.parametrize("had_begun", [False, True])
def test_a_step_from_the_first_sample_has_its_baseline_after_it(tmp_path, reaching, had_begun):
    current, held = pulse(0, 120, -50), voltages(pulse(0, 999, -50))[0]
    voltage = noisy(voltages(current)[0] + had_begun * (held[-1] - held))
    found, pulses = reaching(abf(tmp_path, [[voltage, current]]))
    assert (pulses[0, 0] < 0) == had_begun
    assert found.taken.baseline_ms[0] > 250


def test_a_nonlinear_family_uses_the_steps_nearest_to_rest(tmp_path, reaching):
    gains = {-160: 0.6, -80: 0.75, -40: 0.99, -20: 1, 20: 1}
    sweeps = [[noisy(REST + pa * x * UNIT), pulse(amplitude=pa)] for pa, x in gains.items()]
    found = reaching(abf(tmp_path, sweeps))[0]
    assert found.sweeps == [3, 4, 5]
    assert "nearest to rest" in found.description


def test_spikes_outside_the_step_cost_only_their_own_stretch(tmp_path, reaching):
    sweeps = [[noisy(REST + pa * UNIT), pulse(amplitude=pa)] for pa in (-50, -40, -30)]
    for sweep, at in zip(sweeps, (6, 200, 100), strict=True):
        after = np.exp(-(TIMES - at).clip(0) / 3) * pulse(at, 300, -8)
        sweep[0] = with_spike(sweep[0], at) + after
    found, pulses = reaching(abf(tmp_path, sweeps))
    assert found.left_out == {3: "spikes"}
    assert found.response.is_used[400:].all()
    assert found.response.voltages[0, 400:] == pytest.approx(pulses[0, 2] * UNIT[400:], abs=0.3)


def test_a_blip_and_a_drift_neither_are_steps_nor_hide_one(tmp_path, reaching):
    voltage = noisy(REST - 50 * UNIT) + pulse(20, 21.5, 3) + pulse(230, 231, 6) + TIMES / 500
    pulses = reaching(abf(tmp_path, [[voltage]]))[1]
    assert pulses[:, :2] == pytest.approx(np.array([[40, 160]]), abs=0.5)


def test_without_a_current_nothing_is_used_that_a_spike_kept_from_the_search(tmp_path, reaching):
    voltage = noisy(voltages(pulse(30, 100, -50) + pulse(200, 260, 90))[0])
    found, pulses = reaching(abf(tmp_path, [[with_spike(voltage, 203)]]))
    assert pulses[:, :2] == pytest.approx(np.array([[30, 100]]), abs=0.5)
    assert found.response.times[-1] < 200


def test_a_step_without_an_end_is_asked_about_and_the_proposal_is_kept(tmp_path, reaching):
    voltage = noisy(voltages(pulse(30, 100, -50) + pulse(200, 400, -20))[0])
    found, pulses = reaching(abf(tmp_path, [[voltage]]))
    assert not len(pulses)
    assert found.taken.pulses[0].span == pytest.approx((30, 100), abs=0.5)
    assert "a step may be missing" in str(found.problem)
    assert "--pulse 30" in str(found.problem)


@pytest.mark.parametrize(
    ("name", "sweeps", "step", "megohms"),
    [
        ("171116sh_0018.abf", [1, 2, 3, 4, 6], (146.85, 646.85), 111),
        ("2019_07_24_0055_fsi.abf", [3], (146.85, 646.85), None),
        ("LantyerEtAl2018_180817_ME_9_CC.nwb", [1, 2, 3], (100.15, 600.15), 182),
    ],
)
def test_spiking_families_give_their_quiet_sweeps(
    reference_data, reaching, name, sweeps, step, megohms
):
    found, pulses = reaching(reference_data / "recordings" / name)
    assert found.sweeps == sweeps
    assert pulses[:, :2] == pytest.approx(np.array([step]))
    assert found.response.times[-1] == pytest.approx(step[1] + 500, abs=0.1)
    plateau = found.response.voltages[0, found.response.within((step[1] - 200, step[1]))].mean()
    assert megohms is None or 1000 * plateau / pulses[0, 2] == pytest.approx(megohms, rel=0.1)
