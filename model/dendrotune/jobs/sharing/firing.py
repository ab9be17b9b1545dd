"""Tunes copies of a neuron that fires. All get the same inputs, and return their spikes at once."""

from collections.abc import Iterator
from dataclasses import replace

from dendrotune.hardware.cost import SETTLING_SECONDS
from dendrotune.jobs.measuring.firing import USUAL_MOST_RUNS, usual_runs
from dendrotune.jobs.sharing.chip import Workload
from dendrotune.jobs.sharing.replicate import Ceilings, ReplicateJob
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.search.firing.copies import BLIND_STEPS, GuidedCopy, recorded_steps
from dendrotune.search.firing.strategy import MOST_RUNS

_SPARE_RECORDED_STEPS = 2
"""For each copy on average. Few need them, so those may take many more."""


class FiringReplicateJob(ReplicateJob):
    """Its cost lies in the voltages, since the runs without one serve any number of copies."""

    def _plan(self) -> None:
        search, neuron = self.experiment.search, self.experiment.neuron
        self._uses_cadc = False
        usual = recorded_steps(neuron.compartments, is_known=bool(self._touches_up))
        steps = usual + BLIND_STEPS if search.budget is None else search.budget
        self._recorded_steps = min(usual, steps)
        most = search.validations
        if most is None:
            most = USUAL_MOST_RUNS * (search.budget != 0)
        checks = usual_runs(self.experiment) * bool(self._touches_up)
        # Among many copies, one is nearly always in doubt at the first look.
        self._workload = Workload(steps, min(most, 2 * usual_runs(self.experiment)), 0, checks)
        most_steps = MOST_RUNS if search.budget is None else search.budget
        recorded = min(
            recorded_steps(neuron.compartments, False) + _SPARE_RECORDED_STEPS, most_steps
        )
        checking = max(checks, search.validations or 0) * bool(checks)
        searching = checking + most_steps + recorded * self._recorded_step[0]
        # Copies may doubt different steps of current, and those runs are not shared.
        whole = searching + 2 * most
        self._ceilings = Ceilings(checking, searching, whole, whole)

    @property
    def _recorded_step(self) -> tuple[int, float]:
        """The hardware runs and seconds in which every copy has its voltages recorded once."""
        (usual,) = GuidedCopy.usual_protocols(self.experiment)
        sites = tuple(range(self.experiment.neuron.compartments))[:2]
        request = self._playing(replace(usual, recorded=sites))
        return self.chip.fast_cost(request, range(len(self.backends)), 1)

    @property
    def _expected(self) -> tuple[int, float]:
        work, recorded, (count, seconds) = self._workload, self._recorded_steps, self._recorded_step
        calls = work.checks + work.steps + work.validations
        blind, blind_seconds = self.chip.fast_cost(self._usual_request, [0], calls - recorded)
        return (
            recorded * count + blind,
            recorded * seconds + blind_seconds + calls * SETTLING_SECONDS,
        )

    def _jobs(self) -> list[SearchJob]:
        return [*map(self._job_of, range(len(self.backends)))]

    def _own_search(self, number: int) -> dict[str, object]:
        return {"search.seed": self.experiment.search.seed, "search.copy_number": number}

    def _own_start(self, number: int, is_known: bool) -> dict[str, object]:
        return {}

    def _validate_undecided(self) -> Iterator[str]:
        """Each copy's own validation has gone on for as long as it was in doubt."""
        yield from ()
