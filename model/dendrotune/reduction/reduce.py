"""Chooses a cell's sites and hidden compartments, and reports what the reduction loses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.fields import Root, setting
from dendrotune.hardware.floorplan import CIRCUITS_PER_QUADRANT
from dendrotune.hardware.placement import free_places
from dendrotune.hardware.wiring import wire, wiring_problem
from dendrotune.neuron.cell import Cell
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.kinds import SYNAPSE, WEIGHT
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree
from dendrotune.reduction.detailed import Epsps, solve
from dendrotune.reduction.experiment import Holding, chip_experiment, rounded, speed_up_for
from dendrotune.reduction.firing import with_firing
from dendrotune.reduction.fit import Cable, CableFit
from dendrotune.reduction.membrane import Membrane, described, time_constant
from dendrotune.reduction.sites import (
    Spread,
    moved_towards_soma,
    names_of,
    proposed,
    tree_of,
    with_forks,
)
from dendrotune.text import counted
from dendrotune.threads import one_blas_thread
from dendrotune.validation.overall import ROOM_FOR_THE_CHIP, model_error

USUAL_SITES = 5
_USUAL_ERROR, _SMALL_ERROR, _LEAST_ERROR = 0.07, 0.02, 0.01
_ROUNDING = 0.98
"""The fit's error times this stays below the one that is stated for the rounded model."""
_WELCOME_HIDDEN, _USUAL_HIDDEN, _MOST_HIDDEN = 3, 5, 10
_CLEAR_GAIN, _WORTH_OTHER_SITES = 0.9, 0.8
_SHARES_OF_THE_WAY = (0.5, 0.35, 0.25)
_SITES_ONE_BY_ONE = 12
_BUDGETS = (4, 6, 8, 10, 12, 16, 21, 25, 32, 42, 64, 128)
"""Of circuits. Each lets a whole number of neurons fill a quadrant."""


class Aim(Root):
    """How good and how large the small model should be."""

    error: float | None = setting(
        None, "Error", "The most that the reduction may lose.", unit="%", ge=0.1, le=100
    )
    circuits: int | None = setting(
        None,
        "Circuits",
        "The most that the neuron may take. Without an error, it loses as little as they allow.",
        ge=2 * USUAL_SIZE,
        le=CIRCUITS_PER_QUADRANT,
    )


class Proposal(NamedTuple):
    """Asks for sites to be proposed. By default there are five."""

    number: int | None = None
    along: Spread = "dendrite"


class Tradeoff(NamedTuple):
    circuits: int
    error: float
    """As a share."""
    copies: int
    """That fit on one chip."""


