"""Writes a reduced or tuned neuron as NeuroML 2, in the cell's units.

A passive neuron is a cell of short, thick cylinders that thin necks join, so that any
discretisation gives the same compartments. One that fires is point neurons with gap junctions.
"""

import io
import math
from pathlib import Path
from typing import Any

import neuroml as nml
import numpy as np
from neuroml.writers import NeuroMLWriter

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel, Firing
from dendrotune.files.disk import write_whole
from dendrotune.files.kinds import CREATOR
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.tree import Tree
from dendrotune.report.responses import brought
from dendrotune.report.scaling import cell_values, scaling_of
from dendrotune.results import Run

_RA_OHM_CM, _NECK_UM = 1.0, 1.0
_SLOPES_TO_THE_SPIKE = 7
"""The rest of the upstroke takes no time to speak of, and makes fixed steps overflow."""
_NEVER_MV = 1000.0
_UNBRANCHED = "sao864921383"


def write_model(experiment: Experiment, path: Path) -> None:
    """Writes the model that is an experiment's target."""
    model = experiment.target.basis
    assert isinstance(model, CellModel)
    gains = model.synaptic_gains(experiment.neuron.tree, experiment.speed_up)
    _write(experiment, model, gains, "The model that a neuron on the chip is tuned to.", path)


def write_solution(run: Run, path: Path) -> None:
    """Writes the tuned neuron, with the values that the search has fitted to its measurements."""
    if (estimate := run.estimate) is None:
        raise InputError("this run has not completed a step, so it has no solution yet")
    experiment, scaling = run.experiment_at(-1), scaling_of(run)
    neuron, wanted = experiment.neuron, experiment.target.firing_model
    if wanted and estimate.values is None:
        raise InputError("only the guided search finds the values of a neuron that fires")
    values: dict[str, Any] = neuron.space.by_site(
        cell_values(scaling, experiment, estimate).tolist()
    )
    usual_ms = scaling.ms_per_us.value * TAU_SYN
    keys = {
        "capacitance_pf": values.get(
            "capacitance", [scaling.compartment_pf.value] * neuron.tree.size
        ),
        "leak_ns": values["leak"],
        "coupling_ns": values["coupling"],
        "tau_syn_ms": values.get("synapse", usual_ms),
    }
    gains = np.ones(neuron.tree.size)
    if wanted:
        keys |= {"tau_inh_ms": values["inhibition"], "rest_mv": wanted.rest_mv}
        keys["firing"] = [_firing(values, each.compartment) for each in wanted.firing]
    model = CellModel.parse(keys)
    if not wanted and isinstance(experiment.target.basis, CellModel):
        gains = model.synaptic_gains(neuron.tree, experiment.speed_up, brought(experiment)[0])
    basis = "fitted" if estimate.time_constants or estimate.values else "nominal, not measured"
    about = (
        f"A neuron that was tuned on {run.backend.origin}. Its values are {basis}. {run.verdict}"
    )
    _write(experiment, model, gains, about, path, values.get("rest"))


def _firing(values: dict[str, Any], site: int) -> dict[str, float]:
    names = {
        "threshold": "threshold_mv",
        "onset": "threshold_mv",
        "sharpness": "slope_mv",
        "reset": "reset_mv",
        "refractory": "refractory_ms",
        "holdoff": "holdoff_ms",
        "adaptation_a": "a_ns",
        "adaptation_b": "b_pa",
        "adaptation_tau": "tau_w_ms",
    }
    own = ((key, values[kind][site]) for kind, key in names.items() if kind in values)
    return {"compartment": site} | {key: x for key, x in own if x is not None}


def _write(
    experiment: Experiment,
    model: CellModel,
    gains: Floats,
    about: str,
    path: Path,
    rests_mv: list[float] | None = None,
) -> None:
    neuron = experiment.neuron
    sites, names = range(neuron.compartments), map(neuron.name_of, range(neuron.compartments))
    parts = "; ".join(f"c{site} is {name}" for site, name in zip(sites, names, strict=True))
    notes = f"Exported by {CREATOR}. {about} {experiment.target.source} In it, {parts}."
    document = nml.NeuroMLDocument(id="dendrotune", notes=" ".join(notes.split()))
    for sort, taus in (("excitation", model.tau_syn_ms), ("inhibition", model.tau_inh_ms)):
        for site, tau in enumerate(np.broadcast_to(taus or model.tau_syn_ms, len(sites)).tolist()):
            synapse = nml.ExpCurrSynapse(id=f"{sort}_c{site}", tau_syn=float(f"{tau:.6g}"))
            factor = nml.Property(tag="weight_for_1_nA", value=f"{gains[site]:.6g}")
            synapse.properties.append(factor)
            document.exp_curr_synapses.append(synapse)
    document.networks.append(network := nml.Network(id="network"))
    if model.firing:
        for site in sites:
            _add_point(document, model, site, rests_mv[site] if rests_mv else model.rest_mv)
            network.populations.append(
                nml.Population(id=f"c{site}", component=f"cell{site}", size=1)
            )
        for (child, parent), ns in zip(neuron.tree.links, model.coupling_ns, strict=True):
            _add_gap_junction(document, child, parent, ns)
    else:
        document.ion_channel.append(
            nml.IonChannel(id="leak", type="ionChannelPassive", conductance="10pS")
        )
        document.cells.append(_cell(model, neuron.tree))
        network.populations.append(nml.Population(id="neurons", component="neuron", size=1))
    NeuroMLWriter.write(document, text := io.StringIO(), close=False)
    write_whole(path, text.getvalue())


