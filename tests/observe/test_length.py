import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from dendrotune import InputError, length_constant

CHAIN, FORK = np.arange(5.0), np.array([1.0, 0, 1, 1, 2, 3])
TIGHT = {"xtol": 1e-13, "ftol": 1e-13, "gtol": 1e-13, "method": "trf"}


def with_offset(x, heights):
    def decay(x, length, scale, offset):
        return scale * np.exp(-x / length) + offset

    bounds = ([1e-3, 0, -10], [20, 1022, 10])
    return curve_fit(decay, x, heights, [1, 100, 0], bounds=bounds, **TIGHT)[0][0]


def without_offset(x, heights):
    def decay(x, length, scale):
        return scale * np.exp(-x / length)

    return curve_fit(decay, x, heights, [1, 100], bounds=([1e-3, 0], [20, np.inf]), **TIGHT)[0][0]


def of_ratio(sign):
    def fitted(x, heights):
        ratio = (heights / heights[x == 0]) ** -sign
        found = curve_fit(lambda x, length: np.exp(sign * x / length), x, ratio, [1], **TIGHT)
        return min(found[0][0], 20)

    return fitted


REFERENCES = {
    "offset": with_offset,
    "amplitude": without_offset,
    "falling-ratio": of_ratio(-1),
    "rising-ratio": of_ratio(+1),
}


@pytest.mark.parametrize("x", [CHAIN, FORK], ids=["chain", "fork"])
@pytest.mark.parametrize("fit", REFERENCES)
def test_each_convention_matches_curve_fit(fit, x):
    draws = np.random.default_rng(2)
    length, scale, offset = draws.uniform([0.4, 50, 3], [4, 400, 15], (25, 3)).T[..., None]
    rows = scale * np.exp(-x / length) + offset + draws.normal(0, 0.7, (25, len(x)))
    expected = [REFERENCES[fit](x, row) for row in rows]
    np.testing.assert_allclose(length_constant(rows, x, fit), expected, rtol=2e-3)


@pytest.mark.parametrize(
    "row",
    [
        [150, 90, 70, 62, 60],
        [150, 40, -5, -22, -30],
        [1500, 700, 300, 150, 70],
        [100, 100, 100, 100, 100],
        [50, 60, 70, 80, 90],
    ],
    ids=["offset high", "offset low", "scale high", "flat", "rising"],
)
def test_the_papers_bounds_hold_as_in_curve_fit(row):
    assert length_constant([row])[0] == pytest.approx(with_offset(CHAIN, np.array(row)), rel=2e-3)


@given(st.floats(0.3, 15), st.floats(20, 1000), st.floats(-9, 9), st.integers(3, 64))
def test_an_exact_decay_is_recovered(length, scale, offset, n):
    row = scale * np.exp(-np.arange(n) / length) + offset
    assert length_constant([row])[0] == pytest.approx(length, rel=2e-3)


def test_two_compartments_are_fitted_without_an_offset():
    assert length_constant([[100, 25]])[0] == pytest.approx(1 / np.log(4), rel=1e-4)


def test_a_failed_row_gives_nan_and_leaves_the_others_alone():
    rows = np.tile(100 * np.exp(-CHAIN / 2), (2000, 1))
    rows[[0, 900], 2] = np.nan, np.inf
    expected = np.where(np.isfinite(rows[:, 2]), 2, np.nan)
    np.testing.assert_allclose(length_constant(rows), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([3, 2, 1],), r"\(batch, n\)"),
        (([[3, 2, 1]], [0, 1]), "a distance for each column"),
        (([[3, 2, 1]], [0, 0, 0]), "a distance for each column"),
        (([[3, 2, 1]], None, "ofset"), "fit: must be one of"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        length_constant(*arguments)
