"""Reads a neuron off its switches, by the rules of lola's `Morphology`.

The chip itself checks none of this for HXNeuron circuits, so a run just has the short.
"""

from typing import NamedTuple

from . import circuits


class Wired(NamedTuple):
    compartments: list[set[int]]
    """The circuits whose membranes are joined. One that only passes a line on stands alone."""
    conductances: dict[int, tuple[int, int]]
    """For the circuit of each, the places among `compartments` of the two that it couples."""


def _closed(config, switch):
    return {number for number, values in config.items() if values[f"multicompartment_{switch}"]}


def read_back(config):
    direct, resistive = _closed(config, "connect_soma"), _closed(config, "enable_conductance")
    vertical = _closed(config, "connect_vertical")
    if both := direct & resistive:
        raise ValueError(f"{min(both)} joins its line both directly and through its conductance")
    if lone := {number for number in vertical if number ^ 256 not in vertical}:
        raise ValueError(f"the vertical switch of {min(lone)} is closed on one side only")
    for number in _closed(config, "connect_right") | _closed(config, "connect_soma_right"):
        if number % 128 == 127 or number + 1 not in config:
            raise ValueError(f"a switch of {number} leads out of the neuron")

    untied = {n: values | {"multicompartment_connect_soma": False} for n, values in config.items()}
    apart, node, members = circuits.nodes(untied), circuits.nodes(config), {}
    for number in config:
        members.setdefault(apart["membrane", number], set()).add(number)
    place = {node["membrane", min(own)]: i for i, own in enumerate(members.values())}
    if len(place) < len(members):
        raise ValueError("two compartments are tied directly to one piece of line")
    if loose := [number for number in resistive if node["line", number] not in place]:
        raise ValueError(f"the conductance of {min(loose)} leads to no compartment")
    links = {n: (place[node["membrane", n]], place[node["line", n]]) for n in resistive}
    return Wired(list(members.values()), links)


def floating(config):
    """The circuits whose membranes have no leak to hold them, of which calix warns."""
    compartments = read_back(config).compartments
    return {
        x for own in compartments if not any(config[y]["leak_i_bias"] for y in own) for x in own
    }