def _add_point(document: Any, model: CellModel, site: int, rest_mv: float) -> None:
    silent = Firing(threshold_mv=rest_mv + 1, reset_mv=rest_mv)
    own = next((each for each in model.firing if each.compartment == site), silent)
    if own.needs_holdoff or own.holdoff_ms:
        raise InputError(
            f"compartment {site} has a plateau or a hold-off, and NeuroML's cells don't"
        )
    spike_mv = (
        _NEVER_MV if own is silent else own.threshold_mv + _SLOPES_TO_THE_SPIKE * own.slope_mv
    )
    leak, rest = f"{model.leak_ns[site]:.6g}nS", f"{rest_mv:.6g}mV"
    common = {
        "id": f"cell{site}",
        "C": f"{model.capacitance_pf[site]:.6g}pF",
        "thresh": f"{max(spike_mv, own.reset_mv + 0.1):.6g}mV",
        "reset": f"{own.reset_mv:.6g}mV",
        "refract": f"{own.refractory_ms:.6g}ms",
    }
    if not (own.slope_mv or own.a_ns or own.b_pa):
        cell = nml.IafRefCell(leak_conductance=leak, leak_reversal=rest, **common)
        document.iaf_ref_cells.append(cell)
        return
    # A hard threshold is an exponential that begins out of reach.
    onset, slope = (own.threshold_mv, own.slope_mv) if own.slope_mv else (_NEVER_MV, 10)
    exponential = {"VT": f"{onset:.6g}mV", "del_t": f"{slope:.6g}mV"}
    adaptation = {
        "a": f"{own.a_ns:.6g}nS",
        "b": f"{own.b_pa:.6g}pA",
        "tauw": f"{own.tau_w_ms:.6g}ms",
    }
    cell = nml.AdExIaFCell(g_l=leak, EL=rest, **common, **exponential, **adaptation)
    document.ad_ex_ia_f_cells.append(cell)


def _add_gap_junction(document: Any, child: int, parent: int, ns: float) -> None:
    document.gap_junctions.append(
        link := nml.GapJunction(id=f"link{child}", conductance=f"{ns:.6g}nS")
    )
    projection = nml.ElectricalProjection(
        id=f"coupling{child}",
        presynaptic_population=f"c{parent}",
        postsynaptic_population=f"c{child}",
    )
    connection = nml.ElectricalConnection(id=0, pre_cell="0", post_cell="0", synapse=link.id)
    projection.electrical_connections.append(connection)
    document.networks[0].electrical_projections.append(projection)


def _cell(model: CellModel, tree: Tree) -> Any:
    """Segment k is compartment k, and the necks follow. Each µm² has 0.01 pF."""
    morphology, membrane = nml.Morphology(id="shape"), nml.MembraneProperties()
    ends: dict[int, Floats] = {}

    def add(number: int, name: str, parent: int | None, way: Floats, diameter: float) -> None:
        start = np.zeros(3) if parent is None else ends[parent]
        ends[number] = start + way
        near, far = (nml.Point3DWithDiam(*x.tolist(), diameter) for x in (start, ends[number]))
        segment = nml.Segment(id=number, name=name, proximal=near, distal=far)
        segment.parent = None if parent is None else nml.SegmentParent(segments=parent)
        morphology.segments.append(segment)
        group = nml.SegmentGroup(id=f"{name}_group", neuro_lex_id=_UNBRANCHED)
        group.members.append(nml.Member(segments=number))
        morphology.segment_groups.append(group)

    for site in tree.walk():
        way, neck = np.array([math.cos(site), math.sin(site), 0]), tree.size + site - 1
        if site:
            section = model.coupling_ns[site - 1] * _RA_OHM_CM * _NECK_UM / 1e5
            add(
                neck,
                f"neck{site}",
                tree.parents[site - 1],
                _NECK_UM * way,
                2 * (section / math.pi) ** 0.5,
            )
        area = 100 * model.capacitance_pf[site]
        width = math.sqrt(area / math.pi)
        add(site, f"c{site}", neck if site else None, width * way, width)
        density = nml.ChannelDensity(
            id=f"leak_c{site}",
            ion_channel="leak",
            cond_density=f"{100 * model.leak_ns[site] / area:.6g} mS_per_cm2",
            erev=f"{model.rest_mv:g}mV",
            segment_groups=f"c{site}_group",
            ion="non_specific",
        )
        membrane.channel_densities.append(density)
    membrane.spike_threshes.append(nml.SpikeThresh(value="0mV"))
    membrane.specific_capacitances.append(nml.SpecificCapacitance(value="1 uF_per_cm2"))
    membrane.init_memb_potentials.append(nml.InitMembPotential(value=f"{model.rest_mv:g}mV"))
    inside = nml.IntracellularProperties(
        resistivities=[nml.Resistivity(value=f"{_RA_OHM_CM:g} ohm_cm")]
    )
    biophysics = nml.BiophysicalProperties(
        id="membrane", membrane_properties=membrane, intracellular_properties=inside
    )
    return nml.Cell(id="neuron", morphology=morphology, biophysical_properties=biophysics)
