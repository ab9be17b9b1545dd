"""The guided search for one of several neurons that fire, and share their hardware runs.

A run brings back the spikes of all copies, but only two voltages. So a copy records its voltage
in a few first steps, which show its curves. Rounds of spikes alone then correct what is left, and
cost all copies together what they would cost one.
"""

from dataclasses import replace

import numpy as np

from dendrotune import notes
from dendrotune.arrays import Ints
from dendrotune.experiment import Experiment
from dendrotune.objectives.objective import Objective
from dendrotune.protocols import Protocol, Response
from dendrotune.search.base import scattered
from dendrotune.search.firing.free_runs import FreeRun, surrogate_bias
from dendrotune.search.firing.strategy import GuidedFiring

_RECORDED, _RECORDED_IF_KNOWN, _FEWEST_ROUNDS = 4, 1, 2
_ROUND = 4
"""So many runs without a voltage are played at one setting."""
BLIND_STEPS = _FEWEST_ROUNDS * _ROUND
"""The usual number of steps without a voltage."""
_FAIR_COINCIDENCE = 0.72
_BLIND_BIN_US = 10.0


def recorded_steps(compartments: int, is_known: bool) -> int:
    """The usual number of steps with a voltage. Each compartment is seen at least once."""
    return max(
        _RECORDED_IF_KNOWN if is_known else _RECORDED, (1 if is_known else 2) * (compartments - 1)
    )


class GuidedCopy(GuidedFiring):
    """All copies have one seed, and so ask for the same stimuli in the same step."""

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._blind: list[tuple[Ints, FreeRun]] = []
        self._rounds: list[float] = []
        """The mean coincidence factor of each round without a voltage."""
        self._further = 0
        """The steps with a voltage that it has needed beyond the usual ones."""

    def _begin(self) -> None:
        super()._begin()
        is_alike = not self._knows_the_circuits and self.search.earlier_miss is None
        if is_alike and (number := self.search.copy_number):
            self._settings = scattered(self.genome, self._settings, number)

    @property
    def _wants_a_voltage(self) -> bool:
        is_known = self._knows_the_circuits or self._trusts_the_start
        return len(self._runs) < recorded_steps(self._scaled.tree.size, is_known) + self._further

    def _protocol(self, step: int) -> Protocol:
        # A touch-up may see its voltage only once, and so begins with a step that makes it fire.
        protocol = super()._protocol(step + (self.search.earlier_miss is not None))
        if self._wants_a_voltage:
            return protocol
        return replace(protocol, recorded=(), bin_us=_BLIND_BIN_US)

    def _take(self, settings: Ints, protocol: Protocol, response: Response) -> None:
        if protocol.recorded:
            super()._take(settings, protocol, response)
            return
        self._coincidences.append(self._coincidence(protocol, response))
        self._blind.append((settings, FreeRun(self._scaled, protocol, response.spikes[0])))
        if len(self._blind) % _ROUND == 0:
            self._end_a_round()

    def _end_a_round(self) -> None:
        curves, solver = self._curves, self._solver
        self._rounds.append(latest := float(np.mean(self._coincidences[-_ROUND:])))
        is_fair = latest >= _FAIR_COINCIDENCE
        if not is_fair and len(self._rounds) >= _FEWEST_ROUNDS and not self._further:
            self._further, self._blind, self._rounds = _ROUND, [], self._rounds[-1:]
            return
        runs = [
            (curves.expected(settings[None].astype(float))[0] - curves.bias, run)
            for settings, run in self._blind[-2 * _ROUND :]
        ]
        curves.bias = surrogate_bias(self._coordinates, runs)
        solver.improve(curves, 3)
        solver.polish(curves)
        self._settings = solver.whole_codes()
        if len(self._rounds) >= _FEWEST_ROUNDS and is_fair:
            self._ending = notes.Ended("settled")

    def _reason_to_end(self) -> notes.Ended | None:
        return None

    def _best_settings(self) -> Ints:
        return self._settings
