"""Protocols as rigs deliver them: with ringing, cross-talk, ramps and trains of spikes."""

import numpy as np
import pytest

from dendrotune import read_recording
from dendrotune.errors import InputError
from dendrotune.targets.morphology.reader import read_cell
from tests.files import recorded
from tests.files.recorded import REST, TIMES, noisy, pulse, synapse, voltages, with_spike

UNIT = voltages(pulse())[0] - REST
MEGOHMS = 1000 / (4 + 1 / (1 / 12 + 1 / 2.5))


def read(tmp_path, sweeps):
    channels = [("soma", "mV", 200), ("Im", "pA", 4000)][: len(sweeps[0])]
    return read_recording(recorded.write_abf(tmp_path / "cell.abf", channels, sweeps))


def megohms(found):
    return found.facts()["fitted"]["input_resistance_mohm"]["value"]


def test_pulses_that_fire_the_cell_end_the_stretch(tmp_path):
    current = pulse(amplitude=-50) + sum(pulse(at, at + 2, 1500) for at in (240, 250, 260))
    voltage = voltages(current)[0]
    for at in (241, 251, 261):
        voltage = with_spike(voltage, at) - pulse(at + 1, 300, 15)
    found = read(tmp_path, [[noisy(voltage), current]])
    assert [each.span for each in found.taken.pulses] == [(40, 160)]
    assert megohms(found) == pytest.approx(MEGOHMS, rel=0.03)


def test_the_overshoot_of_a_recorded_current_belongs_to_its_step(tmp_path):
    ringing = pulse() + pulse(40, 41.5, 0.12) - pulse(160, 161.5, 0.12) - pulse(160, 180, 0.015)
    sweeps = [[noisy(REST + pa * UNIT), noisy(pa * ringing, 0.3)] for pa in (-90, -60, -30)]
    found = read(tmp_path, sweeps)
    assert [each.span for each in found.taken.pulses] == [(40, 160)]
    assert found.sweeps == [1, 2, 3]
    assert found.response.times[-1] > 290


def test_a_spike_that_shows_in_the_current_is_named_as_the_cause(tmp_path):
    fired = [with_spike(REST + 90 * UNIT), pulse(amplitude=90) + pulse(99.5, 100.5, 700)]
    quiet = [[noisy(REST + pa * UNIT), pulse(amplitude=pa)] for pa in (20, 40)]
    assert read(tmp_path, [*quiet, fired]).left_out == {3: "spikes"}


def test_no_pulses_are_proposed_against_a_known_ramp(tmp_path):
    ramp = pulse() * (20 + (TIMES - 40))
    found = read(tmp_path, [[noisy(REST + 20 * UNIT), TIMES / 3], [voltages(ramp)[0], TIMES / 3]])
    assert "'Im' is a ramp" in str(found.problem)
    assert not found.taken.pulses


def test_the_settling_at_the_start_of_a_sweep_is_no_epsp(tmp_path):
    settling = REST + 10 * (np.exp(-TIMES / 90) - np.exp(-(TIMES - 0.3).clip(0) / 15))
    found = read(tmp_path, [[settling]])
    assert found.taken.event_ms is None
    assert found.result is None


def test_the_approach_to_a_spike_is_no_epsp(tmp_path):
    found = read(tmp_path, [[with_spike(noisy(voltages(synapse(40, 30, 400))[0]), 200)]])
    assert found.taken.event_ms is None
    assert found.result is None


def test_spikes_before_an_unknown_step_lead_to_a_question(tmp_path):
    found = read(tmp_path, [[with_spike(noisy(REST - 50 * UNIT), 6)]])
    assert "Every sweep has spikes" in str(found.problem)
    assert "--pulse" in str(found.problem)


def test_many_columns_without_headings_are_sweeps(tmp_path):
    sweeps = [noisy(REST - 50 * UNIT, seed=k)[::5] for k in range(9)]
    np.savetxt(path := tmp_path / "cell.txt", np.transpose(sweeps), "%.2f", "\t")
    found = read_recording(path, interval_ms=0.5, units=["mV"], pulses=[(40, 160, -50)])
    assert len(found.sweeps) == 9
    assert megohms(found) == pytest.approx(MEGOHMS, rel=0.03)


def test_a_folder_of_several_protocols_proposes_the_quiet_one(tmp_path):
    quiet = noisy(REST - 50 * UNIT)
    for name in ("firing_1", "firing_2", "steps_3", "steps_4", "steps_5"):
        voltage = with_spike(quiet) if "firing" in name else quiet
        recorded.write_table(tmp_path / f"{name}.csv", {"voltage (mV)": voltage})
    assert "for example --channel steps (" in str(read_recording(tmp_path).problem)
    assert read_recording(tmp_path, channels=["steps"]).sweeps == [3, 4, 5]


@pytest.mark.parametrize(("name", "text"), [("a.hoc", "create soma\n"), ("a.nml", "<neuroml>")])
def test_cells_of_simulators_are_named(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="NeuroML"):
        read_cell(path)
