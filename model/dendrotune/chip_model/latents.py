"""The variables of a kept model, which belong to circuits, and the parameters that they give.

A name is "what/where/which". It is shared by all circuits where the second part is "chip".
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from dendrotune.chip_model.forward import ChipModel
from dendrotune.chip_model.prior import (
    COMMON_SD,
    INDIVIDUAL_SD,
    INPUT_SD,
    LEVEL_SD,
    MODE_SD,
    READOUT_SD,
    UNTUNED_SD,
    individual_sd,
    smooth_basis,
    steep_shapes,
)
from dendrotune.hardware.placement import Placement
from dendrotune.inference.gaussian import Gaussian
from dendrotune.neuron.kinds import CAPACITANCE, KINDS, SYNAPSE, WEIGHT, ParameterKind
from dendrotune.neuron.parameters import ParameterSpace

Row = dict[str, float]
"""A linear combination of variables."""
CHIP = "chip"
TRACES, SIZED = "traces", " with the sizes "
_SIGNAL_SD = {"gain": 1.0, "compression": 0.5, "ceiling": 0.3, "latency": 0.3}
_BIAS_SD = {"bias": 1.5, "faint bias": 2.0}
"""In SDs of a measurement's noise."""
_LARGEST, _LARGEST_OF_THE_SIGNAL = 7.0, {"gain": 20.0, "bias": 1000.0, "faint bias": 1000.0}
"""No chip has a mean or an SD beyond these. Most variables are logs, so 7 is a factor of 1,000."""
_WIDER_CURVE_SDS = 2.0
_DRIFTING = {"leak": 1.0, "coupling": 1.0, "synapse": 1.0, "calibrated": 1.0, "input": 1.0}
_DRIFTING |= {"readout": 0.3}
"""By what share of the drift's SD. Capacitors and digital weights do not drift."""


def circuit_of(name: str) -> int | None:
    where = name.split("/")[1]
    return None if where == CHIP else int(where)


def family_of(space: ParameterSpace, has_traces: bool) -> str:
    """A name that fits share if one can be the prior of the other.

    A fit to peaks takes all that is not tuned as nominal, so it suits only a fit of the same kinds.
    In larger compartments one DAC stands for several, so their sizes must agree too.
    """
    family = TRACES if has_traces else f"peaks: {', '.join(space.blocks)}"
    return f"{family}{SIZED}{space.sizes}" if space.has_sizes else family


def curve_row(kind: ParameterKind, where: int | str, code: int) -> Row:
    """What the chip as a whole, or one circuit, adds to the log of the nominal curve."""
    values = smooth_basis(kind)[0, code, : None if where == CHIP else len(INDIVIDUAL_SD)]
    return {f"{kind.name}/{where}/{k}": value for k, value in enumerate(values.tolist())}


def prior_sd(name: str) -> float:
    what, where, which = name.split("/")
    if what in KINDS and which.isdigit():
        return float((COMMON_SD if where == CHIP else individual_sd(KINDS[what]))[int(which)])
    calibrated = LEVEL_SD[SYNAPSE.name] if where == CHIP else UNTUNED_SD
    others = {"readout": READOUT_SD, "input": INPUT_SD, "calibrated": calibrated}
    return (others | _SIGNAL_SD | _BIAS_SD).get(what, MODE_SD)


def parameter_rows(model: ChipModel, placement: Placement, unbiased: bool) -> list[Row]:
    """Each of the model's parameters but the drift, in their order."""
    space, active = model.space, placement.active
    holders = [(each, placement.parameters[each.name]) for each in space.parameters]
    rows = [{f"{x.name}/{CHIP}/{k}": 1.0} for x in space.kinds for k in range(len(COMMON_SD))]
    for each, circuit in holders:
        own = [{f"{each.kind.name}/{circuit}/{k}": 1.0} for k in range(len(INDIVIDUAL_SD))]
        if each.mode in list(each.kind.modes)[1:]:
            own[0][f"{each.kind.name}/{circuit}/{each.mode}"] = 1
        rows += own
    for each, circuit in holders:
        others = list(each.kind.modes)[1:] if each.kind in space.automatic else []
        rows += [{f"{each.kind.name}/{circuit}/{mode}": 1} for mode in others]
    rows += [{f"readout/{placement.circuits[at]}/0": 1} for at in placement.recorded]

    def weight(where: int | str) -> Row:
        is_implied = model.outputs.bins and WEIGHT not in space.kinds
        return curve_row(WEIGHT, where, model.protocol.weight) if is_implied else {}

    def untuned(kind: ParameterKind, where: int | str) -> Row:
        # The calibration, and not the untuned code, sets a real chip's synaptic time constant.
        calibrated = {} if kind is CAPACITANCE else {f"calibrated/{where}/0": 1.0}
        return curve_row(kind, where, kind.untuned) | calibrated

    rows += [{f"input/{active[j]}/0": 1} | weight(active[j]) for j in model.outputs.inputs]
    estimator, noise = "unbiased" if unbiased else "maximum", model.nominal_noise.additive
    gain, compression, ceiling, latency = ({f"{what}/{CHIP}/0": 1.0} for what in _SIGNAL_SD)
    biases = [{f"{what}/{CHIP}/{estimator}": noise} for what in _BIAS_SD]
    rows += [gain | weight(CHIP), compression, ceiling, *biases, latency]
    rows += [untuned(kind, CHIP) for kind in model.untuned]
    return rows + [untuned(kind, circuit) for kind in model.untuned for circuit in active]