class _Ladder:
    """The fits at one set of sites, each with one more hidden compartment than the last."""

    def __init__(
        self, cell: Cell, tau_syn: float, sites: Sequence[int], epsps: Epsps | None = None
    ) -> None:
        self.cell, self.tau_syn, self.sites = cell, tau_syn, tuple(sites)
        self.tree = tree_of(cell, sites)
        _check_wiring(self.tree, None)
        self.epsps = epsps or solve(cell, Membrane(tau_syn=tau_syn), sites)
        self.speed_up = speed_up_for(max(time_constant(cell), tau_syn), tau_syn)

    def cables(self, circuits: int | None = None, fires: bool = False) -> Iterator[Cable]:
        circuits = circuits or CIRCUITS_PER_QUADRANT
        if circuits < (least := USUAL_SIZE * len(self.sites)):
            raise InputError(f"{len(self.sites)} sites need at least {least}", "circuits")
        fit = CableFit(self.epsps, self.speed_up / 1000, self.tau_syn, circuits, not fires)
        return fit.grown(self.tree, time_constant(self.cell))

    def within(self, error: float, hidden: int, circuits: int | None = None) -> Cable:
        """The first fit that loses at most this, or else the last."""
        for cable in islice(self.cables(circuits), hidden + 1):
            if cable.error <= _ROUNDING * error:
                break
        return cable

    def usual(self) -> Cable:
        """It has the hidden compartments that it needs, and a few more if they clearly help."""
        best = next(cables := self.cables())
        for hidden in range(1, _USUAL_HIDDEN + 1):
            is_enough = best.error <= _ROUNDING * _USUAL_ERROR
            if best.error <= _SMALL_ERROR or (is_enough and hidden > _WELCOME_HIDDEN):
                break
            cable = next(cables, None)
            if cable is None or (is_enough and cable.error > _CLEAR_GAIN * best.error):
                break
            best = cable
        return best

    def for_aim(self, aim: Aim) -> Cable:
        if aim.error is None and aim.circuits is None:
            return self.usual()
        error = aim.error / 100 if aim.error else _LEAST_ERROR
        return self.within(error, _MOST_HIDDEN, aim.circuits)

    def nearer(self) -> Iterator["_Ladder"]:
        for share in _SHARES_OF_THE_WAY:
            with suppress(InputError):
                sites = _with_forks(self.cell, moved_towards_soma(self.cell, self.sites, share))
                yield _Ladder(self.cell, self.tau_syn, sites)


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """A cell, and the experiment whose few compartments stand for it.

    Attributes
    ----------
    experiment : Experiment
        What `run` and `replicate` take.
    error : float
        What the reduction loses, as a share of the cell's EPSPs.
    points : list of int
        The sites by their ids. They are the first compartments, and hidden ones follow.
    cell_peaks_mv, resistances_mohm : array
        The detailed cell's peaks for 1 nA, and its resistances, as (site, input).

    Examples
    --------
    >>> reduction = dendrotune.reduce_cell("cell.swc")
    >>> [(each.circuits, each.error, each.copies) for each in reduction.tradeoffs()]
    """

    _ladder: _Ladder
    passive: Experiment
    """The experiment for the cell's EPSPs."""
    aim: Aim = field(default_factory=Aim)
    remarks: tuple[str, ...] = ()
    """On sites that were left out."""
    better: "Reduction | None" = None
    """Where this one leaves no room for a match, one with other sites that loses less."""
    _firing: Experiment | None = None

    def __repr__(self) -> str:
        return f"<Reduction of {self.cell.name}: {self.summary}>"

    @property
    def experiment(self) -> Experiment:
        return self._firing or self.passive

    @property
    def cell(self) -> Cell:
        return self._ladder.cell

    @property
    def sites(self) -> tuple[int, ...]:
        """The cell's point for each compartment that is not hidden."""
        return self._ladder.sites

    @property
    def points(self) -> list[int]:
        return list(self.cell.ids[list(self.sites)].tolist())

    @property
    def cell_peaks_mv(self) -> Floats:
        return self._ladder.epsps.peaks

    @property
    def resistances_mohm(self) -> Floats:
        return 1000 * self._ladder.epsps.resistances

    @property
    def tau_syn_ms(self) -> float:
        """The decay of the current that the cell was given."""
        return self._ladder.tau_syn

    @property
    def model(self) -> CellModel:
        model = self.experiment.target.basis
        assert isinstance(model, CellModel)
        return model

    @cached_property
    def error(self) -> float:
        return (self.model.recording_error or 0) / 100 or model_error(self.passive) or 0.0

    @property
    def size(self) -> Tradeoff:
        neuron = self.experiment.neuron
        return _tradeoff(neuron.tree, neuron.space.sizes, self.error)

    @property
    def summary(self) -> str:
        hidden = self.experiment.neuron.compartments - len(self.sites)
        parts = [counted(len(self.sites), "site"), hidden and counted(hidden, "hidden compartment")]
        return (
            f"{' and '.join(x for x in parts if x)} on {self.size.circuits} circuits, "
            f"with an error of {100 * self.error:.1f} %"
        )

    def tradeoffs(self) -> Iterator[Tradeoff]:
        """The least error at these sites for ever more circuits, as long as it falls."""
        least = np.inf
        for budget in (x for x in _BUDGETS if x >= USUAL_SIZE * len(self.sites)):
            with one_blas_thread():
                cable = self._ladder.for_aim(Aim(circuits=budget))
            if cable.error < _CLEAR_GAIN * least:
                least = cable.error
                yield _tradeoff(cable.tree, cable.sizes, least)
            if least <= _LEAST_ERROR or sum(cable.sizes) < 0.6 * budget:
                return

    def firing(self, tables: Sequence[Mapping[str, Any]], rest_mv: float) -> "Reduction":
        """With these [[target.model.firing]]. One that names no compartment is the soma's.

        Its inputs are currents in pA, so it keeps the cell's synapses. It has no hidden parts.
        """
        with one_blas_thread():
            cable = next(self._ladder.cables(self.aim.circuits, fires=True))
        _check_error(cable, self.aim)
        soma = {"compartment": int(self.cell.distances[list(self.sites)].argmin())}
        tables = [soma | dict(each) for each in tables]
        passive = _experiment(self._ladder, cable)
        fires = with_firing(passive, tables, rest_mv, cable.error)
        return replace(self, passive=passive, _firing=fires, better=None)

    def _with_other_sites(self) -> "Reduction | None":
        ladder, room = self._ladder, ROOM_FOR_THE_CHIP * self.experiment.target.error_limit / 100
        if self.error <= room:
            return None

        def others() -> Iterator[_Ladder]:
            yield ladder
            for step in (x for x in (2, 4) if len(self.sites) > x):
                with suppress(InputError):
                    sites = _with_forks(self.cell, self.sites[::step])
                    yield _Ladder(self.cell, ladder.tau_syn, sites)
            yield from ladder.nearer()

        with one_blas_thread():
            found, cable = _first_within(((x, x.for_aim(self.aim)) for x in others()), room)
        is_better = found is not ladder and cable.error < _WORTH_OTHER_SITES * self.error
        return Reduction(found, _experiment(found, cable), self.aim) if is_better else None

    @property
    def reach_um(self) -> float:
        return float(self.cell.distances[list(self.sites)].max())

    @property
    def advice(self) -> str:
        if (better := self.better) is None:
            return ""
        sites = f"{len(better.sites)} sites within {better.reach_um:.0f} µm of the soma"
        return f"With {sites}, the error would be {100 * better.error:.1f} %."


