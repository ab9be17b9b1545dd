"""The strategies and back ends by name. They are imported only when used."""

from typing import NamedTuple


class Entry(NamedTuple):
    label: str
    factory: str
    settings: tuple[str, ...] = ()
    """The workstation's settings that only some back ends read."""
    numbered_chips: bool = False
    """The back end has many chips, and the setting `chip` picks one."""
    real_chip: bool = False
    """The back end is one BrainScaleS-2 chip, on whose circuits the neuron must be wired."""
    users_code: bool = False
    """The back end is a lab's function: no file may choose it, and its workings are unknown."""


STRATEGIES = {
    "ga": Entry("Genetic algorithm", "dendrotune.search.ga:GeneticAlgorithm"),
    "guided": Entry("Guided", "dendrotune.search.guided:Guided"),
    "cma-es": Entry("CMA-ES", "dendrotune.search.cmaes:CmaEs"),
    "random": Entry("Random", "dendrotune.search.random:RandomSearch"),
}

BACKENDS = {
    "virtual": Entry(
        "Virtual chip", "dendrotune.backends.virtual:VirtualChip", numbered_chips=True
    ),
    "ideal": Entry("Ideal cable", "dendrotune.backends.virtual:IdealChip"),
    "neuron": Entry("NEURON", "dendrotune.backends.pynn.neuron:NeuronBackend", ("launcher",)),
    "bss2": Entry(
        "BrainScaleS-2",
        "dendrotune.backends.pynn.bss2:Bss2Backend",
        ("launcher", "calibration", "first_circuit"),
        real_chip=True,
    ),
}


def backend_entry(name: str) -> Entry:
    """Any name that is not one of ours is a lab's function."""
    function = Entry(name, "dendrotune.backends.function:FunctionBackend", users_code=True)
    return BACKENDS.get(name, function)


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
