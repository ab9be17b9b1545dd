"""Rise times, half-widths and the like, in columns beside a table's amplitudes."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from dendrotune.arrays import Floats, to_table
from dendrotune.experiment.target import WantedFeature
from dendrotune.features.shape import Feature

_ENOUGH_FOR_A_LINE = 4


class FeatureColumn(NamedTuple):
    """The values that a table gives for one feature, and where each was measured."""

    feature: Feature
    unit: Literal["µs", "ms"]
    places: Floats
    """Distances in µm, or flat indices into the table's amplitudes."""
    values: Floats
    spreads: Floats
    """The SD or SEM beside each value; NaN without one."""

    def at(self, place: float, reach: float = 0) -> tuple[float, float]:
        """The value and its tolerance, from the points within `reach` or else the nearest two."""
        near = np.abs(self.places - place) <= reach
        x, y = self.places[near] - place, self.values[near]
        if len(x) >= _ENOUGH_FOR_A_LINE and x.min() < 0 < x.max():
            slope, value = np.polyfit(x, y, 1)
            scatter = np.std(y - value - slope * x, ddof=2)
            stated = self.spreads[near][np.isfinite(self.spreads[near])]
            return float(value), float(stated.mean() if len(stated) else scatter)
        places, index, counts = np.unique(self.places, return_inverse=True, return_counts=True)
        means = np.bincount(index, self.values) / counts
        squares = np.bincount(index, (self.values - means[index]) ** 2)
        scatters = np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
        stated = np.bincount(index, self.spreads) / counts
        spreads = np.where(np.isfinite(stated), stated, scatters)
        return float(np.interp(place, places, means)), float(np.interp(place, places, spreads))

    def wanted(self, compartment: int, site: int, place: float, reach: float = 0) -> WantedFeature:
        value, spread = self.at(place, reach)
        return WantedFeature(
            feature=self.feature,
            compartment=compartment,
            input=site,
            value=float(f"{value:.6g}"),
            tolerance=float(f"{spread:.6g}") if spread > 1e-6 * value else None,
            time_unit=self.unit,
        )


def described(columns: Sequence[FeatureColumn]) -> str:
    names = ", ".join(each.feature.replace("_", " ") for each in columns)
    return f"Features that are matched too: {names}. " if columns else ""


def facts(columns: Sequence[FeatureColumn], places_key: str) -> dict[str, Any]:
    """What `inspect` reports of the features, in JSON's types."""
    found = {}
    for each in columns:
        places, values, spreads = to_table(np.array([each.places, each.values, each.spreads]))
        found[each.feature] = {
            "unit": each.unit,
            places_key: places,
            "values": values,
            "spreads": spreads,
        }
    return {"features": found} if found else {}
