"""The paper's three objectives (Eq. 3 to 5). Each is the length of a vector of residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dendrotune.arrays import Floats, to_table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, RepeatFit
from dendrotune.experiment.target import LENGTH_MAX
from dendrotune.observe.length import Decay, fit_decay


class Attenuation:
    """How an experiment reads the fading of an EPSP from its input site."""

    def __init__(self, experiment: Experiment) -> None:
        self.site = experiment.neuron.input_site
        self.distances: Floats = experiment.neuron.tree.distances(self.site).astype(float)
        self.fit = experiment.target.fit
        self.shape_only = experiment.target.shape_only
        self._fitted = np.ones(len(self.distances), dtype=bool)
        # The chip is fitted over the same compartments as the target was.
        matrix = experiment.target.matrix()
        if matrix is not None and experiment.target.objective != "amplitudes":
            self._fitted = np.isfinite(matrix[:, self.site])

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
            self._compared = np.isfinite(self.amplitudes)
            self.target = self.amplitudes[self._compared]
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
            return self.attenuation.comparable(amplitudes, self.inputs)[:, self._compared]
        length = self.attenuation.decay(amplitudes[:, :, 0]).length
        if self.name == "length":
            return length[:, None]
        return np.column_stack([length, amplitudes[:, self.attenuation.site, 0]])

    def residuals(self, amplitudes: Floats) -> Floats:
        return (self.observe(amplitudes) - self.target) / self.scale

    def fitness(self, amplitudes: Floats) -> Floats:
        """Lower is better; NaN for a failed measurement."""
        return fitness_of(self.residuals(amplitudes))

    def _noise_of_target(self, experiment: Experiment) -> float | None:
        sd, site = experiment.target.matrix_sd(), self.attenuation.site
        if sd is None or self.attenuation.shape_only:
            return None
        if self.name == "amplitudes":
            spread = sd[:, self.inputs][self._compared]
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
