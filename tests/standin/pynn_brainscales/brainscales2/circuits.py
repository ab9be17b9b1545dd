"""The analog core. Whatever the switches say is the circuit, meant or not. Times are in µs."""

import numpy as np

TAU_SYN = 10.0
STEPS_PER_WEIGHT = 0.14
STEPS_PER_CURRENT_CODE = 0.027
SAMPLE_US = 0.034
NOISE = 0.6
_STRAY_CAPACITANCE = 1e-4
_RESET = -20.0
"""The calibrated reset potential, from rest. That a run begins there is the worst case."""
_STRAY_CURRENT = 0.01
"""Assumed, in ADC steps per µs. Without a leak, it charges the membrane."""
_FLOOR, _KNEE = 115.0, 10.0

ANALOG = {
    "leak_i_bias",
    "leak_v_leak",
    "reset_i_bias",
    "multicompartment_i_bias_nmda",
    "excitatory_input_i_bias_gm",
    "excitatory_input_i_bias_tau",
    "inhibitory_input_i_bias_gm",
    "inhibitory_input_i_bias_tau",
    "constant_current_i_offset",
    "threshold_v_threshold",
    "reset_v_reset",
    "exponential_v_exp",
    "exponential_i_bias",
    *(f"adaptation_{x}" for x in ("v_ref", "v_leak", "i_bias_tau", "i_bias_a", "i_bias_b")),
}
_FLAGS = [
    "threshold_enable",
    "exponential_enable",
    *(f"adaptation_{x}" for x in ("enable", "enable_pulse", "invert_a", "invert_b")),
    "refractory_period_input_clock",
    "refractory_period_enable_pause",
    "constant_current_enable",
    "constant_current_type",
    "leak_enable_division",
    "leak_enable_multiplication",
    "reset_enable_division",
    "reset_enable_multiplication",
    "multicompartment_connect_right",
    "multicompartment_connect_soma",
    "multicompartment_connect_soma_right",
    "multicompartment_connect_vertical",
    "multicompartment_enable_conductance",
    "multicompartment_enable_conductance_division",
    "multicompartment_enable_conductance_multiplication",
]
LIMITS = (
    dict.fromkeys(ANALOG, 1022)
    | dict.fromkeys(_FLAGS, 1)
    | {"membrane_capacitance_capacitance": 63}
    | {"refractory_period_refractory_time": 255, "refractory_period_reset_holdoff": 15}
)


def uncalibrated(number):
    return dict.fromkeys(LIMITS, 0) | {"refractory_period_reset_holdoff": 15}


def calibrated(number):
    """A spiking point neuron, with mode flags that differ from circuit to circuit."""
    return uncalibrated(number) | {
        "leak_i_bias": 300 + number,
        "leak_v_leak": round(460 - 40 * mismatch(number, 0)),
        "reset_v_reset": round(440 - 40 * mismatch(number, 0)),
        "threshold_v_threshold": 205,
        "refractory_period_refractory_time": 251,
        "refractory_period_input_clock": 1,
        "reset_i_bias": 950,
        "reset_enable_multiplication": True,
        "excitatory_input_i_bias_gm": 500,
        "excitatory_input_i_bias_tau": _calibrated_tau(number),
        "inhibitory_input_i_bias_gm": 500,
        "inhibitory_input_i_bias_tau": _calibrated_tau(number, "inhibitory"),
        "membrane_capacitance_capacitance": 63,
        "threshold_enable": True,
        "leak_enable_division": number % 3 == 0,
        "leak_enable_multiplication": number % 3 == 1,
        "multicompartment_enable_conductance_division": number % 3 == 1,
        "multicompartment_enable_conductance_multiplication": number % 3 == 2,
    }


def mismatch(number, phase):
    """A circuit's departure in one of its parts, with an SD of 1."""
    return np.sqrt(2) * np.sin((1.7 + 0.61 * phase) * number + 2.3 * phase + 1)


def potential(number, dac):
    """Of the leak, in ADC steps. It matters only to circuits that can fire."""
    return 340 + 1.08 * (dac - 540 + 40 * mismatch(number, 0))


def _calibrated_tau(number, receptor="excitatory"):
    return 60 + (7 * number + 20 * (receptor == "inhibitory")) % 41