def reduce(cell: Cell, tau_syn: float, sites: Proposal | Sequence[int], aim: Aim) -> Reduction:
    """Reduces a cell to a compartment for each site and each fork, and hidden ones beside them.

    The cell must have its membrane. Where the error leaves no room for a match, the experiment also
    names sites that lose less.
    """
    remarks = []
    with one_blas_thread():
        if isinstance(sites, Proposal):
            ladder, cable = _with_proposed_sites(cell, tau_syn, sites, aim)
            if len(ladder.sites) < (asked := sites.number or USUAL_SITES):
                remarks.append(
                    f"It has {len(ladder.sites)} sites, since the chip cannot hold {asked} as well."
                )
        else:
            ladder = _Ladder(cell, tau_syn, _with_forks(cell, sites))
            cable = ladder.for_aim(aim)
    _check_error(cable, aim)
    done = Reduction(ladder, _experiment(ladder, cable), aim, tuple(remarks))
    if better := done._with_other_sites():
        other = {"reach_um": round(better.reach_um, 1), "error": round(100 * better.error, 2)}
        advised = {"target.model.cell.better": other | {"points": better.points}}
        return replace(done, passive=done.passive.edited(advised), better=better)
    return done


def _with_proposed_sites(
    cell: Cell, tau_syn: float, proposal: Proposal, aim: Aim
) -> tuple[_Ladder, Cable]:
    """As many of the sites as the chip holds well. Close ones need more coupling than it has."""
    most = proposal.number or USUAL_SITES
    proposed(cell, most, proposal.along)
    if aim.circuits and not proposal.number:
        most = min(most, aim.circuits // USUAL_SIZE)

    def ladder_of(count: int) -> _Ladder:
        return _Ladder(cell, tau_syn, _with_forks(cell, proposed(cell, count, proposal.along)))

    def with_fewer(aim: Aim) -> Iterator[tuple[_Ladder, Cable]]:
        for ladder in map(ladder_of, range(most, 1, -1)):
            yield ladder, ladder.for_aim(aim)

    if aim.error:
        nearer = ((each, each.for_aim(aim)) for each in ladder_of(most).nearer())
        tried = islice(with_fewer(aim), 1 if proposal.number else None)
        return _first_within(chain(tried, nearer), aim.error / 100)
    if proposal.number:
        counts = {*range(min(3, most), min(most, _SITES_ONE_BY_ONE) + 1), most}
        ladder, cable = _never_worse(cell, tau_syn, proposal.along, sorted(counts))
    else:
        ladder, cable = _first_within(with_fewer(Aim()), _USUAL_ERROR)
    return ladder, ladder.for_aim(aim) if aim.circuits else cable


def _never_worse(
    cell: Cell, tau_syn: float, along: Spread, counts: Sequence[int]
) -> tuple[_Ladder, Cable]:
    """Takes ever more sites, each time with the hidden compartments that keep the error down."""
    proposals = [_with_forks(cell, proposed(cell, count, along)) for count in counts]
    points = sorted({point for sites in proposals for point in sites})
    epsps, best = solve(cell, Membrane(tau_syn=tau_syn), points), None
    for sites in proposals:
        ladder = _Ladder(cell, tau_syn, sites, epsps.among(list(map(points.index, sites))))
        so_far = max(best[1].error, _SMALL_ERROR) if best else np.inf
        cable = ladder.within(min(so_far / _ROUNDING, _USUAL_ERROR), _USUAL_HIDDEN)
        is_usual = len(sites) <= USUAL_SITES and cable.error <= _ROUNDING * _USUAL_ERROR
        if is_usual or cable.error <= so_far:
            best = ladder, cable
    assert best
    return best


def _first_within(tried: Iterator[tuple[_Ladder, Cable]], error: float) -> tuple[_Ladder, Cable]:
    """The first that loses at most this. Failing that, the first that none clearly beats."""
    found = []
    for ladder, cable in tried:
        if cable.error <= _ROUNDING * error:
            return ladder, cable
        found.append((ladder, cable))
    least = min(cable.error for _, cable in found)
    return next(each for each in found if _WORTH_OTHER_SITES * each[1].error <= least)


def _with_forks(cell: Cell, chosen: Sequence[int]) -> list[int]:
    if len(set(chosen)) < len(chosen):
        twice = next(site for site in chosen if chosen.count(site) > 1)
        raise InputError(f"names the {names_of(cell, [twice])[0]} twice", "points")
    most = limits.REDUCED_COMPARTMENTS
    if not 2 <= len(chosen) <= most or len(sites := with_forks(cell, chosen)) > most:
        raise InputError(f"a reduction has 2 to {most} sites, forks included", "points")
    return sites


def _experiment(ladder: _Ladder, cable: Cable) -> Experiment:
    cell, sites, tree = ladder.cell, list(ladder.sites), cable.tree
    _check_wiring(tree, cable.sizes)
    capacitance, leak, coupling, synapse, pf = cable.values
    ms, hidden = ladder.speed_up / 1000, range(len(sites), tree.size)
    names, distances = names_of(cell, sites), cell.distances[sites].tolist()
    numbers = Counter[int]()
    for each in hidden:
        links = tree.distances(each)[: len(sites)]
        nearest = np.flatnonzero(links == links.min())
        numbers[site := int(nearest[-1])] += 1
        names.append(f"beside {names[site]}" + (f" ({numbers[site]})" * (numbers[site] > 1)))
        distances.append(float(np.mean([distances[x] for x in nearest])))
    taus = rounded(np.r_[ms / synapse, [ladder.tau_syn] * len(hidden)])
    epsps = ladder.epsps
    experiment = chip_experiment(
        tree.parents,
        (capacitance * pf).tolist(),
        (leak * pf / ms).tolist(),
        (coupling * pf / ms).tolist(),
        tau_syn_ms=taus if len(set(taus)) > 1 else taus[0],
        names=names,
        speed_up=ladder.speed_up,
        holding=Holding(cable.sizes, pf),
        sites=tuple(range(len(sites))) if hidden else None,
        cell={
            "times_ms": rounded(epsps.times),
            "traces_mv": rounded(epsps.traces.round(6)),
            "tau_syn_ms": ladder.tau_syn,
            "sketch": cell.sketch(sites),
        },
    )
    # No input reaches a hidden compartment, so nothing would keep its synapse sensible.
    usual = np.clip(SYNAPSE.curve.code_for(ms / ladder.tau_syn), 0, SYNAPSE.highest)
    codes = {SYNAPSE.name: round(float(usual)), WEIGHT.name: WEIGHT.highest}
    unused = {f"{kind}_{each}": (code, code) for kind, code in codes.items() for each in hidden}
    about = f"{cell.name}, points {', '.join(map(str, cell.ids[sites]))}; {described(cell)}"
    about = ". ".join(filter(None, [about, " ".join(cell.repairs)]))
    return experiment.edited(
        {
            "name": cell.name[:200],
            "neuron.distances_um": [round(each, 1) for each in distances],
            "neuron.ranges": unused,
            "target.source": about[:1000],
        }
    )


def _tradeoff(tree: Tree, sizes: Sequence[int], error: float) -> Tradeoff:
    layout = partial(wire, ParameterSpace(tree, sizes=sizes))
    return Tradeoff(sum(sizes), error, len(free_places(layout, 0, ())))


def _check_error(cable: Cable, aim: Aim) -> None:
    if aim.error and 100 * cable.error > aim.error:
        within = f" within {aim.circuits} circuits" if aim.circuits else ""
        raise InputError(
            f"the least that was found{within} is about {100 * cable.error:.1f} %", "error"
        )


def _check_wiring(tree: Tree, sizes: Sequence[int] | None) -> None:
    if problem := wiring_problem(tree, sizes=sizes):
        raise InputError(f"the chip cannot hold these compartments: {problem}", "points")
