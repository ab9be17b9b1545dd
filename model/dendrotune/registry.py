"""The strategies and back ends by name. They are imported only when used."""

from typing import NamedTuple


class Entry(NamedTuple):
    label: str
    factory: str
    settings: tuple[str, ...] = ()
    """The workstation's settings that only some back ends read."""


STRATEGIES = {
    "ga": Entry("Genetic algorithm", "dendrotune.search.ga:GeneticAlgorithm"),
    "guided": Entry("Guided", "dendrotune.search.guided:Guided"),
    "cma-es": Entry("CMA-ES", "dendrotune.search.cmaes:CmaEs"),
    "random": Entry("Random", "dendrotune.search.random:RandomSearch"),
}

BACKENDS = {
    "virtual": Entry("Virtual chip", "dendrotune.backends.virtual:VirtualChip"),
    "ideal": Entry("Ideal cable", "dendrotune.backends.virtual:IdealChip"),
    "neuron": Entry("NEURON", "dendrotune.backends.pynn.neuron:NeuronBackend", ("launcher",)),
    "bss2": Entry(
        "BrainScaleS-2",
        "dendrotune.backends.pynn.bss2:Bss2Backend",
        ("launcher", "calibration", "first_circuit"),
    ),
}

PRESETS = {
    "length": "Length constant (2 genes)",
    "length-amplitude": "Length and amplitude (2 genes)",
    "amplitudes": "All amplitudes (9 genes)",
    "berger": "Berger et al. 2001, apical dendrite",
}

VALUE_KINDS = ("amplitude", "ratio", "log-ratio")
"""What a table against distance may hold."""
COLUMN_ROLES = (
    *("distance", *VALUE_KINDS, "numerator", "denominator"),
    *("compartment", "input", "sd", "group", "ignore"),
)
"""The parts that a user can give a table's column."""
