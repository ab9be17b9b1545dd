"""Terms that read binned traces: whole time courses, and single features with tolerances."""

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.features.bins import EDGES, WIDTHS
from dendrotune.features.shape import features, smooth
from dendrotune.neuron.kinds import WEIGHT
from dendrotune.objectives.goal import Goal
from dendrotune.observe.observation import TRACE, Observation
from dendrotune.observe.term import DEFAULT_TOLERANCE, Term

LINEAR_STEPS = 230.0
"""Up to this height, the chip's EPSPs keep their shape."""
COST_OF_EXCESS = 0.12
"""The error that EPSPs of twice that height count as."""
FAINTEST = 0.02
"""Of the own site's peak. A smaller trace drowns in noise, and counts as if it were so high."""
_SILENT_STEPS = 2.0


def traces(goal: Goal) -> list[Term]:
    picks_weights = goal.attenuation.shape_only and WEIGHT.name in goal.experiment.neuron.tune
    return [Traces(goal), LinearRange(goal)] if picks_weights else [Traces(goal)]


def by_own_peak(binned: Floats, inputs: tuple[int, ...], least: float = 1e-9) -> Floats:
    """(..., compartment, input, bin), with each input scaled to the peak at its own site."""
    own = smooth(binned[..., inputs, range(len(inputs)), :])[1].max(axis=-1)
    return np.asarray(binned / np.maximum(own, least)[..., None, :, None])


class Traces(Term):
    """Whole time courses. The RMS residual is the RMS difference, or a shape's relative error."""

    title = "whole traces"

    def __init__(self, goal: Goal) -> None:
        assert goal.traces is not None
        self._inputs, self._is_shape = goal.inputs, goal.attenuation.shape_only
        self.known = np.isfinite(goal.traces) & goal.used[:, :, None]
        self._known_at_all = self.known.any(axis=(0, 1))
        wanted, durations = self.comparable(goal.traces), self.known * WIDTHS
        super().__init__("traces", "ADC steps", wanted[self.known], relative=self._is_shape)
        sizes = np.ones((*wanted.shape[:2], 1))
        if self._is_shape:
            durations /= durations.sum(axis=2, keepdims=True).clip(1e-9)
            squares = np.nansum(durations * wanted**2, axis=2, keepdims=True)
            sizes = np.sqrt(squares).clip(FAINTEST) * np.sqrt(self.known.sum())
        weights = durations[self.known] / durations[self.known].mean()
        self.scale = np.broadcast_to(sizes, wanted.shape)[self.known] / np.sqrt(weights)
        self.follows_input = not self._is_shape
        # A faint trace counts as much as the highest here, and can never be known as well.
        self.allowance = 3.0 if self._is_shape else 1.0

    @property
    def part_sizes(self) -> Ints:
        bins = self.known.sum(axis=2)
        return np.asarray(bins[bins > 0])

    def comparable(self, binned: Floats, least: float = 1e-9) -> Floats:
        if not self._is_shape:
            return binned
        return by_own_peak(np.where(self._known_at_all, binned, np.nan), self._inputs, least)

    def read(self, observed: Observation) -> Floats:
        return self.comparable(observed.features[TRACE], least=1)[:, self.known]

    def flaw(self, mean: Observation) -> str:
        own = mean.peaks[0, self._inputs, range(len(self._inputs))]
        silent = np.flatnonzero((own < _SILENT_STEPS) & (own < np.nanmax(own, initial=0) / 4))
        return f"compartment {self._inputs[silent[0]]} shows no EPSP" if len(silent) else ""

    def name_of(self, index: int) -> str:
        compartment, column, at = np.argwhere(self.known)[index]
        return (
            f"compartment {compartment} for input {self._inputs[column]}, "
            f"from {EDGES[at]:g} to {EDGES[at + 1]:g} µs"
        )


class LinearRange(Term):
    """By how much each input's own EPSP exceeds the linear range, where its height is free."""

    follows_input = False

    def __init__(self, goal: Goal) -> None:
        super().__init__("excess", "", np.zeros(len(goal.inputs)), relative=True)
        self.scale = np.full(
            len(goal.inputs), LINEAR_STEPS * len(goal.inputs) ** 0.5 / COST_OF_EXCESS
        )

    @property
    def sizes(self) -> Floats:
        """It is a penalty, and no part of the target."""
        return self.wanted

    def read(self, observed: Observation) -> Floats:
        own = observed.peaks[:, observed.inputs, range(len(observed.inputs))]
        return np.maximum(own - LINEAR_STEPS, 0)


class Features(Term):
    """The target's single features. Each is judged against its own `tolerance`."""

    def __init__(self, goal: Goal) -> None:
        self._goal, self._each = goal, goal.experiment.target.features
        us_per_ms = 1000 / goal.experiment.speed_up
        self.factors = np.array(
            [us_per_ms if x.time_unit == "ms" and x.feature != "peak" else 1 for x in self._each]
        )
        """From the unit in which each was given to the one in which it is read."""
        super().__init__("features", "", self.factors * [x.value for x in self._each])
        allowed = [x.tolerance or DEFAULT_TOLERANCE * x.value for x in self._each]
        self.tolerance = self.factors * allowed
        self.follows_input = not goal.attenuation.shape_only and any(
            x.feature == "peak" for x in self._each
        )

    def read(self, observed: Observation) -> Floats:
        pairs = [(x.compartment, observed.inputs.index(x.input)) for x in self._each]
        rows, columns = zip(*pairs, strict=True)
        found = features(observed.features[TRACE][:, rows, columns], extrapolate=True)
        peaks = self._goal.attenuation.comparable(observed.peaks, observed.inputs)
        found["peak"] = peaks[:, rows, columns]
        values = np.column_stack([found[x.feature][:, i] for i, x in enumerate(self._each)])
        # A trace without an EPSP has no times, yet its measurement has not failed.
        return np.where(np.isnan(values) & np.isfinite(found["peak"]), 0, values)

    def name_of(self, index: int) -> str:
        each = self._each[index]
        name = each.feature.replace("_", " ")
        return f"the {name} in compartment {each.compartment} for input {each.input}"

    def unit_of(self, index: int) -> str:
        each = self._each[index]
        return self._goal.attenuation.unit if each.feature == "peak" else each.time_unit
