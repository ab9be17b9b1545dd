"""The stand-in refuses what pynn_brainscales refuses; otherwise passing it would mean little."""

import pytest

from dendrotune.hardware.stimuli import most_sources
from tests.standin.pynn_brainscales import brainscales2 as pynn


@pytest.fixture
def circuit(rig, monkeypatch):
    monkeypatch.setenv("STANDIN_BENCH", str(rig.folder))
    monkeypatch.setattr(pynn.helper, "connection_is_open", False)
    pynn.setup(initial_config=pynn.helper.chip_from_nightly())
    return pynn.Population(1, pynn.cells.HXNeuron(threshold_enable=False))


def test_names_and_ranges(circuit):
    pynn.run(None, pynn.RunCommand.PREPARE)
    with pytest.raises(KeyError):
        circuit.set(leak_bias=1)
    circuit.set(leak_i_bias=1023)
    with pytest.raises(OverflowError):
        pynn.run(0.1)


def add_sources(circuit, size):
    source = pynn.Population(size, pynn.cells.SpikeSourceArray(spike_times=[]))
    synapse = pynn.standardmodels.synapses.StaticSynapse(weight=63)
    pynn.Projection(source, circuit, pynn.AllToAllConnector(), synapse)
    return source


def routes(inputs, sources, unused=0):
    try:
        pynn.synapses.place([0] * unused + [i for i in range(inputs) for _ in range(sources)])
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize(
    ("inputs", "most"), [(4, 63), (5, 59), (8, 41), (16, 30), (32, 20), (64, 15)]
)
def test_routing_has_grenades_limits(inputs, most):
    """Worked out from its source, for a network that also holds five unused sources."""
    assert routes(inputs, most, unused=5)
    assert not routes(inputs, most + 1, unused=5)


def test_the_back_end_knows_the_limit_for_every_size():
    for inputs in range(2, 65):
        most = most_sources(inputs)
        assert routes(inputs, most)
        assert most == 64 or not routes(inputs, most + 1)


def test_silent_sources_move_others_to_other_synapses(rig, circuit):
    heights = []
    for _ in range(2):
        source = add_sources(circuit, 3)
        circuit.record(["v"])
        pynn.run(None, pynn.RunCommand.PREPARE)
        circuit.set(threshold_enable=False)
        source.set(spike_times=[0.3])
        pynn.run(0.4)
        (signal,) = circuit.get_data(clear=True).segments[-1].irregularlysampledsignals
        heights.append(signal.magnitude.max() - 250)
        source.set(spike_times=[])
        pynn.reset()
    assert abs(heights[0] - heights[1]) > 4
    add_sources(circuit, 251)
    with pytest.raises(RuntimeError, match="do not fit"):
        pynn.run(0.1)


def test_a_long_recording_exhausts_the_memory(circuit):
    circuit.record(["v"])
    with pytest.raises(MemoryError):
        pynn.run(64)


def test_the_adc_reads_one_even_and_one_odd_column_at_half_its_rate(circuit):
    more, counts = pynn.Population(2, pynn.cells.HXNeuron(threshold_enable=False)), []
    for view in circuit, pynn.PopulationView(more, [0]):
        view.record(["v"])
        pynn.run(0.1)
        counts += map(len, circuit.get_data(clear=True).segments[-1].irregularlysampledsignals)
        pynn.reset()
    assert counts[0] == pytest.approx(2 * counts[1], rel=0.02)
    more.record(None)
    for view in circuit, pynn.PopulationView(more, [1]):
        view.record(["v"])
    with pytest.raises(ValueError, match="one even and one odd"):
        pynn.run(0.1)


def test_a_third_site_is_refused_or_splits_the_network(rig, circuit):
    more = pynn.Population(4, pynn.cells.HXNeuron(threshold_enable=False))
    pynn.PopulationView(more, [0, 1, 3]).record(["v"])
    pynn.run(0.1)
    signals = more.get_data().segments[-1].irregularlysampledsignals
    # A circuit's rest lies above 250 by its number, so the last cell has landed on circuit 0.
    assert [round(x.magnitude[-300:].mean() - 250) for x in signals] == [1, 2, 0]
    rig.configure(api="old")
    with pytest.raises(ValueError, match="at most two"):
        circuit.record(["v"])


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


def test_copies_that_share_sources_take_the_rows_of_one_neuron():
    alone = pynn.synapses.place([i for i in range(5) for _ in range(61)])
    firsts = [quadrant + 10 * i for quadrant in range(0, 512, 128) for i in range(12)]
    targets = [[first + 2 * i for first in firsts] for i in range(5) for _ in range(61)]
    assert [{*rows.values()} for rows in pynn.synapses.place_shared(targets)] == [
        {x} for x in alone
    ]


