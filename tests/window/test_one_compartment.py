from pathlib import Path

import pytest

from dendrotune import Experiment
from dendrotune.storage.experiment import write_experiment
from tests.neuron.test_one_compartment import POINT


@pytest.mark.parametrize("objective", ["length", "amplitudes", "traces"])
def test_a_neuron_of_one_compartment_is_shown_on_every_page(user, objective):
    write_experiment(Experiment.parse(POINT), Path("traces.toml"))
    user.window.files.open("traces.toml" if objective == "traces" else objective)
    user.wait()
    user.type(user.neuron.count, "1")
    assert user.experiment.neuron.compartments == 1
    if objective != "length":
        user.run()
        assert user.session.results.run.verdict.startswith("Matches")
    for name in user.window.centre.pages:
        user.page(name)
        user.wait()
        assert not user.window.grab().isNull()
