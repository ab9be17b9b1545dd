"""The phases of the guided search, and the schedule that decides which comes next.

StartingPoints -> Survey -> Refinement, repeated until the search stops
                            -> Survey, once more, and sooner if something is amiss
                            -> Confirmation, if a DAC looks faulty
RandomProbe, for as long as no measurement has succeeded
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import Fault, Measurements, Posterior, diagnose, evidence_for
from dendrotune.neuron.genome import Genome
from dendrotune.search.guided.solve import ErrorBudget, Point, Solver

_MOST_STARTS = 3
_FIRST_SURVEY = (0.3, 0.7)
"""Shows how steep every DAC is, and whether it works at all."""
_SECOND_SURVEY = (0.43, 0.57, 0.85)
"""Exposes an outlier in the first survey, or a jump that lies away from the solution."""
_SECOND_SURVEY_FROM, _SECOND_SURVEY_BY = 5, 16
_AT_THE_SOLUTION = -1
"""In a trial, a gene that takes its value from the latest solution."""
_MOST_DISAGREEMENTS = 3
_CONTROL_ROW = 1
_DRIFT = 0.01
_AGREEING_SDS = 3.0
_ATTEMPTS_KEPT = 200


@dataclass
class Phase:
    """Some steps with one purpose."""

    trials: list[Ints]
    """The genes that it has yet to measure, one for each step."""
    is_optional: ClassVar[bool] = False
    """Whether the search may stop while it has trials left."""
    may_be_last: ClassVar[bool] = True
    """Whether the search may stop right after it."""


class StartingPoints(Phase):
    """Measures the settings that the user brought."""

    may_be_last = False


class Survey(Phase):
    """Spreads every conductance over its range, away from the solution."""

    may_be_last = False


class RandomProbe(Phase):
    """Looks for any setting at which a measurement succeeds."""

    is_optional = True


class Refinement(Phase):
    """Measures at the model's solution, or where a suspect DAC is unknown."""

    is_optional = True


@dataclass
class Confirmation(Phase):
    """Repeats the measurements by which a DAC looks faulty."""

    dac: int
    originals: list[tuple[Ints, Floats]]
    """The settings and amplitudes of those that have yet to be repeated."""
    has_disagreed: bool = False


class FaultCheck:
    """Reports a DAC as faulty only once a `Confirmation` has reproduced the evidence."""

    def __init__(self) -> None:
        self.disagreements = self._agreements = 0
        self._confirmed: set[int] = set()
        self._latest: Confirmation | None = None

    def begin(self, posterior: Posterior, genome: Genome) -> Confirmation | None:
        """The phase that tests the first unconfirmed fault, if there is one that can be tested."""
        unconfirmed = [dac for dac in diagnose(posterior) if dac not in self._confirmed]
        if not unconfirmed or self.disagreements >= _MOST_DISAGREEMENTS:
            return None
        dac, data = unconfirmed[0], posterior.data
        # A far point of the first survey is added, and the order is reversed, so that a reading
        # which depends on the one before it comes out differently.
        rows = sorted({_CONTROL_ROW, *evidence_for(posterior, dac)}, reverse=True)
        rows = [row for row in rows if (data.modes[row] == data.modes[-1]).all()]
        originals = [(data.settings[row], data.amplitudes[row]) for row in rows]
        trials = list(genome.genes(data.settings[rows])) if rows else []
        self._latest = Confirmation(trials, dac, originals) if rows else None
        return self._latest

    def compare(self, posterior: Posterior, latest: Measurements) -> None:
        """Compares a measurement with its original, if it is the repeat that is due."""
        phase = self._latest
        if not (phase and phase.originals) or (latest.settings[0] != phase.originals[0][0]).any():
            return
        outputs = posterior.model.outputs.fitted
        then, now = phase.originals.pop(0)[1][outputs], latest.amplitudes[0, outputs]
        sd = np.hypot(np.sqrt(2) * posterior.model.nominal_noise.trial_sd(then), _DRIFT * then)
        if np.mean(((now - then) / sd) ** 2) > 1 + _AGREEING_SDS * np.sqrt(2 / len(outputs)):
            self.disagreements += 1
            phase.has_disagreed = True
            return
        self._agreements += 1
        if not (phase.originals or phase.has_disagreed):
            self._confirmed.add(phase.dac)

    def confirmed(self, posterior: Posterior) -> dict[int, Fault]:
        if self._agreements <= self.disagreements or self.disagreements >= _MOST_DISAGREEMENTS:
            return {}
        return {dac: fault for dac, fault in diagnose(posterior).items() if dac in self._confirmed}


