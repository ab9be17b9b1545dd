"""Numbers as text, with their spread and their unit."""

import math
from dataclasses import replace

from dendrotune.experiment import Experiment
from dendrotune.report.attenuation import Fading
from dendrotune.sentences import in_plain_words
from dendrotune.units import Unit, Units

UNKNOWN = "–"


def number(value: float | None) -> str:
    """Three digits for a table, and a dash for what is not known."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def plus_minus(mean: float, sd: float | None, digits: int = 3) -> str:
    text = f"{mean:.{digits}g}"
    return f"{text} ± {sd:.2g}" if sd is not None and sd > 1e-9 else text


def amount(value: float, unit: Unit, sd: float | None = None, digits: int = 4) -> str:
    """A value and its spread, converted from the chip's unit to `unit`."""
    spread = None if sd is None else sd * unit.factor
    return f"{plus_minus(value * unit.factor, spread, digits)} {in_plain_words(unit.name)}"


def length_text(experiment: Experiment, length: float, sd: float | None, units: Units) -> str:
    """A length constant, which names its fit unless that is the paper's."""
    text, fit = amount(length, units.length, sd), experiment.target.fit
    return text if fit == "offset" else f"{text} ({fit} fit)"


def fading_text(experiment: Experiment, length: float, sd: float | None, units: Units) -> str:
    """A length constant as `Fading` counts it, with the path that it holds for."""
    fading = Fading(experiment)
    return length_text(experiment, length, sd, fading.shown_in(units)) + fading.along


def objective_units(experiment: Experiment, units: Units) -> Units:
    """The units for an objective's length constant, which counts links and so may have no µm."""
    return units if Fading(experiment).link_um is None else replace(units, length=Units().length)


def unbroken(text: str) -> str:
    """Keeps each per cent sign on the line of its number."""
    return text.replace(" %", "\N{NO-BREAK SPACE}%")
