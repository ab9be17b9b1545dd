"""The experiment: one frozen, validated object that holds all that changes a result."""

from dendrotune.experiment.neuron import Neuron, Protocol
from dendrotune.experiment.search import Search
from dendrotune.experiment.sources import RepeatFit
from dendrotune.experiment.target import Target
from dendrotune.experiment.whole import Experiment

__all__ = ["Experiment", "Neuron", "Protocol", "RepeatFit", "Search", "Target"]
