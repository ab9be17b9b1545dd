"""The researcher's words for what files and commands call by a key."""

from dendrotune.experiment import Experiment
from dendrotune.registry import STRATEGIES

_MODES = {
    "division": "Low (division)",
    "normal": "Normal",
    "multiplication": "High (multiplied)",
    "auto": "Automatic",
}
_NAMES = {
    "strategy": {name: entry.label for name, entry in STRATEGIES.items()},
    "objective": {
        "length": "Length constant",
        "length-amplitude": "Length constant and EPSP at the input",
        "amplitudes": "Peaks of all EPSPs",
        "traces": "Whole traces",
    },
    "fit": {"offset": "With an offset", "amplitude": "Falling amplitude"},
    "genes": {"shared": "Same everywhere", "individual": "Each on its own"},
    "leak_mode": _MODES,
    "coupling_mode": _MODES,
    "crossover": {"one-point": "At one point", "two-point": "At two points"},
    "mutation": {"uniform": "Drawn anew"},
    "scheme": {"elitist": "Keep the elites", "mu-plus-lambda": "Parents compete"},
    "tune": {"synapse": "Synaptic decay", "weight": "Synaptic weight"},
    "role": {"sd": "Standard deviation", "half-width": "Half-width", "log-ratio": "Log of a ratio"},
}


def choice_name(field: str, choice: str) -> str:
    """What the forms call a choice. `field` may be a whole key, such as "search.strategy"."""
    named = _NAMES.get(field.rpartition(".")[2], {})
    return named.get(choice) or choice.replace("-", " ").capitalize()


def field_title(key: str) -> str:
    """What the forms call a key of the experiment, such as "search.gene_probability"."""
    section, _, name = key.rpartition(".")
    holder = Experiment.model_fields.get(section)
    field = getattr(holder.annotation if holder else Experiment, "model_fields", {}).get(name)
    return (field and field.title) or name.replace("_", " ").capitalize()
