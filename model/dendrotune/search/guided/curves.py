"""What a DAC's curve may look like: log conductance as the nominal curve plus weighted shapes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Neuron
from dendrotune.limits import DAC_MAX
from dendrotune.neuron import circuit

VALUES = np.arange(DAC_MAX + 1)
COMMON_SD = np.array([0.7, 0.4, 0.2, 0.08, 0.04, 0.02, 0.01])
"""Of what all leaks, or all couplings, share: level, steepness, and ever finer bends."""
OWN_SD = np.array([0.15, 0.12, 0.03, 0.012])
"""Of what sets one DAC apart."""
RAMPS = slice(3, None)
"""Among a suspect's shapes."""
_WANDER = 0.008**2
"""The variance that a suspect's log conductance gains from one value to the next."""
_UNSEEN_JUMP_SD = 0.12


def nominal_curves(neuron: Neuron) -> Floats:
    """Log conductance as (DAC, value)."""
    everywhere = np.tile(VALUES[:, None], neuron.tree.dacs)
    parts = circuit.conductances(everywhere, neuron.leak_mode, neuron.coupling_mode)
    return np.log(np.hstack(parts)).T


def smooth_shapes(nominal: Floats) -> Floats:
    """(DAC, value, shape). The bends are finest at low values, where a curve is steepest."""
    rise = nominal - nominal[:, [circuit.DAC_MIDDLE]]
    along = (rise - rise[:, :1]) / np.ptp(rise, axis=1, keepdims=True) + VALUES / DAC_MAX - 1
    shapes = np.polynomial.legendre.legvander(along, len(COMMON_SD) - 1)
    shapes[:, :, 1] = rise
    return np.asarray(shapes, dtype=np.float64)


def read(curves: Floats, settings: Floats | Ints) -> Floats:
    """(..., DAC): each curve at its value, which need not be whole."""
    below, dacs = np.minimum(settings, DAC_MAX - 1).astype(np.intp), np.arange(len(curves))
    low, high = curves[dacs, below], curves[dacs, below + 1]
    return np.asarray(low + (settings - below) * (high - low))


@dataclass(frozen=True)
class Suspect:
    """A DAC that is allowed any curve: flat, mirrored, or with a step between any two knots."""

    rise: Floats
    """The nominal curve, relative to its middle."""
    knots: Ints
    """The values that were measured, ascending."""

    @classmethod
    def of(cls, nominal: Floats, measured_at: Ints) -> "Suspect":
        return cls(nominal - nominal[circuit.DAC_MIDDLE], np.unique(measured_at))

    @cached_property
    def shapes(self) -> Floats:
        return self.shapes_at(VALUES)

    def shapes_at(self, values: Ints) -> Floats:
        """(value, shape): level, steepness, the mirrored curve, then a ramp for each gap."""
        ramps = ((values[:, None] - self.knots[:-1]) / np.diff(self.knots)).clip(0, 1)
        mirrored = self.rise[DAC_MAX - values]
        return np.column_stack([np.ones(len(values)), self.rise[values], mirrored, ramps])

    def variances(self, weights: Floats | None = None) -> Floats:
        """Heavy-tailed: a weight that the data have made large is free to stay so."""
        usual: Floats = np.concatenate([[0.3**2, 0.1**2, 0.1**2], _WANDER * np.diff(self.knots)])
        if weights is not None:
            return usual + weights**2
        unseen = np.concatenate([[0, 1, 0.5], np.full(len(usual) - 3, _UNSEEN_JUMP_SD**2)])
        return np.asarray(usual + unseen)

    def weights_like(self, earlier: "Suspect", weights: Floats) -> Floats:
        """The weights that give the same curve as `weights` did with other knots."""
        steps = earlier.shapes[self.knots, RAMPS] @ weights[RAMPS]
        return np.concatenate([[weights[0] + steps[0]], weights[1:3], np.diff(steps)])

    def doubt(self, weights: Floats) -> Floats:
        """For each value, the variance that the curve has for not being measured there."""
        along = self.shapes[:, RAMPS]
        between = (along * (1 - along)) @ self.variances(weights)[RAMPS]
        beyond = np.abs(VALUES - VALUES.clip(self.knots[0], self.knots[-1]))
        return np.asarray(between + 4 * _WANDER * beyond)
