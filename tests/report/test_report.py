import json

import numpy as np
import pytest

import dendrotune
from dendrotune.experiment import reshape
from dendrotune.features.bins import EDGES, binned
from dendrotune.report.responses import Responses, target_features
from dendrotune.simulators import cable
from dendrotune.storage.solution import solution_json
from dendrotune.units import Scaling

FINE = np.linspace(0, 400, 400_001)


def model(**changes):
    return dendrotune.load_experiment("traces").edited({"search.strategy": "cma-es"} | changes)


def features_of(curve):
    traces = binned(FINE, curve)[None, None]
    found = Responses((0,), np.array([[curve.max()]]), traces).features()
    return {name: each.item() for name, each in found.items()}


@pytest.mark.parametrize("tau", [3, 10, 25])
def test_the_features_of_an_alpha_function_are_its_closed_forms(tau):
    found = features_of(100 * FINE / tau * np.exp(1 - FINE / tau))
    # The roots of x exp(1 - x) = share, from Lambert's W.
    roots = {"time_to_peak": 1, "rise_time": 0.57012, "half_width": 2.44639, "decay": 2.14619}
    assert found == pytest.approx({"peak": 100} | {k: x * tau for k, x in roots.items()}, rel=0.02)


@pytest.mark.parametrize(("fast", "slow"), [(1, 10), (4, 20), (10, 40)])
def test_a_difference_of_exponentials_peaks_where_it_should(fast, slow):
    found = features_of(100 * (np.exp(-FINE / slow) - np.exp(-FINE / fast)))
    peak = np.log(slow / fast) * slow * fast / (slow - fast)
    assert found["time_to_peak"] == pytest.approx(peak, rel=0.03)


def test_the_cells_values_make_a_cell_with_the_chips_time_course():
    experiment = model(**{"neuron.modes": {"coupling_2": "normal"}})
    space, settings = experiment.neuron.space, np.random.default_rng(0).integers(20, 63, 24)
    scaling = Scaling.of(experiment, settings)
    values = space.by_kind(scaling.cell_values(experiment, settings).tolist())
    assert sum(values["capacitance"]) == pytest.approx(82)
    keys = ("capacitance_pf", "leak_ns", "coupling_ns", "tau_syn_ms")
    kinds = ("capacitance", "leak", "coupling", "synapse")
    cell = {key: values[kind] for key, kind in zip(keys, kinds, strict=True)}
    twin = experiment.edited({"target.model": cell, "target.speed_up": experiment.speed_up})
    chip = space.quantities(settings[None])
    system = cable.modes(space.tree, chip["leak"], chip["coupling"], chip["capacitance"])
    ours = cable.binned_responses(system, range(5), EDGES, 1 / chip["synapse"])[0]
    theirs = twin.wanted.traces
    assert ours / ours.max() == pytest.approx(theirs / theirs.max(), abs=1e-6)


def test_fitted_time_constants_and_stated_keys_win():
    experiment = dendrotune.Experiment().edited(
        {"target.compartment_pf": 30, "target.speed_up": 2000}
    )
    scaling = Scaling.of(experiment)
    assert scaling.cell_values(experiment, [511] * 9)[0] == pytest.approx(30 / 40)
    assert scaling.cell_values(experiment, [511] * 9, [10] * 9)[0] == pytest.approx(30 / 20)
    assert "30 pF (stated)" in scaling.statement and "0.2 mV (assumed)" in scaling.statement


def test_a_wanted_feature_stands_for_the_target_in_the_chips_time():
    wanted = {"feature": "rise_time", "compartment": 1, "value": 3, "time_unit": "ms"}
    experiment = dendrotune.Experiment().edited(
        {"target.features": [wanted], "target.speed_up": 500}
    )
    found = target_features(experiment, Responses((0,), np.full((5, 1), 50.0)))
    assert found["rise_time"][1, 0] == 6 and np.isnan(found["decay"]).all()


def test_a_solution_has_both_units_and_its_journal_few_traces():
    run = dendrotune.run(model(**{"search.budget": 500}), seed=1)
    solution = json.loads(solution_json(run))
    chip, cell = solution["features"], solution["cell"]["features"]
    assert np.shape(chip["found"]["decay"]) == np.shape(chip["target"]["decay"]) == (5, 5)
    in_na = np.array(solution["cell"]["inputs"]["test_pa"]) / 1000
    assert cell["target"]["peak"] == pytest.approx(run.experiment.wanted.amplitudes * in_na, 1e-3)
    mv_per_step = solution["cell"]["scaling"]["mv_per_step"]["value"]
    in_mv = mv_per_step * np.array(chip["found"]["peak"])
    assert cell["found"]["peak"] == pytest.approx(in_mv, abs=1e-3)
    slower = np.array(cell["found"]["decay"]) / chip["found"]["decay"]
    assert slower == pytest.approx(solution["cell"]["speed_up"] / 1000, rel=1e-3)
    assert solution["cell"]["values_from"] == "nominal curves"
    assert [len(each) for each in solution["modes"].values()] == [5, 4]
    assert sum(bool(step["estimate"]["traces"]) for step in solution["history"]) == 1
    assert all(step.estimate.traces for step in run.generations)
    kept = [bool(x.estimate.traces) for x in dendrotune.load_result(run.journal).generations]
    assert all(kept[:17]) and not any(kept[17:32])


def test_a_model_follows_the_neurons_shape():
    grown = reshape.with_compartment_after(model(), 1).target.basis
    assert grown.capacitance_pf == (30, 20, 20, 14, 10, 8)
    assert grown.coupling_ns == (9, 9, 6, 4, 2.5)
    assert reshape.without_compartment(model(), 0).target.basis.coupling_ns == (6, 4, 2.5)
    assert reshape.with_size(model(), 16).target.basis.leak_ns[4:] == (0.5,) * 12