class Attempts:
    """The latest trials and which of them gave a reading, to keep away from those that did not."""

    def __init__(self) -> None:
        self._genes: list[Ints] = []
        self._worked: list[bool] = []

    def add(self, genes: Ints, worked: bool) -> None:
        # The latest come first, so that of equal settings the latest outcome counts.
        self._genes = [genes, *self._genes[:_ATTEMPTS_KEPT]]
        self._worked = [worked, *self._worked[:_ATTEMPTS_KEPT]]

    def nearest_working(self, genes: Floats) -> Floats | None:
        """The nearest genes that worked, if the attempt nearest to these failed."""
        if not self._genes:
            return None
        distances = np.linalg.norm(np.array(self._genes) - genes, axis=1)
        if self._worked[distances.argmin()] or not any(self._worked):
            return None
        return self._genes[np.where(self._worked, distances, np.inf).argmin()].astype(float)


class Schedule:
    """The phases that are still to come. `plan` adds one whenever they have run out."""

    def __init__(self, genome: Genome, start: Ints, seed: int | None) -> None:
        self._genome, self._random = genome, np.random.default_rng(seed)
        self.phases: list[Phase] = (
            [StartingPoints(list(start[:_MOST_STARTS]))] if len(start) else []
        )
        self.add_survey()
        self._second_survey: Survey | None = Survey(self._spread(_SECOND_SURVEY))
        self._latest: Phase | None = None
        self.steps = 0
        self.attempts, self.fault_check = Attempts(), FaultCheck()

    @property
    def may_stop(self) -> bool:
        is_at_an_end = self._latest is not None and self._latest.may_be_last
        return is_at_an_end and all(phase.is_optional for phase in self.phases)

    def next_genes(self, solution: Floats) -> Ints:
        trial = self.phases[0].trials[0]
        return np.where(trial == _AT_THE_SOLUTION, np.rint(solution), trial).astype(np.int64)

    def advance(self, genes: Ints, worked: bool) -> None:
        """Moves past the trial that has just been measured."""
        self.steps += 1
        self.attempts.add(genes, worked)
        self._latest = self.phases[0]
        del self._latest.trials[0]
        if not self._latest.trials:
            del self.phases[0]

    def add_survey(self) -> None:
        self.phases.append(Survey(self._spread(_FIRST_SURVEY)))

    def add_probe(self) -> None:
        self.phases.append(RandomProbe(self._spread(self._random.random(len(self._genome)))[:1]))

    def skip_exploration(self) -> None:
        self.phases = [phase for phase in self.phases if isinstance(phase, StartingPoints)]

    def plan(self, solver: Solver[Posterior], point: Point, errors: ErrorBudget) -> None:
        if not self.phases:
            self.phases.append(
                self._due_survey(solver.chip, errors)
                or self._due_confirmation(solver.chip)
                or self._refinement(solver, point)
            )

    def _due_survey(self, posterior: Posterior, errors: ErrorBudget) -> Survey | None:
        # Traces show by themselves whether a small miss is a DAC's fault.
        harmless = errors.tolerance / (1 if posterior.model.outputs.bins else 2)
        amiss = posterior.suspects or errors.miss > max(errors.prediction_sd, harmless)
        if self.steps < (_SECOND_SURVEY_FROM if amiss else _SECOND_SURVEY_BY):
            return None
        survey, self._second_survey = self._second_survey, None
        return survey

    def _due_confirmation(self, posterior: Posterior) -> Confirmation | None:
        if self.steps < _SECOND_SURVEY_FROM:
            return None
        return self.fault_check.begin(posterior, self._genome)

    def _refinement(self, solver: Solver[Posterior], point: Point) -> Refinement:
        exploring = solver.chip.suspects and self.steps % 3
        trial = solver.solve(point.genes, explore=True).genes if exploring else point.genes
        if (safer := self.attempts.nearest_working(trial)) is not None:
            trial = np.rint((trial + safer) / 2)
        return Refinement([trial.astype(np.int64)])

    def _spread(self, shares: Sequence[float] | Floats) -> list[Ints]:
        """Trials that take each conductance through these shares of its range, in its own order."""
        genome = self._genome
        places = self._random.permutation(len(genome)) + np.arange(len(shares))[:, None]
        steps = np.rint(np.array(shares)[places % len(shares)] * (genome.upper - genome.lower))
        codes = genome.lower + steps.astype(np.int64)
        return list(np.where(genome.is_conductance, codes, _AT_THE_SOLUTION))
