"""Attenuation against distance, and the length constant that it gives."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Fit
from dendrotune.experiment.target import WantedFeature
from dendrotune.objectives.length import fit_decay
from dendrotune.targets.tables.applying import (
    FeatureColumn,
    described,
    facts,
    imported,
    stated_speed_up,
)

_SLACK = 0.02
"""How far a compartment may lie outside the measured distances, as a share of them."""
_FORMULAS = {"amplitude": "A·exp(−x/λ)", "falling-ratio": "exp(−x/λ)", "rising-ratio": "exp(x/λ)"}


@dataclass(frozen=True, eq=False)
class DistanceTable:
    """Amplitudes or ratios against distance, with the exponential that was fitted to them."""

    distances_um: Floats
    values: Floats
    """As fitted: amplitudes or plain ratios."""
    fit: Fit
    length_constant_um: float
    length_constant_sd_um: float
    """The standard error of the fit; 0 where it has no point to spare."""
    scale: float
    """The curve's value at distance 0."""
    source: str = ""
    account: str = ""
    """Which column played which part."""
    features: tuple[FeatureColumn, ...] = ()

    @property
    def description(self) -> str:
        error = f" ± {self.length_constant_sd_um:.1f}" if self.length_constant_sd_um >= 0.05 else ""
        return (
            f"{len(self.values)} points at {self.distances_um.min():.4g} to "
            f"{self.distances_um.max():.4g} µm; the {self.fit} fit, {_FORMULAS[self.fit]}, "
            f"gives λ = {self.length_constant_um:.1f}{error} µm. "
            f"{described(self.features)}{self.account}"
        )

    def facts(self) -> dict[str, Any]:
        """What `inspect` reports, in JSON's types."""
        return {
            "kind": "distances",
            "description": self.description,
            "fit": self.fit,
            "length_constant_um": self.length_constant_um,
            "length_constant_sd_um": self.length_constant_sd_um,
            "distances_um": tuple(self.distances_um.tolist()),
            "values": tuple(self.values.tolist()),
            **facts(self.features, "distances_um"),
        }

    def curve(self, x_um: ArrayLike) -> Floats:
        sign = 1 if self.fit == "rising-ratio" else -1
        exponent: Floats = sign * np.asarray(x_um, dtype=float) / self.length_constant_um
        return self.scale * np.exp(exponent)

    @checked
    def applied_to(
        self,
        experiment: Experiment,
        um_per_compartment: float | None = None,
        shape_only: bool | None = None,
        *,
        speed_up: float | None = None,
        features: bool = True,
    ) -> Experiment:
        """The experiment with this λ as its objective, and the chip fitted as the table was."""
        target = experiment.target
        spacing = target.um_per_compartment if um_per_compartment is None else um_per_compartment
        if spacing is None:
            raise InputError(
                "is needed for a table against distance: say how many µm of dendrite one "
                "compartment stands for (--um-per-compartment)",
                "target.um_per_compartment",
            )
        wanted = self._wanted(experiment, spacing) if features and spacing > 0 else []
        shape_only = target.shape_only if shape_only is None else shape_only
        changes = {
            "target.objective": "length",
            "target.features": tuple(wanted),
            "target.speed_up": stated_speed_up(experiment, speed_up),
            "target.fit": self.fit,
            "target.length_constant_um": self.length_constant_um,
            "target.um_per_compartment": spacing,
            "target.shape_only": bool(wanted) or shape_only,
        }
        return imported(experiment, self.source, changes)

    def _wanted(self, experiment: Experiment, spacing: float) -> list[WantedFeature]:
        """The table's features at each compartment's distance from the input site.

        A passive tree is reciprocal, so that is also the EPSP there of an input at a distance.
        """
        site = experiment.neuron.input_site
        distances = (spacing * experiment.neuron.tree.distances(site)).tolist()
        found = []
        for column in self.features:
            nearest, farthest = column.places.min(), column.places.max()
            slack = _SLACK * farthest
            inside = [
                k for k, x in enumerate(distances) if nearest - slack <= x <= farthest + slack
            ]
            if not inside:
                raise InputError(
                    f"no compartment lies at {nearest:.4g} to {farthest:.4g} µm, where the "
                    f"{column.feature.replace('_', ' ')} was measured; change the spacing, or "
                    "leave the features out (--no-features)",
                    "target.um_per_compartment",
                )
            found += [column.wanted(k, site, distances[k], spacing / 2) for k in inside]
        return found + self._wanted_peaks(site, distances, spacing) if found else []

    def _wanted_peaks(
        self, site: int, distances: list[float], spacing: float
    ) -> list[WantedFeature]:
        """The peaks in % of that at the input, which times alone would leave free."""
        x, spreads = self.distances_um, np.full(len(self.values), np.nan)
        at_input = (
            FeatureColumn("peak", "µs", x, self.values, spreads).at(0)[0]
            if x.min() == 0
            else self.scale
        )
        shares = (self.values / at_input) ** (-1 if self.fit == "rising-ratio" else 1)
        column = FeatureColumn("peak", "µs", x, 100 * shares, spreads)
        inside = [k for k, at in enumerate(distances) if k != site and x.min() <= at <= x.max()]
        return [
            column.wanted(k, site, distances[k], spacing / 2)
            for k in inside
            if column.at(distances[k], spacing / 2)[0] > 0
        ]


