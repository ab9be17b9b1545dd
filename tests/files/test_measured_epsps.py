"""A measured EPSP is matched from its onset, and as closely as its noise allows."""

import numpy as np
import pytest
from pytest import approx

import dendrotune
from dendrotune.objectives.objective import Objective
from dendrotune.targets.tables.reader import parse_table
from dendrotune.validation.tolerance import least_share
from tests.files.known import known

TIMES = np.arange(0, 120, 0.05)


def epsp(onset, noise=0.0, seed=0):
    since = (TIMES - onset).clip(0)
    values = np.exp(-since / 14) - np.exp(-since / 1.2)
    return values + np.random.default_rng(seed).normal(0, noise, len(TIMES))


def text(values):
    rows = (f"{t:.2f},{v - 70:.5f}" for t, v in zip(TIMES, values, strict=True))
    return "time (ms),voltage (mV)\n" + "\n".join(rows)


def applied(table):
    return table.applied_to(dendrotune.load_experiment("traces"))


def test_a_short_epsp_with_a_rounded_foot_matches():
    table = dendrotune.read_table(known(27))
    assert str(dendrotune.run(applied(table), seed=1).verdict).startswith("Matches within 1 %")


def test_the_uncertainty_is_the_scatter_of_repeated_recordings():
    tables = [parse_table(text(epsp(40, 0.03, seed))) for seed in range(12)]
    bins = np.array([each.binned(500)[0, 0] for each in tables])
    widths = np.diff([0, 1, 2, 4, 6, 9, 13, 18, 24, 32, 42, 55, 72, 93, 120])
    scatter = np.sqrt(widths @ bins.var(axis=0, ddof=1) / (widths @ bins.mean(axis=0) ** 2))
    assert np.mean([each.uncertainty(500) for each in tables]) == approx(100 * scatter, rel=0.35)


@pytest.mark.parametrize(("uncertainty", "share"), [(None, 0.01), (2.4, 0.026), (50, 0.04)])
def test_uncertainty_widens_the_tolerance_only_to_its_cap(uncertainty, share):
    experiment = applied(parse_table(text(epsp(20))))
    edited = experiment.edited({"target.trace_uncertainty": uncertainty})
    assert least_share(Objective(edited)) == approx(share)


def test_noise_does_not_excuse_a_shape_that_no_passive_neuron_has():
    values = np.interp(TIMES, [20, 22, 40, 50], [0, 1, 1, 0]) + epsp(999, 0.03)
    values += 0.3 * epsp(20)
    verdict = dendrotune.run(applied(parse_table(text(values))), seed=1).verdict
    assert str(verdict).startswith("Misses")
