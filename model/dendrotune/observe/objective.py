"""The paper's three objectives (Eq. 3 to 5). Each is the length of a vector of residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, to_table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, RepeatFit
from dendrotune.experiment.target import LENGTH_MAX
from dendrotune.observe.length import Decay, fit_decay
from dendrotune.observe.outliers import without_outliers


def used_amplitudes(experiment: Experiment) -> NDArray[np.bool_]:
    """As (compartment, input), the amplitudes on which the objective depends."""
    n, matrix = experiment.neuron.compartments, experiment.target.matrix()
    used = np.ones((n, n), dtype=bool) if matrix is None else np.isfinite(matrix)
    if experiment.target.objective != "amplitudes":
        used &= np.arange(n) == experiment.neuron.input_site
    return used


class Attenuation:
    """How an experiment reads the fading of an EPSP from its input site."""

    def __init__(self, experiment: Experiment) -> None:
        self.site, self.tree = experiment.neuron.input_site, experiment.neuron.tree
        self.distances: Floats = experiment.neuron.tree.distances(self.site).astype(float)
        self.fit = experiment.target.fit
        self.shape_only = experiment.target.shape_only
        self._fitted = np.ones(len(self.distances), dtype=bool)
        # The chip is fitted over the same compartments as the target was.
        if experiment.target.objective != "amplitudes":
            self._fitted = used_amplitudes(experiment)[:, self.site]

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


class Objective:
    """Amplitudes are (batch, compartment, input), for the compartments in `inputs`."""

    def __init__(self, experiment: Experiment) -> None:
        target = experiment.target
        if target.needs_measuring:
            raise InputError("has not been measured yet", "target.reference")
        self.name = target.objective
        self.inputs = experiment.inputs
        self.used = used_amplitudes(experiment)[:, self.inputs]
        self.from_outside = target.from_outside
        self.suffers_bias = not target.from_outside and target.kind != "reference"
        """Whether noise may raise the chip's peaks by more than it raised the target's."""
        self.attenuation = Attenuation(experiment)
        self.length, self.amplitude = _wanted_numbers(experiment, self.attenuation)
        self.amplitudes: Floats | None = None
        """The target's (compartment, input), as compared; NaN where it has no value."""
        if (matrix := target.matrix()) is not None:
            self.amplitudes = self.attenuation.comparable(matrix[:, self.inputs], self.inputs)

        self.target: Floats
        self.scale: Floats
        if self.name == "amplitudes":
            assert self.amplitudes is not None
            self.target = self.amplitudes[self.used]
            self.scale = np.ones_like(self.target)
        elif self.name == "length":
            self.target, self.scale = np.array([self.length]), np.ones(1)
        else:
            self.target = self.scale = np.array([self.length, self.amplitude])
        self.noise = self._noise_of_target(experiment)
        """The RMS fitness that noise alone would give, if the target's repeats tell."""

    @property
    def unit(self) -> str:
        """The unit of the fitness."""
        if self.name == "amplitudes":
            return "% of h_00" if self.attenuation.shape_only else "ADC steps"
        return "compartments" if self.name == "length" else "relative"

    def observe(self, amplitudes: Floats) -> Floats:
        """(batch, k): the values that are compared with `target`."""
        if self.name == "amplitudes":
            return self.attenuation.comparable(amplitudes, self.inputs)[:, self.used]
        length = self.attenuation.decay(amplitudes[:, :, 0]).length
        if self.name == "length":
            return length[:, None]
        return np.column_stack([length, amplitudes[:, self.attenuation.site, 0]])

    def residuals(self, amplitudes: Floats) -> Floats:
        return (self.observe(amplitudes) - self.target) / self.scale

    def fitness(self, amplitudes: Floats) -> Floats:
        """Lower is better; NaN for a failed measurement."""
        return fitness_of(self.residuals(amplitudes))

    @property
    def size(self) -> float:
        """The target's own length, in the unit of the fitness."""
        return float(fitness_of(self.target / self.scale))

    def wanted_beside(self, amplitudes: Floats) -> Floats:
        """The (compartment, input) amplitudes that the target asks for, as they are compared.

        What the objective leaves open, such as the height, is taken from the measured `amplitudes`.
        """
        if self.amplitudes is None:
            return self.wanted_curve(amplitudes, self.attenuation.distances)[:, None]
        if self.name == "amplitudes":
            return self.amplitudes
        return (
            self.amplitudes
            * self._top(amplitudes)
            / float(self.amplitudes[self.attenuation.site, 0])
        )

    def wanted_curve(self, amplitudes: Floats, distances: Floats) -> Floats:
        """The target's exponential, with the offset of the measured `amplitudes`."""
        offset = self.attenuation.decay(amplitudes.T).offset[0]
        return np.asarray(
            (self._top(amplitudes) - offset) * np.exp(-distances / self.length) + offset
        )

    def _top(self, amplitudes: Floats) -> float:
        own = self.attenuation.comparable(amplitudes, self.inputs)[self.attenuation.site, 0]
        return float(own) if self.name == "length" else self.amplitude

    def _noise_of_target(self, experiment: Experiment) -> float | None:
        sd, site = experiment.target.matrix_sd(), self.attenuation.site
        if sd is None or self.attenuation.shape_only:
            return None
        if self.name == "amplitudes":
            spread = sd[:, self.inputs][self.used]
        elif (repeat_fit := _current_repeat_fit(experiment)) is not None:
            spread = np.array([repeat_fit.sd, sd[site, site]])[: len(self.target)]
        else:
            return None
        noise = float(fitness_of(spread / self.scale))
        return noise if noise > 1e-9 else None


def fitness_of(residuals: Floats) -> Floats:
    return np.asarray(np.sqrt((residuals * residuals).sum(axis=-1)))


def _current_repeat_fit(experiment: Experiment) -> RepeatFit | None:
    target, stored = experiment.target, experiment.target.repeat_fit
    now = (target.fit, experiment.neuron.input_site, target.shape_only)
    return stored if stored and (stored.fit, stored.input_site, stored.shape_only) == now else None


def _wanted_numbers(experiment: Experiment, attenuation: Attenuation) -> tuple[float, float]:
    """λ and h_00 of the target; NaN where a table cannot tell."""
    target, site = experiment.target, attenuation.site
    if target.length_constant_um and target.um_per_compartment:
        return target.length_constant_um / target.um_per_compartment, target.amplitude
    if (matrix := target.matrix()) is None:
        return target.length_constant, target.amplitude
    repeat_fit = _current_repeat_fit(experiment)
    length = repeat_fit.mean if repeat_fit else attenuation.decay(matrix[None, :, site]).length[0]
    return float(length), float(matrix[site, site])


def check_length_is_defined(experiment: Experiment) -> None:
    """Refuse amplitudes as the target of a length constant, if they have none."""
    matrix, attenuation = experiment.target.matrix(), Attenuation(experiment)
    if matrix is None or experiment.target.objective == "amplitudes":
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
    length, amplitude = _wanted_numbers(experiment, Attenuation(experiment))
    numbers = {}
    if 0 < length <= LENGTH_MAX:
        numbers["length_constant"] = length
    if amplitude > 0 and not experiment.target.shape_only:
        numbers["amplitude"] = amplitude
    return experiment.model_copy(update={"target": experiment.target.model_copy(update=numbers)})


def target_from_repeats(
    experiment: Experiment, amplitudes: Floats, inputs: Sequence[int]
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
    }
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
