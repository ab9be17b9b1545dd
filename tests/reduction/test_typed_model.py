from pathlib import Path

import dendrotune

MODEL = """[neuron]
tune = ["leak", "coupling", "capacitance", "synapse", "weight"]
[search]
strategy = "guided"
[target]
objective = "traces"
[target.model]
capacitance_pf = [240, 10, 30]
leak_ns = [11, 0.8, 2]
coupling_ns = [6, 5]
tau_syn_ms = 3
"""


def loaded(text):
    Path("model.toml").write_text(text)
    return dendrotune.load_experiment("model.toml")


def test_a_large_soma_gets_the_circuits_with_which_it_matches():
    experiment = loaded(MODEL)
    assert experiment.neuron.circuits[0] > 2 * experiment.neuron.circuits[1]
    assert dendrotune.run(experiment, seed=1).validation.is_proven_match


def test_pairs_stay_where_they_will_do_or_the_file_has_chosen():
    assert loaded(MODEL.replace("240", "60")).neuron.circuits is None
    assert loaded(MODEL + "[protocol]\nsources = 16").neuron.circuits is None