def tau_syn(number, dac, receptor="excitatory"):
    """Each circuit and receptor needs a DAC value of its own for TAU_SYN."""
    return TAU_SYN * (_calibrated_tau(number, receptor) + 10) / (dac + 10)


def current(values):
    """In ADC steps per µs. Type 1 is a sink."""
    sign = values["constant_current_enable"] * (1 - 2 * values["constant_current_type"])
    return sign * STEPS_PER_CURRENT_CODE * values["constant_current_i_offset"]


def capacitance(code):
    """Of one circuit, which has some even at 0. The paper's two circuits have 1."""
    return (code + 6) / 75


def leak(number, dac, division, multiplication):
    """In 1/µs at full capacitance. Each circuit has its own mismatch."""
    return 0.4 * dac / 511 * (1 + 0.1 * np.sin(number)) * 8.0 ** (multiplication - division)


def coupling(number, dac, division, multiplication):
    return 0.4 * dac / 511 * (1 + 0.1 * np.cos(number)) * 4.0 ** (multiplication - division)


def _is_joined_vertically(config, number):
    """It takes the switches of both circuits, and joins their membranes, never their lines."""
    across = number, number ^ 256
    return all(x in config and config[x]["multicompartment_connect_vertical"] for x in across)


def _joined(config, number):
    """The neighbours that a switch of either circuit leads to."""

    def reaches_right(left):
        switches = "multicompartment_connect_right", "multicompartment_connect_soma_right"
        return left in config and any(config[left][each] for each in switches)

    ways = {number + 1: reaches_right(number), number - 1: reaches_right(number - 1)}
    ways[number ^ 256] = _is_joined_vertically(config, number)
    return [other for other, is_closed in ways.items() if is_closed and other in config]


def cores(config, wanted, halves=(), links=(), **analog):
    """For each wanted circuit, the core of all that is joined to it. Small ones solve quickly.

    `halves` are the clocks, which matter only where a threshold is on. `links` are the synapses
    between circuits, as (source, target, weight), and join them too.
    """
    found = {}
    for number in wanted:
        if number not in found:
            group = [number]
            for member in group:
                linked = [x for *ends, _ in links if member in ends for x in ends]
                near = dict.fromkeys(_joined(config, member) + linked)
                group += [other for other in near if other not in group]
            own = {x: config[x] for x in sorted(group)}
            if any(values["threshold_enable"] for values in own.values()):
                from .firing import FiringCore  # Numba takes a while to load.

                found |= dict.fromkeys(group, FiringCore(own, halves, links))
            else:
                found |= dict.fromkeys(group, Core(own, **analog))
    return found


def nodes(config):
    """For each membrane and each piece of the shared line, the node it is shorted into."""
    node = {(kind, number): (kind, number) for number in config for kind in ("membrane", "line")}

    def short(a, b):
        if b in node:
            old, new = node[a], node[b]
            node.update({part: new for part, at in node.items() if at == old})

    for number, values in config.items():
        if values["multicompartment_connect_soma"]:
            short(("membrane", number), ("line", number))
        if _is_joined_vertically(config, number):
            short(("membrane", number), ("membrane", number ^ 256))
        if number % 128 != 127:  # no switch crosses a quadrant's border
            if values["multicompartment_connect_right"]:
                short(("membrane", number), ("membrane", number + 1))
            if values["multicompartment_connect_soma_right"]:
                short(("line", number), ("line", number + 1))
    index = {at: i for i, at in enumerate(dict.fromkeys(node.values()))}
    return {part: index[at] for part, at in node.items()}


def cable(config, node, with_leak=True):
    """The capacitance of each node, and the matrix of the conductances."""
    size = max(node.values()) + 1
    capacitances, conductance = np.full(size, _STRAY_CAPACITANCE), np.zeros((size, size))
    for number, values in config.items():
        here, line = node["membrane", number], node["line", number]
        capacitances[here] += capacitance(values["membrane_capacitance_capacitance"])
        conductance[here, here] += with_leak * leak(
            number,
            values["leak_i_bias"],
            values["leak_enable_division"],
            values["leak_enable_multiplication"],
        )
        if values["multicompartment_enable_conductance"] and here != line:
            conductance[np.ix_([here, line], [here, line])] += np.array(
                [[1, -1], [-1, 1]]
            ) * coupling(
                number,
                values["multicompartment_i_bias_nmda"],
                values["multicompartment_enable_conductance_division"],
                values["multicompartment_enable_conductance_multiplication"],
            )
    return capacitances, conductance