@pytest.mark.parametrize("api", ["february", "new"])
def test_the_cadc_cannot_be_asked_twice(rig, circuit, api):
    rig.configure(api=api, analog={"rest": 680, "ceiling": 900})
    circuit.record(["v"], device="cadc")
    pynn.run(0.3)
    (signal,) = circuit.get_data(clear=True).segments[-1].irregularlysampledsignals
    assert len(signal) == 97 and signal.times[-1] < 0.164
    assert signal.magnitude[-20:].mean() == pytest.approx(230 - 256, abs=1)
    pynn.reset()
    circuit.record(None)
    circuit.record(["v"], device="cadc")
    if api == "february":
        with pytest.raises(KeyError):
            pynn.run(0.1)
    else:
        pynn.run(0.1)
        assert not circuit.get_data().segments[-1].irregularlysampledsignals


def test_a_weight_has_the_sign_of_its_receptor(circuit):
    source = pynn.Population(1, pynn.cells.SpikeSourceArray(spike_times=[]))

    def project(weight, receptor):
        synapse = pynn.standardmodels.synapses.StaticSynapse(weight=weight)
        return pynn.Projection(source, circuit, pynn.AllToAllConnector(), synapse, receptor)

    for wrong in (1, "inhibitory"), (-1, "excitatory"), (1, "NMDA"):
        with pytest.raises(pynn.ConnectionError):
            project(*wrong)
    with pytest.raises(pynn.ConnectionError):
        project(0, "inhibitory").set(weight=5)


def test_inhibition_takes_rows_of_its_own():
    targets = [[0]] * 200 + [[2]] * 60
    pynn.synapses.place_shared(targets)
    with pytest.raises(RuntimeError, match="do not fit"):
        pynn.synapses.place_shared(targets, inhibitory=range(200, 260))


def test_snippets_switch_a_current_but_its_amplitude_does_not_settle(circuit):
    with pytest.raises(RuntimeError, match="not yet applied"):
        circuit.get(["inhibitory_input_i_bias_tau"])
    circuit.record(["v"])
    pynn.run(None, pynn.RunCommand.PREPARE)
    with pytest.raises(ValueError):
        pynn.run(None, pynn.RunCommand.APPEND)
    circuit.set(leak_enable_division=False, leak_i_bias=511)
    for is_on, kind, code in (False, 0, 300), (True, 0, 300), (True, 1, 900):
        circuit.set(constant_current_enable=is_on, constant_current_type=kind)
        circuit.set(constant_current_i_offset=code)
        pynn.run(0.1, pynn.RunCommand.APPEND)
    pynn.run(None)
    signals = circuit.get_data().segments[-1].irregularlysampledsignals
    assert [float(x.times[-1]) for x in signals] == pytest.approx([0.1, 0.2, 0.3], abs=0.001)
    levels = [x.magnitude[-500:].mean() - 250 for x in signals]
    assert levels == pytest.approx([0, 300 * 0.027 / 0.4, -300 * 0.027 / 0.4], abs=0.3)
    pynn.reset()
    circuit.set(constant_current_type=2)
    with pytest.raises(OverflowError):
        pynn.run(0.1)


@pytest.mark.parametrize(("api", "times"), [("old", [[50]]), ("new", [[50], [150]])])
def test_a_source_that_is_not_set_again_repeats_its_last_snippet(rig, circuit, api, times):
    rig.configure(api=api)
    add_sources(circuit, 1).set(spike_times=[0.05])
    pynn.run(0.1, pynn.RunCommand.APPEND)
    pynn.run(0.1)
    assert [each for _, each in rig.events("run")[0]["spikes"]] == times


def test_a_stock_calibration_hardly_adapts_and_clocks_are_read_at_setup(circuit):
    from tests.standin.dlens_vx_v3 import halco
    from tests.standin.pynn_brainscales.brainscales2.firing import physical

    values = pynn.circuits.calibrated(0) | {"adaptation_v_ref": 500, "adaptation_i_bias_tau": 100}
    values |= {"adaptation_enable": 1, "adaptation_enable_pulse": 1, "adaptation_i_bias_b": 200}
    chip = pynn.helper.chip_from_nightly()
    pynn.setup(initial_config=chip)
    edited = chip.neuron_block.backends[halco.CommonNeuronBackendConfigOnDLS(0)]
    edited.clock_scale_adaptation_pulse, edited.clock_scale_fast = 7, 3
    stock, wanted = (physical(0, values, x) for x in (pynn.simulator.state.halves[0], edited))
    assert wanted["b"] == pytest.approx(128 * stock["b"]) and stock["b"] > 0
    assert (stock["reset_us"], wanted["reset_us"]) == pytest.approx((2, 16))
    glitch = {"refractory_period_refractory_time": 20, "refractory_period_reset_holdoff": 0}
    assert physical(0, values | glitch, edited)["reset_us"] == float("inf")
    with pytest.raises(KeyError):
        circuit.set(clock_scale_fast=3)
