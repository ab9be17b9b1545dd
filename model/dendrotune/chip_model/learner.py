"""Fits the chip model as measurements arrive, from its own prior or from a kept model."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dendrotune import inference
from dendrotune.arrays import Floats
from dendrotune.chip_model.forward import CableForwardModel, ChipModel
from dendrotune.chip_model.kept import (
    EMPTY_GAUSSIAN,
    KeptModel,
    ModelUpdate,
    drifted,
    family_of,
    implausible_variable,
    parameter_rows,
    with_missing_priors,
    with_wider_curves,
)
from dendrotune.chip_model.measurements import Measurements
from dendrotune.chip_model.posterior import Chip, Posterior, diagnose, next_suspect, still_suspected
from dendrotune.chip_model.prior import FreeCurve
from dendrotune.hardware.placement import Placement
from dendrotune.inference.gaussian import Gaussian, log_evidences

_SHORT_FIT_OF_PEAKS, _SHORT_FIT_OF_TRACES, _SHORT_FIT_IF_LARGE = (5, 5), (3, 3), (2, 4)
"""As (iterations, measurements): with that many measurements, a refit needs few iterations."""
_DRIFT_SDS = (0.0, 0.015, 0.05, 0.15, math.inf)
"""The candidate SDs of the chip's drift. An infinite one discards the kept model."""
_LOG_ODDS_AGAINST_DRIFT = 4.0
_DRIFT_CHECK_MEASUREMENTS = 8
_MOST_REFITS = 4
_LEAST_GAIN_DRIFT = 0.008


def update(prior: ChipModel | Posterior, data: Measurements) -> Posterior:
    """The posterior after `data`, from the model's prior or from an earlier posterior.

    An earlier posterior brings its own measurements, which are fitted again beside the new ones.
    """
    if isinstance(prior, ChipModel):
        return _first_fit(prior, data)
    model, data = prior.model, prior.data.joined(data, prior.model.capacity)
    few, enough = _SHORT_FIT_OF_TRACES if model.outputs.bins else _SHORT_FIT_OF_PEAKS
    if model.is_large:
        few, enough = _SHORT_FIT_IF_LARGE
    iterations = inference.ITERATIONS if len(data.step) < enough else few
    posterior = _refitted(prior, model, data, still_suspected(prior), iterations)
    if (dac := next_suspect(posterior)) is None:
        return posterior
    return _refitted(posterior, model, data, [*posterior.suspects, dac])


def _first_fit(model: ChipModel, data: Measurements) -> Posterior:
    """Starts from the expected chip, with its gain scaled to the amplitudes."""
    forward, fitted = CableForwardModel(model, {}), data.for_inference(model.outputs)
    start = inference.PointEstimate.initial(forward, fitted)
    expected = forward.predict(start.parameters, fitted.conditions)
    start.parameters["signal"][0] += np.log(max(fitted.values.max() / expected.max(), 1e-6))
    laplace = inference.fit(start)
    return Posterior(model, {}, laplace.parameters, data, laplace)


def _refitted(
    earlier: Posterior,
    model: ChipModel,
    data: Measurements,
    suspected: Iterable[int],
    iterations: int = inference.ITERATIONS,
) -> Posterior:
    """Fits the model, warm-started from a posterior that may have had another prior or data."""
    suspects = {dac: FreeCurve.of(model.nominal[dac], data.settings[:, dac]) for dac in suspected}
    free: inference.Parameters = {
        dac: curve.coefficients_like(earlier.suspects[dac], earlier.parameters[dac])
        if dac in earlier.suspects
        else np.zeros_like(curve.diffuse_variances)
        for dac, curve in suspects.items()
    }
    forward, fitted = CableForwardModel(model, suspects), data.for_inference(model.outputs)
    laplace = inference.fit(
        inference.warm_start(earlier.laplace, forward, fitted, free), iterations
    )
    return Posterior(model, suspects, laplace.parameters, data, laplace)


class PriorKnowledge(NamedTuple):
    """A kept model, and the circuits of the neuron for which it is the prior."""

    kept: KeptModel
    placement: Placement
    unbiased: bool
    """Whether the peaks come from the unbiased estimator, and not from the maximum."""


