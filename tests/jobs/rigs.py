"""Small experiments, and back ends that misbehave, for the tests of jobs and files."""

import numpy as np

from dendrotune import BackendChoice, Experiment
from dendrotune.backends.virtual import VirtualChip

VIRTUAL = BackendChoice()


def small(strategy="ga", **search):
    """Goes through every phase: it measures its target, searches and validates."""
    budget = {"ga": None, "guided": 5}.get(strategy, 40)
    sizes = {"population": 6, "elites": 1, "generations": 4, "validations": 3, "budget": budget}
    return Experiment.parse(
        {
            "neuron": {"compartments": 3, "genes": "individual"},
            "target": {"objective": "amplitudes", "reference": [300, 700], "repeats": 4},
            "search": {"strategy": strategy, "seed": 1, **sizes, **search},
        }
    )


def outcome(run):
    """All of a run that its seed should fix."""
    populations = [population.tolist() for population in run.populations]
    return run.status, run.experiment, run.generations, populations, run.validation


class Rig(VirtualChip):
    """Takes one setting at a time, like the real chip. `fault` may spoil a reading or raise."""

    def __init__(self, experiment, fault=lambda count, settings: None):
        super().__init__(experiment, VIRTUAL)
        self.fault, self.measured, self.closed = fault, [], False

    def seconds(self, inputs):
        return 1.0

    def close(self):
        self.closed = True

    def measure(self, request):
        amplitudes = super().measure(request)
        for heights, settings in zip(amplitudes, request.settings, strict=True):
            self.measured.append(settings.tolist())
            if (reading := self.fault(len(self.measured), settings)) is not None:
                heights[-1, 0] = reading
        return amplitudes


def dead_after(measurements):
    def fault(count, settings):
        if count > measurements:
            raise TimeoutError("the link is down")

    return fault


def stop_after(job, measurements):
    """The job's last snapshot, when Stop is pressed once it has taken that many."""
    for state in job.snapshots():
        if state.progress.done >= measurements:
            job.control.stop()
    return state


def one_in_twenty(reading=np.nan):
    return lambda count, settings: None if count % 20 else reading
