import numpy as np
import pytest

from dendrotune.hardware.schedule import runs
from dendrotune.observe.traces import TIMES, amplitude, cut_trials, spike_triggered_average


def test_each_point_takes_the_nearest_sample_whatever_their_order():
    generator = np.random.default_rng(0)
    times, spikes = generator.uniform(30, 480, 700), np.array([100.0, 300.0])
    trials = cut_trials(times, np.arange(700), spikes)
    for trial, spike in zip(trials, spikes, strict=True):
        wanted = spike + TIMES
        nearest = np.abs(wanted[:, None] - times).argmin(axis=1)
        reached = (times.min() <= wanted) & (wanted <= times.max())
        np.testing.assert_array_equal(trial, np.where(reached, nearest, np.nan))


def test_real_traces_peak_a_little_above_their_smoothed_table(reference_data):
    rows = np.loadtxt(reference_data / "bss2_chain4_traces.csv", delimiter=",", skiprows=1)
    smoothed = np.loadtxt(reference_data / "bss2_chain4_amplitudes.csv", delimiter=",")
    excess = np.empty((4, 4))
    for recorded, injected in np.ndindex(4, 4):
        _, _, times, voltage = rows[(rows[:, 0] == injected) & (rows[:, 1] == recorded)].T
        average = spike_triggered_average(cut_trials(times, voltage, np.zeros(1)))
        excess[recorded, injected] = amplitude(average) - smoothed[recorded, injected]
        by_definition = voltage[times >= 0].max() - voltage[times < 0].mean()
        assert amplitude(average) == pytest.approx(by_definition, abs=0.3)
    assert 2 < excess.mean() < 3.5
    assert 1 < excess.min() < excess.max() < 4


def test_the_papers_protocol_is_one_run():
    (run,) = runs(inputs=5, spikes=10)
    expected = [[300 + 200 * j + 1000 * k for k in range(10)] for j in range(5)]
    np.testing.assert_array_equal(run.spike_times, expected)


@pytest.mark.parametrize("inputs", [1, 2, 4, 5, 30, 64])
@pytest.mark.parametrize("spikes", [1, 10, 1000])
def test_runs_are_short_and_all_of_them_is_used_after_the_lead_in(inputs, spikes):
    schedule = runs(inputs, spikes)
    assert sum(run.spike_times.shape[1] for run in schedule) == spikes
    for run in schedule[0], schedule[-1]:
        assert run.duration <= 16_000
        is_used = np.zeros(round(run.duration), bool)
        for spike in run.spike_times.ravel().astype(int):
            is_used[spike - 100 : spike + 200] = True
        assert np.flatnonzero(~is_used).tolist() == list(range(200))
        assert (np.diff(np.sort(run.spike_times.ravel())) >= 200).all()
