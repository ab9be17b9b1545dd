"""Against the textbook's formulas for a linear model."""

import numpy as np

from dendrotune.inference.gaussian import Gaussian

RANDOM = np.random.default_rng(1)
ROOT, DESIGNS, VALUES = (RANDOM.standard_normal(shape) for shape in ((4, 4), (2, 3, 4), (2, 3)))
PRIOR = Gaussian(tuple("abcd"), RANDOM.standard_normal(4), ROOT @ ROOT.T + np.eye(4))


def observed(prior, design, values):
    """The posterior after `values` = `design` x + unit noise."""
    precision = np.linalg.inv(prior.covariance)
    covariance = np.linalg.inv(precision + design.T @ design)
    return Gaussian(
        prior.names, covariance @ (precision @ prior.mean + values @ design), covariance
    )


def assert_same(found, wanted):
    found = found.marginal(wanted.names)
    np.testing.assert_allclose(found.mean, wanted.mean, atol=1e-9)
    np.testing.assert_allclose(found.covariance, wanted.covariance, atol=1e-9)


def test_a_posterior_of_some_combinations_carries_over_to_all_variables():
    rows = PRIOR.matrix([{"a": 1, "c": 2}, {"d": -1}])
    whole = observed(PRIOR, rows, np.array([3.0, -1.0]))
    assert_same(PRIOR.given(rows, *whole.projected(rows)), whole)


def test_two_runs_from_one_prior_add_up_to_both_sets_of_data():
    first, second = (observed(PRIOR, *each) for each in zip(DESIGNS, VALUES, strict=True))
    assert_same(first.with_likelihood(PRIOR, second), observed(first, DESIGNS[1], VALUES[1]))


def test_variables_of_another_fit_follow_what_is_now_known_of_the_common_ones():
    whole = observed(PRIOR, np.array([[1.0, 0.5, 0, 0]]), np.array([2.0]))
    assert_same(whole.marginal("ab").extended(PRIOR.marginal("dbca")), whole)
