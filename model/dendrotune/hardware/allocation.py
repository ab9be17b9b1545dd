"""Finds free circuits for several neurons of one shape."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

from dendrotune.errors import InputError
from dendrotune.hardware.floorplan import CIRCUITS_PER_QUADRANT, CIRCUITS_PER_ROW
from dendrotune.hardware.placement import Placement, odd_lead
from dendrotune.neuron.circuit import CIRCUITS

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
    """The places side by side, whether their circuits are sound or not.

    The fast ADC reads an even and an odd column at once, so spare circuits even those out.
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
    return odd_lead(circuits[at] for at in placement.recorded)
