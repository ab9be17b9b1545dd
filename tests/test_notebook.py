"""What a notebook's user does with a run."""

from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import InputError


def test_a_run_is_brief_and_its_parameters_and_traces_have_names_and_units():
    experiment = dendrotune.load_experiment("cell").edited({"name": "<b>mine</b>"})
    run = dendrotune.run(experiment, seed=1)
    assert len(repr(run)) < 400 and "simulated" in repr(run) and len(repr(experiment)) < 100
    assert "<b>mine" not in run._repr_html_() and "leak_0" in run._repr_html_()
    table, model = run.parameters.to_pandas(), experiment.target.basis
    assert tuple(table.code) == run.estimate.settings and (table.low <= table.code).all()
    leaks = table[table.kind == "leak"]
    assert set(leaks.unit) == {"nS"} and leaks.compartment.iloc[0] == "soma"
    assert leaks.value.sum() == pytest.approx(sum(model.leak_ns), rel=0.1)
    frame = run.traces.to_pandas().query("compartment == 'soma' and input == 'soma'")
    soma = np.array(model.cell.traces_mv[0][0])
    top = frame["found (mV)"].argmax()
    assert frame["time (ms)"].iloc[top] == pytest.approx(
        model.cell.times_ms[soma.argmax()], rel=0.4
    )
    assert frame["found (mV)"].max() == pytest.approx(frame["wanted (mV)"].max(), rel=0.05)


def test_a_preset_runs_by_name_and_is_saved_as_a_figure():
    dendrotune.save(dendrotune.run("amplitudes"), "figure.png")
    assert Path("figure.png").read_bytes().startswith(b"\x89PNG")
    Path("photo.png").write_bytes(b"\x89PNG of someone else")
    with pytest.raises(InputError, match="cannot write"):
        dendrotune.save(dendrotune.run("length"), "photo.png")


def test_edits_reach_into_the_model():
    before = dendrotune.load_experiment("firing")
    changes = {"target.model.leak_ns": [9, 5], "target.model.firing.0.b_pa": 7}
    model = before.edited(changes).target.basis
    assert (model.leak_ns, model.firing[0].b_pa) == ((9, 5), 7)
    assert model.capacitance_pf == before.target.basis.capacitance_pf
    for key, cause in (("leak", "did you mean 'leak_ns'"), ("firing.3.b_pa", "a number below 1")):
        with pytest.raises(InputError, match=cause):
            before.edited({f"target.model.{key}": 1})
