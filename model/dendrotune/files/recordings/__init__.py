"""Experiments from a cell's recordings. docs/recording-options.md describes the choices.

ABF | NWB | Igor | table -> signals -> channels and stimulus -> mean response -> EPSPs | a fit
"""

from dendrotune.files.recordings.analysis import Analysis, analyse
from dendrotune.files.recordings.choices import Choices, Pulse
from dendrotune.files.recordings.opening import open_recording
from dendrotune.files.recordings.reader import experiment_of_keys, read_recording
from dendrotune.files.recordings.recording import CellRecording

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
