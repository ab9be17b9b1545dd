"""A cell's reduction, and what it loses."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.hardware.wiring import wiring_problem
from dendrotune.neuron.cell import Cell
from dendrotune.neuron.tree import Tree
from dendrotune.reduction.detailed import solve
from dendrotune.reduction.experiment import chip_experiment, rounded
from dendrotune.reduction.fit import fit
from dendrotune.reduction.holding import slowest_speed_up, speed_up_for
from dendrotune.reduction.membrane import Membrane
from dendrotune.reduction.sites import drawn_in, names_of, tree_of, with_forks, with_more
from dendrotune.threads import one_blas_thread
from dendrotune.validation.overall import ROOM_FOR_THE_CHIP, model_error

_SMALL_LOSS, _WORTH_IT = 0.03, 0.8
_QUICK_TO_FIT = 13
_SHARES_OF_THE_WAY = (0.5, 0.35, 0.25)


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
        return model_error(self.experiment) or 0.0

    @cached_property
    def better(self) -> "Reduction | None":
        """A reduction with other sites that loses clearly less, if there is one.

        It has a further site in each link, or only every second site. Where neither leaves room for
        a match, its sites may lie nearer to the soma instead.
        """
        room = ROOM_FOR_THE_CHIP * self.experiment.target.error_limit / 100
        if self.error <= _SMALL_LOSS:
            return None
        count = min(2 * len(self.sites) - 1, max(_QUICK_TO_FIT, len(self.sites) + 2))
        finer = with_more(self.cell, self.sites, count, branches=False)
        fewer = (self.sites[::step] for step in (2, 4) if len(self.sites) > 2 * step + 1)
        others = filter(None, map(self._with_sites, [finer, *fewer]))
        best = min(others, key=lambda each: each.error, default=None)
        if (best or self).error > room:
            for share in _SHARES_OF_THE_WAY:
                nearer = self._with_sites(drawn_in(self.cell, self.sites, share))
                if nearer and nearer.error <= room:
                    return nearer
        return best

    def _with_sites(self, sites: Sequence[int]) -> "Reduction | None":
        with suppress(InputError):
            other = _reduced(self.cell, self.membrane, sites)
            return other if other.error < _WORTH_IT * self.error else None
        return None

    @property
    def reach_um(self) -> float:
        return float(self.cell.distances[list(self.sites)].max())

    @property
    def advice(self) -> str:
        if better := self.better:
            sites = f"{len(better.sites)} compartments"
            if len(better.sites) == len(self.sites):
                sites = f"sites within {better.reach_um:.0f} µm of the soma"
            return f"With {sites} it would lose {100 * better.error:.1f} %."
        if self.error > _SMALL_LOSS:
            return "More compartments between these would not help much."
        return ""


def reduce(cell: Cell, membrane: Membrane, chosen: Sequence[int]) -> Reduction:
    """Reduces a cell to a compartment for each `chosen` point, and one for each fork between.

    If that loses too much for a match, its experiment also names sites that lose less.
    """
    done = _reduced(cell, membrane, chosen)
    if 100 * done.error <= ROOM_FOR_THE_CHIP * done.experiment.target.error_limit:
        return done
    if (better := done.better) is None:
        return done
    model = done.model.model_dump()
    model["cell"]["better"] = {
        "points": better.points,
        "reach_um": round(better.reach_um, 1),
        "error": round(100 * better.error, 2),
    }
    return replace(done, experiment=done.experiment.edited({"target.model": model}))


def _reduced(cell: Cell, membrane: Membrane, chosen: Sequence[int]) -> Reduction:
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
    about = ". ".join(filter(None, [about, " ".join(cell.repairs)]))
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
