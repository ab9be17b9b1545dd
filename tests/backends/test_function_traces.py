"""A rig's optional attributes: `times`, `parameters` and `chip`."""

import sys
from dataclasses import replace
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

import dendrotune
from dendrotune import Experiment, InputError
from dendrotune.backends import noise
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.select import create_backend
from dendrotune.features.bins import EDGES
from dendrotune.neuron.kinds import KINDS
from dendrotune.observe.observation import LATE, PEAK, TRACE
from dendrotune.observe.traces import TIMES

REQUEST = replace(Request.of(np.full(3, 511), [0]), features=(PEAK, TRACE))
USUAL = np.arange(-100, 200, 0.5)


def epsp(times):
    """It peaks at 1, after 20 ln 2 µs."""
    return 4 * (np.exp(-times.clip(0) / 20) - np.exp(-times.clip(0) / 10))


def traced(times=USUAL, height=100, **attributes):
    def measure(settings, inputs, n_spikes):
        measure.calls.append(settings)
        heights = height * (1 + (settings[:, :2, None] - 511) / 2000) / [[1], [2]]
        return 255 + heights.repeat(len(inputs), axis=2)[..., None] * epsp(np.array(times))

    vars(measure).update({"times": times, "calls": []} | attributes)
    return measure


@pytest.fixture
def install(monkeypatch):
    def install(function, **parts):
        monkeypatch.setitem(sys.modules, "rig", SimpleNamespace(measure=function))
        monkeypatch.setattr("sys.path", list(sys.path))
        return Experiment.parse(parts | {"neuron": {"compartments": 2} | parts.get("neuron", {})})

    return install


@pytest.fixture
def connect(install):
    def connect(function, **parts):
        backend = create_backend(install(function, **parts), BackendChoice(name="rig:measure"))
        backend.open(Event())
        return backend

    return connect


@pytest.mark.parametrize(
    ("times", "bins"),
    [(USUAL, 14), (np.arange(0, 60, 0.25), 11), (np.r_[-3, 0, np.geomspace(0.1, 150, 200)], 14)],
)
@pytest.mark.parametrize("unbiased", [False, True])
def test_one_call_gives_peaks_and_bins(connect, times, bins, unbiased):
    backend = connect(function := traced(times, chip="bench 2"))
    found = backend.observe(request := replace(REQUEST, unbiased=unbiased))
    integral = 400 * (10 * np.exp(-EDGES / 10) - 20 * np.exp(-EDGES / 20))
    expected = np.where(np.arange(14) < bins, np.diff(integral) / np.diff(EDGES), np.nan)
    np.testing.assert_allclose(found.features[TRACE][0, 0, 0], expected, atol=0.1)
    np.testing.assert_allclose(found.peaks[0, :, 0], [100, 50], rtol=0.003)
    assert len(function.calls) == backend.hardware_runs(request) == 1
    assert backend.info.chip == "bench 2"
    drawn = backend.record(REQUEST).averages[1]
    reached = (times[0] <= TIMES) & (times[-1] >= TIMES)
    np.testing.assert_allclose(drawn, np.where(reached, 50 * epsp(TIMES), np.nan), atol=0.1)


@pytest.mark.parametrize(("end", "bins"), [(120, 0), (135, 2), (200, 8), (1000, 41)])
def test_the_late_bins_reach_as_far_as_the_times(connect, end, bins):
    times = np.arange(-10, end + 0.1, 0.25)
    found = connect(traced(times)).observe(replace(REQUEST, features=(PEAK, LATE))).features
    late = found[LATE][0, 0, 0] if bins else ()
    assert len(late) == bins and (LATE in found) == bool(bins)
    assert not bins or late[0] == pytest.approx(100 * epsp(np.linspace(120, 130)).mean(), rel=0.01)


