"""What the search has found out beside its answer."""

from collections.abc import Iterator

import numpy as np

from dendrotune import notes
from dendrotune.arrays import Floats
from dendrotune.chip_model import Posterior
from dendrotune.experiment.sources import Reference
from dendrotune.neuron.kinds import KINDS
from dendrotune.notes import Note
from dendrotune.objectives.objective import Objective
from dendrotune.search.guided.advice import Change
from dendrotune.search.guided.inquiry import Inquiry
from dendrotune.search.guided.outlook import Outlook
from dendrotune.search.guided.solve import Point, Solver


def on_the_chip(posterior: Posterior, inquiry: Inquiry) -> Iterator[Note]:
    faults, labels = inquiry.findings(posterior), posterior.model.space.labels
    for dac, fault in faults.items():
        yield notes.FaultyDac(labels[dac], fault)
    if inquiry.disagreements > 1 and not faults:
        yield notes.Unrepeatable()
    if misfit := posterior.misfit:
        yield notes.Misfit(misfit)
    if outliers := posterior.outliers:
        yield notes.Outliers(int(outliers), "search")


def out_of_reach(
    objective: Objective, point: Point, outlook: Outlook, best: Change
) -> Iterator[Note]:
    experiment, still_missed = objective.experiment, best.miss > outlook.tolerance
    yield notes.OutOfReach(float(outlook.miss), tuple(_shortfalls(objective, point)))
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


def open_direction(solver: Solver[Posterior], outlook: Outlook) -> Iterator[Note]:
    if labels := tuple(solver.genome.labels[gene] for gene in outlook.open_genes):
        yield notes.OpenDirection(labels)


def on_time_constants(solver: Solver[Posterior], log_sds: Floats) -> Note:
    percent, blocks = 100 * np.expm1(log_sds.clip(max=5)), solver.genome.space.blocks.items()
    by_kind = {kind: float(percent[at].mean()) for kind, at in blocks}
    known = {kind: max(1.0, each) for kind, each in by_kind.items() if np.isfinite(each)}
    return notes.TimeConstantSd(known, from_traces=bool(solver.chip.model.outputs.bins))


def _shortfalls(objective: Objective, point: Point) -> Iterator[notes.Shortfall]:
    ends = np.cumsum([len(term.wanted) for term in objective.terms])
    parts = zip(objective.terms, np.split(point.residuals, ends[:-1]), strict=True)
    for number, (term, residuals) in enumerate(parts):
        worst = int(np.abs(residuals).argmax())
        reached = term.wanted + residuals * term.scale
        yield notes.Shortfall(number, worst, float(reached[worst]))
