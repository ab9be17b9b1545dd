"""A lab's rig for neurons that fire, and the textbook's neuron, both by plain Euler steps.

Neither shares any code with the product. The rig's leak saturates by another law than the
product's surrogate, its curves may be steeper, and its spikes are stamped on its grid of time.
"""

import math

import numpy as np
from numba import njit

KINDS = (
    *("leak", "coupling", "capacitance", "synapse", "inhibition", "rest", "threshold", "reset"),
    *("refractory", "holdoff", "onset", "sharpness", "adaptation_a", "adaptation_b"),
    "adaptation_tau",
)
FIELDS = (
    *("c", "leak", "coupling", "rest", "tau_e", "tau_i", "threshold", "reset", "refractory"),
    *("holdoff", "exponential", "onset", "slope", "a", "b", "tau_w", "saturation", "reset_tau"),
)


@njit(cache=True)
def _euler(parents, p, excitation, inhibition, current, noise, links, dt):
    n, steps = current.shape
    v, w, ge, gi = p[3].copy(), np.zeros(n), np.zeros(n), np.zeros(n)
    since, flow = np.full(n, 1e9), np.zeros(n)
    voltages, fired = np.empty((n, steps)), np.zeros((n, steps), np.bool_)
    for k in range(steps):
        flow[:] = 0
        for i in range(1, n):
            flow[i] += p[2, i] * (v[parents[i]] - v[i])
            flow[parents[i]] -= p[2, i] * (v[parents[i]] - v[i])
        for i in range(n):
            c, leak, _, rest, tau_e, tau_i, threshold, reset, refractory, holdoff = p[:10, i]
            exponential, onset, slope, a, b, tau_w, saturation, reset_tau = p[10:, i]
            voltages[i, k] = v[i]
            ge[i] += excitation[i, k] - dt * ge[i] / tau_e
            gi[i] += inhibition[i, k] - dt * gi[i] / tau_i
            total = flow[i] + ge[i] - gi[i] + current[i, k] + noise[i, k] - w[i]
            w[i] += dt * (a * (v[i] - rest) - w[i]) / tau_w
            since[i] += dt
            if since[i] <= refractory:
                v[i] = v[i] + dt * (total / c + (reset - v[i]) / reset_tau) if reset_tau else reset
                continue
            total += leak * saturation * math.tanh((rest - v[i]) / saturation)
            is_armed = since[i] > refractory + holdoff
            if exponential and is_armed:
                total += exponential * math.exp((min(v[i], threshold) - onset) / slope)
            v[i] += dt * total / c
            if is_armed and v[i] >= threshold:
                fired[i, k], since[i], v[i] = True, 0, threshold if reset_tau else reset
                w[i] += b
                excitation[:, min(k + 1, steps - 1)] += links[0, i]
                inhibition[:, min(k + 1, steps - 1)] += links[1, i]
    return voltages, fired


def integrate(parents, values, events, currents, duration, dt, lead=0.0, noise=None, synapses=()):
    """Events are (time, site, current), and currents (start, stop, site, current).

    `synapses` are (site that fires, site, current).
    """
    n, skipped = len(parents) + 1, round(lead / dt)
    steps = skipped + round(duration / dt) + 1
    excitation, inhibition, current = np.zeros((3, n, steps + 1))
    for time, site, size in events:
        at = min(skipped + round(time / dt), steps)
        (excitation if size > 0 else inhibition)[site, at] += abs(size)
    for start, stop, site, size in currents:
        current[site, skipped + round(start / dt) : skipped + round(stop / dt)] += size
    p = np.array([np.broadcast_to(values[name], n) for name in FIELDS], dtype=float)
    drawn = np.zeros_like(current) if noise is None else noise(current.shape)
    links = np.zeros((2, n, n))
    for source, site, size in synapses:
        links[int(size < 0), source, site] += abs(size)
    inputs = excitation, inhibition, current, drawn, links
    voltages, fired = _euler(np.array([0, *parents]), p, *inputs, dt)
    spikes = [dt * (np.flatnonzero(own[skipped : steps - 1]) + 1) for own in fired]
    return voltages[:, skipped:steps], spikes


def textbook(experiment, events=(), currents=(), duration=1000.0, dt=0.01):
    """The experiment's model in ms, pA and mV: its voltages, and each compartment's spikes."""
    parents = experiment.neuron.tree.parents
    return integrate(parents, textbook_values(experiment), events, currents, duration, dt)


def textbook_values(experiment):
    model, n = experiment.target.model, experiment.neuron.compartments
    values = {name: np.zeros(n) for name in FIELDS} | {
        "c": model.capacitance_pf,
        "leak": model.leak_ns,
        "coupling": (0, *model.coupling_ns),
        "rest": model.rest_mv,
        "tau_e": model.tau_syn_ms,
        "tau_i": model.tau_inh_ms or model.tau_syn_ms,
        "threshold": np.full(n, np.inf),
        "tau_w": np.ones(n),
        "saturation": 1e6,
    }
    for x in model.firing:
        own = {
            "threshold": x.threshold_mv + 10 * x.slope_mv,
            "reset": x.reset_mv,
            "refractory": x.refractory_ms,
            "holdoff": x.holdoff_ms or 0,
            "exponential": model.leak_ns[x.compartment] * x.slope_mv,
            "onset": x.threshold_mv,
            "slope": x.slope_mv,
            "a": x.a_ns,
            "b": x.b_pa,
            "tau_w": x.tau_w_ms,
        }
        for name, value in own.items():
            values[name][x.compartment] = value
    return values


