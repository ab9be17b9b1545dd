"""What can go wrong with a run."""

import ctypes
import os
import signal

from . import bench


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
