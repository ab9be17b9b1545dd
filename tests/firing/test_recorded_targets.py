"""Recordings with spikes as targets."""

from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import InputError, read_recording
from dendrotune.experiment.firing import Sweep
from dendrotune.targets.firing.step_fit import StepFit
from tests.firing import cells
from tests.firing.rig import textbook

SIZES = [-50, 0, 50, 100, 150, 200, 250, 300, 350, 400]
FAMILIES = {
    "171116sh_0018.abf": "0 0 0 0 0 0 1 1 3 4 5 6 6 7 8 8 9",
    "2019_07_24_0055_fsi.abf": "0 0 0 0 4 13 20 28 33 40 45 49 54 57 60 62 64",
    "LantyerEtAl2018_180817_ME_9_CC.nwb": "0 0 0 9 21 27 33 37 42 46",
}


@pytest.fixture(scope="module")
def voltages():
    return cells.recorded(cells.steps(SIZES))


@pytest.fixture(scope="module")
def family(voltages, tmp_path_factory):
    return cells.write(tmp_path_factory.mktemp("steps") / "a.csv", voltages, cells.steps(SIZES))


def model_counts(experiment, sizes):
    trains = (textbook(experiment, (), [(0, 500, 0, pa)], 500, 0.02)[1][0] for pa in sizes)
    return np.array([len(each) for each in trains])


def test_steps_give_the_cell_back(family, voltages):
    analysis = read_recording(family)
    assert analysis.fires and not analysis.experiment.target.aim.fires
    experiment = analysis.firing_experiment()
    target, (firing,) = experiment.target, experiment.target.model.firing
    assert [(x.pa, x.count) for x in target.sweeps] == list(
        zip(SIZES, cells.counts(voltages), strict=True)
    )
    assert target.step_ms == 500
    assert (
        sum(np.diff(np.greater(target.sweeps[-1].voltage_mv, 0) * 1) == 1)
        == target.sweeps[-1].count
    )
    assert target.model.capacitance_pf[0] == pytest.approx(150, rel=0.15)
    assert target.model.leak_ns[0] + firing.a_ns == pytest.approx(9, rel=0.15)
    assert target.model.rest_mv == pytest.approx(-68, abs=0.1)
    unseen = [225, 325, 450]
    wanted = cells.counts(cells.recorded(cells.steps(unseen)))
    assert np.abs(model_counts(experiment, unseen) - wanted).max() <= 1

    Path("a.toml").write_text(f"[recording]\nfile = '{family}'\nfiring = true")
    assert dendrotune.load_experiment("a.toml") == experiment
    dendrotune.write_experiment(experiment, "b.toml")
    assert dendrotune.load_experiment("b.toml") == experiment


def test_a_held_out_sweep_does_not_reach_the_fit(family, voltages):
    other = voltages.copy()
    other[[2, 7]] = cells.recorded(cells.steps([50, 300]), g=4)
    paths = family, cells.write(Path("b.csv"), other, cells.steps(SIZES))
    a, b = (read_recording(x, firing=True, held_out=[3, 8]).experiment.target for x in paths)
    assert [x.pa for x in a.sweeps if x.held_out] == [50, 300]
    assert a.sweeps != b.sweeps
    assert a.model.firing[0].b_pa == pytest.approx(b.model.firing[0].b_pa, rel=0.01)


def test_steps_below_zero_do_not_flatter_the_fit():
    sweeps = [Sweep(pa=-100, count=0, held_out=True), Sweep(pa=-50, count=0), Sweep(pa=50, count=3)]
    model = dendrotune.load_experiment("naud-tonic").target.model
    fit = StepFit(model, tuple(sweeps), np.array([0, 0, 5]), (), False)
    assert "It misses the counts by 2.0 spikes RMS." in fit.remarks and not fit.is_close
    assert not any("not fitted" in remark for remark in fit.remarks)


def test_a_few_steps_without_their_current(voltages):
    path = cells.write(Path("a.csv"), voltages[[5, 7, 9]])
    assert "--steps-pa" in str(read_recording(path, firing=True).problem)
    keys = {"firing": True, "pulses": [100, 600]}
    assert "3 sweeps, not 2" in str(read_recording(path, steps_pa=[1, 2], **keys).problem)
    experiment = read_recording(path, steps_pa=[200, 300, 400], **keys).experiment
    wanted = cells.counts(voltages[[6, 8]])
    assert np.abs(model_counts(experiment, [250, 350]) - wanted).max() <= 1


def test_a_quiet_cell_offers_no_firing(voltages):
    analysis = read_recording(cells.write(Path("a.csv"), voltages[:3], cells.steps(SIZES[:3])))
    assert not analysis.fires
    with pytest.raises(InputError, match="no spikes"):
        analysis.firing_experiment()


def test_the_command_line(family, cli):
    done = cli("run", "firing", "--target", family, "--backend", "ideal", "--budget", "1")
    assert "It misses the counts by" in done.stderr


def test_a_fluctuating_current_gives_the_cell_back():
    current = cells.fluctuating(5000, seed=1)[None]
    # The bridge leaves 8 MΩ.
    voltage = cells.recorded(current, noise_pa=30) + 0.008 * current
    model = read_recording(
        cells.write(Path("a.csv"), voltage, current), firing=True
    ).experiment.target.model
    assert model.capacitance_pf[0] == pytest.approx(150, rel=0.15)
    assert model.recording_error < 20


def test_no_verdict_is_green_against_a_recording_that_the_model_misses():
    model = dendrotune.load_experiment("naud-adapting").target.model.model_dump()
    keys = {"target": {"model": model | {"recording_error": 30}}, "search": {"budget": 1}}
    experiment = dendrotune.Experiment.parse(keys)
    for limit, reason in ((10, "model-off"), (35, "within-tolerance")):
        edited = experiment.edited({"target.error_limit": limit})
        assert dendrotune.run(edited, "ideal", seed=1, journal=False).validation.reason == reason


def test_spikes_that_the_current_does_not_explain_are_refused():
    current = cells.fluctuating(4000, seed=1, mean=250, sd=60)[None]
    voltage = cells.recorded(current, noise_pa=1200)
    analysis = read_recording(cells.write(Path("a.csv"), voltage, current), firing=True)
    assert "does not explain these spikes" in str(analysis.problem)


@pytest.mark.parametrize("name", FAMILIES)
def test_real_cells_have_the_spikes_that_efel_finds(reference_data, name):
    efel = pytest.importorskip("efel")
    analysis = read_recording(reference_data / "recordings" / name, firing=True)
    target, ((start, end, _),) = analysis.experiment.target, analysis.taken.pulses
    wanted = list(map(int, FAMILIES[name].split()))
    assert [each.count for each in target.sweeps] == wanted
    site = analysis.recording.channel(analysis.taken.channels[0], "")
    for sweep, signal in zip(target.sweeps, site.signals.values(), strict=True):
        times = signal.start_ms + signal.step_ms * np.arange(signal.length)
        trace = {"T": times, "V": signal.values(0, signal.length)}
        trace |= {"stim_start": [start], "stim_end": [end]}
        (found,) = efel.get_feature_values([trace], ["peak_time"], raise_warnings=False)
        peaks = np.array([] if found["peak_time"] is None else found["peak_time"])
        assert sweep.spikes_ms == pytest.approx(
            peaks[(peaks >= start) & (peaks < end + 0.5)] - start, abs=0.11
        )
    misses = model_counts(analysis.experiment, [x.pa for x in target.sweeps]) - wanted
    assert np.sqrt(np.mean(misses**2)) < 1.5  # What the verdict allows at the least.
