"""Which circuits a neuron occupies, and where there is room for more neurons."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, islice, pairwise

from dendrotune.errors import InputError
from dendrotune.hardware import firing
from dendrotune.hardware.floorplan import CIRCUITS_PER_QUADRANT, CIRCUITS_PER_ROW
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import CIRCUITS, USUAL_SIZE
from dendrotune.neuron.kinds import CAPACITANCE, REST, WEIGHT
from dendrotune.neuron.parameters import ParameterSpace

Configuration = firing.Configuration
CAPACITANCE_OF_CIRCUIT = 63
_SCATTER = 5
"""Analog memory cells that hold one code disturb each other, so calix scatters them this far."""


@dataclass(frozen=True)
class Placement:
    """The circuits of one neuron, and what each of them holds."""

    compartments: tuple[tuple[int, ...], ...]
    """For each compartment, its circuits. The first is stimulated, and every second has a leak."""
    parameters: Mapping[str, int]
    """For each parameter's name, the circuit that holds it."""
    switches: Mapping[int, Configuration] = field(default_factory=dict)
    """For each circuit, all that does not change during a search. A virtual chip has none."""

    @property
    def circuits(self) -> list[int]:
        return sorted({*self.switches, *(each for own in self.compartments for each in own)})

    @property
    def active(self) -> list[int]:
        """For each compartment, the circuit that is stimulated."""
        return [own[0] for own in self.compartments]

    @property
    def positions(self) -> list[int]:
        """Where each compartment's active circuit stands among the `circuits`."""
        return list(map(self.circuits.index, self.active))

    @property
    def recorded(self) -> list[int]:
        """Where the circuit at which the chip reads each compartment stands among the `circuits`.

        A compartment's circuits share one voltage. Their columns are even and odd by turns, so
        that two compartments can be read at once. Each is read in the row of its active circuit.
        If it has just one column there, another compartment makes up for it.
        """
        first, choices = self.active[0], self._readable
        chosen = [own[(own[0] - first - i) % len(own)] for i, own in enumerate(choices)]
        return list(map(self.circuits.index, _balanced(chosen, choices)))

    @property
    def _readable(self) -> list[tuple[int, ...]]:
        return [own[:2] if own[0] + 1 in own[:2] else own[:1] for own in self.compartments]

    def readable(self, space: ParameterSpace) -> list[list[int]]:
        """For each compartment, the circuits at which it can be read. Its usual one is first."""
        usual = (self.read_at(space, [site])[0] for site in range(len(self.compartments)))
        return [[x, *set(own) - {x}] for x, own in zip(usual, self._readable, strict=True)]

    def read_at(self, space: ParameterSpace, sites: Sequence[int]) -> list[int]:
        """The circuits at which these compartments are read together in the fewest runs.

        Each circuit has its own read-out, so the first keeps its usual one. In a neuron that fires,
        those are such that the first compartment that fires can be read with any other.
        """
        choices, usual = self._readable, [self.circuits[at] for at in self.recorded]
        if firing_sites := space.parts.get("threshold"):
            # Copies of a point neuron take turns, so that two of them can be read at once.
            lone = self.active[0] // len(self.compartments[0])
            side = (usual[firing_sites[0]] if len(choices) > 1 else lone) % 2
            usual = [
                max(own, key=lambda x: (x % 2 == side) == (site == firing_sites[0]))
                for site, own in enumerate(choices)
            ]
        return _balanced([usual[x] for x in sites[::-1]], [choices[x] for x in sites[::-1]])[::-1]

    def configuration(
        self, space: ParameterSpace, settings: Sequence[int], clocks: firing.Clocks | None = None
    ) -> list[Configuration]:
        """For each of the `circuits`, all that is set on top of the calibration.

        A neuron that fires counts on the chip's `clocks`, by default those chosen for it alone.
        """
        found = {circuit: dict(self.switches.get(circuit, {})) for circuit in self.circuits}
        for each, value in zip(space.parameters, settings, strict=True):
            own = self.compartments[each.site]
            if each.kind is CAPACITANCE:
                for filled, circuit in enumerate(own):
                    left = max(0, round(value * each.scale) - filled * CAPACITANCE_OF_CIRCUIT)
                    found[circuit][each.kind.pynn_name] = min(left, CAPACITANCE_OF_CIRCUIT)
            elif each.kind.quantity not in ("weight", "factor", "time"):
                flags = mode_flags(each.kind.pynn_mode_prefix, each.mode) if each.mode else {}
                is_of_leaks = each.kind.quantity == "leak" or each.kind is REST
                holders = self.parameters[each.name], *own[::USUAL_SIZE][1:] * is_of_leaks
                for circuit, code in zip(
                    holders, _scattered(abs(value), len(holders)), strict=True
                ):
                    found[circuit] |= {each.kind.pynn_name: code} | flags
        if space.parts:
            clocks = clocks or firing.choose_clocks([(space, settings)])
            actives = firing.active_circuits(space, settings, clocks)
            for own, active in zip(self.compartments, actives, strict=True):
                for circuit in own:
                    found[circuit] |= firing.passive_circuit(clocks)
                found[own[0]] |= active
        return list(found.values())

    def check(self, space: ParameterSpace) -> None:
        """Refuse a stored placement that is not this neuron's."""
        owned = [circuit for own in self.compartments for circuit in own]
        if not (
            tuple(map(len, self.compartments)) == space.sizes
            and len(set(owned)) == len(owned)
            and set(self.parameters) == set(space.names)
            and set(self.parameters.values()) <= set(self.circuits) <= set(range(CIRCUITS))
        ):
            raise InputError("the placement does not fit the neuron")


