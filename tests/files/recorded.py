"""Made-up cells, solved as ODEs, and writers of the formats that their recordings come in."""

import struct

import numpy as np
from scipy import signal

STEP = 0.1
TIMES = np.arange(0, 300, STEP)
REST = -70.0
CELL = {"capacitance_pf": [60, 40], "leak_ns": [4, 2.5], "coupling_ns": [12]}


def voltages(current_pa, site=0, cell=CELL):
    """(compartment, time) in mV, for a chain."""
    capacitance, matrix = np.array(cell["capacitance_pf"], float), np.diag(cell["leak_ns"]) * 1.0
    for k, coupling in enumerate(cell["coupling_ns"]):
        matrix[k : k + 2, k : k + 2] += coupling * np.array([[1, -1], [-1, 1]])
    eye = np.eye(len(matrix))
    system = -matrix / capacitance[:, None], eye[:, [site]] / capacitance[site], eye, 0 * eye[:, :1]
    return REST + signal.lsim(system, current_pa, TIMES, interp=False)[1].T


def pulse(start=40, end=160, amplitude=1.0):
    return amplitude * ((start - STEP / 2 <= TIMES) & (end - STEP / 2 > TIMES))


def synapse(start=40, amplitude=100, tau=3):
    return np.exp(-(TIMES - start + STEP / 2).clip(0) / tau) * pulse(start, 1e9, amplitude)


def noisy(values, sd=0.03, seed=0):
    return values + np.random.default_rng(seed).normal(0, sd, np.shape(values))


def with_spike(values, at=100):
    return values + 90 * np.exp(-(((TIMES - at) / 0.5) ** 2))


def write_table(path, columns):
    rows = np.column_stack([TIMES, *columns.values()])
    np.savetxt(path, rows, "%.4f", ",", header=",".join(["time (ms)", *columns]), comments="")
    return path


def write_abf(path, channels, sweeps, count=None):
    """ABF 1.83. `channels` holds (name, unit, full scale), and each sweep is (channel, time).

    With `count`, the sweeps are repeated until there are so many.
    """
    count, size, n = count or len(sweeps), np.size(sweeps[0]), len(channels)
    synch_blocks = -(-8 * count // 512)
    header = bytearray(512 * (12 + synch_blocks))
    struct.pack_into("<4sfhihii", header, 0, b"ABF ", 1.83, 5, count * size, 0, count, 20200101)
    struct.pack_into("<i", header, 40, 12 + synch_blocks)
    struct.pack_into("<ii", header, 92, 12, count)
    struct.pack_into("<hf", header, 120, n, 1000 * STEP / n)
    struct.pack_into("<f4xi", header, 244, 10, 32768)
    struct.pack_into("<32h", header, 378, *range(16), *range(n), *[-1] * (16 - n))
    for k, (name, unit, full) in enumerate(channels):
        struct.pack_into("10s", header, 442 + 10 * k, name.encode())
        struct.pack_into("8s", header, 602 + 8 * k, unit.encode())
        for offset, value in ((730, 1), (922, 10 / full), (1050, 1)):
            struct.pack_into("<f", header, offset + 4 * k, value)
    for k in range(count):
        struct.pack_into("<ii", header, 12 * 512 + 8 * k, k * size // n, size)
    scales = [32768 / full for *_, full in channels]
    stored = [(np.transpose(each) * scales).round().astype("<i2").tobytes() for each in sweeps]
    with path.open("wb") as file:
        file.writelines([header, *(stored[k % len(stored)] for k in range(count))])
    return path


def write_nwb(path, sweeps, count=None):
    """Each sweep maps an electrode to its mV, and "current" to the soma's pA. Stored as int16."""
    import datetime

    from pynwb import NWBHDF5IO, NWBFile, icephys

    file = NWBFile("made up", "1", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    device = file.create_device(name="amplifier")
    electrodes = {
        name: file.create_icephys_electrode(name=name, description=name, device=device)
        for name in sweeps[0]
        if name != "current"
    }
    for k in range(count or len(sweeps)):
        for name, values in sweeps[k % len(sweeps)].items():
            shared = {"name": f"{name}_{k}", "gain": 1.0, "rate": 1000 / STEP}
            shared |= {"sweep_number": np.uint32(k), "electrode": electrodes.get(name)}
            if name == "current":
                shared |= {"data": (values * 10).round().astype("i2"), "conversion": 1e-13}
                shared["electrode"] = electrodes["soma"]
                file.add_stimulus(icephys.CurrentClampStimulusSeries(**shared))
            else:
                shared["data"] = ((values - REST) / 0.004).round().astype("i2")
                series = icephys.CurrentClampSeries(**shared, conversion=4e-6, offset=REST / 1000)
                file.add_acquisition(series)
    with NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def igor_wave(name, values, unit="V", time_unit="s", step=STEP / 1000):
    """Version 5, with a column for each row of `values`."""
    data = np.asarray(values, "<f4")
    header = bytearray(384)
    struct.pack_into("<hhi", header, 0, 5, 0, 320 + data.nbytes)
    struct.pack_into("<ih", header, 64 + 12, data.size, 2)
    struct.pack_into("32s", header, 64 + 28, name.encode())
    struct.pack_into("<4i4d", header, 64 + 68, *(*data.shape[::-1], 0, 0, 0)[:4], step, 1, 1, 1)
    struct.pack_into("4s4s", header, 64 + 148, unit.encode(), time_unit.encode())
    return bytes(header) + data.tobytes()


def igor_experiment(waves):
    return b"".join(struct.pack("<Hhi", 3, 1, len(wave)) + wave for wave in waves)
