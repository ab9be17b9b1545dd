"""What an experiment wants of its neuron, before an objective picks its terms from that."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, to_cube, to_table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, RepeatFit
from dendrotune.experiment.sources import Reference
from dendrotune.experiment.target import LENGTH_MAX
from dendrotune.objectives.length import Decay, fit_decay
from dendrotune.observe.observation import Observation
from dendrotune.observe.outliers import without_outliers

SHAPE_UNIT = "% of h_00"


def used_amplitudes(experiment: Experiment) -> NDArray[np.bool_]:
    """Marks the (compartment, input) amplitudes on which the objective depends."""
    n, matrix = experiment.neuron.compartments, experiment.wanted.amplitudes
    used = np.ones((n, n), dtype=bool) if matrix is None else np.isfinite(matrix)
    if experiment.target.aim.fits_length:
        used &= np.arange(n) == experiment.neuron.input_site
    return used


def readout_gains(experiment: Experiment) -> Floats:
    """What each compartment's readings must be divided by before they are compared.

    A target from the chip was read through the same gains, so nothing is taken out for it.
    """
    if (readout := experiment.target.readout) and experiment.target.basis.from_outside:
        return np.array(readout.gains)
    return np.ones(experiment.neuron.compartments)


def on_membrane(observed: Observation, gains: Floats) -> Observation:
    """The measurements with each compartment's read-out gain taken out."""
    if (gains == 1).all():
        return observed
    return observed.map(lambda values: values / gains.reshape(-1, *[1] * (values.ndim - 2)))


class Attenuation:
    """How an experiment reads the fading of an EPSP from its input site."""

    def __init__(self, experiment: Experiment) -> None:
        self.site, self.tree = experiment.neuron.input_site, experiment.neuron.tree
        self.distances: Floats = experiment.neuron.tree.distances(self.site).astype(float)
        self.fit = experiment.target.fit
        self.shape_only = experiment.target.is_shape
        self._fitted = np.ones(len(self.distances), dtype=bool)
        # The chip is fitted over the same compartments as the target was.
        if experiment.target.aim.fits_length:
            self._fitted = used_amplitudes(experiment)[:, self.site]

    @property
    def unit(self) -> str:
        """The unit of amplitudes as they are compared."""
        return SHAPE_UNIT if self.shape_only else "ADC steps"

    def comparable(self, amplitudes: Floats, inputs: Sequence[int]) -> Floats:
        """(..., compartment, input) as the target is compared: in % of h_00 for a shape."""
        if not self.shape_only:
            return amplitudes
        at_input = amplitudes[..., self.site, list(inputs).index(self.site)]
        return 100 * amplitudes / np.maximum(at_input, 1e-9)[..., None, None]

    def decay(self, heights: Floats) -> Decay:
        """The fit to (batch, compartment) amplitudes for an input at the site."""
        heights = self.comparable(heights[:, :, None], [self.site])[:, :, 0]
        return fit_decay(heights[:, self._fitted], self.distances[self._fitted], self.fit)


class Goal:
    """The wanted values of an experiment. Arrays are (compartment, input), for its `inputs`."""

    def __init__(self, experiment: Experiment) -> None:
        target, wanted = experiment.target, experiment.wanted
        if target.needs_measuring:
            raise InputError("has not been measured yet", "target.reference")
        self.experiment, self.inputs = experiment, experiment.inputs
        self.attenuation = attenuation = Attenuation(experiment)
        self.used = used_amplitudes(experiment)[:, list(self.inputs)]
        self.from_outside = target.basis.from_outside
        self.suffers_bias = not (self.from_outside or isinstance(target.basis, Reference))
        """Whether noise may raise the chip's peaks by more than it raised the target's."""
        self.readout_gains = readout_gains(experiment)
        self.length, self.height = wanted.length, wanted.height
        self.length_sd: float | None = None
        self.amplitudes: Floats | None = None
        """As they are compared; NaN where the target has none."""
        self.sd = None if wanted.sd is None or target.is_shape else wanted.sd[:, self.inputs]
        """Of the target's own repeats."""
        self.traces = None if wanted.traces is None else wanted.traces[:, self.inputs]
        """With a last axis for the bins, in the unit that the target came in."""
        if (matrix := wanted.amplitudes) is None or not self.inputs:
            return
        self.amplitudes = attenuation.comparable(matrix[:, self.inputs], self.inputs)
        site, fitted = attenuation.site, wanted.repeat_fit
        self.height = float(matrix[site, site])
        now = (target.fit, site, target.shape_only)
        if fitted and (fitted.fit, fitted.input_site, fitted.shape_only) == now:
            self.length, self.length_sd = fitted.mean, fitted.sd
        elif math.isnan(self.length):
            self.length = float(attenuation.decay(matrix[None, :, site]).length[0])


