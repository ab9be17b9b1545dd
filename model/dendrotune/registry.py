"""The strategies and back ends by name. They are imported only when used."""

from typing import NamedTuple


class Entry(NamedTuple):
    label: str
    factory: str


STRATEGIES = {
    "ga": Entry("Genetic algorithm", "dendrotune.search.ga:GeneticAlgorithm"),
}

BACKENDS = {
    "virtual": Entry("Virtual chip", "dendrotune.backends.virtual:VirtualChip"),
    "ideal": Entry("Ideal cable", "dendrotune.backends.virtual:IdealChip"),
}

PRESETS = {
    "length": "Length constant (2 genes)",
    "length-amplitude": "Length and amplitude (2 genes)",
    "amplitudes": "All amplitudes (9 genes)",
}

VALUE_KINDS = ("amplitude", "ratio", "log-ratio")
"""What a table against distance may hold."""
