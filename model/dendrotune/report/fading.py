"""How an EPSP fades along the neuron, as it is shown: by real distances, and on one path.

An objective counts links and takes all compartments, as the paper does. That describes a cable only
on a chain of equal compartments with the input at one end.
"""

from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.objectives.goal import Attenuation, used_amplitudes
from dendrotune.objectives.length import Decay, fit_decay
from dendrotune.report.responses import winner_responses
from dendrotune.results import Run
from dendrotune.units import Unit, Units


class Fading(Attenuation):
    """The fit along the longest unbranched path away from the input.

    Distances and length constants are counted in mean links of that path, of `link_um` each.
    """

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._neuron = neuron = experiment.neuron
        links, paths = self.distances, {self.site: [self.site]}
        for link in sorted(self.tree.links, key=lambda each: links[list(each)].max()):
            near, far = sorted(link, key=lambda each: links[each])
            paths[far] = [*paths[near], far]
        known = np.ones(len(links), dtype=bool)
        if experiment.target.aim.fits_length:
            known = used_amplitudes(experiment)[:, self.site]
        ends = np.flatnonzero(known)
        from_soma = np.array(neuron.distances_um or np.zeros(len(links)))
        um = np.array([np.abs(np.diff(from_soma[paths[each]])).sum() for each in range(len(links))])
        has_um = um[ends].any()
        end = int(ends[(um if has_um else links)[ends].argmax()])
        self.path = [each for each in paths[end] if known[each]]
        """The compartments that are fitted, from the input on."""
        self.has_branches = len(self.path) < len(ends)
        self.link_um = float(um[end] / links[end]) if has_um else None
        """None for a neuron that does not know its distances."""
        if self.link_um:
            self.distances = um / self.link_um

    @property
    def is_as_in_the_paper(self) -> bool:
        """Whether an objective's length constant is this one."""
        return not (self.has_branches or self.link_um)

    @property
    def along(self) -> str:
        """Names the path where there are others, in words that can follow a length constant."""
        near, far = (self._neuron.name_of(self.path[end]) for end in (0, -1))
        return f" from {near} to {far}" if self.has_branches else ""

    def decay(self, heights: Floats) -> Decay:
        heights = self.comparable(heights[:, :, None], [self.site])[:, :, 0]
        return fit_decay(heights[:, self.path], self.distances[self.path], self.fit)

    def shown_in(self, units: Units) -> Units:
        """These units, with lengths in µm wherever the neuron knows its distances."""
        return replace(units, length=Unit("µm", self.link_um)) if self.link_um else units


def winner_length(run: Run) -> float | None:
    """The validated winner's length constant as `Fading` counts it, if its EPSPs have one."""
    fading, found = Fading(run.experiment), winner_responses(run)
    if run.validation is None or found is None or fading.site not in found.inputs:
        return None
    if fading.is_as_in_the_paper:
        return run.validation.length_constant
    decay = fading.decay(found.peaks[None, :, found.inputs.index(fading.site)])
    return None if decay.at_bound[0] else float(decay.length[0])
