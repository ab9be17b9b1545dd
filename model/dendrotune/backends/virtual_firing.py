"""The circuits of the simulated chips that make a neuron fire.

docs/contributing/firing-circuits.md says which of these numbers are measured, and which assumed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends import noise
from dendrotune.backends.mismatch import Mismatch
from dendrotune.hardware.placement import Placement
from dendrotune.neuron import kinds
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.neuron.compartments import Compartments
from dendrotune.neuron.kinds import DacCurve
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.observe.traces import JITTER
from dendrotune.protocols import Protocol, Response

SETTLING_US = 1500.0
"""The neuron has rested for this long when a protocol begins."""
MEMBRANE_NOISE = 0.25
"""The SD of a current that changes every µs, in ADC steps per µs."""
READOUT_PIVOT = 350.0
"""The voltage that every read-out reports alike."""
_OFFSET_CODES = {"rest": (35, 30), "reset": (27, 30), "threshold": (15, 26), "onset": (45 / 0.8, 0)}
"""The SD within a quadrant, and between quadrants."""
_SPREADS = {"inhibition": 0.18, "sharpness": 0.2, "adaptation_a": 0.25, "adaptation_b": 0.25}
_SPREADS["adaptation_tau"] = 0.25
_QUADRANT_SPREADS = {"leak": 0.08, "inhibition": 0.1, "excitation_gain": 0.11}
_EXPONENT_SPREAD = 0.06
_SHARED_BY_REST_AND_RESET = 0.65
_REST_PER_DOUBLED_LEAK = -11.0
_ONSET_PER_DOUBLED_SHARPNESS_CODE, _SHARPNESS_PER_ONSET_CODE = -12.0, 2e-4
_SATURATION_STEPS, _RESET_TAU_US, _LATENCY_US = 500.0, 0.5, 0.4


@dataclass(frozen=True)
class ActiveCircuits:
    """Turns settings into what the solver simulates. By default it is the textbook's neuron."""

    curves: Mapping[str, DacCurve] = field(default_factory=dict)
    gains: Mapping[str, Floats] = field(default_factory=dict)
    """By these factors each compartment's values differ from what the curves give."""
    flaws: Mapping[str, Floats | float] = field(default_factory=dict)
    """The values by which a real circuit departs from the textbook."""

    @classmethod
    def of(
        cls, mismatch: Mismatch, space: ParameterSpace, placement: Placement
    ) -> "ActiveCircuits":
        active, curves = placement.active, {}
        for kind in (each for each in space.kinds if each.part):
            curves[kind.name] = _curve(mismatch, kind, [active[x] for x in space.sites(kind)])
        source, sink = mismatch.current_gains(active)
        gains = {
            "excitation_gain": mismatch.synaptic_gains(active),
            "inhibition_gain": mismatch.inhibition_gains(active),
            "source_gain": source,
            "sink_gain": sink,
        }
        for name, spread in _QUADRANT_SPREADS.items():
            shared = mismatch.of_quadrants(f"{name} bias", active)
            gains[name] = gains.get(name, 1.0) * np.exp(spread * shared)
        saturation, reset, offset = mismatch.normals("active circuits", active)
        flaws: dict[str, Floats | float] = {
            "saturation": (_SATURATION_STEPS * np.exp(0.15 * saturation)) ** -2,
            "reset_tau": _RESET_TAU_US * np.exp(0.15 * reset),
            "adaptation_offset": 10 * offset,
            "latency": _LATENCY_US,
        }
        return cls(curves, gains, flaws)

    def compartments(
        self, space: ParameterSpace, settings: Ints, passive: Mapping[str, DacCurve]
    ) -> Compartments:
        """For (neuron, parameter) settings, with these curves of the passive kinds."""
        found = space.compartments(space.values(settings, {**passive, **self.curves}))
        for name, factors in self.gains.items():
            found[name] *= factors
        for name, values in self.flaws.items():
            found[name] = values
        if self.flaws:
            _add_cross_talk(found, space, settings)
        return found


class Undisturbed:
    """What a chip without noise adds to a batch of runs, which is nothing."""

    def jitter(self, row: int, inputs: int) -> Floats:
        """A factor for each synaptic input."""
        return np.ones(inputs)

    def currents(self, compartments: int, protocol: Protocol) -> Floats | None:
        """The noise on the membranes, as (row, compartment, bin)."""
        return None

    def read(self, row: int, true: Response, protocol: Protocol) -> Response:
        return true


@dataclass(frozen=True)
class Noisy(Undisturbed):
    """The noise of synapses, membranes and read-out. Each row has a stream of its own."""

    streams: Sequence[np.random.Generator]
    readout_gains: Floats

    def jitter(self, row: int, inputs: int) -> Floats:
        return self.streams[row].normal(1, JITTER, inputs)

    def currents(self, compartments: int, protocol: Protocol) -> Floats:
        shape, sd = (compartments, len(protocol.bin_centres)), MEMBRANE_NOISE / protocol.bin_us**0.5
        return np.array([stream.normal(0, sd, shape) for stream in self.streams])

    def read(self, row: int, true: Response, protocol: Protocol) -> Response:
        gains = self.readout_gains[list(protocol.recorded), None]
        read = READOUT_PIVOT + gains * (true.voltages - READOUT_PIVOT)
        read += noise.long_noise(len(gains), len(true.times), self.streams[row], protocol.bin_us)
        return replace(true, voltages=read.clip(0, ADC_MAX))


def _curve(mismatch: Mismatch, kind: kinds.ParameterKind, circuits: Sequence[int]) -> DacCurve:
    curve, (own, _, bend) = kind.curve, mismatch.normals(kind.name, circuits)
    if kind.name in _OFFSET_CODES:
        within, between = _OFFSET_CODES[kind.name]
        if kind is kinds.RESET:
            shared = _SHARED_BY_REST_AND_RESET
            own = shared * mismatch.normals("rest", circuits)[0] + np.sqrt(1 - shared**2) * own
        codes = within * own + between * mismatch.of_quadrants(f"{kind.name} bias", circuits)
        codes += mismatch.drift_codes(kind.name, circuits)
        slope = curve.middle * (1 - curve.floor) / curve.at
        return DacCurve.line(curve.middle + slope * codes, curve.at, slope * np.exp(0.03 * bend))
    if kind.name in _SPREADS:
        level, exponent = np.exp(_SPREADS[kind.name] * own), np.exp(_EXPONENT_SPREAD * bend)
        level *= mismatch.drift(kind.name, circuits)
        return DacCurve(curve.middle * level, curve.floor, curve.exponent * exponent, curve.at)
    return curve


def _add_cross_talk(found: Compartments, space: ParameterSpace, settings: Ints) -> None:
    """The rest moves with the leak, and each DAC of the exponential moves the other's value."""
    leak_codes = settings[:, space.blocks[kinds.LEAK.name]]
    found["rest"] += _REST_PER_DOUBLED_LEAK * np.log2((leak_codes + 50) / 500)
    if sites := list(space.parts.get("exponential", ())):
        onset, sharpness = (
            settings[:, space.blocks[x.name]] for x in (kinds.ONSET, kinds.SHARPNESS)
        )
        doublings = np.log2(sharpness / kinds.SHARPNESS.untuned)
        found["onset"][:, sites] += _ONSET_PER_DOUBLED_SHARPNESS_CODE * doublings
        shift = onset - kinds.ONSET.untuned
        found["sharpness"][:, sites] *= np.exp(_SHARPNESS_PER_ONSET_CODE * shift)
