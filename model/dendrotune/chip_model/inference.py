"""Finds the posterior. Gauss-Newton steps alternate with updates of the hyperparameters."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.chip_model import faults
from dendrotune.chip_model.basis import FreeCurve
from dendrotune.chip_model.data import Measurements
from dendrotune.chip_model.forward import ChipModel, Parameters, Response
from dendrotune.chip_model.hyperparameters import converged, reestimated
from dendrotune.chip_model.posterior import Chip, Hyperparameters, PointEstimate, Posterior

_MANY_ITERATIONS = 12
_FEW_WITH_PEAKS, _FEW_WITH_TRACES, _FEW_IF_LARGE = (5, 5), (3, 3), (2, 4)
"""So few iterations suffice, from so many measurements on."""
_COST_TOLERANCE = 1.0
_LONGEST_STEP = 1.0
_DIFFUSE_GAIN_ERROR_SD, _DIFFUSE_GAIN_ERROR_SD_OF_TRACES = 0.1, 0.02
_EARLY_MEASUREMENTS = 10
"""Until there are more, any measurement may yet turn out to have had a gross gain error."""


def update(prior: ChipModel | Posterior, data: Measurements) -> Posterior:
    """The posterior after `data`, from the model's prior or from an earlier posterior.

    An earlier posterior brings its own measurements, which are fitted again beside the new ones.
    """
    if isinstance(prior, ChipModel):
        return _optimised(_cold_start(prior, data), _MANY_ITERATIONS)
    data = prior.data.joined(data, prior.model.capacity)
    few, enough = _FEW_WITH_TRACES if prior.model.outputs.bins else _FEW_WITH_PEAKS
    if prior.model.is_large:
        few, enough = _FEW_IF_LARGE
    iterations = _MANY_ITERATIONS if len(data.step) < enough else few
    posterior = _optimised(_warm_start(prior, data, faults.still_suspected(prior)), iterations)
    if (dac := faults.new_suspect(posterior)) is None:
        return posterior
    return _optimised(_warm_start(posterior, data, [*posterior.suspects, dac]), _MANY_ITERATIONS)


def refitted(posterior: Posterior, model: ChipModel, suspects: Iterable[int]) -> Posterior:
    """The same measurements under the prior of `model`, with only these suspects."""
    start = _warm_start(posterior, posterior.data, suspects)
    return _optimised(replace(start, model=model), _MANY_ITERATIONS)


def before_data(model: ChipModel) -> Posterior:
    """The prior, in the form that predicts."""
    dacs, outputs, count = model.dacs, len(model.outputs.fitted), len(model.prior_mean)
    no_rows, nothing = np.empty((0, dacs), dtype=np.int64), np.empty((outputs, 0))
    variances = np.concatenate(list(model.prior_sd.values())) ** 2
    return Posterior(
        model,
        {},
        {**Chip.expected(model).parameters, "gain_errors": np.empty(0)},
        Measurements(no_rows, no_rows, np.empty((0, 0)), no_rows[:, 0], no_rows[:, 0]),
        Hyperparameters(model.nominal_noise, {}, nothing),
        response=Response(nothing.T, np.empty(0), np.empty(0)),
        residual_precision=np.empty((outputs, 0, 0)),
        weighted_residuals=nothing,
        prior_variances=variances,
        covariance_factor=_covariance_factor(model, np.zeros((count, count)), variances),
        weighted_jacobian=np.empty((outputs, 0, count)),
    )


def _cold_start(model: ChipModel, data: Measurements) -> PointEstimate:
    """The expected chip, scaled to the amplitudes."""
    measured = data.amplitudes[:, model.outputs.fitted].T
    parameters = dict(Chip.expected(model).parameters)
    parameters["gain_errors"] = np.zeros(len(data.step) * model.gains)
    hyperparameters = Hyperparameters(model.nominal_noise, {}, np.ones_like(measured))
    start = PointEstimate(model, {}, parameters, data, hyperparameters)
    expected = _respond(start, slopes=False).amplitudes
    parameters["signal"][0] += np.log(max(measured.max() / expected.max(), 1e-6))
    return start


def _warm_start(earlier: Posterior, data: Measurements, suspected: Iterable[int]) -> PointEstimate:
    """An earlier posterior's estimate, carried over to other measurements and suspects."""
    model, hyperparameters = earlier.model, reestimated(earlier)
    now, before = np.nonzero(data.step[:, None] == earlier.data.step)
    weights = np.ones((len(model.outputs.fitted), len(data.step)))
    weights[:, now] = hyperparameters.outlier_weights[:, before]
    parameters = {name: earlier.parameters[name] for name in model.prior_sd}
    gain_errors = np.zeros((len(data.step), model.gains))
    gain_errors[now] = earlier.gain_errors[before]
    parameters["gain_errors"] = gain_errors.ravel()
    suspects = {dac: FreeCurve.of(model.nominal[dac], data.settings[:, dac]) for dac in suspected}
    for dac, curve in suspects.items():
        parameters[dac] = np.zeros_like(curve.diffuse_variances)
        if dac in earlier.suspects:
            parameters[dac] = curve.coefficients_like(
                earlier.suspects[dac], earlier.parameters[dac]
            )
    hyperparameters = hyperparameters._replace(outlier_weights=weights)
    return PointEstimate(model, suspects, parameters, data, hyperparameters)


