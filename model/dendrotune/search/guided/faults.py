"""Notices a DAC that no smooth, rising curve explains, and says what is wrong with it."""

from typing import Literal

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.search.guided.fit import Fit

Fault = Literal["dead", "reversed", "jumping"]

_MOST_SUSPECTS = 4
_LOG_ODDS_TO_SUSPECT = 8.0
_SURPRISE_TO_STAY = 12.0
_SURE_SDS = 4.0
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
            suspect = fit.as_suspect(dac)
            shapes = suspect.shapes_at(values) * np.sqrt(suspect.variances())
            curvature = shapes.T @ information[dac] @ shapes + np.eye(shapes.shape[1])
            score = scores[dac] @ shapes
            explained = score @ np.linalg.solve(curvature, score)
            odds[dac] = (explained - np.linalg.slogdet(curvature)[1]) / 2
    return int(odds.argmax()) if odds.max() > _LOG_ODDS_TO_SUSPECT else None


def still_suspected(fit: Fit) -> list[int]:
    """Those suspects whose extra weights are clearly not zero."""
    kept = []
    for dac, rows in _rows_of_suspects(fit).items():
        weights = fit.parameters[dac]
        if weights @ np.linalg.solve(rows @ rows.T, weights) > _SURPRISE_TO_STAY:
            kept.append(dac)
    return kept


def plain_faults(fit: Fit) -> dict[int, Fault]:
    model, settings = fit.model, fit.visits.settings
    dacs, low, high = np.arange(model.tree.dacs), settings.min(axis=0), settings.max(axis=0)
    usual = model.nominal[dacs, high] - model.nominal[dacs, low]
    rise = fit.curves[dacs, high] - fit.curves[dacs, low]
    at_low, at_high = (model.conductance_slopes(end, fit.suspects) for end in (low, high))
    sd = np.linalg.norm((at_high - at_low) @ fit.root, axis=1)
    faults: dict[int, Fault] = {}
    for dac in np.flatnonzero((rise < 0.2 * usual) & (rise + 3 * sd < 0.6 * usual)).tolist():
        falls = rise[dac] < min(-0.3 * usual[dac], -3 * sd[dac])
        faults[dac] = "reversed" if falls else "dead"
    for dac, rows in _rows_of_suspects(fit).items():
        jumps, jump_sd = np.abs(fit.parameters[dac][3:]), np.linalg.norm(rows[3:], axis=1)
        if (jumps > np.maximum(_PLAIN_JUMP, _SURE_SDS * jump_sd)).any():
            faults.setdefault(dac, "jumping")
    return faults


def _rows_of_suspects(fit: Fit) -> dict[int, Floats]:
    ends = np.cumsum([len(block) for block in fit.parameters.values()])
    rows = dict(zip(fit.parameters, np.split(fit.root, ends[:-1]), strict=True))
    return {dac: rows[dac] for dac in fit.suspects}
