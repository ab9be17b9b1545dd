"""Fits the model to the visits. Gauss-Newton steps alternate with relearning the variances."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.search.guided import faults
from dendrotune.search.guided.curves import Suspect, read
from dendrotune.search.guided.fit import Fit, Guess
from dendrotune.search.guided.model import ChipModel, Parameters, Response
from dendrotune.search.guided.variances import alike, relearnt
from dendrotune.search.guided.visits import Visits

_MANY_ROUNDS, _FEW_ROUNDS = 12, 5
_FEW_ROUNDS_FROM = 5
_SETTLED_COST = 1.0
_LONGEST_STEP = 1.0
_UNSEEN_SURGE_SD = 0.1
_EARLY_VISITS = 10
"""Until there are more, any visit may yet turn out to have had a surge."""


def refit(model: ChipModel, latest: Visits, earlier: Fit | None) -> Fit:
    if earlier is None:
        return _converged(_first_guess(model, latest), _MANY_ROUNDS)
    visits = earlier.visits.joined(latest, model.most_visits)
    rounds = _MANY_ROUNDS if len(visits.step) < _FEW_ROUNDS_FROM else _FEW_ROUNDS
    fit = _converged(_inherited(earlier, visits, faults.still_suspected(earlier)), rounds)
    if (dac := faults.new_suspect(fit)) is None:
        return fit
    return _converged(_inherited(fit, visits, [*fit.suspects, dac]), _MANY_ROUNDS)


def _first_guess(model: ChipModel, visits: Visits) -> Guess:
    """The nominal chip, scaled to the amplitudes."""
    measured = visits.amplitudes[:, model.fitted_cells].T
    parameters = {name: np.zeros_like(sd) for name, sd in model.prior_sd.items()}
    parameters["surges"] = np.zeros(len(visits.step))
    guess = Guess(model, visits, {}, parameters, model.usual_scatter, {}, np.ones_like(measured))
    expected = _respond(guess, slopes=False).amplitudes
    parameters["chain"][0] = np.log(max(measured.max() / expected.max(), 1e-6))
    return guess


def _inherited(fit: Fit, visits: Visits, suspected: Iterable[int]) -> Guess:
    earlier, model = relearnt(fit), fit.model
    now, before = np.nonzero(visits.step[:, None] == earlier.visits.step)
    inflation = np.ones((len(model.fitted_cells), len(visits.step)))
    inflation[:, now] = earlier.inflation[:, before]
    parameters = {name: earlier.parameters[name] for name in model.prior_sd}
    parameters["surges"] = np.zeros(len(visits.step))
    parameters["surges"][now] = earlier.parameters["surges"][before]
    suspects = {dac: Suspect.of(model.nominal[dac], visits.settings[:, dac]) for dac in suspected}
    for dac, suspect in suspects.items():
        parameters[dac] = np.zeros_like(suspect.variances())
        if dac in earlier.suspects:
            parameters[dac] = suspect.weights_like(earlier.suspects[dac], earlier.parameters[dac])
    return Guess(model, visits, suspects, parameters, earlier.scatter, earlier.widths, inflation)


def _converged(guess: Guess, rounds: int) -> Fit:
    fit = _improved(guess, _prior_variances(guess, wary=True))[0]
    guess = relearnt(fit)
    for _ in range(rounds - 1):
        fit, gain = _improved(guess, _prior_variances(guess, wary=False))
        guess = relearnt(fit)
        if gain < _SETTLED_COST and alike(fit, guess):
            break
    return fit


def _prior_variances(guess: Guess, wary: bool) -> Floats:
    """While `wary`, a new visit may have had a surge, and a suspect may jump anywhere."""
    visits, parameters = guess.visits, guess.parameters
    blocks = [sd**2 * guess.widths.get(name, 1) for name, sd in guess.model.prior_sd.items()]
    usual = guess.scatter.surge**2 / visits.repeats
    unsure = wary & ((visits.age == 0) | (len(visits.step) <= _EARLY_VISITS))
    blocks.append(usual + parameters["surges"] ** 2 / 2 + unsure * _UNSEEN_SURGE_SD**2)
    for dac, suspect in guess.suspects.items():
        blocks.append(suspect.variances(parameters[dac]) + wary * suspect.variances())
    return np.concatenate(blocks)


def _respond(guess: Guess, slopes: bool) -> Response:
    model, visits, parameters = guess.model, guess.visits, guess.parameters
    drift, log_gain = model.drifted(parameters, visits.age)
    logs = read(guess.curves, visits.settings) + drift
    response = model.respond(parameters, logs, log_gain + parameters["surges"], slopes)
    return Response(*(part[:, model.fitted_cells] if part.size else part for part in response))


def _improved(guess: Guess, prior: Floats) -> tuple[Fit, float]:
    """Takes as much of a Gauss-Newton step as helps, and says by how much the cost fell."""
    model, visits = guess.model, guess.visits
    measured, response = visits.amplitudes[:, model.fitted_cells].T, _respond(guess, slopes=True)
    precision = _precision(guess, response.amplitudes.T)
    own_surge = np.eye(len(visits.step))
    slopes = model.jacobian(
        response, visits.settings, visits.age, model.fitted_cells, guess.suspects, own_surge
    )
    weighted = (precision @ slopes).reshape(-1, len(prior))
    root = _posterior_root(slopes.reshape(weighted.shape).T @ weighted, prior)

    def judged(trial: Guess, expected: Floats) -> tuple[float, Parameters, Floats]:
        residuals = measured - expected.T
        pulls = (precision @ residuals[:, :, None])[:, :, 0]
        cost = (residuals * pulls).sum() + (trial.vector**2 / prior).sum()
        return float(cost), trial.parameters, pulls

    before = best = judged(guess, response.amplitudes)
    downhill = (measured - response.amplitudes.T).ravel() @ weighted - guess.vector / prior
    step = root @ (downhill @ root)
    step /= max(1, np.abs(step).max() / _LONGEST_STEP)
    for share in (1, 0.4, 0.1, 0.02):
        trial = replace(guess, parameters=guess.blocks(guess.vector + share * step))
        if (after := judged(trial, _respond(trial, slopes=False).amplitudes))[0] < before[0]:
            best = after
            break
    cost, parameters, pulls = best
    state = (model, visits, guess.suspects, parameters, guess.scatter, guess.widths)
    leverage = (weighted @ root).reshape(slopes.shape)
    fit = Fit(*state, guess.inflation, response, precision, pulls, prior, root, leverage)
    return fit, before[0] - cost


def _precision(guess: Guess, expected: Floats) -> Floats:
    """The inverse covariance of each cell's residuals, as (cell, visit, visit)."""
    visits, misfit = guess.visits, guess.scatter.misfit_sd(expected)
    own = guess.scatter.trial_sd(expected) ** 2 / visits.repeats * guess.inflation
    shared = misfit[:, :, None] * misfit[:, None] * guess.nearness(visits.settings)
    covariance = shared + own[:, :, None] * np.eye(len(visits.step))
    return np.asarray(np.linalg.inv(covariance), dtype=np.float64)


def _posterior_root(information: Floats, prior: Floats) -> Floats:
    from scipy.linalg import lapack

    sd = np.sqrt(prior)
    curvature = sd[:, None] * information * sd
    # Noise-free data are precise enough for rounding to make the matrix indefinite.
    curvature += np.diag(1 + 1e-10 * curvature.diagonal())
    inverse, _ = lapack.dtrtri(np.linalg.cholesky(curvature), lower=1)
    return np.asarray(sd[:, None] * inverse.T, dtype=np.float64)
