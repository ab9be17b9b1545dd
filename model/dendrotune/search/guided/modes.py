"""Chooses a mode for each DAC whose mode is "auto". A DAC leaves its mode only when it must."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import Chip, ChipModel, Outputs
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.firing import lack_of_room
from dendrotune.experiment.sources import Reference
from dendrotune.features.bins import BINS
from dendrotune.neuron.circuit import STEPS_PER_WEIGHT
from dendrotune.neuron.genome import Genome
from dendrotune.neuron.kinds import CAPACITANCE, WEIGHT
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.trace_terms import LINEAR_STEPS
from dendrotune.observe.observation import TRACE
from dendrotune.search.guided.solve import C, Point, Solver
from dendrotune.validation.tolerance import LEAST_SHARE

_ROUNDS = 4
_NEAR_LIMIT = 0.02
"""As a share of a gene's range."""
_REQUIRED_MISS_RATIO = 0.85
"""A change must leave less than this share of the miss."""
_LEAST_CAPACITANCE = 25
"""A first guess leaves room below it, for a chip that differs from the nominal one."""
_NOMINAL_SD_SHARE = 2e-3


def may_choose_modes(experiment: Experiment) -> bool:
    """Whether the search picks modes. A reference holds only in those in which it is measured."""
    is_reference = isinstance(experiment.target.basis, Reference)
    return bool(experiment.neuron.space.automatic) and not is_reference


def usual_genes(genome: Genome) -> Floats:
    """Conductances in the middle of their ranges, and the other kinds as if untuned."""
    untuned = np.clip([kind.untuned for kind in genome.kinds], genome.lower, genome.upper)
    return np.where(genome.is_conductance, (genome.lower + genome.upper) / 2, untuned)


@lru_cache(maxsize=1)  # The run loop and the strategy both ask.
def nominal_solution(objective: Objective) -> tuple[Floats, Ints]:
    """The genes and modes that meet the target on the nominal chip."""
    experiment, genome = objective.experiment, copy(objective.experiment.neuron.genome())
    roomy = np.array([_LEAST_CAPACITANCE if kind is CAPACITANCE else 0 for kind in genome.kinds])
    genome.lower = np.maximum(genome.lower, np.minimum(roomy, genome.upper - 1))
    bins = BINS if TRACE in experiment.target.needed_features else 0
    outputs = Outputs(genome.space.tree, objective.inputs, objective.used, bins)
    model = ChipModel(experiment.neuron, experiment.protocol, outputs)
    is_free = may_choose_modes(experiment)
    modes = (model.space if is_free else genome.space).mode_places
    residual_sd = _NOMINAL_SD_SHARE * objective.size / len(objective.target) ** 0.5
    solver = Solver(
        Chip.expected(model), genome, objective, usual_genes(genome), residual_sd, modes
    )
    if is_free and (known := _as_in_the_model(experiment)):
        solver = replace(solver, anchor=known[0], modes=known[1], genome=experiment.neuron.genome())
        point = solver.solve(solver.anchor)
    else:
        point = solver.solve(solver.best_start(solver.anchor))
    if is_free:
        solver, point = with_better_modes(solver, point, LEAST_SHARE * objective.size)
    return point.genes, solver.modes


def _as_in_the_model(experiment: Experiment) -> tuple[Floats, Ints] | None:
    """The genes and modes that are a reduced cell's own values, at the scale with most room."""
    model, genome = experiment.target.basis, experiment.neuron.genome()
    space, ms = genome.space, experiment.speed_up / 1000
    if not (isinstance(model, CellModel) and model.cell and CAPACITANCE in space.kinds):
        return None
    cells = model.compartments()
    pf = np.geomspace(0.2, 5, 80) * (cells["capacitance"] / space.sizes * 2).mean()
    factors = {"leak": ms / pf, "coupling": ms / pf, "capacitance": 1 / pf, "synapse": ms + 0 * pf}
    costs, codes, modes = np.zeros(len(pf)), np.tile(space.upper, (len(pf), 1)), []
    for index, each in enumerate(space.parameters):
        gains = np.array([*each.kind.modes.values()] or [1.0])
        place = np.full(len(pf), space.mode_places[index])
        if each.kind.name in factors:
            values = cells[each.kind.name][each.site] * factors[each.kind.name] / each.scale
            lack = lack_of_room(each, values / gains[:, None])
            place = lack.argmin(axis=0) if each.kind in space.automatic else place
            costs += lack[place, range(len(pf))]
            codes[:, index] = each.kind.curve.code_for(values / gains[place])
        modes.append(place)
    best = costs.argmin()
    if WEIGHT in space.kinds and (peaks_mv := experiment.wanted.amplitudes) is not None:
        steps = STEPS_PER_WEIGHT * peaks_mv.diagonal() * pf[best] / (1000 * ms)
        weights = 0.9 * LINEAR_STEPS / (steps * experiment.protocol.sources)
        codes[best, space.blocks[WEIGHT.name]] = np.nan_to_num(weights, nan=WEIGHT.highest)
    return genome.genes(space.within_ranges(codes[best])).astype(float), np.array(modes)[:, best]


def with_better_modes(solver: Solver[C], point: Point, tolerance: float) -> tuple[Solver[C], Point]:
    for _ in range(_ROUNDS):
        if point.miss <= tolerance:
            break
        trials = [_solved_in(solver, point, modes) for modes in _candidates(solver, point)]
        best = min(trials, key=lambda trial: trial[1].miss, default=None)
        if best is None or best[1].miss > _REQUIRED_MISS_RATIO * point.miss:
            break
        solver, point = best
    return solver, point


def _candidates(solver: Solver[Chip], point: Point) -> Iterator[Ints]:
    """The DACs at a limit move on to the next mode: alone, by kind, or with all of their kind."""
    genome, space = solver.genome, solver.genome.space
    shares = (point.genes - genome.lower) / (genome.upper - genome.lower)
    pushed = (shares > 1 - _NEAR_LIMIT).astype(int) - (shares < _NEAR_LIMIT)
    is_free = np.array([each.kind in space.automatic for each in space.parameters])
    is_free &= genome.gene_of_dac >= 0
    last = solver.chip.model.log_mode_gains.shape[1] - 1
    shifts = (solver.modes + is_free * pushed[genome.gene_of_dac]).clip(0, last) - solver.modes
    options = [shifts]
    for kind in space.automatic:
        own = is_free & [each.kind is kind for each in space.parameters]
        options += [shifts * own, np.sign(shifts[own].sum()) * own]
    distinct = {tuple((solver.modes + each).clip(0, last).tolist()) for each in options}
    return map(np.array, sorted(distinct - {tuple(solver.modes.tolist())}))


def _solved_in(solver: Solver[C], point: Point, modes: Ints) -> tuple[Solver[C], Point]:
    """The solution in other modes, from the codes that come nearest to the present values."""
    chip, settings = solver.chip, solver.genome.settings(point.genes)
    offsets = chip.model.mode_offsets(chip.parameters, modes)
    wanted = chip.log_values(settings, solver.modes) - offsets
    nearest = np.abs(chip.curves - wanted[:, None]).argmin(axis=1)
    start = solver.genome.genes(np.where(modes == solver.modes, settings, nearest).astype(np.int64))
    other = replace(solver, modes=modes)
    return other, other.solve(start.astype(float))
