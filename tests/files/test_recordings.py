import sys

import numpy as np
import pytest
from scipy import signal

import dendrotune
from dendrotune import InputError, limits, load_experiment, read_recording
from dendrotune.features.bins import EDGES, binned
from dendrotune.report.attenuation import areas, model_ratios, steady_state_facts, tuned_ratios
from tests.files import recorded
from tests.files.recorded import CELL, REST, TIMES, noisy, pulse, synapse, voltages, with_spike

STEP_RESPONSE = voltages(pulse()) - REST
EPSP = voltages(synapse(), site=1)
RATIO = 12 / (12 + 2.5)
PAIR = [("soma", "mV", 200), ("dendrite", "mV", 200)]


def step(amplitude, seed=0):
    return noisy(REST + amplitude * STEP_RESPONSE, seed=seed)


def table(tmp_path, values):
    columns = zip(["soma (mV)", "dendrite (mV)"], values, strict=False)
    return recorded.write_table(tmp_path / "cell.csv", dict(columns))


def abf(tmp_path, *sweeps, channels=PAIR):
    return recorded.write_abf(tmp_path / "cell.abf", channels, sweeps)


def assert_is_the_cell(analysis, cell=CELL, within=0.04):
    model = analysis.experiment.target.basis
    for key, values in cell.items():
        assert getattr(model, key) == pytest.approx(values, rel=within), key


def test_a_family_of_steps_in_abf_gives_the_cell_and_no_trigger_is_taken_for_a_site(tmp_path):
    sweeps = [
        [pulse(39, 40, 4), *step(pa, seed), pulse(amplitude=pa / 1000)]
        for seed, pa in enumerate((-60, -30, 0, 30, 60, 90))
    ]
    sweeps[5][1] = with_spike(sweeps[5][1])
    path = abf(tmp_path, *sweeps, channels=[("IN 0", "V", 10), *PAIR, ("Im", "nA", 1)])
    analysis = read_recording(path)
    assert_is_the_cell(analysis)
    assert analysis.left_out == {3: "no square pulse of current", 6: "spikes"}
    assert analysis.taken.pulses == ((40, 160, None),)
    experiment = analysis.experiment
    assert "sweep 6 (spikes)" in experiment.target.source
    assert "A passive model fits to" in experiment.target.source
    assert experiment.neuron.names == ("soma", "dendrite")
    assert (experiment.target.objective, experiment.search.strategy) == ("traces", "guided")
    assert model_ratios(experiment) == {1: pytest.approx(RATIO, rel=0.003)}
    assert "no membrane" in str(read_recording(path, channels=[1]).problem)
    assert "is in nA" in str(read_recording(path, channels="im").problem)


def test_nwb_is_read_with_its_conversion_offset_and_stimulus(tmp_path):
    sweeps = [
        dict(zip(["soma", "dendrite", "current"], [*step(got), pulse(amplitude=pa)], strict=True))
        for pa, got in ((-50, -50), (25, 25), (-100, 0))
    ]
    analysis = read_recording(recorded.write_nwb(tmp_path / "cell.nwb", sweeps))
    assert analysis.left_out == {3: "no response to the current"}
    assert analysis.recording.channel("soma", "").signals[1].values(0, 99).mean() == pytest.approx(
        REST, abs=0.02
    )
    assert_is_the_cell(analysis)


def test_igor_waves_are_read_with_their_units(tmp_path):
    waves = [
        recorded.igor_wave(f"{name}_{k}", step(50, k)[site] / 1000)
        for site, name in enumerate(("soma", "dend"))
        for k in range(2)
    ]
    (packed := tmp_path / "cell.pxp").write_bytes(recorded.igor_experiment(waves))
    assert_is_the_cell(read_recording(packed, pulses=[40, 160, 50]))
    wave = tmp_path / "cell.ibw"
    wave.write_bytes(recorded.igor_wave("Vm", [step(50)[0]] * 3, "mV", "ms", recorded.STEP))
    analysis = read_recording(wave)
    assert len(analysis.sweeps) == 3
    assert analysis.taken.pulses[0][:2] == pytest.approx((40, 160), abs=0.5)
    wave.write_bytes(recorded.igor_wave("Vm", step(50)[0], unit=""))
    with pytest.raises(InputError, match="states no unit"):
        read_recording(wave)
    wave.write_bytes(recorded.igor_wave("Vm", step(50)[0], time_unit=""))
    with pytest.raises(InputError, match="unit of time"):
        read_recording(wave)


