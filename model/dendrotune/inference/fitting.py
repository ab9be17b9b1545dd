"""Finds the posterior. Gauss-Newton steps alternate with updates of the hyperparameters."""

from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.inference.model import GAIN_ERRORS, C, Data, ForwardModel, NoiseModel, Parameters
from dendrotune.inference.posterior import (
    GROSS_GAIN_ERROR,
    Hyperparameters,
    PointEstimate,
    Posterior,
)

ITERATIONS = 12
_COST_TOLERANCE = 1.0
_LONGEST_STEP = 1.0
_EARLY_MEASUREMENTS = 10
"""Until there are more, any measurement may yet turn out to have had a gross gain error."""
_OUTLIER_SDS = 2.8
_NOISE_SCALE_RANGE = np.array([[1e-4, 1e-4, 1e-3, 1e-4], [1e6, 100, 1e4, 100]])
"""The least and the most variance, as multiples of the nominal one."""
_LEAST_PRIOR_SCALE = 1e-3
_HYPERPRIOR_VARIANCE = 3.0
"""Of the log of each scale."""


def fit(start: PointEstimate[C], iterations: int = ITERATIONS) -> Posterior[C]:
    """The Laplace approximation at the posterior mode that is nearest to `start`."""
    posterior, decrease = _gauss_newton_step(start, _prior_variances(start, diffuse=True))
    for _ in range(ITERATIONS if start.model.defers_hyperparameters else 0):
        if decrease < start.data.values.shape[1]:
            break
        estimate = replace(start, parameters=posterior.parameters)
        posterior, decrease = _gauss_newton_step(estimate, _prior_variances(estimate, diffuse=True))
    for iteration in range(1, iterations):
        hyperparameters = _reestimated(posterior)
        has_settled = iteration > 1 and decrease < _COST_TOLERANCE
        if has_settled and _converged(posterior.hyperparameters, hyperparameters):
            break
        estimate = replace(start, parameters=posterior.parameters, hyperparameters=hyperparameters)
        posterior, decrease = _gauss_newton_step(
            estimate, _prior_variances(estimate, diffuse=False)
        )
    return posterior


def warm_start(
    earlier: Posterior[C], model: ForwardModel[C], data: Data[C], sparse: Parameters | None = None
) -> PointEstimate[C]:
    """An earlier estimate, carried over to other data or another prior.

    `sparse` has the starting values of the model's sparse blocks.
    """
    hyperparameters = _reestimated(earlier)
    now, before = np.nonzero(data.step[:, None] == earlier.data.step)
    weights = np.ones(data.values.T.shape)
    weights[:, now] = hyperparameters.outlier_weights[:, before]
    gain_errors = np.zeros((len(data), model.gains))
    gain_errors[now] = earlier.gain_errors[before]
    parameters = {name: earlier.parameters[name] for name in model.prior.sds}
    parameters |= {GAIN_ERRORS: gain_errors.ravel(), **(sparse or {})}
    return PointEstimate(model, data, parameters, hyperparameters._replace(outlier_weights=weights))


def before_data(model: ForwardModel[C], no_data: Data[C]) -> Posterior[C]:
    """The prior in the form of a posterior, so that it can predict."""
    start, outputs = PointEstimate.initial(model, no_data), no_data.values.shape[1]
    variances = np.concatenate(list(model.prior.sds.values())) ** 2
    count = len(variances)
    return Posterior(
        model,
        no_data,
        start.parameters,
        start.hyperparameters,
        expected=no_data.values,
        intermediates=None,
        residual_precision=np.empty((outputs, 0, 0)),
        weighted_residuals=no_data.values.T,
        prior_variances=variances,
        covariance_factor=_covariance_factor(model, np.zeros((count, count)), variances),
        weighted_jacobian=np.empty((outputs, 0, count)),
    )


def _prior_variances(estimate: PointEstimate[C], diffuse: bool) -> Floats:
    """The variance of each parameter's prior, with the heavy-tailed ones reweighted.

    Reweighting would keep a parameter that starts at zero small, so the first step is `diffuse`.
    """
    model, data, scales = estimate.model, estimate.data, estimate.hyperparameters.prior_scales
    blocks = [sd**2 * scales.get(name, 1) for name, sd in model.prior.sds.items()]
    unsure = diffuse & ((data.step == data.step.max()) | (len(data) <= _EARLY_MEASUREMENTS))
    shared = estimate.noise.gain_error**2 / data.repeats + unsure * model.diffuse_gain_sd**2
    blocks.append((shared[:, None] + estimate.gain_errors**2 / 2).ravel())
    return np.concatenate(blocks + model.sparse_variances(estimate.parameters, diffuse))


