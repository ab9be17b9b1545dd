"""Simulated chips whose curves are those of real BrainScaleS-2 chips, or otherwise steep."""

import csv
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import dendrotune
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.virtual import VirtualChip
from dendrotune.results import BackendInfo
from tests.benchmarks._chips import random_target

_CODES = np.arange(1023)
_DIVISION = 10
"""By about so much the mode `division` slows a real leak."""
_PAIRS = ((4, 5), (8, 9))
"""Calibrations of one chip to membrane time constants of 6 and 12 µs."""


class Table:
    """A curve for each DAC of a kind, as (DAC, code)."""

    def __init__(self, values):
        self.values = values

    def __call__(self, codes):
        return self.values[np.arange(len(self.values)), np.asarray(codes, dtype=int)]


class OtherCurves(VirtualChip):
    """A virtual chip's noise, gains and ADC, with the curves that `draw(kind, count)` gives."""

    def __init__(self, experiment, number, draw, traces=True):
        self.tables = {}
        for kind in ("leak", "coupling", "synapse"):
            at = experiment.neuron.space.blocks.get(kind)
            if at and (values := draw(kind, at.stop - at.start)) is not None:
                self.tables[kind] = Table(values)
        super().__init__(experiment, BackendChoice(chip=number))
        self.features = self.features[: 1 + traces]

    def place(self, placement):
        super().place(placement)
        self.info = BackendInfo("foreign", simulated=True, chip=self.choice.chip)
        self.curves |= self.tables


def steep(experiment, number, traces=True):
    """Each DAC has a floor of its own, from 0.08 to 0.3, and an exponent from 0.65 to 1.1."""
    random = np.random.default_rng([11, number])

    def draw(kind, count):
        if kind == "synapse":
            return None
        middle = np.exp(0.15 * random.standard_normal((count, 1))) / (20 if kind == "leak" else 10)
        floor, exponent = random.uniform([0.08, 0.65], [0.3, 1.1], (count, 2)).T[..., None]
        return middle * (floor + (1 - floor) * (_CODES / 511) ** exponent)

    return OtherCurves(experiment, number, draw, traces)


def like_real(experiment, number, traces=True):
    """Circuits drawn from the spreads of the calibrations that Electronic Vision(s) has published.

    Those are in the histories of jaxsnn and brainscales2-demos. A leak reaches 6 µs at the code
    176 ± 15 %, with an exponent of 0.80 to 0.89 ± 0.08, and a synapse at 142 ± 22 %.
    """
    random = np.random.default_rng([12, number])
    exponent = random.uniform(0.8, 0.89)

    def circuits(count):
        leak, rise, synapse = random.standard_normal((3, count))
        return 176 * np.exp(0.15 * leak), exponent + 0.08 * rise, 142 * np.exp(0.22 * synapse)

    return _of_circuits(experiment, number, circuits, random, traces)


def calibrated(folder):
    """The family of chips whose circuits are those of the real calibrations in `folder`."""

    def chip(experiment, number, traces=True):
        random, real = np.random.default_rng([13, number]), _real_circuits(folder)[number % 2]

        def circuits(count):
            return real[:, random.choice(real.shape[1], count, replace=False)]

        return _of_circuits(experiment, number, circuits, random, traces)

    return chip


def surveyed_and_solved(family, number, traces):
    """The faults that a survey finds, and the error of a target that is then met unmeasured."""
    experiment = random_target(number, budget=0)
    chip = family(experiment, number, traces)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chip.json")
        faults = dendrotune.survey(experiment, chip, chip_model=path).faults
        run = dendrotune.run(experiment, chip, journal=False, chip_model=path)
    settings = np.array([experiment.target.reference, run.estimate.settings])
    return faults, float(
        np.sqrt(np.mean(np.diff(chip.noise_free(settings, range(5)), axis=0) ** 2))
    )


def _of_circuits(experiment, number, circuits, random, traces):
    """No calibration covers the couplings, so they are other circuits' leaks at twice the rate.

    Nor does one show the floor, which is drawn for each chip from 0.1 to 3 % of the middle.
    """
    floor = np.exp(random.uniform(np.log(0.001), np.log(0.03)))

    def draw(kind, count):
        leak_code, exponent, synapse_code = (each[:, None] for each in circuits(count))
        if kind == "synapse":
            return (_CODES + 10) / (synapse_code + 10) / 6
        rate = (_CODES / leak_code) ** exponent / 6 / _DIVISION * (1 if kind == "leak" else 2)
        return rate + floor * rate[:, [511]]

    return OtherCurves(experiment, number, draw, traces)


@cache
def _real_circuits(folder):
    """For two chips: each circuit's leak code for 6 µs, its exponent, and its synapse's code."""
    with (folder / "bss2_calibration_codes.csv").open() as file:
        rows = list(csv.DictReader(file))

    def column(calibration, name):
        return np.array([float(x[name]) for x in rows if int(x["calibration"]) == calibration])

    chips = []
    for fast, slow in _PAIRS:
        at_6, at_12 = column(fast, "leak_i_bias"), column(slow, "leak_i_bias")
        is_divided = column(slow, "leak_enable_division") > 0
        exponent = np.log(2) / np.log(at_6 / at_12)
        # Division, not the code, tells these apart: 12 µs there is 1.2 µs undivided.
        exponent[is_divided] = np.log(6 * _DIVISION / 12) / np.log(at_12 / at_6)[is_divided]
        chips.append(np.array([at_6, exponent, column(fast, "excitatory_input_i_bias_tau")]))
    return chips
