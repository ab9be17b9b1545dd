"""Experiments from a cell's recordings. docs/reference/data.md describes the choices.

ABF | NWB | Igor | table -> signals -> channels and stimulus -> mean response -> EPSPs | a fit
"""

from dendrotune.targets.recordings.analysis import (
    Analysis,
    analyse,
    experiment_of_keys,
    read_recording,
)
from dendrotune.targets.recordings.choices import Choices, Pulse
from dendrotune.targets.recordings.opening import open_recording
from dendrotune.targets.recordings.recording import CellRecording

__all__ = [
    "Analysis",
    "CellRecording",
    "Choices",
    "Pulse",
    "analyse",
    "experiment_of_keys",
    "open_recording",
    "read_recording",
]
