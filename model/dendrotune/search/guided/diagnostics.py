"""The notes beside an answer: on faults, on open directions, and on a target that is out of reach.

The advice on such a target is the change of mode or weight that the fitted model expects to help.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrotune import limits, notes
from dendrotune.arrays import Floats
from dendrotune.chip_model import Posterior
from dendrotune.experiment import Experiment, Protocol
from dendrotune.experiment.sources import Reference
from dendrotune.neuron.kinds import KINDS, WEIGHT
from dendrotune.notes import Note
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.paper_terms import CLEAR_SDS, Length
from dendrotune.search.guided.phases import FaultCheck
from dendrotune.search.guided.solve import ErrorBudget, Point, Solver

_MOST_WEIGHT, _MOST_SOURCES = WEIGHT.highest, 64
_NEAR_LIMIT, _MEAN_NEAR_LIMIT = 0.03, 0.3
"""Shares of the range: for one gene, and for the mean of all."""
_REQUIRED_MISS_RATIO = 0.75
"""A further change is advised only if it leaves less than this share of the miss."""
_MIN_PREDICTED_GAIN = 0.1
"""The share of the squared miss that a step in the weight must promise to remove."""
_MARGIN = 0.15
"""In log weight, so that the target does not end up at the very edge of reach."""


class Change(NamedTuple):
    """An edit of the experiment, and the miss that the model expects after it."""

    changes: dict[str, str | int]
    """For `Experiment.edited`. Empty if nothing would help."""
    miss: float


def advise(
    experiment: Experiment,
    solver: Solver[Posterior],
    point: Point,
    tolerance: float,
    has_modes: bool,
) -> Change:
    """The change of mode or weight that the model expects to help most.

    All misses within `tolerance` count as equal, and a larger change is penalised.
    """
    best, best_rating = Change({}, point.miss), point.miss
    if isinstance(experiment.target.basis, Reference):
        # It would be measured again under the new mode or weight, and move with them.
        return best
    choices = itertools.product(*(_modes(experiment, solver, point, kind) for kind in (0, 1)))
    for modes in sorted(choices, key=lambda modes: sum(mode.steps for mode in modes)):
        penalty = _REQUIRED_MISS_RATIO ** -sum(math.sqrt(mode.steps) for mode in modes)
        if tolerance * penalty >= best_rating or (penalty > 1 and not has_modes):
            continue
        changes: dict[str, str | int] = {mode.key: mode.name for mode in modes if mode.steps}
        kinds = solver.chip.model.kind
        shifts = np.select([kinds == 0, kinds == 1], [mode.shift for mode in modes])
        other = replace(solver, modes=solver.modes + shifts)
        there = other.solve(other.best_start(point.genes)) if changes else point
        options = [(Change(changes, there.miss), penalty)]
        if there.miss > tolerance and solver.objective.follows_input:
            weight = _best_weight(experiment.protocol, other, there, tolerance)
            options.append(
                (Change(changes | weight.changes, weight.miss), penalty / _REQUIRED_MISS_RATIO)
            )
        for advice, penalty in options:
            if (rating := max(advice.miss, tolerance) * penalty) < best_rating:
                best, best_rating = advice, rating
    if "protocol.weight" in best.changes:
        return _with_enough_spikes(best, experiment.protocol, solver)
    return best


def _with_enough_spikes(advice: Change, protocol: Protocol, solver: Solver[Posterior]) -> Change:
    """Adds the spikes that a small EPSP needs before a validation can show that its λ is right."""
    lacking = 2 * CLEAR_SDS * solver.chip.noise.additive / solver.objective.height
    if solver.objective.term(Length) is None or not lacking > 1:
        return advice
    spikes = min(10 * math.ceil(protocol.spikes * lacking**2 / 10), limits.SPIKES)
    return advice._replace(changes=advice.changes | {"protocol.spikes": spikes})


class _Mode(NamedTuple):
    key: str
    name: str
    shift: int
    """From the present mode."""

    @property
    def steps(self) -> int:
        return abs(self.shift)


def _modes(
    experiment: Experiment, solver: Solver[Posterior], point: Point, kind: int
) -> Iterator[_Mode]:
    """For leaks or couplings: the present mode, and those beyond a limit that genes are near."""
    genome, own = solver.genome, solver.genome.space.kinds[kind]
    key, gains = f"neuron.{own.name}_mode", own.modes
    now = experiment.value(key)
    shares = ((point.genes - genome.lower) / (genome.upper - genome.lower))[solver.kinds == kind]
    if own in genome.space.automatic:
        yield _Mode(key, now, 0)
        return
    for name in gains:
        steps = list(gains).index(name) - list(gains).index(now)
        room = shares if steps < 0 else 1 - shares
        if not steps or not len(room) or room.min() < _NEAR_LIMIT or room.mean() < _MEAN_NEAR_LIMIT:
            yield _Mode(key, name, steps)


def _best_weight(
    protocol: Protocol, solver: Solver[Posterior], point: Point, tolerance: float
) -> Change:
    """Gauss-Newton steps in the log of the input's strength, with the genes following."""
    best = Change({}, point.miss)
    for _ in range(4):
        stronger = solver.residuals(1.01 * point.amplitudes[None])[0]
        effect = (stronger - point.residuals) / 0.01
        left = solver.unexplained_products(point, np.vstack([point.residuals, effect]))
        step = float(np.clip(-left[0, 1] / max(left[1, 1], 1e-12), -1.5, 1.5))
        promised = left[0, 1] ** 2 / max(left[1, 1], 1e-12)
        if abs(step) < 0.02 or not left[1, 1] > 1e-9 or promised < _MIN_PREDICTED_GAIN * left[0, 0]:
            break
        advice, trial, there = _with_drive(protocol, solver, point, step)
        if advice.miss <= tolerance:
            safer = _with_drive(protocol, trial, there, math.copysign(_MARGIN, step))[0]
            return safer if safer.miss <= tolerance else advice
        best = min(best, advice, key=lambda each: each.miss)
        solver, point = trial, there
    return best


