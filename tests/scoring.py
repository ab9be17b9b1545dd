"""An objective's residuals and fitness for (measurement, compartment, input) peaks."""

from dendrotune.objectives.objective import fitness_of
from dendrotune.observe.observation import Observation


def residuals(objective, peaks):
    return objective.compare(Observation.of_peaks(objective.inputs, peaks))


def fitness(objective, peaks):
    return fitness_of(residuals(objective, peaks))
