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
        return self.scale * np.exp(sign * np.asarray(x_um, dtype=float) / self.length_constant_um)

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
            }
        )


def fit_distances(distances: Floats, values: Floats, ratios: bool, read_as: str) -> DistanceTable:
    """Least squares of A·exp(rate·x), where A is 1 for ratios."""
    from scipy.optimize import least_squares

    positive = values > 0
    if len(set(distances[positive].tolist())) < 2 or distances.max() < 1e-6:
        raise InputError("a length constant needs positive values at two distances at least")
    # In units of the longest distance and the largest value, the parameters are near 1.
    reach, height = distances.max(), 1.0 if ratios else values.max()
    x, y = distances / reach, values / height
    design = x[:, None] if ratios else np.column_stack([x, np.ones_like(x)])

    def model(parameters: Floats) -> Floats:
        return np.exp(np.minimum(design @ parameters, 50))

    def slopes(parameters: Floats) -> Floats:
        return design * model(parameters)[:, None]

    # Weighted by y, a line through the logarithms starts close to the least-squares solution.
    weights = y[positive]
    start = np.linalg.lstsq(design[positive] * weights[:, None], np.log(weights) * weights)[0]
    found = least_squares(lambda p: model(p) - y, start, slopes, xtol=1e-12, ftol=1e-12)
    rate, trend = float(found.x[0]), float((x - x.mean()) @ (y - y[0]))
    if not ratios and (rate > -1e-4 or trend >= 0):
        raise InputError("the amplitudes do not fall with distance; are they ratios?")
    if abs(rate) < 1e-4 or rate * trend <= 0:
        raise InputError(
            "the ratios do not move away from 1 with distance; are they amplitudes, logarithms "
            "or percentages?"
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
