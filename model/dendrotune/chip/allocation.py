"""Finds free circuits for several neurons of one shape."""

from collections.abc import Callable, Collection, Iterator

from dendrotune.chip.placement import Placement
from dendrotune.chip.wiring import CIRCUITS_PER_QUADRANT
from dendrotune.errors import InputError
from dendrotune.neuron.circuit import CIRCUITS

Layout = Callable[[int], Placement]
"""From a first circuit to a neuron's placement."""


def free_places(layout: Layout, first_circuit: int, bad: Collection[int]) -> list[Placement]:
    """A bad circuit costs its place and moves no other, so that a survey's places stay valid."""
    return [each for each in _places(layout, first_circuit) if set(bad).isdisjoint(each.circuits)]


def allocate(
    layout: Layout, count: int, first_circuit: int, bad: Collection[int]
) -> list[Placement]:
    if len(free := free_places(layout, first_circuit, bad)) < count:
        where = f" from circuit {first_circuit} on" * bool(first_circuit)
        spoilt = len(free_places(layout, first_circuit, ())) - len(free)
        raise InputError(
            f"the chip has room for {len(free)} of these neurons{where}, not {count}"
            + f"; {spoilt} more would lie on bad circuits" * bool(spoilt)
        )
    return free[:count]


def _places(layout: Layout, first_circuit: int) -> Iterator[Placement]:
    """The fast ADC reads an even and an odd column at once, so spare circuits even those out."""
    width, odd_lead = len(layout(0).circuits), 0
    for end in range(CIRCUITS_PER_QUADRANT, CIRCUITS + 1, CIRCUITS_PER_QUADRANT):
        start = max(first_circuit, end - CIRCUITS_PER_QUADRANT)
        while start + width <= end:
            options = [layout(start + gap) for gap in range(1 + bool((end - start) % width))]
            leads = [odd_lead + _odd_lead(each) for each in options]
            odd_lead = min(leads, key=abs)
            gap = leads.index(odd_lead)
            yield options[gap]
            start += gap + width


def _odd_lead(placement: Placement) -> int:
    circuits = placement.circuits
    return sum(2 * (circuits[at] % 2) - 1 for at in placement.recorded)
