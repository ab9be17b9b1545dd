"""Attenuation against distance, and the length constant that it gives."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.target import Fit
from dendrotune.experiment.whole import NO_AMPLITUDES

_FORMULAS = {"amplitude": "A·exp(−x/λ)", "falling-ratio": "exp(−x/λ)", "rising-ratio": "exp(x/λ)"}


class ValuesNeeded(InputError):
    """A table against distance, whose kind of value neither a heading nor the user has said."""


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
    read_as: str
    source: str = ""

    @property
    def description(self) -> str:
        error = f" ± {self.length_constant_sd_um:.1f}" if self.length_constant_sd_um else ""
        return (
            f"{len(self.values)} {self.read_as} at {self.distances_um.min():.4g} to "
            f"{self.distances_um.max():.4g} µm; the {self.fit} fit, {_FORMULAS[self.fit]}, "
            f"gives λ = {self.length_constant_um:.1f}{error} µm."
        )

    def facts(self) -> dict[str, Any]:
        """In JSON's types."""
        return {
            "kind": "distances",
            "description": self.description,
            "fit": self.fit,
            "length_constant_um": self.length_constant_um,
            "length_constant_sd_um": self.length_constant_sd_um,
            "distances_um": self.distances_um.tolist(),
            "values": self.values.tolist(),
        }

    def curve(self, x_um: ArrayLike) -> Floats:
        sign = 1 if self.fit == "rising-ratio" else -1
        exponent: Floats = sign * np.asarray(x_um, dtype=float) / self.length_constant_um
        return self.scale * np.exp(exponent)

    def applied_to(
        self,
        experiment: Experiment,
        um_per_compartment: float | None = None,
        shape_only: bool | None = None,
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
        return experiment.edited(
            NO_AMPLITUDES
            | {
                "target.objective": "length",
                "target.reference": None,
                "target.fit": self.fit,
                "target.length_constant_um": self.length_constant_um,
                "target.um_per_compartment": spacing,
                "target.shape_only": target.shape_only if shape_only is None else shape_only,
                "target.source": self.source,
                "name": self.source[:200],
            }
        )


def fit_distances(distances: Floats, values: Floats, ratios: bool, read_as: str) -> DistanceTable:
    """Least squares of A·exp(rate·x), where A is 1 for ratios."""
    from scipy.optimize import least_squares

    if len(set(distances[values > 0].tolist())) < 2 or distances.max() < 1e-6:
        raise InputError("a length constant needs positive values at two distances at least")
    # In units of the longest distance and the largest value, the parameters are near 1.
    reach, height = distances.max(), 1.0 if ratios else values.max()
    x, y = distances / reach, values / height
    with_scale = np.column_stack([x, np.ones_like(x)])
    design = with_scale[:, :1] if ratios else with_scale

    def model(parameters: Floats) -> Floats:
        return np.asarray(np.exp(np.minimum(design @ parameters, 50)))

    def misses(parameters: Floats) -> Floats:
        return np.asarray(model(parameters) - y)

    def slopes(parameters: Floats) -> Floats:
        return np.asarray(design * model(parameters)[:, None])

    start = _line_through_logarithms(y, design)
    found = least_squares(misses, start, slopes, xtol=1e-12, ftol=1e-12)
    rate, trend = float(found.x[0]), float((x - x.mean()) @ (y - y[0]))
    if not ratios and (rate > -1e-4 or trend >= 0):
        raise InputError("the amplitudes do not fall with distance; are they ratios?")
    at_origin = _line_through_logarithms(y, with_scale)[1]
    if ratios and (abs(rate) < 1e-4 or rate * trend <= 0 or abs(at_origin) > math.log(10)):
        raise InputError(
            "the ratios do not start near 1 and move away from it with distance; are they "
            "amplitudes, logarithms or percentages?"
        )
    spare = len(x) - design.shape[1]
    jacobian = slopes(found.x)
    variance = 2 * found.cost / spare * np.linalg.pinv(jacobian.T @ jacobian)[0, 0] if spare else 0
    length = float(reach / abs(rate))
    return DistanceTable(
        distances,
        values,
        "amplitude" if not ratios else "rising-ratio" if rate > 0 else "falling-ratio",
        length,
        length * math.sqrt(abs(variance)) / abs(rate),
        float(height * math.exp(min(found.x[1:].sum(), 50))),
        read_as,
    )


def _line_through_logarithms(y: Floats, design: Floats) -> Floats:
    """Weighted by y, it is close to the least-squares solution for y itself."""
    weights = y[y > 0]
    line = np.linalg.lstsq(design[y > 0] * weights[:, None], np.log(weights) * weights)[0]
    return np.asarray(line, dtype=float)
