"""The scaling of a result. For a recording of EPSPs, it rests on what was found."""

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.report.responses import Responses, winner_responses
from dendrotune.results import Recording, Run, Samples, Snapshot
from dendrotune.units import Scaling, System, Units


def shown_responses(result: Snapshot, step: int = -1) -> tuple[Ints, Responses] | None:
    """The settings and the membrane's EPSPs that stand for a result, if it has any."""
    experiment = result.experiment
    match result:
        case Run():
            best, found = result.estimate_at(step), winner_responses(result, step)
            if best and found:
                return np.array(best.settings), found
        case Recording() if result.amplitudes is not None:
            read = Responses((experiment.neuron.input_site,), result.amplitudes[:, None])
            return result.settings, read.on_membrane(experiment)
        case Samples() if result.samples:
            last = result.samples[-1]
            read = Responses(last.inputs, last.amplitudes.mean(axis=0))
            return last.settings, read.on_membrane(experiment)
    return None


def scaling_of(result: Snapshot, step: int = -1) -> Scaling:
    """The scaling of a result. A run's is that of its winner at `step`."""
    experiment = result.experiment
    if (shown := shown_responses(result, step)) is None:
        return Scaling.of(experiment)
    settings, found = shown
    return Scaling.of(experiment, settings, found.own_peak(experiment.neuron.input_site))


def units_of(result: Snapshot, system: System, step: int = -1) -> Units:
    scaling = scaling_of(result, step) if system == "cell" else None
    return Units.of(result.experiment, system, scaling)
