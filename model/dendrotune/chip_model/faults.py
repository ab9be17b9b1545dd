"""Notices a DAC that no smooth, rising curve explains, and says what is wrong with it."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.chip_model.posterior import Posterior
from dendrotune.chip_model.prior import RAMPS, FreeCurve, interpolate

Fault = Literal["dead", "reversed", "jumping"]

FEWEST_TO_JUDGE = 4
_MOST_SUSPECTS = 4
_MOST_AT_ONCE = 3
"""If more DACs look faulty, the data single out none of them."""
_LOG_BAYES_FACTOR_TO_SUSPECT = 8.0
_WALD_STATISTIC_TO_STAY = 12.0
_SIGNIFICANT_SDS = 4.0
_JUDGED_BETWEEN = np.array([307, 715])
_LIVE_PEERS = 0.4
"""If the other curves of a kind are flatter than this, the data cannot see any of them."""
_UNUSUAL_SHARE, _FEWEST_TO_LOOK_CLOSER = 0.33, 8
"""A curve that differs from its peers by this share may hide a jump. Short runs do not check."""
_LEAST_JUMP = 0.12
"""In log conductance."""


def new_suspect(posterior: Posterior) -> int | None:
    """The DAC whose free curve would explain the residuals best, if its Bayes factor is high."""
    if len(posterior.suspects) >= _MOST_SUSPECTS or len(posterior.data.step) < 2:
        return None
    fit = posterior.laplace
    slopes = fit.intermediates.by_value
    scores = np.einsum("tck,ct->kt", slopes, fit.weighted_residuals)
    absorbed = (slopes.swapaxes(1, 2) @ fit.weighted_jacobian.swapaxes(0, 1)).swapaxes(0, 1)
    weighted = np.einsum("tck,ctu,uck->ktu", slopes, fit.residual_precision, slopes)
    information = weighted - absorbed @ absorbed.swapaxes(1, 2)
    log_bayes_factors, is_judged = np.zeros(len(scores)), posterior.model.space.is_conductance
    for dac, values in enumerate(posterior.data.settings.T):
        if dac not in posterior.suspects and np.ptp(values) and is_judged[dac]:
            suspect = FreeCurve.of(posterior.model.nominal[dac], values)
            basis = suspect.basis_at(values) * np.sqrt(suspect.diffuse_variances)
            precision = basis.T @ information[dac] @ basis + np.eye(basis.shape[1])
            score = scores[dac] @ basis
            explained = score @ np.linalg.solve(precision, score)
            log_bayes_factors[dac] = (explained - np.linalg.slogdet(precision)[1]) / 2
    best = int(log_bayes_factors.argmax())
    return best if log_bayes_factors[best] > _LOG_BAYES_FACTOR_TO_SUSPECT else None


def still_suspected(posterior: Posterior) -> list[int]:
    """The suspects whose free coefficients pass a Wald test, and the DACs that look amiss."""
    kept = []
    for dac in posterior.suspects:
        coefficients = posterior.parameters[dac]
        rows = posterior.blocks(posterior.covariance_factor)[dac]
        if coefficients @ np.linalg.solve(rows @ rows.T, coefficients) > _WALD_STATISTIC_TO_STAY:
            kept.append(dac)
    if len(posterior.data.step) >= FEWEST_TO_JUDGE:
        kept += [dac for dac in diagnose(posterior) if dac not in kept]
    if len(posterior.data.step) >= _FEWEST_TO_LOOK_CLOSER:
        kept += [
            dac
            for dac, steepness, sd, usual in _beside_peers(posterior)
            if abs(steepness - usual) - 2 * sd > _UNUSUAL_SHARE * usual and dac not in kept
        ]
    return kept[:_MOST_SUSPECTS]


def diagnose(posterior: Posterior) -> dict[int, Fault]:
    """The DACs that look faulty, by their curves' rise in mid-range and by suspects' steps.

    A smooth, rising curve can be tuned, so it is no fault however unlike the others it is.
    """
    faults: dict[int, Fault] = {}
    for dac, steepness, sd, usual in _beside_peers(posterior):
        if steepness < min(-0.3, -3 * sd):
            faults[dac] = "reversed"
        elif steepness < 0.2 * max(usual, 1) and steepness + 2 * sd < 0.6 * max(usual, 0.6):
            faults[dac] = "dead"
    for dac in posterior.suspects:
        if _significant_jumps(posterior, dac).any():
            faults.setdefault(dac, "jumping")
    return faults if len(faults) <= min(_MOST_AT_ONCE, posterior.model.dacs // 2) else {}


def evidence_for(posterior: Posterior, dac: int) -> set[int]:
    """The two measurements on which a DAC's fault rests most."""
    between = _JUDGED_BETWEEN
    if dac in posterior.suspects and (jumps := _significant_jumps(posterior, dac)).any():
        between = posterior.suspects[dac].knots[jumps.argmax() + np.arange(2)]
    return set(np.abs(posterior.data.settings[:, [dac]] - between).argmin(axis=0).tolist())


def _significant_jumps(posterior: Posterior, dac: int) -> Floats:
    """The size of a suspect's step between each two knots; zero where it is not significant."""
    jumps = np.abs(posterior.parameters[dac][RAMPS])
    jump_sd = posterior.laplace.sd(dac)[RAMPS]
    # Healthy curves differ most where they rise most, but not by more than that rise.
    curve = posterior.suspects[dac]
    least = np.maximum(_LEAST_JUMP, np.diff(curve.rise[curve.knots]))
    return np.where(jumps > np.maximum(least, _SIGNIFICANT_SDS * jump_sd), jumps, 0)


def _beside_peers(posterior: Posterior) -> Iterator[tuple[int, float, float, float]]:
    """Each DAC whose curve the data can see, its steepness and SD, and that of its kind."""
    steepness, sd = _steepness(posterior)
    for dac in np.flatnonzero(np.isfinite(sd)).tolist():
        peers = (posterior.model.kind == posterior.model.kind[dac]) & np.isfinite(sd)
        peers[dac] = False
        usual = float(np.median(steepness[peers])) if peers.sum() >= 2 else 1.0
        if usual >= _LIVE_PEERS:
            yield dac, steepness[dac], sd[dac], usual


def _steepness(posterior: Posterior) -> tuple[Floats, Floats]:
    """Each curve's rise over the nominal one, and its SD; infinite where a DAC hardly moved."""
    settings, modes = posterior.data.settings, posterior.data.modes[-1]
    nearest = np.abs(settings[:, None] - _JUDGED_BETWEEN[:, None]).argmin(axis=0)
    low, high = np.take_along_axis(settings, nearest, axis=0)
    usual, rise = (
        interpolate(curves, high) - interpolate(curves, low)
        for curves in (posterior.model.nominal, posterior.curves)
    )
    sd = np.linalg.norm(
        posterior.value_factor(high, modes) - posterior.value_factor(low, modes), axis=1
    )
    moved, usual = (usual > 0.1) & posterior.model.space.is_conductance, np.maximum(usual, 0.1)
    return rise / usual, np.where(moved, sd / usual, np.inf)