def with_all_of(known: Gaussian, rows: list[Row]) -> Gaussian:
    """`known`, joined by the prior of those variables in `rows` that were never measured."""
    names = dict.fromkeys(name for row in rows for name in row)
    new = [name for name in names if name not in known.names]
    # A calibration undoes whatever the curve does at the untuned code.
    undone = {
        name: curve_row(SYNAPSE, name.split("/")[1], SYNAPSE.untuned)
        for name in new
        if name.startswith("calibrated/")
    }
    needed = [*new, *(name for row in undone.values() for name in row)]
    parts = Gaussian.independent({name: prior_sd(name) for name in needed})
    parts = parts.widened(
        [
            {f"{kind.name}/{CHIP}/{k}": value for k, value in enumerate(shape.tolist())}
            for kind in KINDS.values()
            for shape in steep_shapes(kind)
            if all(f"{kind.name}/{CHIP}/{k}" in new for k in range(len(shape)))
        ]
    )
    sums = [{x: 1.0} | {k: -v for k, v in undone.get(x, {}).items()} for x in parts.names]
    return known.extended(Gaussian(parts.names, *parts.through(parts.matrix(sums))))


def with_wider_curves(known: Gaussian, dacs: Collection[str]) -> Gaussian:
    """`known` with a wider prior on the smooth curves of these DACs, given as "kind/circuit"."""
    names = [f"{dac}/{k}" for dac in dacs for k in range(len(INDIVIDUAL_SD))]
    return known.widened([{name: _WIDER_CURVE_SDS * prior_sd(name)} for name in names])


def with_unknown_synapse_levels(known: Gaussian) -> Gaussian:
    """`known` with the levels of the synapses' curves unknown, but not their calibrated values."""
    moves = []
    for name in known.names:
        what, where, which = name.split("/")
        if (what, which) == (SYNAPSE.name, "0") and where != CHIP:
            move = {name: prior_sd(name), f"calibrated/{where}/0": -prior_sd(name)}
            moves.append({each: x for each, x in move.items() if each in known.names})
    return known.widened(moves)


def flaw(known: Gaussian) -> str:
    """Names a variable whose mean or SD no chip can have; empty if there is none."""
    sds = np.sqrt(known.covariance.diagonal())
    for name, mean, sd in zip(known.names, known.mean, sds, strict=True):
        most = _LARGEST_OF_THE_SIGNAL.get(name.partition("/")[0], _LARGEST)
        if not (abs(mean) <= most and sd <= most):
            return f"{name} is {mean:.3g} ± {sd:.3g}, and no chip's is beyond {most:g}"
    return ""


def drifted(known: Gaussian, sd: float) -> Gaussian:
    """`known` once each circuit's levels have moved by `sd`, and each kind as much as a whole."""
    if not sd:
        return known
    groups, covariance = defaultdict(list), known.covariance.copy()
    for place, name in enumerate(known.names):
        what, where, which = name.split("/")
        if what in _DRIFTING and where != CHIP and which in ("0", "1"):
            groups[what, which].append(place)
    for (what, which), places in groups.items():
        share = _DRIFTING[what] * (1 if which == "0" else 0.3)
        covariance[np.ix_(places, places)] += (share * sd) ** 2 * (1 + np.eye(len(places)))
    return known._replace(covariance=covariance)
