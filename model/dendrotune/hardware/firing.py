"""What makes BrainScaleS-2's circuits fire: their flags, their counters and the shared clocks.

A spike starts a counter. The reset lasts until the hold-off begins, and no spike can follow until
the counter ends. All counters run on one of two clocks. docs/reference/bss2.md has the sources.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from dendrotune.hardware.schedule import LONGEST_LEAD_IN_US, PROTOCOL_START_US
from dendrotune.neuron import kinds
from dendrotune.neuron.parameters import ParameterSpace

Configuration = dict[str, int | bool]
"""The values of one circuit, by the names of pynn_brainscales."""

_SCALE_OF_A_TICK = 4
"""A clock's period is 8 ns × 2^scale, and the codes of times are ticks of 0.128 µs."""
_SCALES = range(8)
_COUNTER, _HOLDOFF_PERIODS = 255, 31
_SAFE_COUNTER = 30
"""Calix avoids lower ones."""
_ADAPTATION_PULSE_SCALE = 7
"""That of the chip's tutorial. A calibration leaves it at 0, where b is 128 times weaker."""
_ADAPTATION_REFERENCE, _ADAPTATION_BELOW_REST = 500, 200
_RESET_BIAS = 1012
_SLOW, _FAST = 0, 1
_ADAPTATION_TIMES = 5
"""After so many time constants, less than 1 % of a jump is left."""


class DeadTime(NamedTuple):
    """What follows a spike, in ticks."""

    reset: int
    holdoff: int = 0


class Clocks(NamedTuple):
    """The scales of the two clocks that all circuits share.

    The usual ones count every reset from 1 to 32 µs exactly, so a search seldom changes them.
    """

    slow: int = 4
    fast: int = 2

    @property
    def configuration(self) -> Configuration:
        """For each of a lola.Chip's `neuron_block.backends`, to be set before PyNN's `setup`."""
        return {
            "enable_clocks": True,
            "clock_scale_slow": self.slow,
            "clock_scale_fast": self.fast,
            "clock_scale_adaptation_pulse": _ADAPTATION_PULSE_SCALE,
        }


def dead_times(space: ParameterSpace, settings: Sequence[int]) -> dict[int, DeadTime]:
    """By compartment, for those that fire."""
    codes = space.by_site(settings)
    holdoffs = codes.get(kinds.HOLDOFF.name, (None,) * space.tree.size)
    return {
        site: DeadTime(int(reset), int(holdoffs[site] or 0))
        for site, reset in enumerate(codes.get(kinds.REFRACTORY.name, ()))
        if reset is not None
    }


def choose_clocks(neurons: Iterable[tuple[ParameterSpace, Sequence[int]]]) -> Clocks:
    """The clocks that count these neurons' times best. Each is a space with a row of settings."""
    wanted = Counter(x for neuron in neurons for x in dead_times(*neuron).values())
    if not wanted:
        return Clocks()

    def cost(clocks: Clocks) -> tuple[float, bool, int]:
        error = sum(n * _on_better_clock(x, clocks)[0].error for x, n in wanted.items())
        return error, clocks.fast > clocks.slow, int(np.abs(np.subtract(clocks, Clocks())).sum())

    return min((Clocks(*scales) for scales in product(_SCALES, repeat=2)), key=cost)


class _Count(NamedTuple):
    error: float
    """As a share of the times. It is infinite if the counter does not reach them."""
    counter: int
    holdoff_periods: int


@cache
def _count(wanted: DeadTime, scale: int) -> _Count:
    period = 2.0 ** (scale - _SCALE_OF_A_TICK)
    # The hold-off is an odd number of periods, so at least one.
    reset, holdoff = max(1, round(wanted.reset / period)), 2 * int(wanted.holdoff / period / 2) + 1
    counter = reset + holdoff
    if counter > _COUNTER or holdoff > _HOLDOFF_PERIODS:
        return _Count(np.inf, counter, holdoff)
    error = abs(reset * period - wanted.reset) / max(wanted.reset, 1)
    error += max(0, abs(holdoff * period - wanted.holdoff) - 1) / max(sum(wanted), 1)
    return _Count(error + max(0, 1 - counter / _SAFE_COUNTER), counter, holdoff)


def _on_better_clock(wanted: DeadTime, clocks: Clocks) -> tuple[_Count, int]:
    """A hold-off takes the slow one, the only one on which calix is known to use it."""
    inputs = (_SLOW,) if wanted.holdoff else (_FAST, _SLOW)
    return min(((_count(wanted, clocks[x]), x) for x in inputs), key=lambda x: x[0].error)


def _counter(counter: int, holdoff_periods: int, clock: int) -> Configuration:
    return {
        kinds.REFRACTORY.pynn_name: counter,
        kinds.HOLDOFF.pynn_name: (_HOLDOFF_PERIODS - holdoff_periods) // 2,
        "refractory_period_input_clock": clock,
    }


def passive_circuit(clocks: Clocks) -> Configuration:
    """For a circuit of a neuron that fires, unless it fires itself.

    Every circuit is reset before a run. On new clocks, a calibrated counter could outlast the
    lead-in, so this reset is made short and weak.
    """
    return _counter(_SAFE_COUNTER, 1, _FAST if clocks.fast <= clocks.slow else _SLOW) | {
        "threshold_enable": False,
        "exponential_enable": False,
        "adaptation_enable": False,
        "adaptation_enable_pulse": False,
        "reset_i_bias": 0,
        "reset_enable_multiplication": False,
        "reset_enable_division": True,
    }


def active_circuits(
    space: ParameterSpace, settings: Sequence[int], clocks: Clocks
) -> list[Configuration]:
    """For each compartment's first circuit, all that is not just the code of a parameter."""
    found = [Configuration() for _ in range(space.tree.size)]
    for site, wanted in dead_times(space, settings).items():
        (error, counter, holdoff), clock = _on_better_clock(wanted, clocks)
        assert np.isfinite(error), "the clocks were chosen without this neuron"
        found[site] |= _counter(counter, holdoff, clock) | {
            "threshold_enable": True,
            "reset_i_bias": _RESET_BIAS,
            "reset_enable_multiplication": True,
            "reset_enable_division": False,
            "refractory_period_enable_pause": True,
        }
    for site in space.parts.get("exponential", ()):
        found[site]["exponential_enable"] = True
    for site in space.parts.get("adaptation", ()):
        a, rest = (int(settings[space.index(x, site)]) for x in (kinds.ADAPTATION_A, kinds.REST))
        found[site] |= {
            "adaptation_enable": True,
            "adaptation_enable_pulse": True,
            "adaptation_invert_a": a < 0,
            "adaptation_invert_b": False,
            "adaptation_v_ref": _ADAPTATION_REFERENCE,
            "adaptation_v_leak": max(0, rest - _ADAPTATION_BELOW_REST),
        }
    return found


def lead_in_us(space: ParameterSpace, settings: Sequence[int]) -> int:
    """How long a run waits for its protocol, since the reset before it may act like a spike."""
    ticks = max(map(sum, dead_times(space, settings).values()), default=0)
    codes = np.array(space.by_kind(settings).get(kinds.ADAPTATION_TAU.name, ()))
    slowest = (1 / kinds.ADAPTATION_TAU.curve(codes.clip(1))).max(initial=0)
    recovery = kinds.REFRACTORY.curve(np.array(ticks)) + _ADAPTATION_TIMES * slowest
    return min(PROTOCOL_START_US + round(float(recovery)), LONGEST_LEAD_IN_US)
