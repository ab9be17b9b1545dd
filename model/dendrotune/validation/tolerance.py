"""How far from its target a neuron may be and still match.

docs/reference/methods.md gives the reasons.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.objectives.trace_terms import Features, Traces
from dendrotune.observe.observation import Observation
from dendrotune.validation.autocorrelation import Autocorrelation

LEAST_SHARE = 0.01
_MOST_SHARE, _MOST_SHARE_FROM_OUTSIDE = 0.05, 0.04
"""Of the target. The lower one leaves room for what remains of the amplitudes' bias."""
_COARSE_SHARE = 0.03
"""Coarse repeats may widen the tolerance this far, or too many of them would be needed."""
_ROOM_FOR_THE_READOUT = 1.5
"""As with noise, the tolerance leaves room to show a match despite the gains' uncertainty."""
_SINGLE_VALUE_SDS = 4.0
_STUDENT_99 = {
    math.inf: 2.327,
    20: 2.528,
    9: 2.822,
    6: 3.143,
    4: 3.747,
    3: 4.541,
    2: 6.965,
    1: 31.83,
}
"""Student's t at 99 %, by degrees of freedom. Importing SciPy for it would double a run's time."""
LOOKS = (6, 12, 24, 48)
"""The numbers of repeats at which a sequential validation tests for a verdict (its looks)."""
COARSE_LOOKS = (24, 48, 96, 192)
"""The looks with the CADC. Its repeats hold about a tenth of the spikes, so it needs more."""
_STUDENT_99_75 = (2.807, 3.153, 3.690, 4.317, 5.598, 7.453, 14.09, 127.4)
"""At 99.75 %, so that all four looks together hold at 99 %."""


def most_share(objective: Objective) -> float:
    """The widest tolerance, as a share of the target."""
    return _MOST_SHARE_FROM_OUTSIDE if objective.from_outside else _MOST_SHARE


def least_share(objective: Objective) -> float:
    """The narrowest tolerance, as a share of the target. Noise in a measured target widens it."""
    percent = objective.experiment.target.trace_uncertainty if objective.term(Traces) else None
    return min(math.hypot(LEAST_SHARE, (percent or 0) / 100), most_share(objective))


class Coarseness(NamedTuple):
    """How much less precise some repeats are than the protocol's with the fast ADC."""

    noise_factor: float = 1.0
    """The ratio of their noise to the fast ADC's."""
    gain_sd: float = 0.0
    """The SD of the gain error that all of them share, as a share of the target."""

    @property
    def looks(self) -> tuple[int, ...]:
        return COARSE_LOOKS if self.noise_factor > 1 else LOOKS