@pytest.mark.parametrize("height", [0, 10, 100])
def test_noise_hardly_raises_an_unbiased_peak(connect, height):
    generator = np.random.default_rng(0)
    trials = noise.noisy_trials(np.zeros(len(TIMES)), np.zeros(200), generator)[:, ::10]
    samples = 255 + height * epsp(TIMES[::10]) + trials.reshape(100, 2, 1, -1) / 10**0.5

    def measure(*_):
        return samples

    measure.times = TIMES[::10]
    backend = connect(measure)
    request = Request.of(np.full((100, 3), 511), [0])
    assert backend.measure(request).mean() - height > 0.5
    assert abs(backend.measure(replace(request, unbiased=True)).mean() - height) < 0.3


def test_clipping_counts_the_rest_and_a_gap_is_a_failed_reading(connect):
    assert connect(traced(height=760)).observe(REQUEST).peaks[0, 0, 0] == pytest.approx(760, abs=1)
    clipped = connect(traced(height=770)).observe(replace(REQUEST, with_traces=True))
    assert clipped.peaks[0, :, 0].tolist() == [np.inf, pytest.approx(385, abs=1)]
    for unbiased in False, True:
        gap = connect(traced(height=np.array([[np.nan], [100]])))
        found = gap.observe(replace(REQUEST, unbiased=unbiased))
        assert np.isnan(found.peaks[0, :, 0]).tolist() == [True, False]
        assert np.isnan(found.features[TRACE][0, :, 0]).all(axis=1).tolist() == [True, False]


def test_short_traces_are_tuned_as_far_as_they_reach(install):
    experiment = install(
        traced(np.arange(-10, 60.0)),
        target={"objective": "traces", "reference": 800, "repeats": 2},
        search={"strategy": "ga", "generations": 4},
    )
    run = dendrotune.run(experiment, "rig:measure", seed=1, journal=False)
    assert run.failures == 0 and abs(run.estimate.settings[0] - 800) < 20


MODEL = {"capacitance_pf": [20, 12], "leak_ns": [1.2, 0.8], "coupling_ns": [2], "tau_syn_ms": 3}


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"times": "soon"}, "list of at least three finite numbers"),
        ({"times": [-1, np.nan, 50]}, "finite"),
        ({"times": [-1, 5, 5, 50]}, "do not after 5 µs"),
        ({"times": USUAL[210:]}, "start 5 µs after the spike, so the rest is unknown"),
        ({"times": USUAL / 1000}, "end at 0.1995 µs"),
        ({"times": USUAL * 1000}, "skip the EPSP's first 500 µs"),
        ({"times": USUAL[:321]}, "end at 60 µs, but the target's traces go on to 120 µs"),
        ({"times": USUAL[1:]}, r"\(batch, compartments, inputs, times\) is \(1, 2, 1, 599\)"),
        ({"times": None}, "set its attribute `times`"),
        ({"parameters": "leak"}, "must be a list of names"),
        ({"parameters": ["leak", "coupling", "leak"]}, "names leak twice"),
        ({"chip": ["bench"]}, "must be a name"),
    ],
)
def test_a_bad_attribute_is_refused_with_its_cause(connect, attributes, cause):
    vars(function := traced()).update(attributes)
    with pytest.raises(InputError, match=cause):
        connect(function, target={"objective": "traces", "model": MODEL}).observe(REQUEST)


def test_untuned_kinds_are_filled_in_and_capacitance_ends_at_63(connect):
    function, tuned = traced(parameters=list(KINDS)[::-1]), {"tune": ["leak", "capacitance"]}
    backend = connect(function, neuron=tuned, protocol={"weight": 40})
    backend.measure(Request.of(np.array([1, 2, 3, 4, 63]), [0]))
    assert function.calls[0].tolist() == [[40, 40, 80, 80, 4, 63, 3, 1, 2]]
    with pytest.raises(InputError, match="runs from 0 to 63, so it cannot be 64"):
        backend.measure(Request.of(np.array([1, 2, 3, 4, 64]), [0]))
    with pytest.raises(InputError, match="cannot be 100"):
        connect(function, neuron=tuned | {"ranges": {"capacitance_1": 100}})


def test_both_calls_of_a_rig_without_traces_are_counted(connect):
    backend = connect(lambda *_: np.ones((1, 2, 1)))
    assert backend.hardware_runs(REQUEST) == 1
    assert backend.hardware_runs(replace(REQUEST, unbiased=True)) == 2
