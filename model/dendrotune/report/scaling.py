"""Converts a result into the cell's units: its time, voltage and synaptic currents."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.hardware.placement import input_weights
from dendrotune.neuron.circuit import STEPS_PER_WEIGHT
from dendrotune.neuron.inputs import CURRENT_PIVOT, WEIGHT_PIVOT, input_code
from dendrotune.neuron.kinds import INPUT_EXPONENTS, WEIGHT
from dendrotune.report.responses import Responses, brought, winner_responses
from dendrotune.results import Estimate, Recording, Run, Samples, Snapshot
from dendrotune.units import Scaling, System, Units, is_recording


def shown_responses(result: Snapshot, step: int = -1) -> tuple[Ints, Responses] | None:
    """The settings and the membrane's EPSPs that stand for a result, if it has any."""
    experiment = result.experiment
    if experiment.target.aim.fires:
        return None
    match result:
        case Run():
            best, found = result.estimate_at(step), winner_responses(result, step)
            if best and found:
                return np.array(best.settings), found
        case Recording() if result.amplitudes is not None:
            read = Responses((experiment.neuron.input_site,), result.amplitudes[:, None])
            return result.settings, read.on_membrane(experiment)
        case Samples() if result.samples:
            last = result.samples[-1]
            read = Responses(last.inputs, last.amplitudes.mean(axis=0))
            return last.settings, read.on_membrane(experiment)
    return None


def scaling_of(result: Snapshot, step: int = -1) -> Scaling:
    """The scaling of a result. A run's is that of its winner at `step`."""
    experiment = result.experiment
    if (shown := shown_responses(result, step)) is None:
        return Scaling.of(experiment)
    settings, found = shown
    return Scaling.of(experiment, settings, found.own_peak(experiment.neuron.input_site))


def units_of(result: Snapshot, system: System, step: int = -1) -> Units:
    scaling = scaling_of(result, step) if system == "cell" else None
    return Units.of(result.experiment, system, scaling)


def cell_values(scaling: Scaling, experiment: Experiment, estimate: Estimate) -> Floats:
    """An estimate's parameters in their `CELL_UNITS`, with the experiment in its modes.

    A potential that was not fitted is NaN, since a real chip's lies many mV from the nominal one.
    """
    fitted = estimate.values
    values = scaling.cell_values(experiment, estimate.settings, estimate.time_constants, fitted)
    if fitted is None:
        values[[x.kind.quantity == "voltage" for x in experiment.neuron.space.parameters]] = np.nan
    return values


_OF_FIRING = {
    "threshold": "peak_mv",
    "reset": "reset_mv",
    "refractory": "refractory_ms",
    "onset": "threshold_mv",
    "sharpness": "slope_mv",
    "adaptation_a": "a_ns",
    "adaptation_b": "b_pa",
    "adaptation_tau": "tau_w_ms",
}


def wanted_values(experiment: Experiment) -> Floats:
    """Each parameter's value in the target's model, in `CELL_UNITS`; NaN where it has none."""
    model, neuron = experiment.target.basis, experiment.neuron
    values: dict[tuple[str, int], float] = {}
    if isinstance(model, CellModel):
        by_kind = {
            "leak": model.leak_ns,
            "coupling": (np.nan, *model.coupling_ns),
            "capacitance": model.capacitance_pf,
            "synapse": model.tau_syn_ms,
            "inhibition": model.tau_inh_ms or model.tau_syn_ms,
            "rest": model.rest_mv,
        }
        for kind, own in by_kind.items():
            values |= {
                (kind, at): x for at, x in enumerate(np.broadcast_to(own, len(model.leak_ns)))
            }
        for each in model.firing:
            values |= {(k, each.compartment): getattr(each, key) for k, key in _OF_FIRING.items()}
            if each.slope_mv:  # Where its upswing is cut off hardly matters.
                del values["threshold", each.compartment]
    return np.array([values.get((x.kind.name, x.site), np.nan) for x in neuron.space.parameters])


def pa_per_unit(experiment: Experiment, settings: Ints, is_current: bool, sign: int) -> Floats:
    """For each compartment of a neuron that fires, the pA of one unit of weight or current code.

    It holds at the pivot of `neuron.inputs`; other sizes follow the setting's exponent.
    """
    scale, neuron = experiment.scale, experiment.neuron
    pivot = CURRENT_PIVOT if is_current else WEIGHT_PIVOT
    pa = pivot * (scale.pa_per_code if is_current else scale.pa_per_weight)
    sites = range(neuron.compartments)
    return pa / np.abs(
        [input_code(neuron.space, settings, x, sign * pivot, is_current) for x in sites]
    )


