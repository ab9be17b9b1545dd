"""NeuroML, PyNN, the Allen Institute's fits and Neo, in and out."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import efel
import numpy as np
import pytest
from neuroml.utils import validate_neuroml2
from pyNN.standardmodels.cells import EIF_cond_exp_isfa_ista
from scipy.integrate import solve_ivp

import dendrotune
from dendrotune import InputError
from dendrotune.storage.experiment import preset
from tests.cells import branching_swc, neuron_traces
from tests.reduction.test_membrane import PLACES, PYRAMID

HEAD = '<neuroml xmlns="http://www.neuroml.org/schema/neuroml2" id="mine">'
PYRAMID_NML = f"""{HEAD}<ionChannel id="g" type="ionChannelPassive" conductance="10pS"/>
<ionChannelHH id="leaky_na" conductance="10pS"><gateHHrates id="m" instances="3"/></ionChannelHH>
<cell id="pyramid"><morphology id="m">
<segment id="0"><proximal x="0" y="0" z="0" diameter="18"/><distal x="0" y="0" z="0" diameter="18"/>
</segment>
<segment id="7"><parent segment="0"/><proximal x="0" y="-9" z="0" diameter="1.4"/>
<distal x="0" y="-209" z="0" diameter="0.8"/></segment>
<segment id="4"><parent segment="0"/><proximal x="0" y="9" z="0" diameter="2.8"/>
<distal x="0" y="609" z="0" diameter="1.2"/></segment>
<segment id="5"><parent segment="4" fractionAlong="0.5"/>
<distal x="150" y="309" z="0" diameter="0.8"/></segment>
<segmentGroup id="soma_group"><member segment="0"/></segmentGroup>
<segmentGroup id="trunk"><member segment="4"/></segmentGroup>
<segmentGroup id="apical_dends"><member segment="5"/><include segmentGroup="trunk"/></segmentGroup>
</morphology><biophysicalProperties id="b"><membraneProperties>
<channelDensity id="a" ionChannel="g" condDensity="0.5 S_per_m2" erev="-70mV" ion="non_specific"/>
<channelDensity id="b" ionChannel="g" condDensity="0.05 mS_per_cm2" erev="-70mV"
 segmentGroup="apical_dends" ion="non_specific"/>
<channelDensity id="c" ionChannel="leaky_na" condDensity="1 S_per_cm2" erev="50mV" ion="na"/>
<specificCapacitance value="0.01 F_per_m2"/>
<specificCapacitance value="2 uF_per_cm2" segmentGroup="apical_dends"/></membraneProperties>
<intracellularProperties><resistivity value="0.1 kohm_cm"/></intracellularProperties>
</biophysicalProperties></cell></neuroml>"""
ALLEN_FIT = {
    "passive": [
        {"ra": 100, "cm": [{"section": x, "cm": 1 + (x == "apic")} for x in ("apic", "dend")]}
    ],
    "genome": [
        {"section": "apic", "name": "g_pas", "value": "1e-4", "mechanism": ""},
        {"section": "soma", "name": "gbar_NaTs", "value": 0.2, "mechanism": "NaTs"},
    ],
}
POINT_NEURONS = f"""{HEAD}
<adExIaFCell id="adex" C="0.281nF" gL="30nS" EL="-0.0706V" reset="-58mV" VT="-50.4mV"
 thresh="-30mV" delT="2mV" tauw="144ms" refract="2ms" a="0.004uS" b="0.0805nA"/>
<EIF_cond_exp_isfa_ista id="pynn" cm="0.281" tau_m="9.3666667" v_rest="-70.6" v_reset="-58"
 v_thresh="-50.4" v_spike="-30" delta_T="2" tau_w="144" tau_refrac="2" a="0.004" b="0.0805"
 i_offset="0.1" tau_syn_E="5" tau_syn_I="5" v_init="-65" e_rev_E="0" e_rev_I="-80"/>