def _optimised(start: PointEstimate, iterations: int) -> Posterior:
    posterior, decrease = _gauss_newton_step(start, _prior_variances(start, diffuse=True))
    # Traces are so precise that a fit which is still on its way would take them for outliers.
    for _ in range(_MANY_ITERATIONS if start.model.outputs.bins else 0):
        if decrease < len(start.model.outputs.fitted):
            break
        estimate = replace(start, parameters=posterior.parameters)
        posterior, decrease = _gauss_newton_step(estimate, _prior_variances(estimate, diffuse=True))
    hyperparameters = reestimated(posterior)
    for _ in range(iterations - 1):
        estimate = replace(start, parameters=posterior.parameters, hyperparameters=hyperparameters)
        posterior, decrease = _gauss_newton_step(
            estimate, _prior_variances(estimate, diffuse=False)
        )
        hyperparameters = reestimated(posterior)
        if decrease < _COST_TOLERANCE and converged(posterior.hyperparameters, hyperparameters):
            break
    return posterior


def _prior_variances(estimate: PointEstimate, diffuse: bool) -> Floats:
    """The variance of each parameter's prior, with the heavy-tailed ones reweighted.

    Reweighting would keep a parameter that starts at zero small, so the first step is `diffuse`:
    a new measurement may have a gross gain error, and a suspect may jump anywhere.
    """
    data, parameters = estimate.data, estimate.parameters
    scales = estimate.hyperparameters.prior_scales
    blocks = [sd**2 * scales.get(name, 1) for name, sd in estimate.model.prior_sd.items()]
    usual = estimate.noise.gain_error**2 / data.repeats
    unsure = diffuse & ((data.age == 0) | (len(data.step) <= _EARLY_MEASUREMENTS))
    sd = _DIFFUSE_GAIN_ERROR_SD_OF_TRACES if estimate.model.outputs.bins else _DIFFUSE_GAIN_ERROR_SD
    shared = usual + unsure * sd**2
    blocks.append((shared[:, None] + estimate.gain_errors**2 / 2).ravel())
    for dac, curve in estimate.suspects.items():
        blocks.append(curve.prior_variances(parameters[dac]) + diffuse * curve.diffuse_variances)
    return np.concatenate(blocks)


def _respond(estimate: PointEstimate, slopes: bool) -> Response:
    """The fitted outputs of each measurement, with the drift and gain error that it had."""
    model, data, parameters = estimate.model, estimate.data, estimate.parameters
    drift, log_gain = model.drifted(parameters, data.age)
    logs = estimate.log_values(data.settings, data.modes) + drift
    outputs = model.outputs
    gains = log_gain + estimate.gain_errors
    response = model.respond(parameters, logs, gains, slopes, outputs.nearest)
    return Response(*(x[:, outputs.fitted_in_nearest] if x.size else x for x in response))


