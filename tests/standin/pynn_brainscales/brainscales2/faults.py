"""What can go wrong with a run, and what can be wrong with a circuit for good."""

import ctypes
import os
import signal

from . import bench

LASTING = {
    "dead": {"excitatory_input_i_bias_gm": 0},
    "leakless": {"leak_i_bias": 0},
    "leaky": {"leak_i_bias": 1022, "leak_enable_division": 0, "leak_enable_multiplication": 1},
    "uncoupled": {"multicompartment_i_bias_nmda": 0},
    "stuck": {},  # its read-out gives the highest code
    "mute": {},  # its read-out gives no samples
}


def as_built(config):
    """What the circuits do, whatever they were told."""
    spoiled = bench.setting("spoiled")
    return {n: values | LASTING.get(spoiled.get(str(n)), {}) for n, values in config.items()}


def read_out(readings, highest):
    """`readings` are times and values, by circuit."""
    stuck, mute = bench.spoiled("stuck"), bench.spoiled("mute")
    return {
        number: (times, 0 * values + highest if number in stuck else values)
        for number, (times, values) in readings.items()
        if number not in mute and len(times)
    }


def strike(times, voltage):
    fault = bench.take_fault()
    if fault:
        bench.log("fault")
    if fault == "crash":
        os.write(2, b"terminate called after throwing an instance of 'std::runtime_error'\n")
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":  # as native code does: deaf to signals, and holding the GIL
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ctypes.PyDLL(None).sleep(100)
    if fault == "lost":
        raise RuntimeError("Error executing playback program.")
    if fault == "clipped":
        voltage[len(voltage) * 2 // 3] = 1023
    kept = {
        "empty": times < 0,
        "short": times < times[-1] / 2,
        "gap": abs(times - 350) > 20,
    }.get(fault, slice(None))
    return times[kept], voltage[kept]
