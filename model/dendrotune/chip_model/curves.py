"""A kept model's curves: from a DAC's code to its time constant, and back."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from dendrotune.arguments import checked
from dendrotune.arrays import Floats
from dendrotune.chip_model.kept import (
    CHIP,
    SIZED,
    TRACES,
    CircuitFit,
    KeptModel,
    curve_row,
    with_missing_priors,
)
from dendrotune.chip_model.prior import nominal_curve, smooth_basis
from dendrotune.errors import InputError
from dendrotune.experiment.fields import one_of
from dendrotune.inference.gaussian import Z_90
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, KINDS, LEAK, SYNAPSE, ParameterKind

TIMED_KINDS = (LEAK.name, COUPLING.name, SYNAPSE.name)
_ROUGHNESS = 0.01
"""The SD of what a smooth curve leaves out, in its log."""


class Interval(NamedTuple):
    """The best value, and the ends of its 90 % interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Curve:
    """The time constant of one DAC in µs, for each code. C is that of the capacitance code 63."""

    circuit: int
    kind: str
    mode: str
    values: Floats
    low: Floats
    high: Floats
    from_traces: bool
    """Without traces, τ_syn is assumed, and all others scale with it."""

    @checked
    def time_constant(self, code: int) -> Interval:
        if not 0 <= code < len(self.values):
            raise InputError(f"runs from 0 to {len(self.values) - 1}, not {code}", "code")
        return Interval(*(float(each[code]) for each in (self.values, self.low, self.high)))

    @checked
    def code(self, time_constant: float) -> Interval:
        shortest, longest = self.values.min(), self.values.max()
        if not shortest <= time_constant <= longest:
            mode = f" in the mode {self.mode}" if self.mode else ""
            raise InputError(
                f"the {self.kind} of circuit {self.circuit} reaches {shortest:.3g} to "
                f"{longest:.3g} µs{mode}, not {time_constant:g}"
            )
        best = int(np.abs(np.log(self.values / time_constant)).argmin())
        codes = [best, *np.flatnonzero((self.low <= time_constant) & (time_constant <= self.high))]
        return Interval(best, int(min(codes)), int(max(codes)))


def _fits_of_default_size(kept: KeptModel) -> list[CircuitFit]:
    return [fit for fit in kept.fits if SIZED not in fit.family]


def measured_curves(kept: KeptModel) -> list[tuple[int, str]]:
    """The circuit and kind of each DAC that has a curve of time constants."""
    pairs = {tuple(each.split("/")) for fit in _fits_of_default_size(kept) for each in fit.tuned}
    found = ((int(circuit), kind) for kind, circuit in pairs if kind in TIMED_KINDS)
    return sorted(found, key=lambda pair: (pair[0], TIMED_KINDS.index(pair[1])))


@checked
def curve(kept: KeptModel, circuit: int, kind: str = LEAK.name, mode: str = "") -> Curve:
    """Gives what one DAC's codes set, with intervals that widen as the measurements age.

    Parameters
    ----------
    kept : chip model
        From `load_chip_model`.
    circuit : int
    kind : str
        "leak", "coupling" or "synapse".
    mode : str
        By default the first.

    Examples
    --------
    >>> dendrotune.survey("amplitudes", chip_model="curves.json")
    >>> leak = dendrotune.curve(dendrotune.load_chip_model("curves.json"), 0)
    >>> leak.time_constant(511), leak.code(20.0)  # µs for a code, and the code for 20 µs
    """
    own = KINDS[one_of(TIMED_KINDS, kind)]
    fits = [fit for fit in _fits_of_default_size(kept) if f"{own.name}/{circuit}" in fit.tuned]
    if not fits:
        raise InputError(f"the chip model has not measured the {own.name} of circuit {circuit}")
    if mode and not own.modes:
        raise InputError(f"the {own.name} has no modes", "mode")
    mode = one_of(own.modes, mode) if mode else next(iter(own.modes), "")
    fit = max(reversed(fits), key=lambda each: each.family == TRACES)
    fit = fit.widened(fit.drift(datetime.now(UTC), fit.calibration))
    logs, sd = in_model_units(fit, own, circuit, mode)
    reach = Z_90 * np.hypot(sd, _ROUGHNESS)
    values, low, high = np.exp(-logs + np.outer([0, -1, 1], reach))
    return Curve(circuit, own.name, mode, values, low, high, fit.family == TRACES)


def in_model_units(
    fit: CircuitFit, kind: ParameterKind, circuit: int, mode: str
) -> tuple[Floats, Floats]:
    """For each code, the log of what it sets and its SD. The circuit's own capacitance is 1."""
    names = [*curve_row(kind, CHIP, 0), *curve_row(kind, circuit, 0)]
    offset = {f"{kind.name}/{circuit}/{mode}": 1.0} if mode in list(kind.modes)[1:] else {}
    has_capacitance = fit.family.startswith(TRACES) or CAPACITANCE.name in fit.family
    if has_capacitance and (kind.is_conductance or kind is CAPACITANCE):
        for where in (CHIP, circuit):
            unit = curve_row(CAPACITANCE, where, CAPACITANCE.untuned)
            offset |= {name: -value for name, value in unit.items()}
    rows = [*({name: 1.0} for name in names), offset]
    known = with_missing_priors(fit.gaussian, rows)
    mean, covariance = known.projected(known.matrix(rows))
    smooth = smooth_basis(kind)[0, : kind.highest + 1]
    basis = np.hstack([smooth, smooth[:, : len(names) - smooth.shape[1]], smooth[:, :1]])
    logs = nominal_curve(kind)[: len(basis)] + math.log(kind.modes.get(mode, 1)) + basis @ mean
    return logs, np.sqrt(((basis @ covariance) * basis).sum(axis=1).clip(0))
