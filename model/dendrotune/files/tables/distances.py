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
from dendrotune.files.tables.applying import imported, with_features
from dendrotune.files.tables.features import FeatureColumn, described, facts
from dendrotune.observe.length import fit_decay

_SLACK = 0.02
"""How far a compartment may lie outside the measured distances, as a share of them."""
_FORMULAS = {"amplitude": "A·exp(−x/λ)", "falling-ratio": "exp(−x/λ)", "rising-ratio": "exp(x/λ)"}


@dataclass(frozen=True, eq=False)
class DistanceTable:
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
        """In JSON's types."""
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
        return imported(
            experiment,
            self.source,
            with_features(wanted, experiment, speed_up)
            | {
                "target.objective": "length",
                "target.fit": self.fit,
                "target.length_constant_um": self.length_constant_um,
                "target.um_per_compartment": spacing,
                "target.shape_only": bool(wanted)
                or (target.shape_only if shape_only is None else shape_only),
            },
        )

    def _wanted(self, experiment: Experiment, spacing: float) -> list[WantedFeature]:
        """Like the amplitudes, they are read along the tree for an input at the input site.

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
        """In % of the one at the input. Times alone would leave the peaks free around their λ."""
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
    """The same fit as the chip's amplitudes get, with the standard error of least squares."""
    if len(set(distances[values > 0].tolist())) < 2:
        raise InputError("a length constant needs positive values at two distances at least")
    if len(values) > limits.DISTANCE_POINTS:
        raise InputError(f"more points than the limit of {limits.DISTANCE_POINTS:,}")
    reach = distances.max()
    x, weights = distances / reach, values.clip(0) / values.max()
    logs = np.log(np.where(values > 0, values, 1))
    slope, at_origin = np.linalg.lstsq(np.column_stack([x * weights, weights]), logs * weights)[0]
    rises = bool((x - x.mean()) @ values > 0)
    if not ratios and rises:
        raise InputError("the amplitudes do not fall with distance; are they ratios?")
    if ratios and (abs(at_origin) > math.log(10) or (at_origin + slope > 0) != rises):
        raise InputError(
            "the ratios do not start near 1 and move away from it with distance; are they "
            "amplitudes, logarithms or percentages?"
        )
    fit: Fit = "amplitude" if not ratios else "rising-ratio" if rises else "falling-ratio"
    # A ratio is the amplitude of a cell whose EPSP at the input is 1; here 1,000, as in ADC steps.
    heights = 1000 * np.r_[1, 1 / values.clip(1e-9) if rises else values] if ratios else values
    decay = fit_decay(heights[None], np.r_[0, x] if ratios else x, fit)
    length, scale = float(decay.length[0]), 1.0 if ratios else float(decay.scale[0])
    curve = scale * np.exp((x if rises else -x) / length)
    slopes = np.column_stack([curve * x / length**2, curve])[:, : 2 - ratios]
    spare = len(x) - slopes.shape[1]
    variance = (
        ((curve - values) ** 2).sum() / spare * np.linalg.pinv(slopes.T @ slopes)[0, 0]
        if spare
        else 0
    )
    length_um, error_um = float(reach * length), float(reach * math.sqrt(abs(variance)))
    if decay.at_bound[0] or error_um >= length_um:
        cause = "ends at a bound" if decay.at_bound[0] else f"has a larger error, {error_um:.4g} µm"
        raise InputError(f"the values show no clear attenuation: λ = {length_um:.4g} µm {cause}")
    return DistanceTable(distances, values, fit, length_um, error_um, scale)