def _gauss_newton_step(estimate: PointEstimate[C], prior: Floats) -> tuple[Posterior[C], float]:
    """Takes one step with a backtracking line search, and says by how much the cost fell."""
    model, conditions, measured = estimate.model, estimate.data.conditions, estimate.data.values.T
    expected, jacobian, intermediates = model.linearise(estimate.parameters, conditions)
    precision = _residual_precision(estimate, expected.T)
    root = np.linalg.cholesky(precision)
    whitened = (root.swapaxes(1, 2) @ jacobian).reshape(-1, len(prior))
    factor = _covariance_factor(model, whitened.T @ whitened, prior)

    def evaluated(trial: PointEstimate[C], expected: Floats) -> tuple[float, Parameters, Floats]:
        residuals = measured - expected.T
        weighted_residuals = (precision @ residuals[:, :, None])[:, :, 0]
        cost = (residuals * weighted_residuals).sum() + np.dot(*_prior_residual(trial, prior))
        return float(cost), trial.parameters, weighted_residuals

    before = best = evaluated(estimate, expected)
    score = (
        before[2].ravel() @ jacobian.reshape(whitened.shape) - _prior_residual(estimate, prior)[1]
    )
    step = factor @ (score @ factor)
    step /= max(1, np.abs(step).max() / _LONGEST_STEP)
    for share in (1, 0.4, 0.1, 0.02):
        trial = replace(estimate, parameters=estimate.blocks(estimate.vector + share * step))
        if (after := evaluated(trial, model.predict(trial.parameters, conditions)))[0] < before[0]:
            best = after
            break
    cost, parameters, weighted_residuals = best
    posterior = Posterior(
        model,
        estimate.data,
        parameters,
        estimate.hyperparameters,
        expected=expected,
        intermediates=intermediates,
        residual_precision=precision,
        weighted_residuals=weighted_residuals,
        prior_variances=prior,
        covariance_factor=factor,
        weighted_jacobian=root @ _times_triangular(whitened, factor).reshape(jacobian.shape),
    )
    return posterior, before[0] - cost


def _residual_precision(estimate: PointEstimate[C], expected: Floats) -> Floats:
    """The inverse covariance of each output's residuals, as (output, measurement, measurement)."""
    data, sd = estimate.data, estimate.noise.discrepancy_sd(expected)
    weights = estimate.hyperparameters.outlier_weights * estimate.model.output_weights[:, None]
    independent = estimate.noise.trial_sd(expected) ** 2 / data.repeats / weights
    discrepancy = sd[:, :, None] * sd[:, None] * estimate.own_correlation
    covariance = discrepancy + independent[:, :, None] * np.eye(len(data))
    return np.asarray(np.linalg.inv(covariance), dtype=np.float64)


def _prior_residual(estimate: PointEstimate[C], prior: Floats) -> tuple[Floats, Floats]:
    """The parameters minus their prior mean, and that residual times the prior precision."""
    model, off, sd = estimate.model, estimate.vector, np.sqrt(prior)
    off[: len(model.prior.mean)] -= model.prior.mean
    in_sds = off / sd
    precision = model.prior.inverse_correlation
    in_sds[: len(precision)] = precision @ in_sds[: len(precision)]
    return off, in_sds / sd


def _covariance_factor(model: ForwardModel[C], information: Floats, prior: Floats) -> Floats:
    """Inverts the Cholesky factor of the posterior precision, which is taken in prior SDs."""
    from scipy.linalg import lapack

    sd = np.sqrt(prior)
    precision = sd[:, None] * information * sd
    # Noise-free data are precise enough for rounding to make the matrix indefinite.
    precision += np.diag(1 + 1e-10 * precision.diagonal())
    known = model.prior.inverse_correlation
    precision[: len(known), : len(known)] += known - np.eye(len(known))
    inverse, _ = lapack.dtrtri(np.linalg.cholesky(precision), lower=1)
    return np.asarray(sd[:, None] * inverse.T, dtype=np.float64)


def _times_triangular(matrix: Floats, upper: Floats) -> Floats:
    """Half the work of `matrix @ upper`. It overwrites `matrix`."""
    from scipy.linalg import blas

    return np.asarray(blas.dtrmm(1.0, upper, matrix.T, trans_a=1, overwrite_b=1).T)


