"""The chip's prior: the basis functions of a DAC's curve, and the SDs of all parameters.

The log of what a DAC sets is its nominal curve plus a sum of basis functions. Every mean is zero,
which is the nominal chip.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.kinds import SYNAPSE, DacCurve, ParameterKind
from dendrotune.neuron.parameters import ParameterSpace

COMMON_SD = np.array([0.7, 0.4, 0.2, 0.08, 0.04, 0.02, 0.01])
"""Of the coefficients that all DACs of a kind share: level, steepness, and ever finer bends."""
INDIVIDUAL_SD = np.array([0.15, 0.12, 0.03, 0.012])
"""Of the coefficients that set one DAC apart."""
_INDIVIDUAL_SD_OF_SYNAPSES = np.array([0.22, *INDIVIDUAL_SD[1:]])
"""The codes that real circuits need for one synaptic time constant spread by about a fifth."""
LEVEL_SD = {"capacitance": 0.01, "synapse": 0.5}
"""Of a kind that is not tuned. The capacitance is the unit of the conductances."""
MODE_SD, READOUT_SD, INPUT_SD, UNTUNED_SD = 0.15, 0.05, 0.1, 0.07


def individual_sd(kind: ParameterKind) -> Floats:
    return _INDIVIDUAL_SD_OF_SYNAPSES if kind is SYNAPSE else INDIVIDUAL_SD


def prior_sds(
    space: ParameterSpace,
    inputs: int,
    untuned: Sequence[ParameterKind],
    modes: int,
    noise_sd: float,
) -> dict[str | int, Floats]:
    """The blocks of parameters that every chip has, in the order of the Jacobian's columns."""
    kinds, compartments = len(space.kinds), space.tree.size
    return {
        "common": np.tile(COMMON_SD, kinds),
        "individual": np.concatenate([individual_sd(each.kind) for each in space.parameters]),
        "modes": np.full(modes, MODE_SD),
        "readout": np.full(compartments, READOUT_SD),
        "synapse": np.full(inputs, INPUT_SD),
        "signal": np.array(
            [1.0, 0.5 if untuned or kinds > 2 else 0.15, 0.3, 1.5 * noise_sd, 2 * noise_sd, 0.3]
        ),
        "level": np.array([LEVEL_SD[kind.name] for kind in untuned]),
        "untuned": np.full(len(untuned) * compartments, UNTUNED_SD),
        "drift": np.tile([0.003, 0.001], kinds + 1),
    }


VALUES = np.arange(DAC_MAX + 1)
RAMPS = slice(3, None)
"""The ramps among the basis functions of a `FreeCurve`."""
_MIDDLE = DAC_MAX // 2
_RANDOM_WALK_VARIANCE = 0.008**2
"""What a free curve's variance gains from one value to the next."""
_DIFFUSE_JUMP_SD = 0.12
_STEEP_CURVES = (DacCurve(1, 0.003, 0.85), DacCurve(1, 0.05, 0.85))
"""A real leak follows its code to the power 0.85, with hardly a floor."""
_LOWEST_MATCHED = 10


def nominal_curve(kind: ParameterKind) -> Floats:
    """The log of what each value sets, in the first mode."""
    return np.log(kind.curve(VALUES.clip(kind.lowest / 2, kind.highest)))


def smooth_basis(*kinds: ParameterKind) -> Floats:
    """Legendre polynomials as (DAC, value, function), finest where a curve is steepest."""
    nominal, highest = np.array(list(map(nominal_curve, kinds))), [[x.highest] for x in kinds]
    rise = nominal - np.take_along_axis(nominal, np.array(highest) // 2, axis=1)
    shares = np.minimum(VALUES / highest, 1)
    along = (rise - rise[:, :1]) / np.ptp(rise, axis=1, keepdims=True) + shares - 1
    basis = np.polynomial.legendre.legvander(along, len(COMMON_SD) - 1)
    basis[:, :, 1] = rise
    return np.asarray(basis, dtype=np.float64)


def steepness_directions(kind: ParameterKind) -> Floats:
    """The prior's correlated directions from a nominal curve to a real, steeper one.

    They are (direction, basis function), and each is one SD long. With independent coefficients
    instead, a fitted curve could bend as much at its top as at its floor, and fall there.
    """
    if not kind.is_conductance:
        return np.empty((0, len(COMMON_SD)))
    values = VALUES[_LOWEST_MATCHED:]
    departures = np.log([curve(values) for curve in _STEEP_CURVES]) - nominal_curve(kind)[values]
    shapes = np.linalg.lstsq(smooth_basis(kind)[0, values], departures.T, rcond=None)[0].T
    shapes[:, 0] = 0
    return np.asarray(shapes / len(shapes) ** 0.5, dtype=np.float64)


def interpolate(curves: Floats, settings: Floats | Ints) -> Floats:
    """Each curve at its DAC's value, which need not be whole, as (..., DAC)."""
    below, dacs = np.minimum(settings, DAC_MAX - 1).astype(np.intp), np.arange(len(curves))
    low, high = curves[dacs, below], curves[dacs, below + 1]
    return np.asarray(low + (settings - below) * (high - low))


@dataclass(frozen=True)
class FreeCurve:
    """The extra basis of a suspect DAC, whose curve may be flat, mirrored or have steps."""

    rise: Floats
    """The nominal curve, relative to its middle."""
    knots: Ints
    """The values that were measured, ascending."""

    @classmethod
    def of(cls, nominal: Floats, measured_at: Ints) -> "FreeCurve":
        return cls(nominal - nominal[_MIDDLE], np.unique(measured_at))

    @cached_property
    def basis(self) -> Floats:
        return self.basis_at(VALUES)

    def basis_at(self, values: Ints) -> Floats:
        """Level, steepness, the mirrored curve and a ramp for each gap, as (value, function)."""
        ramps = ((values[:, None] - self.knots[:-1]) / np.diff(self.knots)).clip(0, 1)
        mirrored = self.rise[DAC_MAX - values]
        return np.column_stack([np.ones(len(values)), self.rise[values], mirrored, ramps])

    def prior_variances(self, coefficients: Floats) -> Floats:
        """A heavy-tailed prior, by reweighting: a large coefficient is free to stay large."""
        return self._base_variances + coefficients**2

    @property
    def diffuse_variances(self) -> Floats:
        """A wide prior for coefficients that have no estimate yet."""
        jumps = np.full(len(self.knots) - 1, _DIFFUSE_JUMP_SD**2)
        return np.asarray(self._base_variances + np.concatenate([[0, 1, 0.5], jumps]))

    @property
    def _base_variances(self) -> Floats:
        ramps = _RANDOM_WALK_VARIANCE * np.diff(self.knots)
        return np.concatenate([[0.3**2, 0.1**2, 0.1**2], ramps])

    def coefficients_like(self, earlier: "FreeCurve", coefficients: Floats) -> Floats:
        """The coefficients that give the same curve as `coefficients` did with other knots."""
        steps = earlier.basis[self.knots, RAMPS] @ coefficients[RAMPS]
        return np.concatenate([[coefficients[0] + steps[0]], coefficients[1:3], np.diff(steps)])

    def interpolation_variance(self, coefficients: Floats) -> Floats:
        """For each code, the variance due to its distance from the measured codes."""
        along = self.basis[:, RAMPS]
        between = (along * (1 - along)) @ self.prior_variances(coefficients)[RAMPS]
        beyond = np.abs(VALUES - VALUES.clip(self.knots[0], self.knots[-1]))
        return np.asarray(between + 4 * _RANDOM_WALK_VARIANCE * beyond)
