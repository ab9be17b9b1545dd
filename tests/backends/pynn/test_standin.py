"""The stand-in refuses what pynn_brainscales refuses; otherwise passing it would mean little."""

import pytest

from tests.standin.pynn_brainscales import brainscales2 as pynn


@pytest.fixture
def circuit(rig, monkeypatch):
    monkeypatch.setenv("STANDIN_BENCH", str(rig.folder))
    monkeypatch.setattr(pynn.helper, "connection_is_open", False)
    pynn.setup(initial_config=pynn.helper.chip_from_nightly())
    return pynn.Population(1, pynn.cells.HXNeuron())


def test_names_and_ranges(circuit):
    pynn.run(None, pynn.RunCommand.PREPARE)
    with pytest.raises(KeyError):
        circuit.set(leak_bias=1)
    circuit.set(leak_i_bias=1023)
    with pytest.raises(OverflowError):
        pynn.run(0.1)


def test_call_order(circuit):
    with pytest.raises(RuntimeError, match="not yet applied"):
        circuit.set(leak_i_bias=1)
    circuit.record(["v"])
    pynn.run(0.1)
    with pytest.raises(RuntimeError, match="reset"):
        pynn.run(0.1)
    with pytest.raises(RuntimeError, match="in use"):
        pynn.helper.chip_from_nightly()
    circuit.record(None)
    assert not circuit.get_data().segments[-1].irregularlysampledsignals
    pynn.end()
    with pytest.raises(AttributeError):
        pynn.end()