def _with_drive(
    protocol: Protocol, solver: Solver[Posterior], point: Point, step: float
) -> tuple[Change, Solver[Posterior], Point]:
    """The solution once the input is exp(step) times stronger, as near as whole weights allow."""
    wanted = protocol.sources * protocol.weight * math.exp(solver.log_drive + step)
    if is_tuned := WEIGHT in solver.genome.space.kinds:
        sources, weight = min(math.ceil(wanted / protocol.weight), _MOST_SOURCES), protocol.weight
    else:
        sources = min(max(protocol.sources, math.ceil(wanted / _MOST_WEIGHT)), _MOST_SOURCES)
        weight = min(max(1, round(wanted / sources)), _MOST_WEIGHT)
    ratio = sources * weight / (protocol.sources * protocol.weight)
    trial = replace(solver, log_drive=math.log(ratio))
    there = trial.solve(point.genes)
    changes: dict[str, str | int] = {} if is_tuned else {"protocol.weight": weight}
    if sources != protocol.sources:
        changes["protocol.sources"] = sources
    return Change(changes, there.miss), trial, there


def chip_notes(posterior: Posterior, check: FaultCheck) -> Iterator[Note]:
    """Notes on confirmed faults, unrepeatable readings, a poor fit and outliers."""
    faults, labels = check.confirmed(posterior), posterior.model.space.labels
    for dac, fault in faults.items():
        yield notes.FaultyDac(labels[dac], fault)
    if check.disagreements > 1 and not faults:
        yield notes.Unrepeatable()
    if misfit := posterior.misfit:
        yield notes.Misfit(misfit)
    if outliers := posterior.laplace.outliers:
        yield notes.Outliers(int(outliers), "search")


def out_of_reach(
    objective: Objective, point: Point, errors: ErrorBudget, best: Change
) -> Iterator[Note]:
    """Notes on how far the target is out of reach, and on what may help."""
    experiment, still_missed = objective.experiment, best.miss > errors.tolerance
    yield notes.OutOfReach(float(errors.miss), tuple(_shortfalls(objective, point)))
    if best.changes or not isinstance(experiment.target.basis, Reference):
        yield notes.Advice(best.changes, best.miss if still_missed else None)
    genome = experiment.neuron.genome()
    if still_missed and experiment.neuron.genes == "shared" and len(objective.target) > len(genome):
        yield notes.Hint("individual genes")
    if (
        still_missed
        and len(genome.space.kinds) < len(KINDS)
        and not isinstance(experiment.target.basis, Reference)
    ):
        yield notes.Hint("more kinds")
    if experiment.neuron.ranges:
        yield notes.Hint("wider ranges")


def open_direction(solver: Solver[Posterior], errors: ErrorBudget) -> Iterator[Note]:
    """A note on the genes that the target does not determine, if there are any."""
    if labels := tuple(solver.genome.labels[gene] for gene in errors.open_genes):
        yield notes.OpenDirection(labels)


def time_constant_note(solver: Solver[Posterior], log_sds: Floats) -> Note:
    percent, blocks = 100 * np.expm1(log_sds.clip(max=5)), solver.genome.space.blocks.items()
    by_kind = {kind: float(percent[at].mean()) for kind, at in blocks if percent[at].size}
    known = {kind: max(1.0, each) for kind, each in by_kind.items() if np.isfinite(each)}
    return notes.TimeConstantSd(known, from_traces=bool(solver.chip.model.outputs.bins))


def _shortfalls(objective: Objective, point: Point) -> Iterator[notes.Shortfall]:
    ends = np.cumsum([len(term.wanted) for term in objective.terms])
    parts = zip(objective.terms, np.split(point.residuals, ends[:-1]), strict=True)
    for number, (term, residuals) in enumerate(parts):
        worst = int(np.abs(residuals).argmax())
        reached = term.wanted + residuals * term.scale
        yield notes.Shortfall(number, worst, float(reached[worst]))
