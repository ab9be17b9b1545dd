"""Which circuits a neuron has. It is stored with each result, and never worked out again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from dendrotune.errors import InputError
from dendrotune.neuron.circuit import CIRCUITS
from dendrotune.neuron.kinds import CAPACITANCE, WEIGHT
from dendrotune.neuron.parameters import ParameterSpace

Configuration = dict[str, int | bool]
"""Of one circuit, by the names of pynn_brainscales."""
CAPACITANCE_OF_CIRCUIT = 63


@dataclass(frozen=True)
class Placement:
    compartments: tuple[tuple[int, ...], ...]
    """For each compartment, its circuits. The first is stimulated."""
    parameters: Mapping[str, int]
    """For each parameter's name, the circuit that holds it."""
    switches: Mapping[int, Configuration] = field(default_factory=dict)
    """For each circuit, all that does not change during a search. A virtual chip has none."""

    @property
    def circuits(self) -> list[int]:
        return sorted({*self.switches, *(each for own in self.compartments for each in own)})

    @property
    def active(self) -> list[int]:
        return [own[0] for own in self.compartments]

    @property
    def positions(self) -> list[int]:
        """Where each compartment's active circuit stands among the `circuits`."""
        return list(map(self.circuits.index, self.active))

    @property
    def recorded(self) -> list[int]:
        """Where the circuit at which the chip reads each compartment stands among the `circuits`.

        A compartment's circuits share one voltage. Their columns are even and odd by turns, so
        that two compartments can be read at once.
        """
        found = []
        for i, own in enumerate(self.compartments):
            if not (fitting := [each for each in own if (each - self.active[0] - i) % 2 == 0]):
                raise InputError(f"the placement lacks the second circuit of compartment {i}")
            found.append(self.circuits.index(fitting[0]))
        return found

    def configuration(self, space: ParameterSpace, settings: Sequence[int]) -> list[Configuration]:
        """For each of the `circuits`, all that is set on top of the calibration."""
        found = {circuit: dict(self.switches.get(circuit, {})) for circuit in self.circuits}
        for each, value in zip(space.parameters, settings, strict=True):
            if each.kind is CAPACITANCE:
                for filled, circuit in enumerate(self.compartments[each.site]):
                    left = max(0, value - filled * CAPACITANCE_OF_CIRCUIT)
                    found[circuit][each.kind.pynn_name] = min(left, CAPACITANCE_OF_CIRCUIT)
            elif each.kind is not WEIGHT:
                flags = mode_flags(each.kind.pynn_mode_prefix, each.mode) if each.mode else {}
                found[self.parameters[each.name]] |= {each.kind.pynn_name: value} | flags
        return list(found.values())

    def check(self, space: ParameterSpace) -> None:
        """Refuse a stored placement that is not this neuron's."""
        owned = [circuit for own in self.compartments for circuit in own]
        if not (
            len(self.compartments) == space.tree.size
            and all(self.compartments)
            and len(set(owned)) == len(owned)
            and set(self.parameters) == set(space.names)
            and set(self.parameters.values()) <= set(self.circuits) <= set(range(CIRCUITS))
        ):
            raise InputError("the placement does not fit the neuron")


def input_weights(space: ParameterSpace, settings: Sequence[int], untuned: int) -> list[int]:
    """For each compartment. A weight belongs to its synapses, and so to no configuration."""
    return list(space.by_kind(settings).get(WEIGHT.name, [untuned] * space.tree.size))


def mode_flags(prefix: str, mode: str) -> Configuration:
    """Always both: the calibration picks them circuit by circuit."""
    return {f"{prefix}_{flag}": mode == flag for flag in ("division", "multiplication")}


def in_order(space: ParameterSpace, first_circuit: int) -> Placement:
    """One compartment after the other, on a chip that can join any of them."""
    needed = sum(space.sizes)
    if first_circuit + needed > CIRCUITS:
        raise InputError(f"must be at most {CIRCUITS - needed} for this neuron", "first_circuit")
    ends = pairwise(accumulate(space.sizes, initial=first_circuit))
    owned = tuple(tuple(range(*each)) for each in ends)
    return Placement(owned, {each.name: owned[each.site][0] for each in space.parameters})
