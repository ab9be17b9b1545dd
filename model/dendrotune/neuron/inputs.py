"""From the weights and currents of the nominal chip to those that a tuned neuron needs.

Each circuit's synapses and current source have a gain of their own, and are not quite linear. So
the settings of a neuron that fires include, for each compartment, how its inputs are corrected:
code = gain * pivot * (nominal / pivot) ** exponent.
"""

import math
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.limits import DAC_MAX
from dendrotune.neuron import kinds
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.protocols import Protocol, SpikeTrain

WEIGHT_PIVOT, CURRENT_PIVOT = 64, 256


def input_code(
    space: ParameterSpace, settings: Ints | Floats, site: int, nominal: float, is_current: bool
) -> float:
    """The signed weight or current code that has a nominal one's effect. It is not rounded."""
    gain, exponent, pivot = _correction(space, settings, site, nominal < 0, is_current)
    return math.copysign(gain * pivot * (abs(nominal) / pivot) ** exponent, nominal)


def nominal_input(
    space: ParameterSpace, settings: Ints, site: int, code: float, is_current: bool
) -> float:
    """The inverse of `input_code`."""
    gain, exponent, pivot = _correction(space, settings, site, code < 0, is_current)
    return math.copysign(pivot * (abs(code) / gain / pivot) ** (1 / exponent), code)


def _correction(
    space: ParameterSpace, settings: Ints | Floats, site: int, is_negative: bool, is_current: bool
) -> tuple[float, float, int]:
    which = 2 * is_current + is_negative
    gain, exponent = (
        settings[space.index(kind, site)] / kind.curve.at
        for kind in (kinds.INPUT_GAINS[which], kinds.INPUT_EXPONENTS[which])
    )
    return gain, exponent, CURRENT_PIVOT if is_current else WEIGHT_PIVOT


def calibrated(
    protocol: Protocol, space: ParameterSpace, settings: Ints, highest_weight: int
) -> Protocol:
    """The protocol in whole codes for a neuron that fires. Any other gets it as it is."""
    if not space.parts:
        return protocol
    trains = [
        each
        for x in protocol.trains
        for each in dithered(
            x, input_code(space, settings, x.site, x.weight, False), highest_weight
        )
    ]
    codes = (round(input_code(space, settings, x.site, x.code, True)) for x in protocol.steps)
    steps = [
        step._replace(code=max(-DAC_MAX, min(code, DAC_MAX)))
        for step, code in zip(protocol.steps, codes, strict=True)
    ]
    return replace(protocol, trains=tuple(trains), steps=tuple(steps))


def dithered(train: SpikeTrain, weight: float, highest: int) -> list[SpikeTrain]:
    """Whole weights with this mean: some spikes get one unit more, from a train of their own."""
    whole, rest = divmod(min(abs(weight), highest), 1)
    sign, carried = (1 if weight > 0 else -1), np.rint(rest * np.arange(len(train.times) + 1))
    extra = tuple(np.array(train.times)[np.diff(carried) > 0].tolist())
    if len(extra) == len(train.times):
        whole, extra = whole + 1, ()
    parts = (
        SpikeTrain(train.site, train.times, sign * int(whole)),
        SpikeTrain(train.site, extra, sign),
    )
    return [each for each in parts if each.times and each.weight]
