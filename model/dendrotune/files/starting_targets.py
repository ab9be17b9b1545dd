"""A target to begin with for each source of wanted values, from the defaults or a preset."""

from dendrotune.experiment import Experiment, Target
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.experiment.reshape import plausible_model
from dendrotune.experiment.sources import Dendrite, Reference, Source, SourceTable
from dendrotune.files.experiment import preset
from dendrotune.neuron.circuit import DAC_MIDDLE


def with_source(source: type[Source], experiment: Experiment) -> Experiment:
    """The experiment with a target from another source, at values to begin with."""
    defaults = preset("berger").target if source is Dendrite else Target()
    keys = ("length_constant_um", "um_per_compartment", "shape_only", "fit")
    changes = {f"target.{key}": getattr(defaults, key) for key in keys}
    if source is Reference:
        changes["target.reference"] = (DAC_MIDDLE,)
    elif source is PassiveModel:
        changes["target.model"] = plausible_model(experiment.neuron.tree)
        changes["target.objective"] = "traces"
    elif issubclass(source, SourceTable):
        changes[f"target.{source.tag}"] = {}
    elif experiment.target.aim.needs_table:
        changes["target.objective"] = defaults.objective
    return experiment.retargeted(changes)
