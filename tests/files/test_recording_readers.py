"""The right stimulus for each response, from files as labs hold them."""

import datetime
import struct

import numpy as np
import pytest

from dendrotune import InputError, load_experiment, read_recording
from dendrotune.targets.recordings import Choices, open_recording
from dendrotune.targets.recordings.choices import NoInterval, NoUnit
from dendrotune.targets.recordings.recording import current_of
from dendrotune.targets.recordings.signal import channels_and_sweeps
from tests.files import recorded
from tests.files.known import known
from tests.files.recorded import REST, STEP, TIMES, noisy, pulse, voltages

RESPONSE = voltages(pulse())[0] - REST
MEGAOHMS = 1000 * RESPONSE[1599]


def soma(pa):
    return noisy(REST + pa * RESPONSE)


def at(channel, time):
    return {k: round(float(x.at(np.array([time]))[0])) for k, x in channel.signals.items()}


def assert_paired(recording, amplitudes):
    """Each sweep with a current has it from 40 to 160 ms, and the voltage that it causes."""
    voltage = next(x for x in recording.channels if x.kind == "voltage")
    current = current_of(recording, Choices())
    assert at(current, 40) == at(current, 159.9) == amplitudes
    assert set(at(current, 39.9).values()) == set(at(current, 160).values()) == {0}
    for sweep, pa in amplitudes.items():
        assert at(voltage, 159)[sweep] == pytest.approx(REST + pa * MEGAOHMS / 1000, abs=0.7)