def _scattered(code: int, count: int) -> list[int]:
    """Spreads a code over several circuits, with the same sum and as few equal codes as possible.

    Low codes are spread less, because a DAC's curve bends most there.
    """
    width = 2 * min(_SCATTER, code // 4, DAC_MAX - code) + 1
    rounds = [width] * (count // width) + [count % width]
    return [code + x for n in rounds for x in range(-(n // 2), n // 2 + 1) if x or n % 2]


def _balanced(chosen: list[int], choices: list[tuple[int, ...]]) -> list[int]:
    """Moves circuits to their other choice, in turn, until even and odd columns are as many."""
    chosen = list(chosen)
    for i, own in enumerate(choices):
        if abs(lead := odd_column_excess(chosen)) > 1 and chosen[i] % 2 == (lead > 0):
            chosen[i] = own[own.index(chosen[i]) - 1]
    return chosen


def odd_column_excess(circuits: Iterable[int]) -> int:
    """How many more lie in odd columns than in even ones."""
    return sum(2 * (each % 2) - 1 for each in circuits)


def spans(circuits: Iterable[int]) -> list[tuple[int, int]]:
    """The first and the last of these circuits in each row."""
    rows = (list(own) for _, own in groupby(sorted(circuits), lambda x: 2 * x // CIRCUITS))
    return [(own[0], own[-1]) for own in rows]


def spans_in_words(circuits: Iterable[int], dash: str = "–") -> str:
    return " and ".join(f"{first}{dash}{last}" for first, last in spans(circuits))


def input_weights(space: ParameterSpace, settings: Sequence[int], untuned: int) -> list[int]:
    """Each compartment's weight, which belongs to its synapses and so to no configuration."""
    return list(space.by_kind(settings).get(WEIGHT.name, [untuned] * space.tree.size))


def mode_flags(prefix: str, mode: str) -> Configuration:
    """Both flags of a DAC's mode, since the calibration picks them circuit by circuit."""
    return {f"{prefix}_{flag}": mode == flag for flag in ("division", "multiplication")}


def in_order(space: ParameterSpace, first_circuit: int) -> Placement:
    """Places one compartment after the other, on a chip that can join any of them."""
    needed = sum(space.sizes)
    if first_circuit + needed > CIRCUITS:
        raise InputError(f"must be at most {CIRCUITS - needed} for this neuron", "first_circuit")
    ends = pairwise(accumulate(space.sizes, initial=first_circuit))
    owned = tuple(tuple(range(*each)) for each in ends)
    return Placement(owned, {each.name: owned[each.site][0] for each in space.parameters})


Layout = Callable[[int], Placement]
"""From a first circuit to a neuron's placement."""


def free_places(
    layout: Layout, first_circuit: int, bad: Collection[int], most: int | None = None
) -> list[Placement]:
    """Every place for this neuron from a first circuit on that has no bad circuit.

    A bad circuit costs its place and moves no other, so that a survey's places stay valid.
    """
    sound = (x for x in _places(layout, first_circuit) if set(bad).isdisjoint(x.circuits))
    return list(islice(sound, most))


def allocate(
    layout: Layout, count: int, first_circuit: int, bad: Collection[int]
) -> list[Placement]:
    """The first `count` free places, or an InputError that says how many there are."""
    free = free_places(layout, first_circuit, bad, count)
    if len(free) == count:
        return free
    where = f" from circuit {first_circuit} on" if first_circuit else ""
    message = f"the chip has room for {len(free)} of these neurons{where}, not {count}"
    if spoilt := len(free_places(layout, first_circuit, ())) - len(free):
        message += f"; {spoilt} more would lie on bad circuits"
    raise InputError(message)


def _places(layout: Layout, first_circuit: int) -> Iterator[Placement]:
    """All places side by side, including those with bad circuits.

    The fast ADC reads an even and an odd column at once, so spare circuits balance the two.
    """
    lead = 0
    width, stretches = _room(layout(0), first_circuit)
    for start, end in stretches:
        while start + width <= end:
            has_spare = (end - start) % width > 0
            options = [layout(start + gap) for gap in ((0, 1) if has_spare else (0,))]
            leads = [lead + _odd_lead(each) for each in options]
            lead = min(leads, key=abs)
            gap = leads.index(lead)
            yield options[gap]
            start += gap + width


def _room(placement: Placement, first_circuit: int) -> tuple[int, list[tuple[int, int]]]:
    """The width of a neuron that begins at 0, and the stretches within which its copies lie."""
    circuits, last = placement.circuits, CIRCUITS
    width = len(circuits)
    if placement.switches and circuits[-1] >= CIRCUITS_PER_ROW:
        width, last = 1 + max(each % CIRCUITS_PER_ROW for each in circuits), CIRCUITS_PER_ROW
    # Only a virtual chip has neurons that are wider than a quadrant.
    step = CIRCUITS_PER_QUADRANT if width <= CIRCUITS_PER_QUADRANT else CIRCUITS
    return width, [(max(first_circuit % last, x), x + step) for x in range(0, last, step)]


def _odd_lead(placement: Placement) -> int:
    circuits = placement.circuits
    return odd_column_excess(circuits[at] for at in placement.recorded)