class Learner:
    """Keeps the posterior of one neuron up to date. It widens a kept model that has drifted."""

    def __init__(self, model: ChipModel, knowledge: PriorKnowledge | None = None) -> None:
        self.model, self._knowledge = model, knowledge
        self.posterior: Posterior | None = None
        self.drift, self._measurements = 0.0, 0
        self._family = family_of(model.space, bool(model.outputs.bins))
        if knowledge:
            self._fit = knowledge.kept.fit_of(knowledge.placement.circuits, self._family)
            self._rows = parameter_rows(model, knowledge.placement, knowledge.unbiased)

    @property
    def unknown(self) -> list[str]:
        """The DACs that a search moves and whose curves were not known, as "kind/circuit"."""
        known = self._fit.tuned if self._knowledge and self._fit and self.drift < math.inf else ()
        return [each for each in self._tuned if each not in known]

    @property
    def knows_the_circuits(self) -> bool:
        return self._knowledge is not None and not self.unknown

    def expected(self) -> Chip:
        """The chip at the prior's mean."""
        return Chip.expected(self._informed())

    def before_data(self) -> Posterior:
        """The prior as a `Posterior`, so that it can predict without any measurement."""
        model = self._informed()
        no_rows = np.empty((0, model.dacs), dtype=np.int64)
        amplitudes = np.empty((0, len(model.outputs.column)))
        data = Measurements(no_rows, no_rows, amplitudes, no_rows[:, 0], no_rows[:, 0])
        forward = CableForwardModel(model, {})
        prior = inference.before_data(forward, data.for_inference(model.outputs))
        return Posterior(model, {}, prior.parameters, data, prior)

    def learn(self, data: Measurements) -> Posterior:
        """Adds measurements and refits. During the first few, it also estimates the drift."""
        self._measurements += int(data.repeats.sum())
        posterior = update(self.posterior or self._informed(), data)
        is_early = len(posterior.data.step) <= _DRIFT_CHECK_MEASUREMENTS or self.posterior is None
        while self._knowledge and self._fit and is_early:
            if (drift := self._likeliest_drift(posterior)) == self.drift:
                break
            self.drift = drift
            posterior = update(self._informed(), posterior.data)
        self.posterior = posterior
        return posterior

    def settled(self) -> Posterior:
        """Fits again until no DAC becomes a suspect or is cleared. Each fit finds at most one."""
        assert self.posterior is not None
        no_more = Measurements._make(part[:0] for part in self.posterior.data)
        for _ in range(_MOST_REFITS):
            suspects = set(self.posterior.suspects)
            if set(self.learn(no_more).suspects) == suspects:
                break
        return self.posterior

    @property
    def moved(self) -> float:
        """How far the conductances or the gains are from what was known, as an RMS of logs."""
        if not 0 < self.drift < math.inf or self.posterior is None:
            return self.drift
        return max(float(np.sqrt(np.mean(each**2))) for each in self._shifts(self.posterior))

    def model_update(self) -> ModelUpdate | None:
        """What to add to the kept model; nothing, if the model cannot explain the data."""
        if not self._knowledge or self.posterior is None or self.posterior.misfit:
            return None
        posterior, before = self.posterior, self._prior(self.drift)
        faulty = diagnose(posterior)
        # Free curves are not kept, so a healthy suspect is fitted again with a wider smooth one.
        if unusual := [dac for dac in posterior.suspects if dac not in faulty]:
            before = with_wider_curves(before, [self._dacs[dac] for dac in unusual])
            model = self.model.informed(*before.projected(before.matrix(self._rows)))
            posterior = _refitted(posterior, model, posterior.data, faulty)
        after = before.given(before.matrix(self._rows), *self._moments(posterior))
        if posterior.misfit or implausible_variable(after):
            return None
        known = self._fit.tuned if self._fit else ()
        disagrees = self.drift or any(self._dacs[dac] in known for dac in unusual)
        change = np.abs(np.concatenate(self._shifts(posterior))).max() if disagrees else 0
        tuned, drift = frozenset(self._tuned), max(self.drift, self.moved)
        return ModelUpdate(
            self._family, before, after, tuned, self._measurements, drift, float(change)
        )

    def _shifts(self, now: Posterior) -> tuple[Floats, Floats]:
        """The shifts of the log conductances, and of the inputs' log gains, from the kept model."""
        then = Chip.expected(self.model.informed(*self._parameter_prior(0)))
        at = now.data.settings[-1], now.data.modes[-1]
        shifts = {name: now.parameters[name] - then.parameters[name] for name in then.parameters}
        gains = shifts["signal"][0] + shifts["readout"].mean() + shifts["synapse"]
        return (now.log_values(*at) - then.log_values(*at))[self.model.space.is_conductance], gains

    @property
    def _dacs(self) -> list[str]:
        holders = self._knowledge.placement.parameters if self._knowledge else {}
        return [f"{x.kind.name}/{holders.get(x.name)}" for x in self.model.space.parameters]

    @property
    def _tuned(self) -> list[str]:
        both = zip(self._dacs, self.model.space.parameters, strict=True)
        return [dac for dac, each in both if each.lower < each.upper]

    def _prior(self, drift: float) -> Gaussian:
        is_known = self._fit and drift < math.inf
        known = drifted(self._fit.gaussian, drift) if self._fit and is_known else EMPTY_GAUSSIAN
        return with_missing_priors(known, self._rows)

    def _parameter_prior(self, drift: float) -> tuple[Floats, Floats]:
        prior = self._prior(drift)
        return prior.projected(prior.matrix(self._rows))

    def _informed(self) -> ChipModel:
        if not self._knowledge:
            return self.model
        return self.model.informed(*self._parameter_prior(self.drift))

    def _moments(self, posterior: Posterior) -> tuple[Floats, Floats]:
        factor = posterior.covariance_factor[: len(self._rows)]
        return posterior.laplace.vector[: len(self._rows)], factor @ factor.T

    def _likeliest_drift(self, posterior: Posterior) -> float:
        """The drift with the highest marginal likelihood near the present fit. It never falls."""
        drifts = [each for each in _DRIFT_SDS if each >= self.drift]
        if len(drifts) == 1:
            return self.drift
        priors = list(map(self._parameter_prior, drifts))
        odds = log_evidences(*self._moments(posterior), priors)
        odds -= np.arange(len(drifts)) * _LOG_ODDS_AGAINST_DRIFT
        # A fit that a narrow prior has spoilt says little about the wider ones.
        least = 1 if posterior.misfit or _gain_has_moved(posterior) else 0
        return drifts[max(int(np.argmax(odds)), least)]


def _gain_has_moved(posterior: Posterior) -> bool:
    """Whether the gain errors are biased to one side, which shows that the gain has drifted."""
    errors = posterior.laplace.gain_errors
    votes = [errors] if len(errors) >= 2 else []
    if errors.shape[1] >= 3:
        votes.append(np.median(errors, axis=1)[:, None])
    # The middle ones of an even number must agree in their sign too.
    lasting = (
        np.maximum(np.quantile(x, 0.5, 0, method="lower"), -np.quantile(x, 0.5, 0, method="higher"))
        for x in votes
    )
    least = max(_LEAST_GAIN_DRIFT, 4 * posterior.model.nominal_noise.gain_error)
    return any(each.max() > least for each in lasting)