def _reestimated(posterior: Posterior[C]) -> Hyperparameters:
    """One fixed-point update of every hyperparameter."""
    return Hyperparameters(_noise(posterior), _prior_scales(posterior), _outlier_weights(posterior))


def _converged(old: Hyperparameters, new: Hyperparameters) -> bool:
    """Whether an update changed the noise and the outlier weights too little to matter."""
    additive, *others = np.abs(np.log(old.noise.sds / new.noise.sds))
    weights = np.abs(np.log(old.outlier_weights / new.outlier_weights)).max()
    return bool(additive < 0.1 and max(others) < 0.2 and weights < 0.8)


def _noise(posterior: Posterior[C]) -> NoiseModel:
    noise, data, weighted = posterior.noise, posterior.data, posterior.weighted_residuals
    jacobian, sd = posterior.weighted_jacobian, posterior.discrepancy_sd
    # The precision of the residuals once the parameters are integrated out.
    marginal = posterior.residual_precision - jacobian @ jacobian.swapaxes(1, 2)
    independent = [
        each**2 / data.repeats
        for each in (noise.additive, noise.proportional * posterior.expected.T)
    ]
    discrepancy = sd[:, :, None] * sd[:, None] * posterior.own_correlation
    statistics = [
        ((weighted**2 * variance).sum(), (np.einsum("ctt->ct", marginal) * variance).sum())
        for variance in independent
    ]
    statistics += [
        (np.einsum("ct,ctu,cu->", weighted, discrepancy, weighted), (marginal * discrepancy).sum()),
        _block_statistics(posterior, GAIN_ERRORS),
    ]
    nominal = posterior.model.nominal_noise.sds
    pairs = zip((noise.sds / nominal) ** 2, statistics, strict=True)
    scales = np.array([_mackay_update(scale, *each) for scale, each in pairs])
    sds = nominal * np.sqrt(scales.clip(*_NOISE_SCALE_RANGE))
    return NoiseModel._make([*sds.tolist(), noise.discrepancy_offset])


def _prior_scales(posterior: Posterior[C]) -> dict[str | int, float]:
    scales = posterior.hyperparameters.prior_scales
    return {
        name: max(
            _mackay_update(scales.get(name, 1.0), *_block_statistics(posterior, name)),
            _LEAST_PRIOR_SCALE,
        )
        for name in posterior.model.prior.learnt_scales
        if len(posterior.parameters[name])
    }


def _block_statistics(posterior: Posterior[C], block: str) -> tuple[float, float]:
    """A block's sum of squares in prior SDs, and its effective number of parameters."""
    prior = posterior.blocks(posterior.prior_variances)[block]
    variances = (posterior.blocks(posterior.covariance_factor)[block] ** 2).sum(axis=1)
    return (posterior.parameters[block] ** 2 / prior).sum(), (1 - variances / prior).sum()


def _outlier_weights(posterior: Posterior[C]) -> Floats:
    """Robust weights: low for an outlying value, and for all values of an outlying measurement."""
    sd, weights = posterior.noise.trial_sd, posterior.hyperparameters.outlier_weights
    variance = sd(posterior.expected.T) ** 2 / posterior.data.repeats
    squares = (
        posterior.weighted_residuals / weights / posterior.model.output_weights[:, None]
    ) ** 2 * variance
    each = squares / _OUTLIER_SDS**2
    gain_errors = np.abs(posterior.gain_errors).max(axis=1, initial=0)
    gain_errors *= not posterior.model.resolves_gains
    whole = [np.ones_like(gain_errors), (gain_errors / GROSS_GAIN_ERROR) ** 2]
    if len(each) >= 4:
        whole += [np.median(squares, axis=0) / 2, np.sort(each, axis=0)[-2 - len(each) // 30]]
    return np.asarray(1 / np.maximum(each, np.max(whole, axis=0)))


def _mackay_update(scale: float, sum_of_squares: float, degrees_of_freedom: float) -> float:
    """The next scale of a variance, shrunk towards 1 by a log-normal hyperprior."""
    information = max(degrees_of_freedom, 1e-9) / 2
    unshrunk = np.log(scale * np.clip(sum_of_squares / (2 * information), 1e-2, 1e3))
    return float(np.exp(unshrunk * information / (information + 1 / _HYPERPRIOR_VARIANCE)))
