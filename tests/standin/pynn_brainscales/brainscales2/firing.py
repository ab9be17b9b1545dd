"""The analog core of circuits with a threshold, stepped through time. Times are in µs.

Its curves and mismatch are its own. They are assumed, and differ from the product's nominal ones.
"""

import numpy as np
from numba import njit

from . import circuits

DT = 0.02
_BEFORE, _FORCED_RESET, _LATENCY = 1000.0, -5.0, 0.3
_TRANSPORT = 0.6
"""Assumed: how long a spike takes from one circuit to the membrane of another."""
_SATURATION = 450.0
_MEMBRANE_NOISE = 0.2
_FIELDS = (
    *("node", "leak", "rest", "tau_e", "tau_i", "gain_e", "gain_i", "threshold", "reset"),
    *("g_reset", "reset_us", "dead_us", "pause", "exponential", "onset", "slope"),
    *("a", "b", "rate", "e_a"),
)
_RECORD = np.dtype([(name, float) for name in _FIELDS])


def physical(number, values, clocks):
    """What one circuit's values mean, with the `clocks` of its half of the chip."""

    def off(phase):
        return circuits.mismatch(number, phase)

    def of(part):
        return {x.removeprefix(f"{part}_"): y for x, y in values.items() if x.startswith(part)}

    leak, reset, adaptation, exponential = map(of, ("leak", "reset", "adaptation", "exponential"))
    counter = of("refractory_period")
    scale = clocks.clock_scale_fast if counter["input_clock"] else clocks.clock_scale_slow
    period = 0.008 * 2**scale if clocks.enable_clocks else 1e9
    periods = counter["refractory_time"] - (31 - 2 * counter["reset_holdoff"])
    rate = (adaptation["i_bias_tau"] / 100) ** 0.95 / 150 * np.exp(0.25 * off(1))
    adapts = adaptation["enable"] and adaptation["v_ref"] >= 200
    a = 0.031 * (adaptation["i_bias_a"] / 100) ** 0.95 * np.exp(0.25 * off(2))
    b = 410 * (adaptation["i_bias_b"] / 200) ** 1.05 * rate * np.exp(0.25 * off(3))
    b *= adaptation["enable_pulse"] * 2.0 ** (clocks.clock_scale_adaptation_pulse - 7)
    sharpness = max(exponential["i_bias"], 1) / 300
    threshold = 360 + 1.1 * (values["threshold_v_threshold"] - 250 + 30 * off(4))
    modes = 8.0 ** (reset["enable_multiplication"] - reset["enable_division"])
    return {
        "leak": circuits.leak(
            number, leak["i_bias"], leak["enable_division"], leak["enable_multiplication"]
        ),
        "rest": circuits.potential(number, leak["v_leak"]) - leak["i_bias"] / 60,
        "tau_e": circuits.tau_syn(number, values["excitatory_input_i_bias_tau"]),
        "tau_i": circuits.tau_syn(number, values["inhibitory_input_i_bias_tau"], "inhibitory"),
        "gain_e": circuits.STEPS_PER_WEIGHT * values["excitatory_input_i_bias_gm"] / 500,
        "gain_i": circuits.STEPS_PER_WEIGHT * values["inhibitory_input_i_bias_gm"] / 500,
        "threshold": threshold if values["threshold_enable"] else np.inf,
        "reset": circuits.potential(number, reset["v_reset"]) + 25 * off(5),
        "g_reset": 0.26 * reset["i_bias"] / 1022 * modes,
        # A counter that is shorter than its hold-off never releases the reset.
        "reset_us": periods * period if periods >= 0 else np.inf,
        "dead_us": counter["refractory_time"] * period,
        "pause": counter["enable_pause"],
        "exponential": 1.5 * exponential["enable"],
        "onset": 480 + 0.75 * (exponential["v_exp"] - 700) + 40 * off(6) - 14 * np.log(sharpness),
        "slope": 23 * sharpness**-0.45 * np.exp(0.2 * off(7)),
        "a": adapts * a * (-1) ** adaptation["invert_a"],
        "b": adapts * b * (-1) ** adaptation["invert_b"],
        "rate": rate,
        "e_a": circuits.potential(number, adaptation["v_leak"] + 200) + 12 * off(8),
    }


