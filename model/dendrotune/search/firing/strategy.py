"""Learns a neuron's curves from its voltage and spikes, and solves them for the model."""

from dataclasses import replace

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.experiment import Experiment, Search
from dendrotune.experiment.firing import LONGEST_RUN_US, rheobase_pa
from dendrotune.neuron import kinds
from dendrotune.neuron.genome import Genome
from dendrotune.objectives.firing import BARRAGE, smooth_features
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.stimuli import LEAD_IN_US, ScaledModel
from dendrotune.observe.term import Term
from dendrotune.protocols import CurrentStep, Protocol
from dendrotune.results import Estimate
from dendrotune.search.base import Evaluations, Strategy
from dendrotune.search.firing.curves import Curves
from dendrotune.search.firing.solve import Solver
from dendrotune.search.firing.surrogate import Comparison, Coordinates
from dendrotune.threads import one_blas_thread

MOST_RUNS = 20
_FEWEST_RUNS = 8
_BARRAGE_US = 4000.0
_CAUTION = 120
_GUIDED = 3
"""Keeps its barrages apart from all others."""
_SIZES = (1.0, 1.0, 2.5, 0.5)
"""Of the inputs, by turns, which shows whether the weights are linear."""
_OBSERVER_GAIN = 0.25


class GuidedFiring(Strategy):
    """Each step is one hardware run, with a new step of current and a new barrage."""

    validates_as_needed = True

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._scaled, self._size = ScaledModel.of(experiment), objective.size
        self._coordinates = Coordinates(self.genome.space)
        self._solver = Solver(self._scaled, self._coordinates, experiment.steps_pa)
        self._curves = Curves(self._coordinates, self._solver.codes.copy())
        if len(self.start):
            self._solver.codes = self.genome.settings(self.start[0]).astype(float)
        else:
            self._solver.improve(self._curves, 3)
        self._settings = self._solver.whole_codes()
        if not len(self.start):
            # A first run that hardly fires cannot fire without pause, and shows the passive parts.
            for kind in (kinds.THRESHOLD, kinds.ONSET):
                self._settings[self.genome.space.blocks.get(kind.name, slice(0))] += _CAUTION
        self._steps = 0

    def _searched_genome(self) -> Genome:
        return self.experiment.neuron.genome()

    @staticmethod
    def planned(search: Search) -> int:
        return _FEWEST_RUNS + 2

    @classmethod
    def most(cls, search: Search) -> int:
        return MOST_RUNS

    def ask(self) -> Ints | None:
        if self._steps >= (self.search.budget or 10):
            return None
        neuron = self.experiment.neuron
        names = tuple(map(neuron.name_of, range(neuron.compartments)))
        terms: list[Term] = [*smooth_features(self._scaled, self._protocol(self._steps), names)]
        for term in terms:
            # So its fitness is in the same per cent as that of any other search.
            term.scale = term.scale * np.sqrt(len(terms)) / self._size
        self.objective = Objective(self.experiment, terms=terms)
        return self.genome.genes(self._settings[None])

    def _protocol(self, step: int) -> Protocol:
        scaled, site = self._scaled, self._scaled.input_site
        stop = LEAD_IN_US + scaled.step_us
        duration = min(float(np.ceil(stop + _BARRAGE_US)), LONGEST_RUN_US)
        rheobase = rheobase_pa(scaled.model, scaled.tree, site)
        wanted = sorted(x for x in self.experiment.steps_pa if x > 0) or [rheobase]
        turns = [
            wanted[-1],
            -0.4 * rheobase,
            min(wanted[0], 0.7 * rheobase),
            wanted[len(wanted) // 2],
        ]
        steps = [CurrentStep(site, LEAD_IN_US, stop, turns[step % 4] / scaled.scale.pa_per_code)]
        others = [each for each in range(scaled.tree.size) if each != site]
        for k, other in enumerate(others):
            share = (0.5, -0.5, 0.25, -0.25)[(step // max(1, len(others)) + k) % 4]
            code = share * rheobase_pa(scaled.model, scaled.tree, other) / scaled.scale.pa_per_code
            start = stop + (duration - stop) * (k + 0.5) / (len(others) + 1)
            steps.append(CurrentStep(other, round(start), round(start) + 300, code))
        seed, size = (self.search.seed or 0, _GUIDED, step), _SIZES[(step + step // 4) % 4]
        trains = scaled.barrage(seed, duration, stop + LEAD_IN_US, size)
        first = scaled.firing_sites[0]
        rest = [each for each in range(scaled.tree.size) if each != first]
        recorded = (first, rest[step % len(rest)]) if rest else (first,)
        return Protocol(duration, recorded, trains, tuple(steps), name=BARRAGE)

    def update(self, step: Evaluations) -> Estimate | None:
        (protocol,), settings = self.objective.protocols, self.genome.settings(step.genes[0])
        self._steps += 1
        if not step.failed[0]:
            curves, response = self._curves, step.observed.responses[0][protocol.name]
            usual = self._coordinates.compartments(curves.expected(settings[None].astype(float)))[0]
            comparison = Comparison(self._coordinates, protocol, response, usual, _OBSERVER_GAIN)
            with one_blas_thread():
                curves.evidence.append(curves.evidence_of(settings, protocol, comparison))
                curves.update(self._solver.codes)
                self._solver.improve(curves, 6 if self._steps < 4 else 2)
                if self._steps in (6, 10):
                    self._solver.polish(curves)
                self._settings = self._solver.whole_codes()
        if not self._curves.evidence:
            return None
        estimate = Estimate(tuple(self._settings.tolist()), ((),) * self._scaled.tree.size)
        return replace(estimate)