def test_atf_keeps_the_channels_of_a_sweep_apart(tmp_path):
    headings = [f'"Trace #{k} ({unit})"' for k in (1, 2) for unit in ("mV", "mV", "pA")]
    columns = [TIMES / 1000, *(x for pa in (40, -40) for x in (*step(pa), pulse(amplitude=pa)))]
    head = 'ATF\t1.0\n1\t7\n"AcquisitionMode=Episodic Stimulation"\n"Time (s)"\t'
    path = tmp_path / "cell.atf"
    np.savetxt(
        path, np.transpose(columns), "%.5f", "\t", header=head + "\t".join(headings), comments=""
    )
    assert "--channel voltage --channel 'voltage 2'" in str(read_recording(path).problem)
    assert_is_the_cell(read_recording(path, channels=[1, 2]))


def test_neuron_vectors_with_uneven_steps_are_sites(tmp_path):
    kept = np.r_[0:400:20, 400:700, 700:1600:10, 1600:1900, 1900:3000:10]
    lines = []
    for label, values in zip(("soma", "dend"), REST + 50 * STEP_RESPONSE, strict=True):
        lines += [f"label:{label}.v(0.5)", str(len(kept))]
        lines += [f"{TIMES[k]:g}\t{values[k]:.5f}" for k in kept]
    (path := tmp_path / "v.dat").write_text("\n".join(lines))
    with pytest.raises(InputError, match="time:ms"):
        read_recording(path)
    columns = ["1=time:ms", "2=voltage:mV"]
    assert_is_the_cell(read_recording(path, columns=columns, channels=[1, 2], pulses=[40, 160, 50]))


def test_three_sites_with_an_input_in_the_middle_and_pulses_of_unknown_size(tmp_path):
    cell = {"capacitance_pf": [30, 50, 20], "leak_ns": [2, 3, 1.5], "coupling_ns": [20, 3]}
    values = noisy(voltages(pulse(20, 23, 400) + pulse(80, 200, -60), 1, cell), 0.003)
    path = abf(tmp_path, values, channels=[(name, "mV", 200) for name in "abc"])
    proposed = read_recording(path, channels=list("abc"))
    assert np.array(proposed.taken.pulses)[:, :2].ravel() == pytest.approx(
        [20, 23, 80, 200], abs=0.3
    )
    analysis = read_recording(path, channels=list("abc"), pulses=[[80, 200], [20, 23]])
    assert_is_the_cell(analysis, cell)
    assert analysis.experiment.neuron.input_site == 1
    assert "100 pF are assumed" in analysis.description


def test_a_synaptic_event_gives_the_mean_epsps_without_an_artefact_and_a_dropped_sweep(tmp_path):
    artefact = pulse(35, 35.5, 60)
    path = abf(tmp_path, *(noisy(EPSP, seed=k) + artefact for k in range(3)), EPSP + TIMES / 10)
    assert read_recording(path).left_out == dict.fromkeys([1, 2, 3], "spikes")
    assert "--event 40" in str(read_recording(path).problem)
    analysis = read_recording(path, ignore_ms=[34.5, 36], drop_sweeps=4, speed_up=1000)
    assert analysis.taken.event_ms == pytest.approx(40, abs=0.2)
    experiment = analysis.experiment
    assert experiment.inputs == (1,)
    assert experiment.wanted.traces[:, 1] == pytest.approx(binned(TIMES - 40, EPSP - REST), abs=0.1)


@pytest.mark.parametrize("sd", [0, 0.02, 0.15])
@pytest.mark.parametrize("tau", [0.5, 5])
def test_an_epsp_is_never_proposed_as_a_pulse_nor_a_step_as_an_epsp(tmp_path, sd, tau):
    epsp = noisy(voltages(synapse(amplitude=600 / tau, tau=tau)), sd)
    assert not read_recording(abf(tmp_path, epsp)).taken.pulses
    square = noisy(voltages(pulse(40, 40 + 10 * tau, 60)), sd)
    assert read_recording(abf(tmp_path, square)).taken.event_ms is None