def check_length_is_defined(experiment: Experiment) -> None:
    """Refuse amplitudes as the target of a length constant, if they have none."""
    if experiment.target.aim.fits_length and experiment.neuron.compartments == 1:
        raise InputError("a length constant needs at least two", "neuron.compartments")
    matrix, attenuation = experiment.wanted.amplitudes, Attenuation(experiment)
    if matrix is None or not experiment.target.aim.fits_length:
        return
    heights, site = matrix[:, attenuation.site], attenuation.site
    decay, highest = attenuation.decay(heights[None]), int(np.nanargmax(heights))
    if decay.at_bound[0]:
        cause = f"the fit ends at a bound, with λ = {decay.length[0]:.3g} compartments"
        if highest != site:
            cause += (
                f". They are highest in compartment {highest}; if the input was there, "
                f"make it the input site instead of {site}"
            )
        raise InputError(f"these amplitudes have no length constant: {cause}", "target.amplitudes")


def with_target_numbers(experiment: Experiment) -> Experiment:
    """The experiment with λ and h_00 written out as the objective derives them, for its readers."""
    goal = Goal(experiment)
    length, amplitude = goal.length, goal.height
    numbers = {}
    if 0 < length <= LENGTH_MAX:
        numbers["length_constant"] = length
    if amplitude > 0 and not experiment.target.is_shape:
        numbers["amplitude"] = amplitude
    return experiment.model_copy(update={"target": experiment.target.model_copy(update=numbers)})


def target_from_repeats(
    experiment: Experiment, amplitudes: Floats, inputs: Sequence[int], traces: Floats | None = None
) -> dict[str, Any]:
    """The edit that makes (repeat, compartment, input) the target: fit each, then average."""
    n, attenuation = experiment.neuron.compartments, Attenuation(experiment)
    mean, sd = np.full((2, n, n), np.nan)
    amplitudes = without_outliers(amplitudes)
    mean[:, inputs] = amplitudes.mean(axis=0)
    changes: dict[str, Any] = {
        "target.amplitudes": to_table(mean),
        "target.amplitude_sd": None,
        "target.repeat_fit": None,
        "target.traces": None,
    }
    if traces is not None:
        mean_traces = np.full((n, n, traces.shape[-1]), np.nan)
        mean_traces[:, inputs] = without_outliers(traces).mean(axis=0)
        changes["target.traces"] = to_cube(mean_traces)
    if len(amplitudes) < 2:
        return changes
    sd[:, inputs] = amplitudes.std(axis=0, ddof=1)
    changes["target.amplitude_sd"] = to_table(sd)
    if attenuation.site in inputs:
        lengths = attenuation.decay(amplitudes[:, :, list(inputs).index(attenuation.site)]).length
        if np.isfinite(lengths).all():
            changes["target.repeat_fit"] = RepeatFit(
                mean=float(lengths.mean()),
                sd=float(lengths.std(ddof=1)),
                fit=attenuation.fit,
                input_site=attenuation.site,
                shape_only=attenuation.shape_only,
            )
    return changes
