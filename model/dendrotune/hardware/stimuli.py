"""How BrainScaleS-2 gives a protocol's stimuli, or why it cannot. Times are in µs."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from dendrotune.errors import InputError
from dendrotune.hardware.placement import Configuration, Placement
from dendrotune.hardware.routing import Synapse, room_for
from dendrotune.hardware.schedule import LONGEST_PROTOCOL_US
from dendrotune.limits import DAC_MAX
from dendrotune.protocols import CurrentStep, Protocol, SpikeTrain

_HIGHEST_WEIGHT = 63
_TICKS_PER_US = 125


class Sources(NamedTuple):
    """Spike sources that fire together into one compartment."""

    site: int
    weights: list[int]
    times: list[float]


@dataclass(frozen=True)
class Stimuli:
    """A protocol in the chip's terms."""

    tuned: list[Sources]
    """What goes through the synapses of the tuning: at most one for each compartment."""
    added: list[Sources]
    """What needs synapses of its own."""
    currents: dict[int, Configuration]
    """The setting of each current source that is used, by circuit."""
    pulses: list[tuple[int, float, float]]
    """A circuit, and from when to when its current is on."""

    @classmethod
    def of(cls, protocol: Protocol, placement: Placement, sources: int) -> "Stimuli":
        """`sources` is how many each compartment had in the tuning."""
        if protocol.duration > LONGEST_PROTOCOL_US:
            raise InputError(
                f"BrainScaleS-2 can record for up to {LONGEST_PROTOCOL_US} µs of its own time, "
                f"not {protocol.duration:g}"
            )
        active, steps = placement.active, _checked_steps(protocol)
        currents: dict[int, Configuration] = {
            active[x.site]: {
                "constant_current_i_offset": abs(x.code),
                "constant_current_type": int(x.code < 0),
            }
            for x in steps
        }
        pulses = [(active[x.site], x.start, x.stop) for x in steps]
        return cls(*_sources(protocol.trains, active, sources), currents, pulses)


def _checked_steps(protocol: Protocol) -> list[CurrentStep]:
    """The steps that give a current, on the chip's clock."""

    def on_clock(time: float) -> float:
        return round(min(time, protocol.duration) * _TICKS_PER_US) / _TICKS_PER_US

    steps = sorted(
        x._replace(start=on_clock(x.start), stop=on_clock(x.stop)) for x in protocol.steps if x.code
    )
    for step in steps:
        if abs(step.code) > DAC_MAX:
            raise InputError(
                f"BrainScaleS-2 can give compartment {step.site} a current with a code from "
                f"{-DAC_MAX} to {DAC_MAX}, not {step.code}"
            )
    for first, second in pairwise(steps):
        if first.site == second.site and (first.code != second.code or second.start < first.stop):
            raise InputError(
                f"BrainScaleS-2 can give compartment {first.site} only one amplitude of current "
                "in a run, so its steps must be equally strong and must not overlap"
            )
    return steps


def _sources(
    trains: tuple[SpikeTrain, ...], active: list[int], sources: int
) -> tuple[list[Sources], list[Sources]]:
    """Each compartment's strongest excitation fills the tuning's synapses, whose gain is known."""
    times: dict[tuple[int, int], list[float]] = defaultdict(list)
    for train in trains:
        if train.weight and train.times:
            times[train.weight, train.site] += train.times
    tuned: dict[int, Sources] = {}
    added = []
    taken = [Synapse(circuit) for circuit in active for _ in range(sources)]
    for (weight, site), when in sorted(times.items(), reverse=True):
        within = 0
        if weight > 0 and site not in tuned:
            within = min(weight, sources * _HIGHEST_WEIGHT)
            tuned[site] = Sources(site, _shares(within, sources), sorted(when))
        if count := -(-abs(weight - within) // _HIGHEST_WEIGHT):
            synapse = Synapse(active[site], weight < 0)
            if count > room_for(synapse, taken):
                lowest = -_HIGHEST_WEIGHT * room_for(Synapse(active[site], True), taken)
                highest = within + _HIGHEST_WEIGHT * room_for(Synapse(active[site]), taken)
                raise InputError(
                    f"beside its other inputs, BrainScaleS-2 can give compartment {site} a weight "
                    f"from {lowest} to {highest}, not {weight}"
                )
            taken += [synapse] * count
            added.append(Sources(site, _shares(weight - within, count), sorted(when)))
    return list(tuned.values()), added


def _shares(total: int, count: int) -> list[int]:
    """Whole numbers with this sum, as equal as can be."""
    return [(total + i) // count for i in range(count)]