class Offset(NamedTuple):
    """The distance of repeated measurements from their target, in the unit of the fitness."""

    miss: float
    """The distance of the mean, corrected for the bias that noise adds."""
    noise: float
    least: float
    most: float
    """With `least`, the bounds of the true miss, each at 99 %."""
    tolerance: float
    single_off: bool
    """Whether one value, or one trace, surely lies beyond its own tolerance."""
    single_unsure: bool
    """Whether one value, or one trace, may lie beyond its own tolerance."""
    autocorrelation: Autocorrelation
    """Its factor `shown` has widened the bounds."""
    most_if_drifting: float
    """The upper bound under the slowest noise that the repeats do not rule out."""
    readout_margin: float
    """What the uncertainty of the read-out's gains alone would add to the bounds."""

    @classmethod
    def of(
        cls,
        objective: Objective,
        centre: Floats,
        residuals: Floats,
        inliers: int,
        is_look: bool,
        coarseness: Coarseness,
        autocorrelation: Autocorrelation,
        readout_sd: float,
    ) -> "Offset":
        """`residuals` is (repeat, value), and `inliers` of the repeats had no outlier in a value.

        `readout_sd` is the error that all of them share because of the read-out's gains.
        """
        repeats, values = residuals.shape
        sd = residuals.std(axis=0, ddof=1) * math.sqrt((repeats - 1) / (inliers - 1))
        noise, distance = float(fitness_of(sd)), float(fitness_of(centre))
        miss = math.sqrt(max(0.0, distance**2 - noise**2 / inliers))
        reach = autocorrelation.shown * student_quantile(inliers - 1, is_look) / math.sqrt(inliers)
        along = (residuals @ centre).std(ddof=1) / distance if distance else noise
        principal_sd = max(float(along), _principal_sd(residuals))
        # What has drifted need not lie along the mean residual, which it may have cancelled.
        along = principal_sd if autocorrelation.shown > 1 else along
        margin = reach * float(along) * math.sqrt((repeats - 1) / (inliers - 1))
        readout_margin = _STUDENT_99[math.inf] * readout_sd
        converter_margin = _STUDENT_99[math.inf] * coarseness.gain_sd * objective.size
        margin = math.hypot(margin, converter_margin, readout_margin)
        most = distance
        drift = reach * principal_sd * autocorrelation.possible / autocorrelation.shown
        if coarseness.noise_factor > 1 and inliers >= LOOKS[1] - 1:
            # Here noise is most of the distance, and so many repeats tell its share well.
            products = (centred := residuals - residuals.mean(axis=0)) @ centred.T
            scatter = math.sqrt(2 * np.mean(products[np.triu_indices(repeats, 1)] ** 2))
            most = min(most, math.sqrt(miss**2 + reach * scatter / math.sqrt(repeats)))

        # One measurement's noise, and room for ten of them to show that the miss is below it.
        wanted = noise * (1 + 1.5 / math.sqrt(values))
        wanted = max(wanted / coarseness.noise_factor, min(wanted, _COARSE_SHARE * objective.size))
        wanted = math.hypot(wanted, _ROOM_FOR_THE_READOUT * readout_margin)
        shares = np.array([least_share(objective), most_share(objective)])
        sizes = np.concatenate([term.part_sizes for term in objective.terms])

        def by_part(values: Floats) -> Floats:
            return np.add.reduceat(values, sizes.cumsum() - sizes, axis=-1)

        highest = np.sqrt(by_part((objective.target / objective.scale) ** 2).max())
        highest *= max(term.allowance for term in objective.terms)
        off, spread = np.sqrt(by_part(centre**2)), np.sqrt(by_part(sd**2))
        each = (_SINGLE_VALUE_SDS * np.maximum(spread, np.median(spread))).clip(*shares * highest)
        outwards = by_part(residuals * centre).std(axis=0, ddof=1) / off.clip(1e-100)
        outwards = np.where(off > 0, outwards * math.sqrt((repeats - 1) / (inliers - 1)), spread)
        return cls(
            miss=miss,
            noise=noise,
            least=max(0.0, miss - margin),
            most=most + margin,
            tolerance=float(np.clip(wanted, *shares * objective.size)),
            single_off=bool((off - reach * spread > each).any()),
            single_unsure=bool((off + reach * outwards > each).any()),
            autocorrelation=autocorrelation,
            most_if_drifting=most + drift,
            readout_margin=readout_margin,
        )


def _principal_sd(residuals: Floats) -> float:
    """The SD along the repeats' first principal component, less the isotropic noise."""
    repeats, values = residuals.shape
    squares = np.linalg.svd(residuals - residuals.mean(axis=0), compute_uv=False) ** 2
    others = squares[1 : min(repeats - 1, values)]
    return math.sqrt((squares[0] - (np.median(others) if len(others) else 0)) / (repeats - 1))


def student_quantile(freedom: int, is_look: bool) -> float:
    """The one-sided quantile of Student's t: at 99 %, or at 99.75 % for one of four looks."""
    quantiles = _STUDENT_99_75 if is_look else [*_STUDENT_99.values()]
    return float(np.interp(1 / freedom, [1 / each for each in _STUDENT_99], quantiles))


def check_features(
    term: Features, repeats: Observation, is_look: bool
) -> tuple[Literal["within", "outside", "unsure"], str]:
    """Judges the features against their tolerances, and describes the worst.

    Noise biases the features of a single trace, so they are read from the mean, with jackknife
    errors.
    """
    count, found = len(repeats), term.read(repeats.mean())[0]
    left_out = term.read(repeats.map(lambda x: (x.sum(axis=0) - x) / (count - 1)))
    jackknife_se = left_out.std(axis=0) * np.sqrt(count - 1)
    margin = student_quantile(count - 1, is_look) * jackknife_se / term.tolerance
    off = np.abs(found - term.wanted) / term.tolerance
    is_outside = (off - margin > 1).any()
    worst = int((off - margin if is_outside else off + margin).argmax())
    found, wanted, allowed = (
        x[worst] / term.factors[worst] for x in (found, term.wanted, term.tolerance)
    )
    words = f"{term.name_of(worst)} is {found:.3g} instead of {wanted:.3g} ± {allowed:.2g}"
    words += f" {term.unit_of(worst)}"
    if is_outside:
        return "outside", words
    return ("within" if (off + margin <= 1).all() else "unsure"), words
