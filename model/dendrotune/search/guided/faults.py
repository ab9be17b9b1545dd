"""Notices a DAC that no smooth, rising curve explains, and says what is wrong with it."""

from typing import Literal

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.search.guided.curves import RAMPS, Suspect, read
from dendrotune.search.guided.fit import Fit

Fault = Literal["dead", "reversed", "jumping", "odd"]

FEWEST_TO_JUDGE = 4
_MOST_SUSPECTS = 4
_MOST_AT_ONCE = 3
"""If more DACs look faulty, the data single out none of them."""
_LOG_ODDS_TO_SUSPECT = 8.0
_SURPRISE_TO_STAY = 12.0
_SURE_SDS = 4.0
_JUDGED_BETWEEN = np.array([307, 715])
_LIVE_PEERS = 0.4
"""Where its peers seem as flat, a flat curve says that the data cannot see it."""
_ODD_SHARE = 0.33
_PLAIN_JUMP = 0.12
"""In log conductance."""


def new_suspect(fit: Fit) -> int | None:
    """The DAC whose freedom would explain the residuals best, if the odds are high."""
    if len(fit.suspects) >= _MOST_SUSPECTS or len(fit.visits.step) < 2:
        return None
    slopes = fit.response.by_conductance
    scores = np.einsum("tck,ct->kt", slopes, fit.pulls)
    absorbed = (slopes.swapaxes(1, 2) @ fit.leverage.swapaxes(0, 1)).swapaxes(0, 1)
    weighted = np.einsum("tck,ctu,uck->ktu", slopes, fit.precision, slopes)
    information = weighted - absorbed @ absorbed.swapaxes(1, 2)
    odds = np.zeros(len(scores))
    for dac, values in enumerate(fit.visits.settings.T):
        if dac not in fit.suspects and np.ptp(values):
            suspect = Suspect.of(fit.model.nominal[dac], values)
            shapes = suspect.shapes_at(values) * np.sqrt(suspect.variances())
            curvature = shapes.T @ information[dac] @ shapes + np.eye(shapes.shape[1])
            score = scores[dac] @ shapes
            explained = score @ np.linalg.solve(curvature, score)
            odds[dac] = (explained - np.linalg.slogdet(curvature)[1]) / 2
    return int(odds.argmax()) if odds.max() > _LOG_ODDS_TO_SUSPECT else None


def still_suspected(fit: Fit) -> list[int]:
    """Those suspects whose extra weights are clearly not zero, and DACs that look faulty."""
    kept = []
    for dac in fit.suspects:
        weights, rows = fit.parameters[dac], fit.blocks(fit.root)[dac]
        if weights @ np.linalg.solve(rows @ rows.T, weights) > _SURPRISE_TO_STAY:
            kept.append(dac)
    if len(fit.visits.step) >= FEWEST_TO_JUDGE:
        kept += [dac for dac in plain_faults(fit) if dac not in kept]
    return kept[:_MOST_SUSPECTS]


def plain_faults(fit: Fit) -> dict[int, Fault]:
    """Judged by the rise of each curve over the middle of its range, and by suspects' steps."""
    faults: dict[int, Fault] = {}
    steepness, sd = _steepness(fit)
    for dac in np.flatnonzero(np.isfinite(sd)).tolist():
        peers = (fit.model.kind == fit.model.kind[dac]) & np.isfinite(sd)
        peers[dac] = False
        usual = np.median(steepness[peers]) if peers.sum() >= 2 else 1.0
        if usual < _LIVE_PEERS:
            continue
        if steepness[dac] < min(-0.3, -3 * sd[dac]):
            faults[dac] = "reversed"
        elif steepness[dac] < 0.2 and steepness[dac] + 2 * sd[dac] < 0.6 * max(usual, 0.6):
            faults[dac] = "dead"
        elif (
            peers.sum() >= 2
            and abs(steepness[dac] - usual) - 2 * sd[dac] > _ODD_SHARE * usual > 0.1
        ):
            faults[dac] = "odd"
    for dac in fit.suspects:
        if _sure_jumps(fit, dac).any() and faults.get(dac, "odd") == "odd":
            faults[dac] = "jumping"
    return faults if len(faults) <= min(_MOST_AT_ONCE, fit.model.tree.dacs // 2) else {}


def witnesses(fit: Fit, dac: int) -> set[int]:
    """The two visits on which a DAC's fault rests most."""
    between = _JUDGED_BETWEEN
    if dac in fit.suspects and (jumps := _sure_jumps(fit, dac)).any():
        between = fit.suspects[dac].knots[jumps.argmax() + np.arange(2)]
    return set(np.abs(fit.visits.settings[:, [dac]] - between).argmin(axis=0).tolist())


def _sure_jumps(fit: Fit, dac: int) -> Floats:
    """Between each two knots of a suspect; zero where there may be none."""
    jumps = np.abs(fit.parameters[dac][RAMPS])
    jump_sd = np.linalg.norm(fit.blocks(fit.root)[dac][RAMPS], axis=1)
    return np.where(jumps > np.maximum(_PLAIN_JUMP, _SURE_SDS * jump_sd), jumps, 0)


def _steepness(fit: Fit) -> tuple[Floats, Floats]:
    """Each curve's rise over the nominal one, and its SD; infinite where a DAC hardly moved."""
    settings = fit.visits.settings
    nearest = np.abs(settings[:, None] - _JUDGED_BETWEEN[:, None]).argmin(axis=0)
    low, high = np.take_along_axis(settings, nearest, axis=0)
    usual, rise = (
        read(curves, high) - read(curves, low) for curves in (fit.model.nominal, fit.curves)
    )
    sd = np.linalg.norm(fit.conductance_spread(high) - fit.conductance_spread(low), axis=1)
    moved, usual = usual > 0.1, np.maximum(usual, 0.1)
    return rise / usual, np.where(moved, sd / usual, np.inf)