class FiringCore:
    """Circuits that are joined, of which at least one has its threshold on."""

    def __init__(self, config, halves, links=()):
        self._numbers, node = list(config), circuits.nodes(config)
        self._capacitances, self._coupling = circuits.cable(config, node, with_leak=False)
        self._circuits = np.zeros(len(config), _RECORD)
        for record, (number, values) in zip(self._circuits, config.items(), strict=True):
            record["node"] = node["membrane", number]
            for name, value in physical(number, values, halves[number % 256 // 128]).items():
                record[name] = value
        self._links = np.zeros((len(config), len(config), 2))
        for source, target, weight in (x for x in links if x[0] in config):
            at = self._numbers.index(source), self._numbers.index(target), int(weight < 0)
            self._links[at] += weight
        self.spikes = {}

    def run(self, stimuli, duration, was_reset, generator):
        """`stimuli` are as for `Core.voltage`. It fills `spikes`, by circuit."""
        place = {number: i for i, number in enumerate(self._numbers)}
        spikes, changes = ([x for x in each if x[0] in place] for each in stimuli)
        events = [(t + _LATENCY, place[x], w < 0, w) for x, w, times in spikes for t in times]
        events += [
            (t, place[x], 2, change * np.exp(0.2 * circuits.mismatch(x, 9)))
            for x, change, t in changes
        ]
        events = np.array(sorted(events), float).reshape(-1, 4)
        shape = int(_BEFORE + duration) + 2, len(place)
        noise = _MEMBRANE_NOISE * generator.standard_normal(shape)
        network = self._circuits, self._capacitances, self._coupling, self._links
        self._voltages, fired = _integrate(*network, events, noise, duration, was_reset)
        times = (DT * np.flatnonzero(own) for own in fired.T)
        self.spikes = {x: np.rint(own / 0.008) * 0.008 for x, own in zip(place, times, strict=True)}

    def voltage(self, stimuli, recorded, times, duration, was_reset):
        """Of the last `run`, through this circuit's own read-out."""
        own = self._voltages[:, self._numbers.index(recorded)]
        voltage = np.interp(times, DT * np.arange(len(own)), own)
        return 350 + (voltage - 350) * (1 + 0.03 * circuits.mismatch(recorded, 10)) + recorded % 11


# The cache holds this module's name, which is another one in the tests' own process.
@njit(cache=__name__.startswith("pynn_brainscales"))
def _integrate(cells, capacitances, coupling, links, events, noise, duration, was_reset):
    n, nodes, steps = len(cells), len(capacitances), int(duration / DT) + 1
    voltages, fired = np.empty((steps, n), np.float32), np.zeros((steps, n), np.bool_)
    v, current, conductance = np.full(nodes, cells[0].rest), np.zeros(nodes), np.zeros(nodes)
    inputs, w, since = np.zeros((n, 3)), np.zeros(n), np.full(n, np.inf)
    event, first = 0, -round(_BEFORE / DT)
    for step in range(first, steps):
        while event < len(events) and events[event, 0] <= (step + 0.5) * DT:
            inputs[int(events[event, 1]), int(events[event, 2])] += events[event, 3]
            event += 1
        sent = step - round(_TRANSPORT / DT)
        for k in range(n):
            if sent >= 0 and fired[sent, k]:
                for j in range(n):
                    inputs[j, 0] += links[k, j, 0]
                    inputs[j, 1] += links[k, j, 1]
        for i in range(nodes):
            current[i], conductance[i] = 0.0, coupling[i, i]
            for j in range(nodes):
                current[i] -= coupling[i, j] * v[j]
        for k in range(n):
            cell, i = cells[k], int(cells[k].node)
            fires = v[i] >= cell.threshold and since[k] >= cell.dead_us
            if step >= 0:
                voltages[step, k], fired[step, k] = v[i], fires
            # That the forced reset also adapts is the worst case.
            if fires or (was_reset and step == round(_FORCED_RESET / DT)):
                since[k] = 0.0
                w[k] += cell.b
            is_reset = since[k] < cell.reset_us
            current[i] += inputs[k, 2] - w[k] + noise[int((step - first) * DT), k]
            if is_reset:
                current[i] += cell.g_reset * (cell.reset - v[i])
                conductance[i] += cell.g_reset
            elif cell.leak:
                current[i] += cell.leak * _SATURATION * np.arctan((cell.rest - v[i]) / _SATURATION)
                conductance[i] += cell.leak
            if not (is_reset and cell.pause):
                current[i] += cell.gain_e * inputs[k, 0] + cell.gain_i * inputs[k, 1]
                if cell.exponential:
                    rise = np.exp((v[i] - cell.onset) / cell.slope)
                    current[i] += min(cell.exponential * rise, 1500.0)
            w[k] += DT * cell.rate * (cell.a * (v[i] - cell.e_a) - w[k])
            inputs[k, 0] *= 1 - DT / cell.tau_e
            inputs[k, 1] *= 1 - DT / cell.tau_i
            since[k] += DT
        for i in range(nodes):
            moved = v[i] + DT * current[i] / (capacitances[i] + DT * conductance[i] / 2)
            v[i] = min(max(moved, 60.0), 980.0)
    return voltages, fired