def _gauss_newton_step(estimate: PointEstimate, prior: Floats) -> tuple[Posterior, float]:
    """Takes one step with a backtracking line search, and says by how much the cost fell."""
    model, data, outputs = estimate.model, estimate.data, estimate.model.outputs.fitted
    measured, response = data.amplitudes[:, outputs].T, _respond(estimate, slopes=True)
    precision = _residual_precision(estimate, response.amplitudes.T)
    jacobian = model.jacobian(
        response, data.conditions, outputs, estimate.suspects, np.eye(len(data.step))
    )
    root = np.linalg.cholesky(precision)
    whitened = (root.swapaxes(1, 2) @ jacobian).reshape(-1, len(prior))
    factor = _covariance_factor(model, whitened.T @ whitened, prior)

    def evaluated(trial: PointEstimate, expected: Floats) -> tuple[float, Parameters, Floats]:
        residuals = measured - expected.T
        weighted_residuals = (precision @ residuals[:, :, None])[:, :, 0]
        cost = (residuals * weighted_residuals).sum() + np.dot(*_departure(trial, prior))
        return float(cost), trial.parameters, weighted_residuals

    before = best = evaluated(estimate, response.amplitudes)
    score = before[2].ravel() @ jacobian.reshape(whitened.shape) - _departure(estimate, prior)[1]
    step = factor @ (score @ factor)
    step /= max(1, np.abs(step).max() / _LONGEST_STEP)
    for share in (1, 0.4, 0.1, 0.02):
        trial = replace(estimate, parameters=estimate.blocks(estimate.vector + share * step))
        if (after := evaluated(trial, _respond(trial, slopes=False).amplitudes))[0] < before[0]:
            best = after
            break
    cost, parameters, weighted_residuals = best
    posterior = Posterior(
        model,
        estimate.suspects,
        parameters,
        data,
        estimate.hyperparameters,
        response=response,
        residual_precision=precision,
        weighted_residuals=weighted_residuals,
        prior_variances=prior,
        covariance_factor=factor,
        weighted_jacobian=root @ _times_triangular(whitened, factor).reshape(jacobian.shape),
    )
    return posterior, before[0] - cost


def _residual_precision(estimate: PointEstimate, expected: Floats) -> Floats:
    """The inverse covariance of each output's residuals, as (output, measurement, measurement)."""
    data, sd = estimate.data, estimate.noise.discrepancy_sd(expected)
    weights = estimate.hyperparameters.outlier_weights * estimate.model.outputs.weights[:, None]
    independent = estimate.noise.trial_sd(expected) ** 2 / data.repeats / weights
    discrepancy = sd[:, :, None] * sd[:, None] * estimate.own_correlation
    covariance = discrepancy + independent[:, :, None] * np.eye(len(data.step))
    return np.asarray(np.linalg.inv(covariance), dtype=np.float64)


def _departure(estimate: PointEstimate, prior: Floats) -> tuple[Floats, Floats]:
    """The parameters less their prior's mean, and that times the prior's precision."""
    model, off, sd = estimate.model, estimate.vector, np.sqrt(prior)
    off[: len(model.prior_mean)] -= model.prior_mean
    in_sds = off / sd
    precision = model.prior_precision
    in_sds[: len(precision)] = precision @ in_sds[: len(precision)]
    return off, in_sds / sd


def _covariance_factor(model: ChipModel, information: Floats, prior: Floats) -> Floats:
    """Inverts the Cholesky factor of the posterior precision, which is taken in prior SDs."""
    from scipy.linalg import lapack

    sd = np.sqrt(prior)
    precision = sd[:, None] * information * sd
    # Noise-free data are precise enough for rounding to make the matrix indefinite.
    precision += np.diag(1 + 1e-10 * precision.diagonal())
    known = model.prior_precision
    precision[: len(known), : len(known)] += known - np.eye(len(known))
    inverse, _ = lapack.dtrtri(np.linalg.cholesky(precision), lower=1)
    return np.asarray(sd[:, None] * inverse.T, dtype=np.float64)


def _times_triangular(matrix: Floats, upper: Floats) -> Floats:
    """Half the work of `matrix @ upper`. It overwrites `matrix`."""
    from scipy.linalg import blas

    return np.asarray(blas.dtrmm(1.0, upper, matrix.T, trans_a=1, overwrite_b=1).T)
