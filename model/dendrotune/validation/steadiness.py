"""Whether a neuron responds alike every time. Rare faults are outliers; frequent ones are not."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.observe.observation import Observation
from dendrotune.observe.outliers import outliers, without_outliers
from dendrotune.validation.autocorrelation import Autocorrelation
from dendrotune.validation.tolerance import student_quantile

RARE, FREQUENT = 0.1, 0.25
"""Shares of the readings: faults as rare as this can match, and as frequent ones never do."""
_SIGNIFICANCE_LEVEL = 0.0012
"""Of each binomial test. With it, 24 readings without a fault show that faults are rare."""
_MIN_READINGS = 5
_MAX_RELATIVE_SD = 0.04
"""Readings that scatter more are no evidence: if half are faulty, none is an outlier."""
_MAX_SE_INFLATION = 3.0
"""The factor on a standard error at a lag-one correlation of 0.8."""
_JITTER_OF_A_SPIKE = 0.15
_JITTER_OF_A_MEAN = 0.015, 0.05
_JITTER_SDS = 3.0


class SteadinessEvidence(NamedTuple):
    """What a run's earlier measurements say about the steadiness of its neuron."""

    readings: int = 0
    has_faults: bool = False
    """Outliers, failed readings, or noise that drifts."""
    rules_out_drift: bool = False
    drift: float = 0.0
    """If they drift, the share by which their mean may be off."""

    @classmethod
    def of(cls, repeats: Floats, failures: int = 0) -> "SteadinessEvidence":
        """From the (repeat, value) peaks of one setting."""
        if len(repeats) < _MIN_READINGS:
            return cls(0, failures > 0)
        autocorrelation = Autocorrelation.of(repeats)
        usual, count = without_outliers(repeats), len(repeats)
        size = max(float(np.linalg.norm(usual.mean(axis=0))), 1e-9)
        spread = math.sqrt(usual.var(axis=0, ddof=1).sum()) / size
        if autocorrelation.shown > 1:
            reach = student_quantile(count - 1, is_look=False) / math.sqrt(count)
            return cls(has_faults=True, drift=reach * autocorrelation.possible * spread)
        if outliers(repeats).any() or failures:
            return cls(has_faults=True)
        return (
            cls(count, False, autocorrelation.possible < _MAX_SE_INFLATION)
            if spread < _MAX_RELATIVE_SD
            else cls()
        )

    def joined(self, other: "SteadinessEvidence") -> "SteadinessEvidence":
        has_faults = self.has_faults or other.has_faults
        rules_out_drift = (self.rules_out_drift or other.rules_out_drift) and not has_faults
        drift = max(self.drift, other.drift)
        return SteadinessEvidence(
            self.readings + other.readings, has_faults, rules_out_drift, drift
        )


class Faults(NamedTuple):
    """The outliers and the failed readings of the response that has most of them."""

    outliers: int
    failed: int
    repeats: int

    @classmethod
    def of(cls, readings: Observation, used: NDArray[np.bool_], failed: int) -> "Faults":
        """A response is an outlier if its peak is, or any bin of its trace."""
        shape = len(readings), int(used.sum()), -1
        each = [outliers(x)[:, used].reshape(shape).any(axis=2) for x in readings.features.values()]
        return cls(int(np.any(each, axis=0).sum(axis=0).max()), failed, len(readings))

    @property
    def total(self) -> int:
        return self.outliers + self.failed

    @property
    def readings(self) -> int:
        return self.repeats + self.failed

    @property
    def are_frequent(self) -> bool:
        """Whether the rate of faults is significantly above `RARE`."""
        return 1 - _binomial_cdf(self.total - 1, self.readings, RARE) < _SIGNIFICANCE_LEVEL

    def are_rare(self, earlier: SteadinessEvidence) -> bool:
        """Whether their rate is significantly below `FREQUENT`.

        `earlier` readings count too, but only if neither they nor these have a fault.
        """
        readings = self.readings + (0 if self.total or earlier.has_faults else earlier.readings)
        return _binomial_cdf(self.total, readings, FREQUENT) < _SIGNIFICANCE_LEVEL

    def __str__(self) -> str:
        kinds = {"were far from the others": self.outliers, "failed": self.failed}
        what = " or ".join(words for words, count in kinds.items() if count)
        return f"{self.total} of {self.readings} readings of one response {what}"


def jitter(peaks: Floats, used: NDArray[np.bool_], spikes: float) -> float:
    """The relative SD that all EPSPs of one input share, if it is excessive; otherwise 0.

    It is the only sign of spikes that were lost inside an average.
    """
    allowed = np.clip(_JITTER_OF_A_SPIKE / math.sqrt(spikes), *_JITTER_OF_A_MEAN)
    found = [0.0]
    for column in np.flatnonzero(used.sum(axis=0) > 1):
        heights = peaks[:, used[:, column], column]
        mean = heights.mean(axis=0)
        if not (size := np.linalg.norm(mean)):
            continue
        together = (heights @ mean / size).var(ddof=1)
        apart = (heights.var(axis=0, ddof=1).sum() - together) / (len(mean) - 1)
        if together > max(_JITTER_SDS**2 * apart, (allowed * size) ** 2 + apart):
            found.append(float(math.sqrt(together) / size))
    return max(found)


def _binomial_cdf(count: int, trials: int, share: float) -> float:
    """The binomial distribution function. Importing SciPy for it would double a run's time."""
    k = np.arange(1, count + 1)
    logs = np.r_[0, np.log((trials - k + 1) / k * share / (1 - share)).cumsum()]
    return float(np.exp(logs[: count + 1] + trials * math.log1p(-share)).sum())
