"""Fits a cell's membrane to a recording of the same cell."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.neuron.cell import Cell
from dendrotune.reduction.detailed import contour, impedances
from dendrotune.reduction.membrane import described, means
from dendrotune.reduction.sites import along_the_longest_dendrite
from dendrotune.simulators.cable import Modes

_SPAN = (0.3, 5.0)
"""In slowest time constants. Before it, an electrode cannot be told from the cell."""
_WORST_MISFIT = 0.1
_PLAUSIBLE = np.array([[300, 0.2, 20], [500_000, 10, 2000]])


def fitted_to(
    cell: Cell, recorded: Modes, distances_um: Sequence[float], input_site: int
) -> tuple[Cell, str]:
    """The cell with Rm and Cm scaled to give a recording's response to a step, and a remark.

    `recorded` is the recording's fitted chain, without its electrode, drift and noise. Its first
    compartments lie at these distances. Only a second site tells Ra, which else stays as it is.
    """
    from scipy.optimize import least_squares

    sites = along_the_longest_dendrite(cell, distances_um)
    if np.abs(cell.distances[sites] - distances_um).max() > 0.1 * max(*distances_um, 100):
        raise InputError(f"its sites lie beyond the longest dendrite of {cell.name}", "recording")
    rates, shapes = recorded.rates[0], recorded.shapes[0]
    times = np.linspace(*_SPAN, 24) / rates.min()
    charging = -np.expm1(-np.outer(rates, times)) / rates[:, None]
    wanted = (shapes[: len(sites)] * shapes[input_site]) @ charging
    nodes, weights = contour(times[0], times[-1])
    to_steps = (weights / nodes)[:, None] * np.exp(np.outer(nodes, times))

    def scaled(logs: Floats) -> Cell:
        return replace(cell, specific=cell.specific * np.exp(np.r_[logs, 0][:3]))

    def misfit(logs: Floats) -> Floats:
        found = (impedances(scaled(logs), sites, nodes)[:, input_site] @ to_steps).real
        return np.asarray(np.log(found.clip(1e-12) / wanted).ravel())

    free = 3 if len(sites) > 1 else 2
    bounds = np.log(_PLAUSIBLE / means(cell))[:, :free]
    best = least_squares(misfit, np.zeros(free).clip(*bounds), bounds=bounds, xtol=1e-3)
    found, error = scaled(best.x), float(np.sqrt(np.mean(best.fun**2)))
    if error > _WORST_MISFIT or np.abs(best.x - bounds).min() < 0.01:
        raise InputError(
            f"no plausible membrane gives {cell.name} that response. The nearest, "
            f"{described(found)}, is {100 * error:.0f} % off. Is it the same cell?",
            "recording",
        )
    which = "Rm, Cm and Ra are" if free == 3 else "One site does not tell Ra. Rm and Cm are"
    return found, f"{which} fitted to the recording's passive response, to {100 * error:.1f} %."