def sample(core, stimuli, recorded, duration, was_reset, generator, turn=0, sites=1):
    """Times and values of the fast ADC. It takes its `sites` in turns, so each gets a share."""
    times = np.arange(0.7 + turn * SAMPLE_US, duration, sites * SAMPLE_US)
    voltage = core.voltage(stimuli, recorded, times, duration, was_reset)
    voltage += NOISE * generator.standard_normal(len(times), np.float32)
    chance = generator.random(len(times), np.float32)
    arrived = chance > 0.02
    return (times + 0.008 * chance)[arrived], np.rint(voltage[arrived]).clip(0, 1023)


class Core:
    """`rest` and `ceiling` are in ADC steps. The ceiling of the analog range is assumed."""

    def __init__(self, config, rest=250, ceiling=700):
        self._config, self._rest, self._ceiling = config, rest, ceiling
        self._node = node = nodes(config)
        capacitances, conductance = cable(config, node)
        scale = capacitances**-0.5
        rates, shapes = np.linalg.eigh(scale[:, None] * conductance * scale)
        self._rates, self._shapes = rates.clip(1e-9), shapes * scale[:, None]
        self._uniform = capacitances @ self._shapes
        resets = np.mean([values["reset_i_bias"] > 0 for values in config.values()])
        self._reset = _RESET * resets

    def _shape_at(self, number):
        return self._shapes[self._node["membrane", number]]

    def response(self, stimulated, recorded, times, receptor="excitatory"):
        """The voltage at one circuit after a spike of weight 1 into another."""
        weights = self._shape_at(stimulated) * self._shape_at(recorded)
        values = self._config[stimulated]
        tau = tau_syn(stimulated, values[f"{receptor}_input_i_bias_tau"], receptor)
        kernels = np.exp(-times / tau) - np.exp(-self._rates[:, None] * times)
        gain = STEPS_PER_WEIGHT * values[f"{receptor}_input_i_bias_gm"] / 500
        return gain * (weights / (self._rates - 1 / tau)) @ kernels

    def _charging(self, stimulated, recorded, times):
        """The voltage at one circuit after a unit current into another was switched on."""
        weights = self._shape_at(stimulated) * self._shape_at(recorded) / self._rates
        return weights @ -np.expm1(-self._rates[:, None] * times)

    def _without_input(self, recorded, times, was_reset):
        rates = self._rates[:, None]
        left = np.exp(-rates * times)
        modes = was_reset * self._reset * left + _STRAY_CURRENT * (1 - left) / rates
        return (self._uniform * self._shape_at(recorded)) @ modes

    def voltage(self, stimuli, recorded, times, duration, was_reset):
        """In steps of the fast ADC.

        `stimuli` are spikes as (circuit, total weight, times), and the changes of the constant
        currents as (circuit, change, time).
        """
        spikes, changes = stimuli
        coarse = np.expm1(np.linspace(0, np.log(duration), 200))
        voltage = np.interp(times, coarse, self._without_input(recorded, coarse, was_reset))
        for stimulated, change, at in changes:
            if stimulated in self._config:
                charging = self._charging(stimulated, recorded, coarse)
                voltage += change * np.interp(times - at, coarse, charging)
        coarse = np.expm1(np.linspace(0, np.log(600), 400))
        for stimulated, weight, spike_times in spikes:
            if stimulated not in self._config:
                continue
            receptor = "inhibitory" if weight < 0 else "excitatory"
            epsp = weight * self.response(stimulated, recorded, coarse, receptor)
            for spike in spike_times:
                reached = slice(*np.searchsorted(times, [spike, spike + coarse[-1]]))
                voltage[reached] += np.interp(times[reached] - spike, coarse, epsp)
        voltage = np.maximum(voltage + self._rest + recorded % 11, _FLOOR)
        bent = voltage > self._ceiling - _KNEE
        voltage[bent] = self._ceiling + _KNEE * (
            np.tanh((voltage[bent] - self._ceiling) / _KNEE + 1) - 1
        )
        return voltage
