"""The strategies, back ends and objectives by name. They are imported only when used."""

from typing import NamedTuple

from dendrotune.text import install_command


class Entry(NamedTuple):
    """A strategy or a back end: its label, and its class as "module:name"."""

    label: str
    factory: str
    settings: tuple[str, ...] = ()
    """The workstation's settings that only some back ends read."""
    answers_from_a_model: bool = False
    """The strategy needs no measurement where a chip model knows the circuits."""
    numbered_chips: bool = False
    """The back end has many chips, of which `chip` picks one, and `day` lets it drift."""
    real_chip: bool = False
    """The back end is one BrainScaleS-2 chip, on whose circuits the neuron must be wired."""
    users_code: bool = False
    """The back end is a lab's function: no file may choose it, and its workings are unknown."""
    modules: tuple[str, ...] = ()
    """What the back end imports, which `installation` says how to get."""
    installation: str = ""


STRATEGIES = {
    "ga": Entry("Genetic algorithm", "dendrotune.search.ga:GeneticAlgorithm"),
    "guided": Entry("Guided search", "dendrotune.search.guided:Guided", answers_from_a_model=True),
    "cma-es": Entry("CMA-ES", "dendrotune.search.cmaes:CmaEs"),
    "random": Entry("Random search", "dendrotune.search.random:RandomSearch"),
    "nsga-ii": Entry("NSGA-II", "dendrotune.search.nsga2:Nsga2"),
}

BACKENDS = {
    "virtual": Entry(
        "Virtual chip",
        "dendrotune.backends.virtual:VirtualChip",
        ("first_circuit",),
        numbered_chips=True,
    ),
    "ideal": Entry("Ideal cable", "dendrotune.backends.virtual:IdealChip"),
    "neuron": Entry(
        "NEURON",
        "dendrotune.backends.pynn.neuron:NeuronBackend",
        ("launcher",),
        modules=("neuron",),
        installation="NEURON needs Linux or macOS, a C++ compiler and make. Install it with: "
        + install_command("neuron"),
    ),
    "bss2": Entry(
        "BrainScaleS-2",
        "dendrotune.backends.pynn.bss2:Bss2Backend",
        ("launcher", "calibration", "first_circuit"),
        real_chip=True,
        modules=("pynn_brainscales",),
        installation="pynn_brainscales comes with the BrainScaleS-2 container and the EBRAINS "
        "kernels. Set a launcher that starts such a Python; docs/guide/hardware.md shows how.",
    ),
}


def backend_entry(name: str) -> Entry:
    """The entry of a back end. Any name that is not one of ours is a lab's function."""
    function = Entry(name, "dendrotune.backends.function:FunctionBackend", users_code=True)
    return BACKENDS.get(name, function)


class ObjectiveEntry(NamedTuple):
    """An objective: where its terms come from, and what it needs."""

    terms: str
    """Names a function from a `Goal` to its terms."""
    fits_length: bool = False
    """Whether it fits λ, which takes only the input site. Others take all the target's inputs."""
    needs_height: bool = False
    """Whether it means nothing for amplitudes that are compared by their shape."""
    needs_table: bool = False
    """Whether it needs every amplitude, so that typed numbers give way to a measured reference."""
    features: tuple[str, ...] = ("peak",)
    """What a back end must read by itself. It is empty where the terms read protocols."""

    fires: bool = False
    """Whether it needs the chip's thresholds, and a model that has some."""

    @property
    def reads_epsps(self) -> bool:
        return "peak" in self.features or "trace" in self.features


_PAPER = "dendrotune.objectives.paper_terms"
_FIRING = "dendrotune.objectives.firing"
OBJECTIVES = {
    "length": ObjectiveEntry(f"{_PAPER}:length", fits_length=True),
    "length-amplitude": ObjectiveEntry(
        f"{_PAPER}:length_amplitude", fits_length=True, needs_height=True
    ),
    "amplitudes": ObjectiveEntry(f"{_PAPER}:amplitudes", needs_table=True),
    "traces": ObjectiveEntry(
        "dendrotune.objectives.trace_terms:traces", needs_table=True, features=("peak", "trace")
    ),
    "firing": ObjectiveEntry(f"{_FIRING}:for_the_search", features=(), fires=True),
}

DENDRITES = {"coincidence": "Coincidence detection", "bac": "BAC firing", "direction": "Direction"}
"""The presets with a plateau. Loading one simulates its model, and so loads Numba."""
PRESETS = {
    "length": "Length constant",
    "length-amplitude": "Length and amplitude",
    "amplitudes": "All amplitudes",
    "traces": "A passive model",
    "firing": "A neuron that fires",
    **DENDRITES,
    "cell": "A small cell",
    "berger": "Layer 5 apical dendrite",
}
EXAMPLES = (
    *("naud-tonic", "naud-adapting", "naud-initial-burst", "naud-regular-bursting"),
    *("naud-delayed-accelerating", "naud-delayed-bursting", "naud-transient", "naud-irregular"),
)
"""The firing patterns of Naud et al. (2008). They load as presets do, but are not listed."""
SHIPPED = (*PRESETS, *EXAMPLES)

VALUE_KINDS = ("amplitude", "ratio", "log-ratio")
"""What a table against distance may hold."""
TRACE_ROLES = ("voltage", "site", "sweep")
"""What a column beside one of times may hold."""
COLUMN_ROLES = (
    *("distance", *VALUE_KINDS, "numerator", "denominator"),
    *("time", *TRACE_ROLES, "time-to-peak", "rise-time", "half-width", "decay"),
    *("current", "count", "rate"),
    *("compartment", "input", "sd", "group", "ignore"),
)
"""The parts that a user can give a table's column."""