@pytest.mark.parametrize("mohm", [-8, 10, 40])
@pytest.mark.parametrize("pulses", [(), [(40, 160, 50)]], ids=["found", "given"])
def test_an_unbalanced_bridge_is_kept_out_of_the_cell(tmp_path, mohm, pulses):
    values = step(50)
    filtered = signal.lfilter([0.7], [1, -0.3], pulse(amplitude=50))
    values[0] += filtered * mohm / 1000
    analysis = read_recording(table(tmp_path, values), pulses=pulses)
    # Without the electrode in the fit, 10 MΩ make the capacitances 30 to 50 % wrong.
    assert_is_the_cell(analysis, within=0.07)
    assert analysis.fit.bridge_mohm.value == pytest.approx(mohm, rel=0.1)
    assert "bridge is unbalanced" in analysis.description


def test_a_soma_that_charges_quickly_is_not_taken_for_an_electrode(tmp_path):
    cable = {"capacitance_pf": [12] + [8] * 10, "leak_ns": [0.6] + [0.4] * 10}
    values = voltages(pulse(amplitude=50), cell=cable | {"coupling_ns": [20] * 10})[[0, 6]]
    analysis = read_recording(table(tmp_path, noisy(values)), pulses=[(40, 160, 50)])
    soma, dendrite = values[:, TIMES.searchsorted(159)] - REST
    assert "bridge" not in analysis.description
    assert model_ratios(analysis.experiment)[1] == pytest.approx(dendrite / soma, rel=0.02)


@pytest.mark.parametrize("late", [-0.5, 0.5])
def test_a_pulse_that_is_marked_a_little_off_gives_the_same_cell(tmp_path, late):
    assert_is_the_cell(
        read_recording(table(tmp_path, step(50)), pulses=[(40 + late, 160 + late, 50)])
    )


def test_an_artefact_spoils_the_fit_until_it_is_ignored(tmp_path):
    path = table(tmp_path, step(30) + pulse(200, 230, 3))
    assert "does not explain" in str(read_recording(path, pulses=[40, 160, 30]).problem)
    assert_is_the_cell(read_recording(path, pulses=[40, 160, 30], ignore_ms=[199, 231]))


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"pulses": [30, 200]}, "does not explain"),
        ({"pulses": [40, 160, -50]}, "against the current"),
        ({"pulses": [40, 900]}, "within the sweeps"),
        ({"pulses": [[40, 160], [100, 200]]}, "overlap"),
        ({"pulses": [160, 40]}, "must end after"),
        ({"pulses": [40, 160], "event_ms": 40}, "not both"),
        ({"event_ms": 40}, "current step"),
        ({"input": "dendrite"}, "current into 'soma'"),
        ({"channels": ["axon"]}, "the channels are 'soma', 'dendrite'"),
        ({"channels": [1, "soma"]}, "twice"),
        ({"baseline_ms": [0, 50]}, "before the stimulus"),
        ({"baseline_ms": [-20, -10]}, "holds no samples"),
        ({"ignore_ms": [39, 400], "pulses": [40, 160]}, "too few samples"),
        ({"drop_sweeps": [2]}, "no sweep 2"),
        ({"drop_sweeps": [1]}, "no sweep is left"),
        ({"current": "soma"}, "not in pA"),
        ({"pulse": [40, 160]}, "did you mean 'pulses'"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_cause(tmp_path, choices, cause):
    with pytest.raises(InputError, match=cause):
        _ = read_recording(abf(tmp_path, step(50)), **choices).experiment


def test_a_channel_of_current_that_holds_only_noise_gives_no_amplitude(tmp_path):
    path = abf(tmp_path, [*step(50), noisy(0 * TIMES, 2)], channels=[*PAIR, ("Im", "pA", 100)])
    assert "No amplitude is known" in read_recording(path, pulses=[40, 160]).description


def test_noise_and_a_command_voltage_are_refused(tmp_path):
    path = abf(tmp_path, step(0))
    assert "--event 100 or --pulse 100:500" in str(read_recording(path).problem)
    assert "no response stands out" in str(read_recording(path, pulses=[40, 160]).problem)
    path = abf(tmp_path, [REST + pulse(amplitude=10)], channels=PAIR[:1])
    assert "clamp's command" in str(read_recording(path, pulses=[40, 160]).problem)


def test_damage_limits_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    path = abf(tmp_path, step(50), step(50))
    monkeypatch.setattr(limits, "RECORDING_TRACES", 3)
    with pytest.raises(InputError, match="the limit is 3"):
        read_recording(path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="damaged"):
        read_recording(path)
    path.write_bytes(b"\x89HDF")
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "dendrotune.targets.recordings.nwb", raising=False)
    with pytest.raises(InputError, match=r"python\S* -m pip install h5py$"):
        read_recording(path)


