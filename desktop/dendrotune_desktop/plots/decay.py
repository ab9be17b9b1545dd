"""Peaks against the distance from the input, and the exponential that is fitted to them."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.objectives.goal import Attenuation
from dendrotune.units import Units
from dendrotune_desktop.plots.panel import Panel


def length_key(length: float, units: Units, decimals: int = 3) -> str:
    """A length constant for a legend, where one in compartments goes without its unit."""
    name, factor = units.length
    return f"{length * factor:.4g} {name}" if name == "µm" else f"{length:.{decimals}f}"


def curve_distances(attenuation: Attenuation) -> Floats:
    """Enough distances for a smooth curve over the whole neuron."""
    return np.linspace(0, attenuation.distances.max(), 60)


def draw_decay(panel: Panel, attenuation: Attenuation, peaks: Floats, colour: str) -> float:
    """Draws the exponential that fits the peaks, and returns its length constant."""
    x, decay = curve_distances(attenuation), attenuation.decay(peaks[None])
    curve = decay.at(x)[0]
    panel.line(x, curve, colour, width=1.5)
    panel.record("fit", x, curve)
    return float(decay.length[0])


def draw_compartments(panel: Panel, attenuation: Attenuation, peaks: Floats) -> None:
    """Draws a point for each compartment, in its colour."""
    panel.series_points(attenuation.distances, peaks)
    panel.record("amplitude", attenuation.distances, peaks)