class Rig:
    """A function that plays protocols. `spread` scales its mismatch, and `steep` its exponents."""

    protocols = simulated = True
    parameters = KINDS
    dt = 0.05

    def __init__(self, chip, parents=(), spread=1.0, steep=0.0, factor=1.0, saturation=400.0):
        """With a `factor`, each gain of the whole chip is that far from the nominal one."""
        self.chip, self.parents, self.calls = f"rig {chip}", tuple(parents), 0
        self._number, self._spread, self._steep, self._factor = chip, spread, steep, factor
        self._saturation = saturation

    def _normal(self, name):
        random = np.random.default_rng([self._number, *name.encode()])
        return self._spread * random.standard_normal(len(self.parents) + 1).clip(-2.5, 2.5)

    def _curve(self, name, code, at, sd, exponent=1.0, floor=0.0):
        side = np.random.default_rng([self._number, 1, *name.encode()]).choice([-1, 1])
        power = exponent * (1 + self._steep) * np.exp(0.04 * self._normal(f"{name} exponent"))
        rise = np.sign(code) * (np.abs(code) / at) ** power
        floor = floor * (1 - 3 * self._steep)
        return self._factor**side * np.exp(sd * self._normal(name)) * (floor + (1 - floor) * rise)

    def values(self, settings):
        """The physical values at these settings."""
        n = len(self.parents) + 1

        def code(name, default=0):
            given = settings.get(name, [None] * n)
            return np.array([default if x is None else x for x in given], dtype=float)

        def is_on(name):
            return np.array([x is not None for x in settings.get(name, [None] * n)])

        leak, sharpness, onset = code("leak"), code("sharpness", 300), code("onset", 700)
        tau_w = 140 / self._curve("tau_w", code("adaptation_tau", 100), 100, 0.25, 0.9)
        threshold = 350 + 1.14 * (code("threshold") - 250 + 30 * self._normal("threshold"))
        rest = code("rest", 460) - 540 + 46 * self._normal("rest") - 10 * np.log2(leak / 511 + 0.1)
        adapts = is_on("adaptation_tau")
        return {
            "c": (0.16 + 0.84 * code("capacitance", 63) / 63) * np.exp(0.05 * self._normal("c")),
            "leak": self._curve("leak", leak, 511, 0.12, 0.7, 0.25) / 20,
            "coupling": self._curve(
                "coupling", np.r_[0, settings["coupling"]], 511, 0.12, 0.8, 0.15
            )
            / 10,
            "rest": 350 + 1.14 * rest,
            "tau_e": 10 / self._curve("tau_e", code("synapse", 80), 80, 0.2, floor=1 / 9),
            "tau_i": 10 / self._curve("tau_i", code("inhibition", 80), 80, 0.2, floor=1 / 9),
            "threshold": np.where(is_on("threshold"), threshold, np.inf),
            "reset": 350 + 1.14 * (code("reset") - 540 + 40 * self._normal("reset")),
            "refractory": code("refractory"),
            "holdoff": code("holdoff"),
            "exponential": 1.5 * is_on("onset"),
            "onset": 470
            + 0.8 * (onset - 700)
            + 45 * self._normal("onset")
            - 0.03 * (sharpness - 300),
            "slope": 25
            * (300 / sharpness) ** 0.5
            * np.exp(0.2 * self._normal("slope") + (onset - 700) / 4e3),
            "a": adapts * 0.035 * self._curve("a", code("adaptation_a"), 100, 0.25),
            "b": adapts * 370 * self._curve("b", code("adaptation_b"), 200, 0.25) / tau_w,
            "tau_w": tau_w,
            "saturation": self._saturation,
            "reset_tau": 0.5,
        }

    def __call__(self, settings, stimulus):
        self.calls += 1
        random, duration = (
            np.random.default_rng([self._number, 2, self.calls]),
            stimulus["duration"],
        )
        sizes = {}
        for _, site, weight in stimulus["events"]:
            if (site, weight) not in sizes:
                sizes[site, weight] = (
                    9 * self._curve(f"weight {weight > 0}", weight, 63, 0.13)[site]
                )
        events = [(t, site, sizes[site, weight]) for t, site, weight in stimulus["events"]]
        currents = [
            (start, stop, site, 8.4 * self._curve("current", code, 300, 0.2)[site])
            for start, stop, site, code in stimulus["currents"]
        ]

        def noise(shape):
            held = 0.25 * random.standard_normal((shape[0], shape[1] // 20 + 1))
            return np.ascontiguousarray(held.repeat(20, axis=1)[:, : shape[1]])

        values = self.values(settings)
        voltages, spikes = integrate(
            self.parents, values, events, currents, duration, self.dt, 1000, noise
        )
        gains, record = np.exp(0.04 * self._normal("read-out"))[:, None], stimulus["record"]
        read = (350 + gains * (voltages[:, ::4] - 350))[record]
        read = np.rint(read + 2 * random.standard_normal(read.shape)).clip(0, 1023)
        times = 4 * self.dt * np.arange(read.shape[1])
        return {"times": times, "voltages": read, "spikes": spikes}
