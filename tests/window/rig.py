"""A lab's function whose behaviour the test can change."""

import time

import numpy as np

import dendrotune

state = {"broken": False, "seconds": 0.0, "measured": 0}


def measure(settings, inputs, n_spikes):
    time.sleep(state["seconds"] * len(settings))
    if state["broken"]:
        raise OSError("the cable is <b>loose</b>")
    state["measured"] += len(settings)
    n = (settings.shape[1] + 1) // 2
    conductances = 0.02 + np.asarray(settings) / 8000
    peaks = dendrotune.epsp_peaks(range(n - 1), conductances[:, :n], conductances[:, n:], 10)
    return 45 * peaks[:, :, inputs]
