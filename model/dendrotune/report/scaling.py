"""The scaling of a result, which for a model rests on what was found."""

from dendrotune.report.responses import winner_responses
from dendrotune.results import Recording, Run, Samples, Snapshot
from dendrotune.units import Scaling, System, Units


def scaling_of(result: Snapshot, step: int = -1, site: int | None = None) -> Scaling:
    """The scaling of a result. A run's is that of its winner at `step`, for the input at `site`."""
    experiment = result.experiment
    site = experiment.neuron.input_site if site is None else site
    match result:
        case Run():
            best, found = result.estimate_at(step), winner_responses(result, step)
            if best and found:
                return Scaling.of(experiment, best.settings, found.own_peak(site), site)
        case Recording() if result.amplitudes is not None:
            return Scaling.of(experiment, result.settings, float(result.amplitudes[site]))
        case Samples() if result.samples and site in (last := result.samples[-1]).inputs:
            height = float(last.amplitudes[:, site, last.inputs.index(site)].mean())
            return Scaling.of(experiment, last.settings, height)
    return Scaling.of(experiment)


def units_of(result: Snapshot, system: System, step: int = -1, site: int | None = None) -> Units:
    scaling = scaling_of(result, step, site) if system == "cell" else None
    return Units.of(result.experiment, system, scaling)
