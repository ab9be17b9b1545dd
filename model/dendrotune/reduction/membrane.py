"""A cell's passive membrane, by region and by distance from the soma."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, ValidationInfo, field_validator

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment.fields import Root, Section, setting
from dendrotune.neuron.cell import APICAL, AXON, BASAL, SOMA, Cell

USUAL = {"rm": 20_000.0, "cm": 1.0, "ra": 150.0, "spine_factor": 1.0}
REGIONS = {"soma": SOMA, "basal": BASAL, "apical": APICAL, "axon": AXON}
_RANGES = {"rm": (100, 1e6), "cm": (0.1, 20), "ra": (10, 5000), "spine_factor": (1, 10)}
_NUMBER = r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_PAIR = rf"({_NUMBER})\s*:\s*(\d+(?:\.\d+|,\d+(?![\d.]*\s*:))?(?:e[-+]?\d+)?)"
_HOW = "must be a number, or pairs of a distance in µm and a value, such as 0: 30000, 800: 9000"


def _profile(given: Any) -> Any:
    """A number, or pairs of a distance and a value. Either may be typed as text."""
    if isinstance(given, str):
        text = given.strip().lower()
        if re.search(r"(?<![\d.])[1-9]\d{0,2},\d{3}(?![\d.]*\s*:|\d)", text):
            raise InputError(f"{given!r:.40} can be read in two ways; leave out the comma")
        if re.fullmatch(_NUMBER, text):
            return float(text.replace(",", "."))
        if not re.fullmatch(rf"(?:{_PAIR}[\s,;]*)+", text):
            raise InputError(_HOW)
        given = [[x.replace(",", ".") for x in pair] for pair in re.findall(_PAIR, text)]
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(_HOW) from None
    if values.ndim and not (values.ndim == 2 and values.shape[1] == 2):
        raise InputError(_HOW)
    return values.tolist()


Profile = Annotated[float | tuple[tuple[float, float], ...], BeforeValidator(_profile)]


def profile_text(value: Profile | None) -> str:
    if isinstance(value, tuple):
        return ", ".join(f"{distance:g}: {x:g}" for distance, x in value)
    return "" if value is None else f"{value:g}"


class Region(Section):
    """Passive values. Between pairs of a distance and a value, each changes linearly."""

    rm: Profile | None = setting(
        None, "Rm", "The specific membrane resistance; by default 20,000.", unit="Ω cm²"
    )
    cm: Profile | None = setting(
        None, "Cm", "The specific membrane capacitance; by default 1.", unit="µF/cm²"
    )
    ra: Profile | None = setting(
        None, "Ra", "The resistivity of the cytoplasm; by default 150.", unit="Ω cm"
    )
    spine_factor: Profile | None = setting(
        None, "Spine factor", "By what untraced spines multiply a dendrite's area; by default 1."
    )

    @field_validator(*_RANGES)
    @classmethod
    def _check_range(cls, given: Profile | None, info: ValidationInfo) -> Profile | None:
        if given is None:
            return None
        pairs = given if isinstance(given, tuple) else ((0, given),)
        low, high = _RANGES[info.field_name or ""]
        for _, value in pairs:
            if not low <= value <= high:
                raise InputError(f"must be from {low:,.7g} to {high:,.7g}, not {value:g}")
        if pairs[0][0] < 0 or any(a >= b for (a, _), (b, _) in pairwise(pairs)):
            raise InputError("its distances must ascend, and none can be negative")
        return given


class Membrane(Root, Region):
    """The whole cell's values, and those of regions that differ. Both overrule the cell's file."""

    tau_syn: float = setting(
        3.0, "Synaptic decay", "The decay of the input current.", unit="ms", ge=0.1, le=200
    )
    soma: Region | None = setting(None, "Soma", "Its own values.")
    basal: Region | None = setting(None, "Basal", "Those of all dendrites that are not apical.")
    apical: Region | None = setting(None, "Apical", "Those of the apical dendrite.")
    axon_membrane: Region | None = setting(None, "Axon", "Those of the axon, if it is kept.")

    @staticmethod
    def key_of(region: str) -> str:
        """The key `axon` says whether to keep the axon."""
        return "axon_membrane" if region == "axon" else region

    @property
    def regions(self) -> dict[str, Region]:
        return {name: x for name in REGIONS if (x := getattr(self, self.key_of(name)))}

    def on(self, cell: Cell) -> Cell:
        """The cell with values for each point. Spines are folded into Rm and Cm."""
        values = np.tile(list(USUAL.values()), (len(cell.parents), 1))
        if len(cell.specific):
            values[:, :3] = np.where(np.isnan(cell.specific), values[:, :3], cell.specific)
        middles = cell.distances - cell.lengths / 2
        regions = [(x, cell.types == REGIONS[name]) for name, x in self.regions.items()]
        for region, is_in in [(self, cell.types > 0), *regions]:
            for column, key in enumerate(USUAL):
                if (given := getattr(region, key)) is not None:
                    pairs = np.array(given if isinstance(given, tuple) else [(0, given)])
                    values[is_in, column] = np.interp(middles[is_in], *pairs.T)
            if region is self:
                values[np.isin(cell.types, (SOMA, AXON)), 3] = 1
        return replace(cell, specific=values[:, :3] * values[:, 3:] ** [-1, 1, 0])


def means(cell: Cell) -> Floats:
    """The Rm, Cm and Ra that would give a cell the same total leak and capacitance."""
    rm, cm, ra = cell.specific.T
    found = np.average([1 / rm, cm, ra], axis=1, weights=cell.areas)
    return np.asarray(found ** [-1, 1, 1])


def time_constant(cell: Cell) -> float:
    """The whole cell's capacitance over its leak, in ms."""
    return float(f"{means(cell)[:2].prod() / 1000:.12g}")


def described(cell: Cell) -> str:
    """A cell's membrane in words."""
    rm, cm, ra = (float(f"{x:.4g}") for x in means(cell))
    mean = " on average" if np.ptp(cell.specific, axis=0).any() else ""
    return f"Rm {rm:g} Ω cm², Cm {cm:g} µF/cm², Ra {ra:g} Ω cm{mean}"
