"""Learns a neuron's curves from its voltage and spikes, and solves them for the model."""

import numpy as np

from dendrotune import notes
from dendrotune.arrays import Ints
from dendrotune.chip_model import ModelUpdate, PriorKnowledge
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.experiment.firing import LONGEST_RUN_US, rheobase_pa
from dendrotune.features.spikes import coincidence_factor
from dendrotune.inference.gaussian import Gaussian
from dendrotune.neuron import kinds
from dendrotune.neuron.genome import Genome
from dendrotune.objectives.firing import BARRAGE, smooth_features
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.stimuli import LEAD_IN_US, ScaledModel
from dendrotune.observe.term import Term
from dendrotune.protocols import CurrentStep, Protocol, Response
from dendrotune.results import Estimate
from dendrotune.search.base import Evaluations, Strategy
from dendrotune.search.firing.curves import Curves, Evidence
from dendrotune.search.firing.free_runs import FreeRun, surrogate_bias
from dendrotune.search.firing.solve import Solver
from dendrotune.search.firing.surrogate import Comparison, Coordinates, rails
from dendrotune.threads import one_blas_thread
from dendrotune.validation.spike_trains import COINCIDENCE_MS

MOST_RUNS = 20
_ROUND = 4
"""So many runs play each size of input once. After each round, the codes are polished."""
_BARRAGE_US = 5000.0
_CAUTION = 120
"""In codes. A first run that hardly fires cannot fire without pause, and shows the cable well."""
_GUIDED = 3
"""Keeps its barrages apart from all others."""
_SIZES = (1.0, 1.0, 2.5, 0.5)
"""Of the inputs, by turns, which shows whether the weights are linear."""
_OBSERVER_GAIN, _KNEE = 0.25, 0.9
_GOOD_COINCIDENCE, _FAIR_COINCIDENCE, _LEAST_GAIN, _SETBACK = 0.88, 0.75, 0.03, 0.4
_MISFIT = 1.3
"""A fit with this many times the usual error is made again, from what is known by now."""


