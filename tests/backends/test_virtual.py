from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import dendrotune
from dendrotune import BackendChoice, Experiment, epsp_peaks, length_constant
from dendrotune.backends import noise
from dendrotune.backends.base import Request
from dendrotune.backends.noise import noisy_trials
from dendrotune.backends.select import create_backend
from dendrotune.backends.virtual import IdealChip
from dendrotune.observe.traces import spike_triggered_average, unbiased_amplitude

MIDDLE = np.full(9, 511)


def chip(name="virtual", number=0, **sections):
    return create_backend(Experiment.parse(sections), BackendChoice(name=name, chip=number))


def repeated(backend, settings, repeats, spikes):
    return backend.measure(Request.of(np.tile(settings, (repeats, 1)), [0], spikes))[:, :, 0]


def test_chip_0_gives_the_figures_of_the_paper():
    def measured(spikes):
        experiment = Experiment.parse({"protocol": {"spikes": spikes}})
        (sample,) = dendrotune.measure(experiment, 511, repeats=1000, seed=0).samples
        return sample.lengths, sample.amplitudes[:, 0, 0]

    (lengths, heights), (single_lengths, single_heights) = measured(10), measured(1)
    assert lengths.mean() == pytest.approx(1.07, abs=0.01)
    assert heights.mean() == pytest.approx(147, abs=1)
    assert 0.015 <= lengths.std() <= 0.03
    assert 0.7 <= heights.std() <= 1.3
    assert 2 <= single_lengths.std() / lengths.std() <= 4
    assert 2 <= single_heights.std() / heights.std() <= 4
    assert 2 <= single_heights.mean() - heights.mean() <= 4


@pytest.mark.parametrize(
    ("spikes", "settings", "neuron"),
    [
        (1, [511, 511], {}),
        (4, [511, 511], {}),
        (1, [0, 1022], {}),
        (1, [1022, 0], {}),
        (1, [511, 511], {"leak_mode": "normal", "coupling_mode": "normal"}),
    ],
    ids=["one spike", "averaged", "slow", "lost in noise", "fast"],
)
def test_the_short_cut_gives_the_distribution_of_full_traces(spikes, settings, neuron):
    backend = chip(neuron=neuron)
    dacs = backend.neuron.space.settings(settings)
    requests = (Request.of(dacs, [0], spikes, step=step) for step in range(300))
    full = np.array([backend.record(request).amplitudes for request in requests])
    short, true = repeated(backend, dacs, 5000, spikes), backend.noise_free(dacs[None], [0])[0].T
    sd = full.std(axis=0)
    assert (full.mean(axis=0) - true > 0.5 * sd).all(), "a noisy maximum is biased upwards"
    assert np.abs((short.mean(axis=0) - full.mean(axis=0)) / sd).max() < 0.25
    np.testing.assert_allclose(short.std(axis=0), sd, rtol=0.15)
    assert stats.ks_2samp(short, full).statistic.max() < 0.13


def test_full_traces_have_the_stated_noise():
    trials = noise.noisy_trials(np.zeros(8700), np.zeros(200), np.random.default_rng(0))
    assert trials.var() == pytest.approx(1.5**2 + 2.6**2, rel=0.05)
    ten_microseconds_apart = (trials[:, 290:] * trials[:, :-290]).mean()
    assert ten_microseconds_apart == pytest.approx(2.6**2 / np.e, rel=0.1)


def test_the_ideal_chip_is_the_nominal_cable():
    ideal = chip("ideal")
    amplitudes = ideal.measure(Request.of(MIDDLE, range(5)))
    cable = epsp_peaks([0, 1, 2, 3], [[1 / 20] * 5], [[1 / 10] * 4], 10)
    np.testing.assert_allclose(amplitudes, 45 * cable)
    assert length_constant(amplitudes[:, :, 0])[0] == pytest.approx(1.07, abs=0.01)
    recorded = ideal.record(Request.of(MIDDLE, [0])).amplitudes
    np.testing.assert_allclose(recorded, amplitudes[0, :, 0], rtol=1e-3)


def test_mismatch_is_fixed_by_the_chips_number():
    first, again, other = (chip(number=k).noise_free(MIDDLE[None], range(5))[0] for k in (3, 3, 4))
    assert (first == again).all()
    assert np.abs(first - other).max() > 3
    assert np.abs(first - first.T).max() > 1


@pytest.mark.parametrize("unbiased", [False, True])
def test_an_epsp_that_reaches_the_adcs_ceiling_is_no_reading(unbiased):
    loud, request = chip(protocol={"sources": 40}), Request.of(MIDDLE, [0])
    assert loud.noise_free(request.settings, [0])[0, 0, 0] > 1023 - 255
    heights = loud.measure(replace(request, unbiased=unbiased))[0, :, 0]
    assert loud.clipped(heights).tolist() == [True, False, False, False, False]
    recorded = loud.observe(replace(request, with_traces=True))
    assert recorded.traces is None and np.isinf(recorded.peaks[0, 0, 0])


@pytest.mark.parametrize("spikes", [2, 10])
def test_unbiased_amplitudes_are_true_down_to_no_epsp_and_equal_those_of_full_traces(spikes):
    long, settings = chip(neuron={"compartments": 10}), np.full((4000, 19), 511)
    truth = long.noise_free(settings[:1], [0])[0, :, 0]
    request = Request.of(settings, [0], spikes)
    short = long.measure(replace(request, unbiased=True))[:, :, 0]
    assert truth[-1] < 0.2 and long.measure(request)[:, -1].mean() > 3
    np.testing.assert_allclose(short.mean(axis=0), truth, rtol=0.004, atol=2 / spikes**0.5)
    assert abs(short[:, -1].mean() - truth[-1]) < 0.25

    random, shown = np.random.default_rng(0), [0, 3, 9]
    epsps = IdealChip.record(long, request.of(settings[0], [0])).averages[shown]
    full = np.empty((300, 3))
    for repeat, i in np.ndindex(full.shape):
        trials = np.rint(noisy_trials(epsps[i], random.standard_normal(spikes), random))
        halves = np.stack([spike_triggered_average(trials[half::2]) for half in (0, 1)])
        full[repeat, i] = unbiased_amplitude(halves)
    sd = short[:, shown].std(axis=0)
    np.testing.assert_allclose(full.std(axis=0), sd, rtol=0.12)
    assert (np.abs(full.mean(axis=0) - short[:, shown].mean(axis=0)) < 0.2 * sd).all()


@pytest.mark.parametrize("inputs", [[0], range(5)])
def test_a_measurement_does_not_depend_on_its_batch(inputs):
    backend, settings = chip(), np.random.default_rng(0).integers(0, 1023, (60, 9))
    whole = Request.of(settings, inputs, seed=4, step=2)
    singly = [
        backend.measure(Request(settings[[row]], inputs, 10, whole.trial, [row]))[0]
        for row in range(60)
    ]
    assert (backend.measure(whole) == singly).all()


def test_noise_is_independent_between_rows_steps_and_seeds():
    backend, rows = chip(), np.tile(MIDDLE, (2000, 1))
    first, *others = (
        backend.measure(Request.of(rows, [0], seed=seed, step=step))[:, 0, 0]
        for seed, step in [(0, 0), (0, 1), (1, 0)]
    )
    correlations = np.corrcoef([first, np.roll(first, 1), *others])
    assert np.abs(correlations - np.eye(4)).max() < 0.08