def commanded_abf(path, unit="pA", monitor=None, shape=1):
    """Steps of -50, 25 and 100 from 40 to 160 ms, after the first 64th of the sweep."""
    channels = [("IN 0", "mV", 200), *([("Im", "pA", 1000)] if monitor else [])]
    sweeps = [[soma(pa), pulse(amplitude=pa * (monitor or 0))] for pa in (-50, 25, 100)]
    recorded.write_abf(path, channels, [each[: len(channels)] for each in sweeps])
    raw = bytearray(path.read_bytes())
    struct.pack_into("10s30x8s", raw, 1306, b"Cmd 0", unit.encode())
    struct.pack_into("<4h", raw, 2296, 1, 0, 1, 0)
    struct.pack_into("<2h", raw, 2308, 1, shape)
    struct.pack_into("<2f72x2f", raw, 2348, 0, -50, 0, 75)
    struct.pack_into("<2i", raw, 2508, 400 - len(TIMES) // 64, 1200)
    path.write_bytes(raw)
    return path


def test_the_command_of_an_abf_file_is_its_current(tmp_path):
    path = commanded_abf(tmp_path / "cell.abf")
    assert_paired(open_recording(path), {1: -50, 2: 25, 3: 100})
    raw = bytearray(path.read_bytes())
    struct.pack_into("<i", raw, 96, 0)
    path.write_bytes(raw)
    assert_paired(open_recording(path), {1: -50, 2: 25, 3: 100})
    assert len(open_recording(commanded_abf(path, "mV")).channels) == 1
    ramp = open_recording(commanded_abf(path, shape=2)).channels[1]
    assert (at(ramp, 100)[3], ramp.extremes) == (50, (-50, 100))


@pytest.mark.parametrize(("gain", "used"), [(1, "Cmd 0 command"), (5, "Im")])
def test_a_recorded_current_overrules_a_command_of_another_size(tmp_path, gain, used):
    recording = open_recording(commanded_abf(tmp_path / "cell.abf", monitor=gain))
    assert current_of(recording, Choices()).name == used
    assert current_of(recording, Choices(current="Im")).name == "Im"


def nwb(path, amplitudes, table=False, apart=10.0, delay=0, numbers=None):
    """A sweep of 0 pA has no stimulus, and with a table equal ones share theirs."""
    from pynwb import NWBHDF5IO, NWBFile, icephys

    file = NWBFile("made up", "1", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    device = file.create_device(name="amplifier")
    electrode = file.create_icephys_electrode(name="soma", description="soma", device=device)
    shared = {"electrode": electrode, "gain": 1.0, "rate": 1000 / STEP}
    stimuli = {}
    for k, pa in enumerate(amplitudes):
        own = shared | ({"sweep_number": np.uint32(numbers[k])} if numbers else {})
        response = icephys.CurrentClampSeries(
            name=f"v{k}", data=soma(pa) / 1000, starting_time=apart * k, **own
        )
        if pa and not (table and pa in stimuli):
            stimuli[pa] = icephys.CurrentClampStimulusSeries(
                name=f"i{k}",
                data=pulse(amplitude=pa * 1e-12)[round(delay / STEP) :],
                starting_time=apart * k + delay / 1000,
                **own,
            )
            file.add_stimulus(stimuli[pa])
        file.add_acquisition(response)
        if table:
            file.add_intracellular_recording(
                electrode=electrode, stimulus=stimuli.get(pa), response=response
            )
    with NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


@pytest.mark.parametrize(
    "layout",
    [
        {"table": True, "apart": 0.0},
        {"table": True},
        {"delay": 3},
        {"delay": 40, "numbers": [0, 1, 0, 1]},
    ],
)
def test_nwb_series_are_paired_by_the_table_or_by_their_times(tmp_path, layout):
    recording = open_recording(nwb(tmp_path / "cell.nwb", [-50, 0, 100, -50], **layout))
    assert_paired(recording, {1: -50, 3: 100, 4: -50})


def test_nwb_series_that_nothing_pairs_are_refused(tmp_path):
    import h5py

    path = nwb(tmp_path / "cell.nwb", [-50, 0, 100], apart=0.0)
    with h5py.File(path, "r+") as file:
        file.attrs["nwb_version"] = "NWB-2.0.2"
    with pytest.raises(InputError, match="cannot be paired"):
        open_recording(path)


@pytest.mark.parametrize("form", ["abf", "nwb", "ibw", "csv"])
def test_zeros_at_the_end_are_cut_off(tmp_path, form):
    values, path = soma(-50) * (TIMES < 249.95), tmp_path / f"cell.{form}"
    {
        "abf": lambda: recorded.write_abf(path, [("Vm", "mV", 200)], [[values]]),
        "nwb": lambda: recorded.write_nwb(path, [{"soma": values}]),
        "ibw": lambda: path.write_bytes(recorded.igor_wave("Vm", values / 1000)),
        "csv": lambda: recorded.write_table(path, {"soma (mV)": values}),
    }[form]()
    recording = open_recording(path)
    assert recording.channels[0].signals[1].length == 2500
    assert recording.remarks == ("Cut off the zeros at the end, from 250 ms.",)


def test_a_response_that_decays_to_zero_is_kept_whole(tmp_path):
    values = (noisy(10 * RESPONSE) * (TIMES < 280)).round(2)
    recording = open_recording(recorded.write_table(tmp_path / "v.csv", {"soma (mV)": values}))
    assert (recording.channels[0].signals[1].length, recording.remarks) == (len(TIMES), ())


def test_igor_folders_name_channels_and_long_units_count(tmp_path):
    wave = bytearray(recorded.igor_wave("v_1", soma(50), "mV", "", STEP) + b"msec")
    struct.pack_into("<i", wave, 20, 4)
    records = b""
    for folder in (b"soma", b"dendrite"):
        records += struct.pack("<Hhi32s", 9, 1, 32, folder)
        records += recorded.igor_experiment([bytes(wave)]) + struct.pack("<Hhi", 10, 1, 0)
    (path := tmp_path / "cell.pxp").write_bytes(records)
    channels = open_recording(path).channels
    assert {x.name: x.signals[1].step_ms for x in channels} == {"soma v": STEP, "dendrite v": STEP}


def write_sweeps(folder, form):
    """Three sweeps, of which the second has lost its current."""
    folder.mkdir()
    for k, pa in ((9, -50), (10, 25), (11, 100)):
        parts = [("ch1", "mV", soma(pa)), ("ch0", "pA", pulse(amplitude=pa))]
        for name, unit, values in parts[: 1 if k == 10 else 2]:
            path = folder / f"B6_{name}_{k}.{form}"
            if form == "ibw":
                path.write_bytes(recorded.igor_wave("wave0", values, unit))
            elif form == "csv":
                recorded.write_table(path, {f"signal ({unit})": values})
            else:
                np.savetxt(path, values, "%.3f")
    (folder / "notes.txt").write_text("Cell 6, at 34 degrees\n")
    return folder


@pytest.mark.parametrize("form", ["ibw", "csv", "txt"])
def test_a_folder_has_a_file_for_each_sweep_and_channel(tmp_path, form):
    choices = Choices(interval_ms=STEP, units=["B6_ch0=pA", "mV"]) if form == "txt" else Choices()
    recording = open_recording(write_sweeps(tmp_path / "cell", form), choices)
    assert_paired(recording, {1: -50, 3: 100})


@pytest.mark.parametrize(
    ("names", "channels", "is_one_sweep"),
    [
        (["18_ch0_current", "18_ch1_voltage"], ["ch0_current", "ch1_voltage"], True),
        (["sweep1_soma", "sweep2_soma"], ["soma", "soma"], False),
        (["v_1_10kHz", "v_2_10kHz"], ["v_10kHz", "v_10kHz"], False),
        (["site1", "site2"], ["site1", "site2"], True),
        (["v1", "i2"], ["v", "i"], True),
    ],
)
def test_names_tell_channels_from_sweeps(names, channels, is_one_sweep):
    found, sweeps = zip(*channels_and_sweeps(names), strict=True)
    assert (list(found), sweeps[0] == sweeps[1]) == (channels, is_one_sweep)


def test_an_experiment_names_a_folder_or_the_file_of_the_current(tmp_path):
    folder = write_sweeps(tmp_path / "cell", "ibw")
    for keys in ('file = "cell"', 'file = "cell/B6_ch1_9.ibw"\ncurrent = "cell/B6_ch0_9.ibw"'):
        (path := tmp_path / "cell.toml").write_text(f"[recording]\n{keys}")
        assert "read from 'B6_ch0" in load_experiment(path).target.source
    with pytest.raises(InputError, match="one channel of current"):
        read_recording(folder / "B6_ch1_9.ibw", current="B6_ch1_10.ibw")


@pytest.mark.parametrize(
    ("number", "question", "answers"),
    [
        (17, NoInterval, {"interval_ms": 0.5, "units": "mV"}),
        (19, NoUnit, {"units": "time=s"}),
        (26, NoUnit, {"units": "Icmd=pA"}),
        (26, NoUnit, {"units": "Icmd=none"}),
    ],
)
def test_what_a_file_lacks_is_asked_for(number, question, answers):
    with pytest.raises(question):
        read_recording(known(number))
    (found,) = read_recording(known(number), **answers).taken.pulses
    assert found.span == pytest.approx((20, 120), abs=0.6)


@pytest.mark.parametrize(
    ("number", "sites", "span"),
    [(15, 1, (50, 300)), (16, 2, (20, 120))],
)
def test_the_files_of_a_simulator_need_no_options(number, sites, span):
    analysis = read_recording(known(number))
    assert (analysis.problem, len(analysis.taken.channels)) == (None, sites)
    assert analysis.taken.pulses[0].span == pytest.approx(span, abs=0.3)
