"""What NEURON gave for our own cables and cells. `record.py` makes the file."""

import json
from importlib.resources import files
from pathlib import Path

from tests.cells import branching_swc

FILE = Path(__file__).with_name("neuron.json")
CELLS = {
    "branching": branching_swc(200),
    "preset": (files("dendrotune_resources") / "presets/cell.swc").read_text("utf-8"),
}


def from_neuron():
    return json.loads(FILE.read_text("utf-8"))
