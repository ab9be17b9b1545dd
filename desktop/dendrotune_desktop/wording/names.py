"""What runs, compartments, parameters and measured quantities are called."""

from dendrotune.chip_model import KeptModel
from dendrotune.experiment import Experiment
from dendrotune.experiment.neuron import Neuron
from dendrotune.features.shape import Feature
from dendrotune.neuron.parameters import Parameter
from dendrotune.registry import STRATEGIES
from dendrotune.results import Run
from dendrotune.text import counted

LENGTH_CONSTANT = "Length constant"
"""The paper's λ."""
INPUT_EPSP = "EPSP at the input"
"""The paper's h_00."""
FEATURE_NAMES: dict[Feature, str] = {
    "peak": "Peak",
    "time_to_peak": "Time to peak",
    "rise_time": "Rise time",
    "half_width": "Half-width",
    "decay": "Decay",
}
_SHORT_KINDS = {"capacitance": "cap.", "synapse": "syn."}
_NAME_LETTERS = 20


def model_label(model: KeptModel) -> str:
    return f"Chip model of {model.chip} ({'simulated' if model.simulated else 'measured'})"


def short_label(parameter: Parameter) -> str:
    kind, _, site = parameter.label.partition(" ")
    return f"{_SHORT_KINDS.get(kind, kind)} {site}"


def numbered_name(neuron: Neuron, compartment: int) -> str:
    """A compartment's number and name, short enough for a legend or a list."""
    name = " ".join(neuron.names[compartment].split()) if neuron.names else ""
    short = name if len(name) <= _NAME_LETTERS else f"{name[: _NAME_LETTERS - 1]}…"
    return f"{compartment}: {short}" if short else str(compartment)


def compartment_text(neuron: Neuron, compartment: int, has_sizes: bool) -> str:
    """A compartment's name, and its size where the back end gives compartments one."""
    name = neuron.name_of(compartment)
    return f"{name}, {counted(neuron.space.sizes[compartment], 'circuit')}" if has_sizes else name


def has_generations(run: Run) -> bool:
    return run.experiment.search.reads("generations")


def step_name(run: Run) -> str:
    return "Generation" if has_generations(run) else "Step"


def start_time(run: Run) -> str:
    return f"{run.started.astimezone():%H:%M:%S}"


def run_name(run: Run) -> str:
    name = run.experiment.name or STRATEGIES[run.experiment.search.strategy].label
    return f"{name[:18]}, {start_time(run)}"


def step_number(run: Run, step: int) -> int:
    """The paper counts generations from 0, and other steps count as their measurements do."""
    return step if has_generations(run) else step + 1


def wanted_name(experiment: Experiment) -> str:
    """What the wanted EPSPs are called. A reduced model's are those of its cell."""
    return "cell" if experiment.target.detailed_cell else "target"
