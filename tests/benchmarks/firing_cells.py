"""Real cells' spike counts on the virtual chip, at steps that the fit has not seen."""

import time

import numpy as np

import dendrotune
from dendrotune.objectives.stimuli import LEAD_IN_US, ScaledModel
from dendrotune.targets.firing.step_fit import step_responses
from tests.benchmarks.harness import Figure
from tests.conftest import ROOT

FOLDER = ROOT.parent / "shared" / "data" / "recordings"
SWEEPS = {
    "171116sh_0018.abf": 17,
    "2019_07_24_0055_fsi.abf": 17,
    "LantyerEtAl2018_180817_ME_9_CC.nwb": 10,
}
CHIPS = (7101, 7102, 7103)
