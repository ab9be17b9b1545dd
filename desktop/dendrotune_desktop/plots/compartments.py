"""A curve for each compartment, in its colour, with its name in the legend if there is room."""

from dendrotune.arrays import Floats
from dendrotune.experiment.neuron import Neuron
from dendrotune_desktop.plots.header import Mark
from dendrotune_desktop.plots.panel import Panel
from dendrotune_desktop.wording import numbered_name

_COLOURS = 5


def draw_curves(panel: Panel, times: Floats, curves: Floats, neuron: Neuron) -> None:
    """`curves` is (compartment, time)."""
    n = len(curves)
    width = 1.5 if n <= 8 else 1.0
    if neuron.names and n <= 2 * _COLOURS:
        for compartment, curve in enumerate(curves):
            colour = panel.theme.series(compartment)
            mark: Mark = "line" if compartment < _COLOURS else "dash"
            panel.line(times, curve, colour, width=width, mark=mark)
            panel.key(numbered_name(neuron, compartment), colour, mark)
        return
    for first in range(min(_COLOURS, n)):
        colour, second = panel.theme.series(first), first + _COLOURS
        panel.lines(times, curves[first::_COLOURS], colour, width=width)
        panel.key(str(first) if n <= second else f"{first}, {second}…", colour, "line")
