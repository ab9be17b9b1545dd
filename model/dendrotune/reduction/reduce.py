"""A cell's reduction, and what it loses."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.chip.wiring import wiring_problem
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.neuron.cell import Cell
from dendrotune.neuron.tree import Tree
from dendrotune.observe.trace_terms import reduction_error
from dendrotune.reduction.detailed import solve
from dendrotune.reduction.experiment import chip_experiment, rounded
from dendrotune.reduction.fit import fit
from dendrotune.reduction.holding import slowest_speed_up, speed_up_for
from dendrotune.reduction.membrane import Membrane
from dendrotune.reduction.sites import names_of, tree_of, with_forks, with_more
from dendrotune.threads import one_blas_thread

_SMALL_LOSS, _WORTH_IT = 0.03, 0.8
_QUICK_TO_FIT = 13


@dataclass(frozen=True, eq=False)
class Reduction:
    """A cell, and the experiment whose few compartments stand for it."""

    cell: Cell
    membrane: Membrane
    sites: tuple[int, ...]
    """The cell's point for each compartment."""
    experiment: Experiment
    cell_peaks_mv: Floats
    """(compartment, input), for a current that starts at 1 nA."""
    resistances_mohm: Floats

    @property
    def model(self) -> PassiveModel:
        model = self.experiment.target.basis
        assert isinstance(model, PassiveModel)
        return model

    @property
    def points(self) -> list[int]:
        """The sites by their ids."""
        return list(self.cell.ids[list(self.sites)].tolist())

    @cached_property
    def error(self) -> float:
        """What the reduction loses, as the relative RMS error of the traces."""
        return reduction_error(self.experiment) or 0.0

    @cached_property
    def finer(self) -> "Reduction | None":
        """The reduction with a further site in each link, if that loses clearly less."""
        count = min(2 * len(self.sites) - 1, max(_QUICK_TO_FIT, len(self.sites) + 2))
        if self.error > _SMALL_LOSS:
            with suppress(InputError):
                more = with_more(self.cell, self.sites, count, branches=False)
                finer = reduce(self.cell, self.membrane, more)
                return finer if finer.error < _WORTH_IT * self.error else None
        return None

    @property
    def advice(self) -> str:
        if finer := self.finer:
            return f"With {len(finer.sites)} compartments it would lose {100 * finer.error:.1f} %."
        if self.error > _SMALL_LOSS:
            return "More compartments between these would not help much."
        return ""


def reduce(cell: Cell, membrane: Membrane, chosen: Sequence[int]) -> Reduction:
    """Reduces a cell to a compartment for each `chosen` point, and one for each fork between."""
    if len(set(chosen)) < len(chosen):
        twice = next(site for site in chosen if chosen.count(site) > 1)
        raise InputError(f"names the {names_of(cell, [twice])[0]} twice", "points")
    most = limits.REDUCED_COMPARTMENTS
    if not 2 <= len(chosen) <= most or len(sites := with_forks(cell, chosen)) > most:
        raise InputError(f"a reduction has 2 to {most} compartments, forks included", "points")
    tree, tau_syn, tau = tree_of(cell, sites), membrane.tau_syn, membrane.time_constant
    _check_wiring(tree, None)
    speed_up = speed_up_for(max(tau, tau_syn), tau_syn)
    with one_blas_thread():
        epsps = solve(cell, membrane, sites)
        fitted = fit(tree, epsps, tau_syn, tau, speed_up)
        # Sites that lie close together are coupled more strongly than a fast chip can be.
        if fitted.wants_stronger_links:
            slower = slowest_speed_up(max(tau, tau_syn))
            other = fit(tree, epsps, tau_syn, tau, slower)
            if other.cost < _WORTH_IT**2 * fitted.cost:
                fitted, speed_up = other, slower
    detailed = {"times_ms": rounded(epsps.times), "traces_mv": rounded(epsps.traces.round(6))}
    experiment = chip_experiment(
        tree.parents,
        fitted.capacitance_pf.tolist(),
        fitted.leak_ns.tolist(),
        fitted.coupling_ns.tolist(),
        tau_syn_ms=tau_syn,
        names=names_of(cell, sites),
        speed_up=speed_up,
        cell=detailed,
    )
    _check_wiring(tree, experiment.neuron.circuits)
    about = (
        f"{cell.name}, points {', '.join(map(str, cell.ids[sites]))}; Rm {membrane.rm:g} Ω cm², "
        f"Cm {membrane.cm:g} µF/cm², Ra {membrane.ra:g} Ω cm"
    )
    distances = cell.distances[sites].round(1).tolist()
    experiment = experiment.edited(
        {"name": cell.name[:200], "neuron.distances_um": distances, "target.source": about[:1000]}
    )
    return Reduction(
        cell, membrane, tuple(sites), experiment, epsps.peaks, 1000 * epsps.resistances
    )


def _check_wiring(tree: Tree, sizes: Sequence[int] | None) -> None:
    if problem := wiring_problem(tree, sizes=sizes):
        raise InputError(f"the chip cannot hold these compartments: {problem}", "points")
