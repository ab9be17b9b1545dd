"""Made-up cells that fire, recorded as an amplifier would, without our own solver."""

import numpy as np
from scipy.signal import lfilter

STEP_MS = 0.1
ADAPTING = {"c": 150, "g": 8, "vt": -50, "reset": -58, "a": 1, "b": 40, "tau_w": 120, "dead": 4}
_SPIKE_MV = np.r_[np.linspace(-30, 30, 4), np.linspace(30, -50, 12)[1:]]


def recorded(currents, seed=0, noise_pa=0.0, **changes):
    """The voltages of an AdEx cell that rests at -68 mV, as (sweep, sample), by Euler's method."""
    p, random = ADAPTING | changes, np.random.default_rng(seed)
    currents = currents + noise_pa * random.standard_normal(currents.shape)
    voltages = np.empty_like(currents)
    for out, current in zip(voltages, currents, strict=True):
        v, w, since = -68.0, 0.0, 10**6
        for k, pa in enumerate(current.tolist()):
            since += 1
            w += STEP_MS * (p["a"] * (v + 68) - w) / p["tau_w"]
            if since * STEP_MS > p["dead"]:
                own = p["g"] * (-68 - v + 2 * 2.718282 ** ((v - p["vt"]) / 2))
                v += STEP_MS * (own - w + pa) / p["c"]
            if v > -35:
                v, w, since = p["reset"], w + p["b"], 0
            out[k] = _SPIKE_MV[since] if since < len(_SPIKE_MV) else v
    return voltages + 0.1 * random.standard_normal(voltages.shape)


def counts(voltages):
    return ((voltages[:, 1:] > 0) & (voltages[:, :-1] <= 0)).sum(axis=1)


def steps(sizes):
    """From 100 to 600 ms."""
    return np.outer(sizes, np.r_[np.zeros(1000), np.ones(5000), np.zeros(1000)])


def fluctuating(ms, seed, mean=200, sd=170):
    decay, white = np.exp(-STEP_MS / 4), np.random.default_rng(seed).standard_normal(ms * 10)
    return np.r_[np.zeros(1000), mean + sd * lfilter([np.sqrt(1 - decay**2)], [1, -decay], white)]


def write(path, voltages, currents=None):
    columns = {"time (ms)": STEP_MS * np.arange(voltages.shape[1])}
    for k, voltage in enumerate(voltages):
        columns[f"Vm sweep {k + 1} (mV)"] = voltage
        if currents is not None:
            columns[f"Im sweep {k + 1} (pA)"] = currents[k]
    rows = np.column_stack(list(columns.values()))
    np.savetxt(path, rows, "%.2f", ",", header=",".join(columns), comments="")
    return path