class GuidedFiring(Strategy):
    """Each step is one hardware run, with a new step of current and a new barrage."""

    validates_as_needed = True

    def __init__(self, experiment: Experiment, objective: Objective) -> None:
        super().__init__(experiment, objective)
        self._scaled, self._size = ScaledModel.of(experiment), objective.size
        self._coordinates = Coordinates(self.genome.space)
        self._solver = Solver(self._scaled, self._coordinates, experiment.steps_pa)
        self._curves = self._unknown_curves()
        self._runs: list[tuple[Ints, Protocol, Response]] = []
        self._coincidences: list[float] = []
        self._steps, self._settings = 0, np.empty(0, dtype=np.int64)
        self._before: Gaussian | None = None
        self._knows_the_circuits = self._trusts_the_start = False
        self._ending: notes.Ended | None = None

    def _searched_genome(self) -> Genome:
        return self.experiment.neuron.model_copy(update={"genes": "individual"}).genome()

    @classmethod
    def usual_protocols(cls, experiment: Experiment) -> tuple[Protocol, ...]:
        duration = LEAD_IN_US + ScaledModel.of(experiment).step_us + _BARRAGE_US
        return (Protocol(min(duration, LONGEST_RUN_US), (0,)),)

    @staticmethod
    def planned(search: Search) -> int:
        return search.budget or 3 * _ROUND

    @classmethod
    def most(cls, search: Search) -> int:
        return MOST_RUNS

    def recall(self, knowledge: PriorKnowledge, bins: int) -> None:
        curves, names = self._curves, self._curves.names(knowledge.placement)
        self._before = Gaussian(names, curves.mean, curves.covariance)
        if fit := knowledge.kept.fit_of(knowledge.placement.circuits, self._family):
            known = fit.gaussian.marginal(name for name in names if name in fit.names)
            self._before = known.extended(self._before).marginal(names)
            self._knows_the_circuits = len(known.names) == len(names)
            curves.begin_with(self._before.mean, self._before.covariance)

    @property
    def _family(self) -> str:
        return f"firing with the sizes {self.genome.space.sizes}"

    def model_update(self) -> ModelUpdate | None:
        if self._before is None or len(self._runs) < _ROUND:
            return None
        after = Gaussian(self._before.names, self._curves.mean, self._curves.covariance)
        return ModelUpdate(self._family, self._before, after, frozenset(), len(self._runs), 0, 0)

    def answer(self) -> Estimate:
        if not self._knows_the_circuits:
            raise InputError(
                "the chip model has not seen these circuits fire like this; give a budget",
                "search.budget",
            )
        self._begin()
        return self._estimate()

    def _begin(self) -> None:
        """Finds the first settings."""
        solver, curves = self._solver, self._curves
        if len(self.start):
            self._settings = self.genome.settings(self.start[0])
            solver.codes = self._settings.astype(float)
            if not self._knows_the_circuits:
                curves.begin_at(solver.codes, solver.wanted_point)
                self._trusts_the_start = True
            return
        with one_blas_thread():
            solver.improve(curves, 8)
            if self._knows_the_circuits:
                solver.polish(curves)
        self._settings = solver.whole_codes()
        if not self._knows_the_circuits:
            for kind in (kinds.THRESHOLD, kinds.ONSET):
                self._settings[self._block(kind)] += _CAUTION
            self._weaken_the_feedback()

    def _block(self, kind: kinds.ParameterKind) -> slice:
        return self.genome.space.blocks.get(kind.name, slice(0))

    def _weaken_the_feedback(self) -> None:
        codes = self._settings[self._block(kinds.ADAPTATION_A)]
        codes[codes < 0] //= 2

    def ask(self) -> Ints | None:
        if self._ending and self.search.budget is None:
            return None
        if not len(self._settings):
            self._begin()
        neuron = self.experiment.neuron
        names = tuple(map(neuron.name_of, range(neuron.compartments)))
        terms: list[Term] = [*smooth_features(self._scaled, self._protocol(self._steps), names)]
        for term in terms:
            # So its fitness is in the same per cent as that of any other search.
            term.scale = term.scale * np.sqrt(len(terms)) / self._size
        self.objective = Objective(self.experiment, terms=terms)
        return self.genome.genes(self._settings[None])

    def _protocol(self, step: int) -> Protocol:
        """A step from rest into the input site, and then a barrage with steps into the others."""
        scaled, site, per_code = (
            self._scaled,
            self._scaled.input_site,
            self._scaled.scale.pa_per_code,
        )
        stop = LEAD_IN_US + scaled.step_us
        duration = min(float(np.ceil(stop + _BARRAGE_US)), LONGEST_RUN_US)
        rheobase = rheobase_pa(scaled.model, scaled.tree, site)
        wanted = sorted(x for x in self.experiment.steps_pa if x > 0) or [rheobase]
        turns = (
            -0.4 * rheobase,
            wanted[-1],
            min(wanted[0], 0.7 * rheobase),
            wanted[len(wanted) // 2],
        )
        steps = [CurrentStep(site, LEAD_IN_US, stop, turns[step % _ROUND] / per_code)]
        others = [each for each in range(scaled.tree.size) if each != site]
        for k, other in enumerate(others):
            share = (0.5, -0.5, 0.25, -0.25)[(step // len(others) + k) % _ROUND]
            code = share * rheobase_pa(scaled.model, scaled.tree, other) / per_code
            start = round(stop + (duration - stop) * (k + 0.5) / (len(others) + 1))
            steps.append(CurrentStep(other, start, start + 300, code))
        seed, size = (
            (self.search.seed or 0, _GUIDED, step),
            _SIZES[(step + step // _ROUND) % _ROUND],
        )
        trains = scaled.barrage(seed, duration, stop + LEAD_IN_US, size)
        if scaled.assays and step % 2:
            trials = scaled.trials(seed, duration, stop + LEAD_IN_US, near_edges=step > _ROUND)
            steps, trains = steps[:1], trials.trains
        first = scaled.shown_site
        rest = [each for each in range(scaled.tree.size) if each != first]
        recorded = (first, rest[step % len(rest)]) if rest else (first,)
        return Protocol(duration, recorded, trains, tuple(steps), name=BARRAGE)

    def update(self, step: Evaluations) -> Estimate | None:
        (protocol,), self._steps = self.objective.protocols, self._steps + 1
        if not step.failed[0]:
            response = step.observed.responses[0][protocol.name]
            with one_blas_thread():
                self._take(self.genome.settings(step.genes[0]), protocol, response)
        if self._steps >= MOST_RUNS:
            self._ending = self._ending or notes.Ended("patience")
        return self._estimate() if self._runs else None

    def _take(self, settings: Ints, protocol: Protocol, response: Response) -> None:
        if rails(protocol, response):
            self._retreat(rails(protocol, response, at_rest=True))
        else:
            self._runs.append((settings, protocol, response))
            self._coincidences.append(self._coincidence(protocol, response))
            self._learn()

    def _retreat(self, at_rest: dict[int, int]) -> None:
        """A voltage outside the ADC's range shows only that the rest or the inputs are far off."""
        self._weaken_the_feedback()
        self._solver.most_feedback -= 0.05
        settings, space = self._settings, self.genome.space
        if self._runs:
            settings = (settings + self._runs[-1][0]) // 2
        elif at_rest:
            settings[self._block(kinds.REST)] -= _CAUTION * int(np.sign(sum(at_rest.values())))
        else:
            for kind in kinds.INPUT_GAINS:
                settings[self._block(kind)] //= 2
        self._settings = settings.clip(space.lower, space.upper)

    def _learn(self) -> None:
        if self._trusts_the_start and len(self._runs) == 1:
            self._check_the_start()
        curves, solver, count = self._curves, self._solver, len(self._runs)
        curves.evidence.append(self._evidence(-1))
        curves.update(solver.codes)
        errors = np.array([each.fit.rms for each in curves.evidence])
        if (worst := int(errors.argmax())) < count - 1 and errors[worst] > _MISFIT * errors.min():
            curves.evidence[worst] = self._evidence(worst)
            curves.update(solver.codes)
        if count % _ROUND == 0:
            runs = [
                (curves.played(run), FreeRun(self._scaled, protocol, response.spikes[0]))
                for run, (_, protocol, response) in enumerate(self._runs)
                if run >= max(1, count - 2 * _ROUND)
            ]
            curves.bias = surrogate_bias(self._coordinates, runs)
        solver.improve(curves, 6 if count < _ROUND else 3)
        if count % _ROUND == 0:
            solver.polish(curves)
            self._ending = self._reason_to_end()
        self._settings = solver.whole_codes()

    def _check_the_start(self) -> None:
        """A blind search's winner may fire like the model with quite other values than its."""
        trusting, self._curves = self._curves, self._unknown_curves()
        self._trusts_the_start = trusting.allows(self._evidence(0))
        if self._trusts_the_start:
            self._curves = trusting

    def _unknown_curves(self) -> Curves:
        return Curves(self._coordinates, self.experiment.protocol.sources * kinds.WEIGHT.highest)

    def _evidence(self, run: int) -> Evidence:
        settings, protocol, response = self._runs[run]
        usual = self._coordinates.compartments(self._curves.expected(settings[None].astype(float)))
        comparison = Comparison(
            self._coordinates, protocol, response, usual[0], _OBSERVER_GAIN, _KNEE
        )
        return self._curves.evidence_of(settings, protocol, comparison)

    def _coincidence(self, protocol: Protocol, response: Response) -> float:
        """That of the compartment which follows the model least."""
        window = COINCIDENCE_MS / self._scaled.scale.ms_per_us
        wanted = self._scaled.response(protocol).spikes[0]
        return min(
            coincidence_factor(response.spikes[0][site], wanted[site], window, protocol.duration)
            for site in self._scaled.firing_sites
        )

    def _reason_to_end(self) -> notes.Ended | None:
        """It ends once the last runs fired as the model does, or nearly so with no more gain."""
        found, is_known = self._coincidences, self._knows_the_circuits or self._trusts_the_start
        fewest = max(
            _ROUND if is_known else 2 * _ROUND,
            (1 if is_known else 2) * (self._scaled.tree.size - 1),
        )
        if self._scaled.assays:
            # Trials at the edges disagree by design, so they cannot tell when to end.
            return notes.Ended("settled") if len(found) >= min(2 * fewest, MOST_RUNS) else None
        if len(found) < min(fewest, MOST_RUNS):
            return None
        latest, before = np.mean(found[1 - _ROUND :]), np.mean(found[-2 * _ROUND : -_ROUND] or [0])
        has_stalled = len(found) > fewest and latest < before + _LEAST_GAIN
        if latest >= (_FAIR_COINCIDENCE if has_stalled else _GOOD_COINCIDENCE):
            return notes.Ended("settled")
        return None

    def _best_settings(self) -> Ints:
        """The newest, unless the last two runs were clearly worse than an earlier one."""
        found = self._coincidences
        if len(found) > _ROUND and max(found[-2:]) < sorted(found)[-2] - _SETBACK:
            return self._runs[int(np.argmax(found))][0]
        return self._settings

    def _estimate(self) -> Estimate:
        space, coordinates = self.genome.space, self._coordinates
        settings = self.genome.settings(self.genome.genes(self._best_settings()))
        values, own = space.values(settings), coordinates.parameters
        fitted = coordinates.values(self._curves.expected(settings[None].astype(float)))[0]
        values[own] = fitted[: len(own)]
        findings: list[notes.Note] = []
        if len(self._runs) >= _ROUND and (short := self._solver.out_of_reach(self._curves)):
            sides = (tuple(name for name, is_high in short if is_high == x) for x in (True, False))
            findings.append(notes.BeyondRange(*sides))
        if self._ending and self.search.budget is None:
            findings.append(self._ending)
        return Estimate(
            tuple(settings.tolist()),
            ((),) * space.tree.size,
            findings=tuple(findings),
            values=tuple(float(f"{x:.5g}") for x in values),
        )
