"""Is there an EPSP, and does it fade? Wrong wiring and lost spikes raise no error on the chip."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.virtual import IdealChip
from dendrotune.experiment import Experiment, Neuron, Protocol
from dendrotune.hardware.routing import most_sources
from dendrotune.observe.traces import SPIKE_SAMPLE, Traces

_MOST_COMPARTMENTS = 6
_PLAIN_STEPS = 15.0
"""An EPSP that should be this high is visible on any working chip."""
_NOISE_MAXIMUM = 6.0
"""In SDs of the baseline: noise alone stays below."""
_PLAIN_FADING, _LEAST_FADING = 0.7, 0.9
_MOST_CANDIDATES = 4


def candidates(copies: int) -> list[int]:
    """The copies to try in turn. They lie far apart, since neighbours may share a fault."""
    count = min(copies, _MOST_CANDIDATES)
    return [copies * i // count for i in range(count)]


def _nominal_peaks(neuron: Neuron, site: int) -> Floats:
    nominal = IdealChip(Experiment(neuron=neuron), BackendChoice())
    return nominal.noise_free(neuron.space.untuned[None], [site])[0, :, 0]


class FirstContact:
    """The test measurement after connecting, and what it should show.

    It uses the paper's modes and input, for which we know what to expect of a real chip. Large
    compartments lower the EPSP, so they get as many more sources as make up for that.
    """

    def __init__(self, neuron: Neuron) -> None:
        tree, self.site = neuron.tree, neuron.input_site
        self.neuron = Neuron.parse({"parents": tree.parents, "circuits": neuron.circuits})
        self.settings = self.neuron.space.untuned
        of_pairs = _nominal_peaks(Neuron.parse({"parents": tree.parents}), self.site)
        peaks, usual = _nominal_peaks(self.neuron, self.site), Protocol().sources
        wanted = round(usual * of_pairs[self.site] / peaks[self.site])
        self.protocol = Protocol(spikes=30, sources=min(wanted, most_sources(tree.size)))
        self._expected = peaks * self.protocol.sources / usual
        highest = np.argsort(-self._expected)[:_MOST_COMPARTMENTS].tolist()
        self.compartments: list[int] = [
            i for i in highest if i == self.site or self._expected[i] >= _PLAIN_STEPS
        ]

    def problem(self, traces: Traces) -> str | None:
        """What is wrong with the traces of its `compartments`, if anything."""
        heights = dict(zip(self.compartments, traces.amplitudes, strict=True))
        noise = _NOISE_MAXIMUM * np.nanstd(traces.averages[:, :SPIKE_SAMPLE])
        if not heights[self.site] > noise:
            return (
                f"no EPSP appears in compartment {self.site}. "
                "Check that the calibration is a spiking one, made for this chip"
            )
        for link in self.neuron.tree.links:
            near, far = sorted(link, key=lambda i: -self._expected[i])
            if near not in heights or far not in heights:
                continue
            should_fade = self._expected[far] < _PLAIN_FADING * self._expected[near]
            if not heights[far] > noise:
                fault = f"does not reach compartment {far} from {near}"
            elif should_fade and heights[far] > _LEAST_FADING * heights[near]:
                fault = f"does not fade from compartment {near} to {far}"
            else:
                continue
            return (
                f"the EPSP {fault} ({heights[near]:.0f}, then {heights[far]:.0f} ADC steps). "
                "Try another first circuit"
            )
        return None