<iafTauCell id="lif" leakReversal="-65mV" thresh="-50mV" reset="-70mV" tau="0.02s"/></neuroml>"""


def test_a_cell_in_neuroml_and_an_allen_fit_give_neurons_epsps():
    Path("cell.swc").write_text(PYRAMID)
    Path("cell.nml").write_text(PYRAMID_NML)
    Path("fit.json").write_text(json.dumps(ALLEN_FIT))
    formula = "(10000, 2, 100) if 'apic' in name else (20000, 1, 100)"
    wanted = neuron_traces("cell.swc", [PLACES[4], PLACES[7]], formula)[1].max(axis=2)
    from_neuroml = dendrotune.reduce_cell("cell.nml", points=[0, 4, 7])
    from_allen = dendrotune.reduce_cell("cell.swc", points=[1, 4, 7], passive="fit.json")
    for done, left_out in ((from_neuroml, "leaky_na"), (from_allen, "NaTs")):
        assert done.cell_peaks_mv == pytest.approx(wanted, rel=0.01)
        assert f"left out: {left_out}." in done.experiment.target.source
        assert done.experiment.neuron.names[:3] == ("soma", "apical 600 µm", "basal 200 µm")


def test_one_adex_neuron_comes_out_alike_from_every_source():
    Path("cells.nml").write_text(POINT_NEURONS)
    Path("a.toml").write_text('[cell]\nfile = "cells.nml"\nid = "adex"')
    given = {"tau_m": 9.3666667, "v_reset": -58, "tau_refrac": 2, "v_spike": -30}
    Path("pynn.json").write_text(json.dumps(given))
    experiments = [
        dendrotune.load_experiment("a.toml"),
        dendrotune.load_experiment("pynn.json"),
        dendrotune.read_model(EIF_cond_exp_isfa_ista(**given)),
        dendrotune.read_model("cells.nml", id="pynn"),
    ]
    for model in (each.target.firing_model for each in experiments):
        (firing,) = model.firing
        found = *model.capacitance_pf, *model.leak_ns, model.rest_mv, firing.a_ns, firing.b_pa
        assert found == pytest.approx((281, 30, -70.6, 4, 80.5))
        assert (firing.threshold_mv, firing.slope_mv, firing.tau_w_ms) == (-50.4, 2, 144)
    assert re.search("Left out: .*0.1 nA.*conductances", experiments[-1].target.source)
    lif = dendrotune.read_model("cells.nml", id="lif").target
    assert lif.basis.leak_ns == (5,) and "100 pF are assumed" in lif.source


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.nml", POINT_NEURONS, "holds the cells adex, lif"),
        ("a.nml", PYRAMID_NML[:900], "cannot be read as NeuroML"),
        ("a.nml", PYRAMID_NML.replace("0.1 kohm_cm", "__import__('os')"), "not a number in a unit"),
        ("a.nml", PYRAMID_NML.replace('parent segment="4"', 'parent segment="9"'), "9 is named"),
        ("a.nml", HEAD + '<izhikevichCell id="i"/></neuroml>', "no LIF or AdEx"),
        ("a.json", '{"tau_m": 20, "cm": 200}', "looks like pF"),
        ("a.json", '{"tau_m": 20, "gbar_Na": 1}', "have no gbar_Na"),
        ("a.json", json.dumps(ALLEN_FIT), "--passive"),
        ("a.hoc", "create soma", "export_to_neuroml2"),
    ],
)
def test_what_cannot_be_taken_is_refused_with_its_cause(name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=cause):
        dendrotune.load_experiment(name)


def elements(path, tag):
    return ElementTree.parse(path).findall(f".//{{*}}{tag}")


def value(element, name):
    return float(re.match(r"[-+.\de]+", element.get(name))[0])


def simulated(path, site, times):
    """The mV at each segment's middle for 1 nA, by the cable equation and the file's geometry."""
    segments = {int(each.get("id")): each for each in elements(path, "segment")}
    n = len(segments)
    capacitance, conductance, half = np.zeros(n), np.zeros((n, n)), np.zeros(n)
    for k, each in segments.items():
        ends = [each.find(f"{{*}}{x}") for x in ("proximal", "distal")]
        length = np.linalg.norm([value(ends[1], x) - value(ends[0], x) for x in "xyz"]) * 1e-4
        diameter = value(ends[0], "diameter") * 1e-4
        area = np.pi * diameter * length
        capacitance[k] = value(elements(path, "specificCapacitance")[0], "value") * 1e3 * area
        half[k] = (
            2 * value(elements(path, "resistivity")[0], "value") * length / np.pi / diameter**2
        )
        for density in elements(path, "channelDensity"):
            if density.get("segmentGroup") == f"{each.get('name')}_group":
                conductance[k, k] = value(density, "condDensity") * 1e3 * area
    for k, each in segments.items():
        if (parent := each.find("{*}parent")) is not None:
            link = np.eye(n)[k] - np.eye(n)[other := int(parent.get("segment"))]
            conductance += np.outer(link, link) * 1e6 / (half[k] + half[other])
    (synapse,) = (
        x for x in elements(path, "expCurrSynapse") if x.get("id") == f"excitation_c{site}"
    )
    weight, tau = value(synapse.find("{*}property"), "value"), value(synapse, "tau_syn")
    system = -conductance / capacitance[:, None]

    def slope(t, v):
        return system @ v + np.eye(n)[site] * weight * np.exp(-t / tau) / capacitance

    return solve_ivp(slope, (0, times[-1]), np.zeros(n), "BDF", times, jac=system, rtol=1e-5).y


def test_a_reduced_and_a_tuned_neuron_validate_and_give_the_cells_epsps():
    Path("cell.swc").write_text(branching_swc(400))
    done = dendrotune.reduce_cell("cell.swc")
    assert done.experiment.neuron.compartments > 5
    dendrotune.save_reduction(done, "reduced.nml")
    dendrotune.save(dendrotune.run(done.experiment, seed=1), "tuned.nml")
    times, cell = np.array(done.model.cell.times_ms), np.array(done.model.cell.traces_mv)
    for path in ("reduced.nml", "tuned.nml"):
        validate_neuroml2(path)
        for site in (0, 4):
            off = simulated(path, site, times)[:5] - cell[:, site]
            shares = np.trapezoid(off**2, times) / np.trapezoid(cell[:, site] ** 2, times)
            assert np.sqrt(shares.mean()) < done.error + 0.03
    dendrotune.save_reduction(done, "reduced.nml")
    Path("theirs.nml").write_text(PYRAMID_NML)
    with pytest.raises(InputError, match="cannot write"):
        dendrotune.save_reduction(done, "theirs.nml")


def test_a_tuned_neuron_that_fires_goes_to_neuroml_and_its_response_to_efel():
    dendrotune.save(dendrotune.run("firing", seed=1), "two.nml")
    validate_neuroml2("two.nml")
    (link,), (ns,) = elements("two.nml", "gapJunction"), preset("firing").target.basis.coupling_ns
    assert value(link, "conductance") == pytest.approx(ns, rel=0.2)
    adex = {"cm": 0.2, "tau_m": 16.0, "v_reset": -58.0, "tau_refrac": 2.0, "b": 0.06}
    run = dendrotune.run(dendrotune.read_model(adex), seed=1)
    dendrotune.save(run, "tuned.nml")
    validate_neuroml2("tuned.nml")
    (cell,) = elements("tuned.nml", "adExIaFCell")
    names = "C", "gL", "EL", "VT", "delT", "a", "b", "tauw", "reset", "thresh", "refract"
    c, g, rest, onset, slope, a, b, tau, reset, peak, pause = (value(cell, x) for x in names)
    v, w, spikes = rest, 0, []
    for t in np.arange(0, 500, 0.01):
        w += 0.01 * (a * (v - rest) - w) / tau
        if not spikes or t > spikes[-1] + pause:
            v += 0.01 * (g * (rest - v + slope * np.exp((v - onset) / slope)) - w + 500) / c
        if v > peak:
            v, w, spikes = reset, w + b, [*spikes, t]

    step = {"compartment": 0, "start_ms": 50, "stop_ms": 550, "pa": 500}
    response = dendrotune.stimulate(run, {"duration_ms": 600, "repeats": 2, "current": step})
    segment = response.to_neo().segments[1]
    (signal,), (train,) = segment.analogsignals, segment.spiketrains
    assert len(train) == pytest.approx(len(spikes), abs=2) and len(train) > 8
    trace = {"T": signal.times.rescale("ms").magnitude, "V": signal.rescale("mV").magnitude[:, 0]}
    efel.set_setting("Threshold", onset + 2 * slope)
    (found,) = efel.get_feature_values(
        [trace | {"stim_start": [50], "stim_end": [550]}], ["peak_time"]
    )
    efel.reset()
    assert found["peak_time"] == pytest.approx(train.magnitude, abs=0.5)
    assert response.to_pandas()["soma"].iloc[0] == pytest.approx(rest, abs=2)