def fit_distances(distances: Floats, values: Floats, ratios: bool) -> DistanceTable:
    """Fits a length constant in the same way as to the chip's amplitudes."""
    if len(set(distances[values > 0].tolist())) < 2:
        raise InputError("a length constant needs positive values at two distances at least")
    if len(values) > limits.DISTANCE_POINTS:
        raise InputError(f"more points than the limit of {limits.DISTANCE_POINTS:,}")
    reach = distances.max()
    x = distances / reach
    fit = _kind_of_fit(x, values, ratios)
    if ratios:
        # A ratio is the amplitude of a cell whose EPSP at the input is 1; here 1,000 ADC steps.
        falling = 1 / values.clip(1e-9) if fit == "rising-ratio" else values
        decay = fit_decay(1000 * np.r_[1, falling][None], np.r_[0, x], fit)
        scale = 1.0
    else:
        decay = fit_decay(values[None], x, fit)
        scale = float(decay.scale[0])
    length = float(decay.length[0])
    length_um = float(reach * length)
    error_um = float(reach * _standard_error(x, values, fit, length, scale))
    if decay.at_bound[0] or error_um >= length_um:
        cause = "ends at a bound" if decay.at_bound[0] else f"has a larger error, {error_um:.4g} µm"
        raise InputError(f"the values show no clear attenuation: λ = {length_um:.4g} µm {cause}")
    return DistanceTable(distances, values, fit, length_um, error_um, scale)


def _kind_of_fit(x: Floats, values: Floats, ratios: bool) -> Fit:
    """The curve that suits the values. Refuses values that cannot be what they are said to be."""
    rises = bool((x - x.mean()) @ values > 0)
    if not ratios:
        if rises:
            raise InputError("the amplitudes do not fall with distance; are they ratios?")
        return "amplitude"
    weights = values.clip(0) / values.max()
    logs = np.log(np.where(values > 0, values, 1))
    slope, at_origin = np.linalg.lstsq(np.column_stack([x * weights, weights]), logs * weights)[0]
    if abs(at_origin) > math.log(10) or (at_origin + slope > 0) != rises:
        raise InputError(
            "the ratios do not start near 1 and move away from it with distance; are they "
            "amplitudes, logarithms or percentages?"
        )
    return "rising-ratio" if rises else "falling-ratio"


def _standard_error(x: Floats, values: Floats, fit: Fit, length: float, scale: float) -> float:
    """The standard error of a length from least squares; 0 if the fit has no point to spare."""
    curve = scale * np.exp((x if fit == "rising-ratio" else -x) / length)
    by_length = curve * x / length**2
    jacobian = np.column_stack([by_length, curve] if fit == "amplitude" else [by_length])
    spare = len(x) - jacobian.shape[1]
    if not spare:
        return 0.0
    variance = ((curve - values) ** 2).sum() / spare * np.linalg.pinv(jacobian.T @ jacobian)[0, 0]
    return math.sqrt(abs(variance))
