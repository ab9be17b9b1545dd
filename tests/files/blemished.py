"""Made-up cells, recorded with the blemishes of real ones. SciPy integrates them."""

from typing import NamedTuple

import numpy as np
from scipy import signal

import dendrotune


class Recorded(NamedTuple):
    columns: dict
    """By heading, the times first."""
    total_pf: float
    resistance_mohm: float
    """In the steady state."""
    tau_ms: float
    """The slowest, without the sag's current."""
    ratio: float
    about: str

    def analysed(self, path, **choices):
        values = np.column_stack([*self.columns.values()])
        np.savetxt(path, values, "%.4f", ",", header=",".join(self.columns), comments="")
        return dendrotune.read_recording(path, **choices)


def recorded(seed, **fixed):
    """A chain of one, two or six compartments, with a step at its soma. Keywords fix a draw."""
    random = np.random.default_rng([22, seed])

    def drawn(name, value):
        return fixed.get(name, value)

    def sometimes(name, value):
        return drawn(name, value * (random.random() < 0.6))

    n = drawn("compartments", int(random.choice([1, 2, 2, 6])))
    sites = drawn("sites", 2 if n == 2 and random.random() < 0.6 else 1)
    total, tau = np.exp(random.uniform(np.log([40, 8]), np.log([300, 35])))
    capacitance = np.r_[1, np.full(n - 1, random.uniform(0.4, 2) / max(n - 1, 1))]
    capacitance *= total / capacitance.sum()
    leak = capacitance / tau * np.exp(0.1 * random.standard_normal(n))
    links = np.diff(np.eye(n), axis=0)
    coupling = random.uniform(1, 4) * max(1, n / 2) * leak.sum()
    conductance = np.diag(leak) + coupling * links.T @ links
    # A sag of 30 % needs a slow conductance about as large as the leak.
    share = sometimes("sag", random.uniform(0, 0.9)) * leak.sum()
    slow = np.diag(share * (np.eye(n)[0] if random.random() < 0.5 else leak / leak.sum()))
    sag_ms, electrode_ms = random.uniform(30, 150), random.uniform(0.02, 0.2)
    bridge = sometimes("bridge", random.uniform(-10, 40)) / 1000
    balanced = sometimes("balanced", random.uniform(0, 0.015))
    filtered = drawn("filtered", random.integers(2))
    eye, zero, first = np.eye(n), np.zeros((n, 1)), np.eye(n)[:, :1]
    dynamics = np.block(
        [
            [np.hstack([-conductance, -slow, filtered * first]) / capacitance[:, None]],
            [eye / sag_ms, -eye / sag_ms, zero],
            [zero.T, zero.T, -np.ones((1, 1)) / electrode_ms],
        ]
    )
    reading = np.hstack([eye, 0 * eye, (bridge + balanced) * first])[:sites]
    steady = np.linalg.inv(conductance + slow)[:, 0]

    step, start = (
        drawn("step", float(random.choice([0.05, 0.1, 0.1, 0.2]))),
        random.choice([50, 100]),
    )
    end = start + random.choice([300, 500])
    times = np.arange(0, end + random.choice([150, 300]), step)
    size = np.round(-random.uniform(5, 12) / steady[0], 1)
    current = size * ((times > start - step / 2) & (times < end - step / 2))
    drive = np.eye(2 * n + 1)[:, -1:] / electrode_ms
    drive[0] += (1 - filtered) / capacitance[0]
    system = signal.cont2discrete((dynamics, drive, reading, -balanced * first[:sites]), step)
    voltages = signal.dlsim(system, current)[1].T

    voltages += random.normal(0, drawn("noise", random.uniform(0.03, 0.2)), voltages.shape)
    kept = np.exp(-step / random.uniform(5, 50))
    wander = signal.lfilter([(1 - kept**2) ** 0.5], [1, -kept], random.standard_normal(len(times)))
    drift = sometimes("drift", random.uniform(-0.5, 0.5))
    voltages += sometimes("wander", random.uniform(0, 0.1)) * wander - 70
    voltages += drift * (times / times[-1]) ** random.choice([1, 1, 2])
    blips = int(sometimes("blips", random.integers(1, 4)))
    for at in random.uniform(0, times[-1], blips):
        voltages += random.choice([-3, 3]) * (np.abs(times - at) < 0.75)
    columns = {"time (ms)": times}
    columns |= dict(zip(["soma (mV)", "dendrite (mV)"], voltages, strict=False))
    rates = np.linalg.eigvals(conductance / capacitance[:, None]).real
    return Recorded(
        columns | {"current (pA)": current},
        total,
        1000 * steady[0],
        1 / rates.min(),
        steady[sites - 1] / steady[0],
        f"{n} compartments, {sites} sites, {step} ms, sag {share / leak.sum():.2f} of {sag_ms:.0f} "
        f"ms, bridge {1000 * bridge:.0f} MΩ of {electrode_ms:.2f} ms, drift {drift:.2f}, "
        f"{blips} blips",
    )


def errors(cell, analysis):
    """The fit's capacitance, τ and input resistance over the true ones, less one."""
    fit = analysis.fit
    tau = fit.sag.slowest_ms if fit.sag else fit.slowest_ms.value
    found = np.array([fit.total_pf.value, tau, fit.resistance_mohm.value])
    return found / [cell.total_pf, cell.tau_ms, cell.resistance_mohm] - 1
