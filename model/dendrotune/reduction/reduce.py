"""Fits a few compartments to a detailed cell's EPSPs, and reports what the reduction loses."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.chip_model import Outputs
from dendrotune.chip_model.cables import Cables
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.features.bins import BINS, WIDTHS, binned
from dendrotune.hardware.wiring import wiring_problem
from dendrotune.neuron.cell import Cell
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.tree import Tree
from dendrotune.reduction.detailed import (
    Epsps,
    Membrane,
    moved_towards_soma,
    names_of,
    solve,
    tree_of,
    with_forks,
    with_more,
)
from dendrotune.reduction.experiment import (
    COUPLINGS,
    LARGEST_SIZE,
    LEAK_RATES,
    PAIR_CAPACITANCE,
    chip_experiment,
    rounded,
    slowest_speed_up,
    speed_up_for,
)
from dendrotune.reduction.firing import with_firing
from dendrotune.threads import one_blas_thread
from dendrotune.validation.overall import ROOM_FOR_THE_CHIP, model_error

_WEIGHT_OF_HEIGHT = 0.3
"""Of each input's own peak, beside the shapes. The chip cannot show it, but the model's mV do."""
_RIDGE = 2e-3
_MOST_EVALUATIONS = 40


class Fitted(NamedTuple):
    capacitance_pf: Floats
    leak_ns: Floats
    coupling_ns: Floats
    cost: float
    wants_stronger_links: bool


def fit(tree: Tree, epsps: Epsps, tau_syn_ms: float, tau_ms: float, speed_up: float) -> Fitted:
    """The passive model whose EPSPs come nearest to the cell's. `tau_ms` is the membrane's.

    The unknowns are logs in the chip's units: each capacitance, each leak over its capacitance,
    each coupling, and the pF that one unit stands for.
    """
    from scipy.optimize import least_squares

    n, ms_per_us = tree.size, speed_up / 1000
    wanted = binned(epsps.times / ms_per_us, epsps.traces) / epsps.peaks.diagonal()[:, None]
    shares = WIDTHS / WIDTHS.sum()
    weights = np.sqrt(shares / (wanted**2 @ shares).clip(1e-12)[..., None]) / n
    heights = np.log(epsps.peaks.diagonal() / 1000 / ms_per_us)
    outputs = Outputs(tree, range(n), np.ones((n, n), dtype=bool), BINS)

    largest = PAIR_CAPACITANCE[1] * LARGEST_SIZE / USUAL_SIZE
    ranges = [[PAIR_CAPACITANCE[0], largest], LEAK_RATES, COUPLINGS]
    lower, upper = np.log(np.repeat([*ranges, [1e-6, 1e9]], [n, n, n - 1, 1], axis=0)).T
    start = _steady_state(tree, epsps, tau_ms, ms_per_us).clip(lower + 1e-3, upper - 1e-3)

    @lru_cache(maxsize=1)
    def cables(packed: bytes) -> Cables:
        capacitance, rate, coupling = np.split(
            np.exp(np.frombuffer(packed)[None, :-1]), [n, 2 * n], 1
        )
        synapse = np.full((1, n), ms_per_us / tau_syn_ms)
        values = {"leak": rate * capacitance, "coupling": coupling, "capacitance": capacitance}
        return Cables(tree, outputs, values | {"synapse": synapse})

    def residuals(x: Floats) -> Floats:
        found = cables(x.tobytes()).responses[0]
        own = found[range(n), range(n), 0]
        shapes = weights * (found[..., 1:] / own[:, None] - wanted)
        off = _WEIGHT_OF_HEIGHT * (np.log(own) - x[-1] - heights) / n**0.5
        return np.concatenate([shapes.ravel(), off, _RIDGE * (x - start)])

    def jacobian(x: Floats) -> Floats:
        found, slopes = cables(x.tobytes()).responses[0], cables(x.tobytes()).slopes()[0]
        leak, coupling, capacitance, _ = np.split(slopes, [n, 2 * n - 1, 3 * n - 1], axis=-1)
        slopes = np.concatenate([capacitance + leak, leak, coupling, 0 * leak[..., :1]], axis=-1)
        own = found[range(n), range(n), 0]
        by_own = slopes[range(n), range(n), 0] / own[:, None]
        shapes = (slopes[:, :, 1:] - found[:, :, 1:, None] * by_own[:, None]) / own[:, None, None]
        off = _WEIGHT_OF_HEIGHT * (by_own - np.eye(len(x))[-1]) / n**0.5
        return np.vstack(
            [(weights[..., None] * shapes).reshape(-1, len(x)), off, _RIDGE * np.eye(len(x))]
        )

    best = least_squares(
        residuals, start, jacobian, bounds=(lower, upper), ftol=1e-4, max_nfev=_MOST_EVALUATIONS
    )
    x = best.x
    capacitance, rate, coupling = np.split(np.exp(x[:-1]), [n, 2 * n])
    pf = np.exp(x[-1])
    leak, is_bound = rate * capacitance, bool(coupling.max() > 0.99 * COUPLINGS[1])
    return Fitted(
        capacitance * pf, leak * pf / ms_per_us, coupling * pf / ms_per_us, best.cost, is_bound
    )


def _steady_state(tree: Tree, epsps: Epsps, tau_ms: float, ms_per_us: float) -> Floats:
    """The model that has the cell's resistances exactly, and its membrane's time constant."""
    conductances = np.linalg.pinv(epsps.resistances)
    leak = conductances.sum(axis=1).clip(1e-6)
    coupling = (-conductances[np.arange(1, tree.size), tree.parents]).clip(1e-6)
    capacitance = leak * tau_ms
    pf = np.median(coupling) * ms_per_us / np.sqrt(COUPLINGS.prod())
    pf = max(min(pf, capacitance.min() / 0.5), capacitance.max() / (LARGEST_SIZE * 0.7))
    rates = np.full(tree.size, ms_per_us / tau_ms)
    values: Floats = np.concatenate([capacitance / pf, rates, coupling * ms_per_us / pf, [pf]])
    return np.log(values)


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
    passive: Experiment | None = None
    """Where the experiment fires, the one for the cell's EPSPs."""

    def firing(self, tables: Sequence[Mapping[str, Any]], rest_mv: float) -> "Reduction":
        """With these [[target.model.firing]]. One that names no compartment is the soma's."""
        soma = {"compartment": int(self.cell.distances[list(self.sites)].argmin())}
        fires = with_firing(self.experiment, [soma | dict(each) for each in tables], rest_mv)
        return replace(self, experiment=fires, passive=self.experiment)

    @property
    def model(self) -> CellModel:
        model = self.experiment.target.basis
        assert isinstance(model, CellModel)
        return model

    @property
    def points(self) -> list[int]:
        """The sites by their ids."""
        return list(self.cell.ids[list(self.sites)].tolist())

    @cached_property
    def error(self) -> float:
        """What the reduction loses, as the relative RMS error of the traces."""
        return model_error(self.passive or self.experiment) or 0.0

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
                nearer = self._with_sites(moved_towards_soma(self.cell, self.sites, share))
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
