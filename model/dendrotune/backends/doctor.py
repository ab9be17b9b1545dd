"""Whether a back end is installed, judged without importing it or starting anything."""

from importlib.util import find_spec
from typing import NamedTuple

from dendrotune.backends.base import BackendChoice

_NEEDS = {
    "neuron": (
        ("pyNN", "neuron", "neuroml", "morphio"),
        "Install Dendrotune's 'neuron' extra (pip install '.[neuron]' in its folder). "
        "It needs Linux or macOS, a C++ compiler and make.",
    ),
    "bss2": (
        ("pynn_brainscales",),
        "pynn_brainscales comes with the BrainScaleS-2 container and the EBRAINS kernels. Set a "
        "launcher that starts such a Python; docs/hardware.md shows how.",
    ),
}


class Availability(NamedTuple):
    ready: bool
    message: str
    """How to get the back end, if it is missing."""


def availability(choice: BackendChoice) -> Availability:
    """What is behind a launcher counts as ready: only a connection test can tell."""
    modules, advice = _NEEDS.get(choice.name, ((), ""))
    if choice.launcher.strip() or all(map(find_spec, modules)):
        return Availability(True, "")
    return Availability(False, advice)
