"""A multivariate normal distribution whose variables have names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats

Z_90 = 1.645
"""A 90 % interval reaches this many SDs to either side."""


class Gaussian(NamedTuple):
    """A multivariate normal distribution over named variables."""

    names: tuple[str, ...]
    mean: Floats
    covariance: Floats

    @classmethod
    def independent(cls, sds: Mapping[str, float]) -> "Gaussian":
        return cls(tuple(sds), np.zeros(len(sds)), np.diag(np.square(list(sds.values()))))

    def matrix(self, rows: Collection[Mapping[str, float]]) -> Floats:
        """Linear combinations of the variables, each given by its coefficients."""
        place = {name: i for i, name in enumerate(self.names)}
        matrix = np.zeros((len(rows), len(self.names)))
        for values, row in zip(matrix, rows, strict=True):
            values[[place[name] for name in row]] = list(row.values())
        return matrix

    def projected(self, matrix: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of `matrix` times the variables."""
        return matrix @ self.mean, matrix @ self.covariance @ matrix.T

    def marginal(self, names: Iterable[str]) -> "Gaussian":
        place, kept = {name: i for i, name in enumerate(self.names)}, tuple(names)
        at = np.array([place[name] for name in kept], dtype=np.intp)
        return Gaussian(kept, self.mean[at], self.covariance[np.ix_(at, at)])

    def widened(self, moves: Collection[Mapping[str, float]]) -> "Gaussian":
        """Adds independent random shifts, each given by one SD of the variables that it moves."""
        matrix = self.matrix(moves)
        return self._replace(covariance=self.covariance + matrix.T @ matrix)

    def extended(self, other: "Gaussian") -> "Gaussian":
        """Appends the variables that only `other` has, conditioned on those that both have."""
        common = [name for name in other.names if name in self.names]
        new = [name for name in other.names if name not in self.names]
        other, k = other.marginal([*common, *new]), len(common)
        slopes = np.linalg.solve(other.covariance[:k, :k], other.covariance[:k, k:]).T
        left = other.covariance[k:, k:] - slopes @ other.covariance[:k, k:]
        regression = slopes @ self.matrix([{name: 1} for name in common])
        mean, covariance = self.projected(np.vstack([np.eye(len(self.names)), regression]))
        mean[len(self.names) :] += other.mean[k:] - slopes @ other.mean[:k]
        covariance[len(self.names) :, len(self.names) :] += left
        return Gaussian((*self.names, *new), mean, covariance)

    def given(self, matrix: Floats, mean: Floats, covariance: Floats) -> "Gaussian":
        """The posterior of all variables, from the posterior of the combinations in `matrix`.

        The data must depend on the variables only through those combinations.
        """
        prior_mean, prior_covariance = self.projected(matrix)
        gain = np.linalg.solve(prior_covariance, matrix @ self.covariance).T
        return Gaussian(
            self.names,
            self.mean + gain @ (mean - prior_mean),
            self.covariance + gain @ (covariance - prior_covariance) @ gain.T,
        )

    def with_likelihood(self, before: "Gaussian", after: "Gaussian") -> "Gaussian":
        """Updated by the likelihood that turned the prior `before` into the posterior `after`."""
        own = self.marginal(before.names)
        precisions = [np.linalg.inv(each.covariance) for each in (own, after, before)]
        covariance = np.linalg.inv(precisions[0] + precisions[1] - precisions[2])
        pull = precisions[0] @ (own.mean - after.mean) - precisions[2] @ (before.mean - after.mean)
        selection = self.matrix([{name: 1} for name in before.names])
        return self.given(selection, after.mean + covariance @ pull, covariance)


def log_evidences(
    mode: Floats, covariance: Floats, priors: Sequence[tuple[Floats, Floats]]
) -> Floats:
    """The linearised log marginal likelihood of each prior, up to a constant.

    A prior is a mean and a covariance. `mode` and `covariance` are the posterior under the first.
    """
    precision = np.linalg.inv(priors[0][1])
    information = np.linalg.inv(covariance) - precision
    score = precision @ (mode - priors[0][0])
    found = []
    for mean, spread in priors:
        root, off = np.linalg.cholesky(spread), mean - mode
        inner = np.eye(len(off)) + root.T @ information @ root
        pull = root.T @ (score - information @ off)
        twice = pull @ np.linalg.solve(inner, pull) - np.linalg.slogdet(inner)[1]
        found.append((twice + (2 * score - information @ off) @ off) / 2)
    return np.array(found)