def test_a_recording_and_a_table_cannot_both_be_the_target(tmp_path):
    abf(tmp_path, step(50))
    text = '[recording]\nfile = "cell.abf"\npulses = [[40, 160, 50]]\n[target]\ntable = "t.csv"'
    (tmp_path / "both.toml").write_text(text)
    with pytest.raises(InputError, match=r"target.table: cannot be combined with \[recording\]"):
        load_experiment(tmp_path / "both.toml")


def test_an_experiment_file_holds_the_choices(tmp_path):
    abf(tmp_path, step(50))
    text = '[recording]\nfile = "cell.abf"\npulses = [[40, 160, 50]]\n{}\n[search]\nbudget = 9\n'
    (path := tmp_path / "cell.toml").write_text(text.format("tau_syn_ms = 2"))
    experiment = dendrotune.load_experiment(path)
    assert (experiment.target.basis.tau_syn_ms, experiment.search.budget) == (2, 9)
    path.write_text(text.format("drop_sweeps = [4]"))
    with pytest.raises(InputError, match=r"recording\.drop_sweeps: there is no sweep 4"):
        dendrotune.load_experiment(path)


def test_one_site_is_tuned_to_and_says_what_it_leaves_open(tmp_path):
    analysis = read_recording(abf(tmp_path, step(50)), channels="soma")
    assert "no attenuation" in analysis.description
    run = dendrotune.run(analysis.experiment, seed=1, journal=False)
    assert run.experiment.inputs == (0,)
    assert run.verdict.startswith("Matches")
    assert "left open" in steady_state_facts(run)[0][1]


def test_areas_include_the_tail():
    times, taus = np.linspace(0, EDGES[-1], 5000), np.array([[3], [8]])
    traces = binned(times, np.exp(-times / 60) - np.exp(-times / taus))
    assert areas(traces) == pytest.approx([57, 52], rel=0.01)


def test_a_cell_keeps_its_steady_state_ratio_on_the_chip(tmp_path):
    analysis = read_recording(table(tmp_path, step(50)))
    assert analysis.taken.pulses[0][:2] == pytest.approx((40, 160), abs=0.15)
    run = dendrotune.run(analysis.experiment, seed=1, journal=False)
    assert tuned_ratios(run) == {1: pytest.approx(RATIO, rel=0.03)}


def test_the_golgi_cell_keeps_its_steady_state_ratio_on_the_chip(reference_data):
    analysis = read_recording(reference_data / "recordings" / "golgi_dual_recording.csv")
    edges = np.array(analysis.taken.pulses)[:, :2].ravel()
    assert edges == pytest.approx([20, 22, 80, 480], abs=0.15)
    run = dendrotune.run(analysis.experiment, seed=1, journal=False)
    assert tuned_ratios(run) == {1: pytest.approx(0.762, rel=0.03)}


def test_public_abf_and_nwb_files(reference_data):
    axon = read_recording(reference_data / "recordings" / "File_axon_3.abf")
    trigger, membrane = axon.facts()["channels"]
    assert (trigger["kind"], trigger["unit"]) == ("other", "V")
    assert (membrane["samples"], membrane["rate_hz"]) == (20644, 20000)
    assert membrane["range"] == [-82.625, 24.25]
    assert "Every sweep has spikes" in str(axon.problem)
    steps = read_recording(reference_data / "recordings" / "99111002.nwb")
    first = steps.recording.channels[0].signals[1].values(0, 7168)
    assert (len(steps.recording.sweeps), first.min(), first.max()) == (16, -18.5, -9)
    assert steps.sweeps == [8, 9, 10]
    assert steps.fit.misfits < 0.05
