"""Tables of firing, reconstructions that fire, and the shipped patterns."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import InputError
from dendrotune.errors import Question
from dendrotune.targets.tables import parse_table
from tests.firing.rig import textbook

PA, COUNTS = [0, 100, 200, 300, 400], [0, 0, 6, 13, 19]
CELL = Path(str(files("dendrotune_resources"))) / "presets" / "cell.swc"


def table(header, row, pa=PA, counts=COUNTS):
    return "\n".join([header, *map(row, pa, counts)])


def count_of(experiment, pa, ms):
    return len(textbook(experiment, (), [(0, ms, 0, pa)], ms, 0.005)[1][0])


@pytest.mark.parametrize(
    "text",
    [
        table("current (pA),spikes in 500 ms", "{},{}".format),
        table("Steps of 0.5 s\n\nI_inj [pA]\tNumber of APs", "{}\t{}".format),
        table("Spike count;Current (nA);Duration (s)", lambda x, n: f"{n};0,{x // 100};0,5"),
        table("500 ms steps\nCurrent,Firing rate,SEM\npA,Hz,Hz", lambda x, n: f"{x},{2 * n},1.5"),
        table(
            "sweep,I (A),spikes/500ms,spike amplitude (mV)",
            lambda x, n: f"{x // 100},{x}e-12,{n},80",
        ),
    ],
)
def test_f_i_tables_as_people_save_them(text):
    target = parse_table(text).applied_to(dendrotune.Experiment()).target
    assert [(x.pa, x.count) for x in target.sweeps] == list(zip(PA, COUNTS, strict=True))
    assert target.step_ms == 500


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("I (pA),spikes", "How long did each step last"),
        ("current,rate (Hz)", "pA or nA"),
        ("I (pA),instantaneous frequency (Hz)", "mean rate"),
        ("I (pA),control (Hz),drug (Hz)", "could each be the rate"),
    ],
)
def test_what_a_table_leaves_open_is_asked(header, words):
    with pytest.raises(Question, match=words):
        parse_table(table(header, lambda x, n: f"{x}" + f",{n}" * header.count(",")))


@pytest.mark.parametrize(
    ("header", "counts", "words"),
    [
        ("I (nA),rate (Hz)", COUNTS, "really in nA"),
        ("I (pA),rate (Hz)", [0] * 5, "makes the cell fire"),
        ("I (pA),rate (Hz)", [0, 0, -1, 5, 9], "line 4.*negative"),
    ],
)
def test_a_table_that_no_cell_gives_is_refused(header, counts, words):
    with pytest.raises(InputError, match=words):
        parse_table(table(header, "{},{}".format, counts=counts))


def test_a_table_in_an_experiment_is_fitted_up_to_its_block():
    text = table("I (pA),spikes", "{},{}".format, [*PA, 500], [*COUNTS, 3])
    Path("a.csv").write_text(text)
    Path("a.toml").write_text('[target]\nobjective = "firing"\ntable = "a.csv"\nstep_ms = 500')
    experiment = dendrotune.load_experiment("a.toml")
    assert [count_of(experiment, pa, 500) for pa in PA] == pytest.approx(COUNTS, abs=1)
    assert [x.pa for x in experiment.target.sweeps if x.held_out] == [500]
    assert "depolarisation block" in experiment.target.source


def test_a_reconstruction_fires_at_its_soma():
    passive, fires = dendrotune.reduce_cell(CELL), dendrotune.reduce_cell(CELL, firing=True)
    assert passive.error < fires.error < 0.05 and fires.model.tau_syn_ms == 3
    assert sum(fires.model.leak_ns) == pytest.approx(sum(passive.model.leak_ns), rel=0.05)
    experiment = fires.experiment
    assert experiment.neuron.parts["threshold"] == (0,)
    low, _, high = (count_of(experiment, pa, 600) for pa in experiment.steps_pa)
    assert low == 0 and 3 <= high <= 60

    Path("a.toml").write_text(f"[cell]\nfile = '{CELL}'\nrest_mv = -65\n[cell.firing]\nb_pa = 7")
    (firing,) = dendrotune.load_experiment("a.toml").target.model.firing
    assert (firing.threshold_mv, firing.b_pa) == (-45, 7)
    with pytest.raises(InputError, match=r"firing\.slope_mv"):
        dendrotune.reduce_cell(CELL, firing={"slope_mv": -1})


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[("tonic", 62), ("adapting", 12), ("initial-burst", 12), ("regular-bursting", 11)],
        *[
            ("delayed-accelerating", 46),
            ("delayed-bursting", 32),
            ("transient", 1),
            ("irregular", 33),
        ],
    ],
)
def test_the_patterns_have_the_counts_of_their_source(name, count):
    experiment = dendrotune.load_experiment(f"naud-{name}")
    (pa,) = experiment.steps_pa
    assert np.isclose(count_of(experiment, pa, 600), count, rtol=0.05)
