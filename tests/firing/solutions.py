"""A solution that fires, which takes no search."""

import numpy as np

import dendrotune
from dendrotune.experiment.firing import wanted_values
from dendrotune.jobs.tuning.generations import predicted
from dendrotune.results import BackendInfo, Estimate, Run


def nominal_solution(experiment=None):
    """The codes whose nominal values are the model's, as a run on the ideal chip."""
    experiment = (experiment or dendrotune.load_experiment("firing")).seeded().with_fixed_scale()
    space, model = experiment.neuron.space, experiment.target.firing_model
    wanted = wanted_values(space, experiment.scale.on_chip(model.compartments()))
    pairs = zip(space.parameters, wanted / space.mode_gains / space.scales, strict=True)
    codes = space.within_ranges(
        np.array([round(float(x.kind.curve.code_for(y))) for x, y in pairs])
    )
    estimate = Estimate(tuple(codes.tolist()), ((),) * space.tree.size)
    return Run(
        experiment=experiment,
        backend=BackendInfo("ideal", simulated=True),
        status="finished",
        generations=(predicted(estimate),),
        populations=(codes[None],),
    )
