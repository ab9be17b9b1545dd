"""A curve for each compartment, in its colour, with its name in the legend if there is room."""

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment.neuron import Neuron
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.wording import numbered_name

MOST_KEYS = 10
_FAINTEST_NAMED = 0.04


def draw_curves(panel: Panel, times: Floats, curves: Floats, neuron: Neuron) -> None:
    """Draws (compartment, time). Of many curves, the legend names the highest."""
    for compartment, curve in enumerate(curves):
        colour = panel.theme.series(compartment)
        panel.line(times, curve, colour, width=1.5 if len(curves) <= 8 else 1.0)
    peaks = np.nan_to_num(curves).max(axis=1)
    named = np.argsort(-peaks)[:MOST_KEYS]
    if len(curves) > MOST_KEYS:
        named = named[peaks[named] >= _FAINTEST_NAMED * peaks.max()]
    for compartment in sorted(named.tolist()):
        panel.key(numbered_name(neuron, compartment), panel.theme.series(compartment), "line")