class SynapseCurves(NamedTuple):
    """The synapses of one sign in a neuron that fires. Arrays have a value for each compartment.

    A current needs the weight `weight * (current / pa) ** exponent`. None of them is negative.
    """

    pa: Floats
    weight: Floats
    exponent: Floats
    pa_per_mv: Floats
    """The current whose PSP in the model is 1 mV high at its own site."""


def synapse_curves(experiment: Experiment, settings: Ints, sign: int) -> SynapseCurves:
    from dendrotune.objectives.stimuli import ScaledModel

    space, scale = experiment.neuron.space, experiment.scale
    pa, kind = WEIGHT_PIVOT * scale.pa_per_weight, INPUT_EXPONENTS[sign < 0]
    heights = ScaledModel.of(experiment).psp_steps[int(sign < 0)]
    return SynapseCurves(
        np.full(space.tree.size, pa),
        pa / pa_per_unit(experiment, settings, False, sign),
        settings[space.blocks[kind.name]] / kind.curve.at,
        scale.pa_per_weight / (heights * scale.mv_per_step),
    )


# What a passive neuron's inputs are worth in the cell, on the neuron's one voltage scale.
#
# A passive neuron is linear. So an input's current follows from the height of its EPSP at its own
# site, beside the height that the user's cell has there for a known current.

_MODEL_PA = 1000.0
"""The current for which a model's and a cell's EPSPs are given."""
_USUAL_STEPS = 200.0
"""The highest EPSP that the usual current makes, which is within the chip's linear range."""


class InputCurrents(NamedTuple):
    """The first value of each input's synaptic current. Arrays have one for each compartment."""

    mv_per_step: float
    pa_per_weight: Floats
    """For each unit of weight, summed over the input's sources, at the test input's weight."""
    weight_exponents: Floats
    """At other weights, a source's current follows this power of its weight."""
    test_pa: Floats
    """Of the inputs with which the neuron was measured."""
    is_measured: NDArray[np.bool_]
    """An input that was not stimulated is taken to be like the others."""
    usual_pa: float
    """For a model, it keeps every site linear. For any other target it is the target's input."""

    def highest_pa(self, sources: int) -> Floats:
        """What each input gives at the highest weight."""
        headroom = WEIGHT.highest * sources * self.pa_per_weight / self.test_pa
        return np.asarray(self.test_pa * headroom**self.weight_exponents)


def input_currents(result: Snapshot, step: int = -1) -> InputCurrents:
    """The currents of a result's inputs. A run's are those of its winner at `step`."""
    experiment, scaling = result.experiment, scaling_of(result, step)
    neuron, protocol = experiment.neuron, experiment.protocol
    settings, heights = neuron.space.untuned, np.full(neuron.compartments, np.nan)
    if shown := shown_responses(result, step):
        settings, found = shown
        heights[list(found.inputs)] = [found.own_peak(site) for site in found.inputs]
    weights = protocol.sources * np.array(
        input_weights(neuron.space, settings.tolist(), protocol.weight)
    )
    nominal = _nominal_pa_per_weight(scaling)
    if isinstance(experiment.target.basis, CellModel):
        known_pa, wanted = _MODEL_PA, _wanted_heights(experiment, scaling)
        usual_pa = float(f"{known_pa * _USUAL_STEPS / np.nanmax(wanted):.2g}")
    else:
        usual_pa = known_pa = nominal * protocol.sources * protocol.weight
        wanted = _wanted_heights(experiment, scaling)
    with np.errstate(divide="ignore", invalid="ignore"):
        per_weight = known_pa * heights / wanted / weights
    is_measured = np.isfinite(per_weight) & (per_weight > 0)
    typical = np.median(per_weight[is_measured]) if is_measured.any() else nominal
    per_weight = np.where(is_measured, per_weight, typical)
    readout = experiment.target.readout
    exponents = np.array(readout.weight_exponents) if readout else np.ones(len(weights))
    return InputCurrents(
        scaling.mv_per_step.value,
        per_weight,
        exponents,
        per_weight * weights,
        is_measured,
        usual_pa,
    )


def _nominal_pa_per_weight(scaling: Scaling) -> float:
    mv_per_ms = STEPS_PER_WEIGHT * scaling.mv_per_step.value / scaling.ms_per_us.value
    return mv_per_ms * scaling.compartment_pf.value


def _wanted_heights(experiment: Experiment, scaling: Scaling) -> Floats:
    """The EPSP that the target's own input makes at each site, in ADC steps; NaN if unknown."""
    target, site, (peaks, _) = experiment.target, experiment.neuron.input_site, brought(experiment)
    if peaks is None:
        return np.where(np.arange(experiment.neuron.compartments) == site, target.amplitude, np.nan)
    own = peaks.diagonal()
    if isinstance(target.basis, CellModel) or is_recording(experiment):
        return own / scaling.mv_per_step.value
    return np.asarray(own * target.amplitude / own[site]) if target.is_shape else own
