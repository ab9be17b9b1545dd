"""The paper's three objectives (Eq. 3 to 5), as lists of terms."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.objectives.goal import Goal
from dendrotune.observe.observation import Observation
from dendrotune.observe.term import Term

CLEAR_SDS = 105.0
"""With h_00 at fewer SDs, the bias of the paper's estimator can move λ by more than 5 %."""
_FAINT_SDS = 8.0
_OFF_THE_CURVE = 0.25
"""Of h_00. A cable fades only roughly as an exponential, so this finds a broken one."""
_RISE, _RISE_OFFSET = 1.35, 0.03
"""Unequal read-outs and noise explain a rise by this factor, and by this share of h_00."""


def length(goal: Goal) -> list[Term]:
    return [Length(goal)]


def length_amplitude(goal: Goal) -> list[Term]:
    return [Length(goal, relative=True), Height(goal, relative=True)]


def amplitudes(goal: Goal) -> list[Term]:
    return [Amplitudes(goal)]


class Length(Term):
    title = "length constant"
    follows_input = False

    def __init__(self, goal: Goal, relative: bool = False) -> None:
        sd = None if goal.sd is None else goal.length_sd
        super().__init__("λ", "compartments", goal.length, sd, relative)
        self._goal, self._attenuation = goal, goal.attenuation

    def read(self, observed: Observation) -> Floats:
        heights = observed.at([self._attenuation.site]).peaks[:, :, 0]
        return self._attenuation.decay(heights).length[:, None]

    def shape_beside(self, heights: Floats, top: float, distances: Floats | None = None) -> Floats:
        """The wanted amplitudes from `top` on, with the offset that the measured `heights` have."""
        attenuation, table = self._attenuation, self._goal.amplitudes
        if table is not None and distances is None:
            column = table[:, self._goal.inputs.index(attenuation.site)]
            return np.asarray(column * top / column[attenuation.site])
        offset = attenuation.decay(heights[None]).offset[0]
        x = attenuation.distances if distances is None else distances
        return np.asarray((top - offset) * np.exp(-x / self._goal.length) + offset)

    def flaw(self, mean: Observation) -> str:
        attenuation, site = self._attenuation, self._attenuation.site
        raw = mean.at([site]).peaks[0]
        decay, own = attenuation.decay(raw.T), attenuation.comparable(raw, [site])[:, 0]
        if decay.at_bound[0]:
            length = decay.length[0]
            return (
                f"the fit ends at a bound, with a length constant of {length:.3g}, "
                "which is no result"
            )
        for link in attenuation.tree.links:
            near, far = sorted(link, key=lambda i: attenuation.distances[i])
            if own[far] > _RISE * own[near] + _RISE_OFFSET * own[site]:
                return f"the EPSP rises from compartment {near} to {far}, as it does in no cable"
        # A table may itself be far from an exponential, and is then the better guide.
        guides = decay.at(attenuation.distances)[0], self.shape_beside(raw[:, 0], own[site])
        if min(np.nanmax(np.abs(own - each)) for each in guides) > _OFF_THE_CURVE * own[site]:
            return "the EPSP does not fade as an exponential, so its length constant means nothing"
        return ""

    def doubt(self, mean: Floats, noise: float) -> str:
        if self._goal.suffers_bias and mean.max() < CLEAR_SDS * noise:
            return (
                "noise raises such small EPSPs enough to bend the length constant. "
                "Use more spikes or sources"
            )
        if self._attenuation.fit == "rising-ratio" and mean.min() <= _FAINT_SDS * noise:
            return (
                "the length constant rests on EPSPs that hardly stand out from the noise. "
                "Use fewer compartments, or more spikes or sources"
            )
        return ""


class Height(Term):
    title = "EPSP at the input"

    def __init__(self, goal: Goal, relative: bool = False) -> None:
        self._site = site = goal.attenuation.site
        sd = None if goal.sd is None else goal.sd[site, goal.inputs.index(site)]
        super().__init__("h_00", "ADC steps", goal.height, sd, relative)

    def read(self, observed: Observation) -> Floats:
        return observed.at([self._site]).peaks[:, self._site]


class Amplitudes(Term):
    title = "peaks"

    def __init__(self, goal: Goal) -> None:
        assert goal.amplitudes is not None
        sd = None if goal.sd is None else goal.sd[goal.used]
        super().__init__("amplitudes", goal.attenuation.unit, goal.amplitudes[goal.used], sd)
        self._goal, self.follows_input = goal, not goal.attenuation.shape_only

    def read(self, observed: Observation) -> Floats:
        peaks = self._goal.attenuation.comparable(observed.peaks, observed.inputs)
        return peaks[:, self._goal.used]

    def name_of(self, index: int) -> str:
        compartment, column = np.argwhere(self._goal.used)[index]
        return f"compartment {compartment} for input {self._goal.inputs[column]}"
