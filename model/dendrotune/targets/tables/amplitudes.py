"""A table of EPSP amplitudes, and what it does to an experiment as its target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats, Ints, to_table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.target import WantedFeature
from dendrotune.objectives.goal import target_from_repeats
from dendrotune.observe.outliers import outliers
from dendrotune.targets.tables.applying import (
    FeatureColumn,
    described,
    facts,
    fit_for_compartments,
    imported,
    resized,
    stated_speed_up,
)
from dendrotune.targets.tables.headings import ADC_STEPS

_ENOUGH_FOR_OUTLIERS = 10


@dataclass(frozen=True, eq=False)
class AmplitudeTable:
    """The peaks of EPSPs by compartment and input, as read from a table."""

    amplitudes: Floats
    """(compartment, input), or one column for the input at 0. NaN where nothing was measured."""
    layout: str
    """How the file held them, in words."""
    unit: str = ""
    sd: Floats | None = None
    repeats: Floats | None = None
    """(repeat, compartment, input), where the file tells which values were measured together."""
    source: str = ""
    account: str = ""
    """Which column played which part."""
    features: tuple[FeatureColumn, ...] = ()

    def __post_init__(self) -> None:
        check_compartments(len(self.amplitudes))
        if not (self.amplitudes > 0).any():
            raise InputError("the table holds no positive amplitude")

    @property
    def description(self) -> str:
        n, inputs = self.amplitudes.shape
        unit = f" in {self.unit}" if self.unit else ""
        stimuli = "one input" if inputs == 1 else f"{inputs} inputs"
        unmeasured = int(np.isnan(self.amplitudes).sum())
        gaps = f"; {unmeasured} of {n * inputs} cells unmeasured" if unmeasured else ""
        return (
            f"Amplitudes of {n} compartments{unit}, for {stimuli}, read from {self.layout}{gaps}. "
            f"{described(self.features)}{self.account}"
        )

    @property
    def needs_shape_only(self) -> bool:
        return self.unit not in ("", ADC_STEPS)

    def facts(self) -> dict[str, Any]:
        """What `inspect` reports, in JSON's types."""
        return {
            "kind": "amplitudes",
            "description": self.description,
            "unit": self.unit,
            "amplitudes": to_table(self.amplitudes),
            "amplitude_sd": None if self.sd is None else to_table(self.sd),
            **facts(self.features, "cells"),
        }

    @checked
    def applied_to(
        self,
        experiment: Experiment,
        um_per_compartment: float | None = None,
        shape_only: bool | None = None,
        *,
        speed_up: float | None = None,
        features: bool = True,
    ) -> Experiment:
        """The experiment with this target, and as many compartments.

        Where `shape_only` or `speed_up` is None, the experiment keeps its own.
        """
        target = experiment.target
        shape_only = target.shape_only if shape_only is None else shape_only
        if self.needs_shape_only and not shape_only:
            raise InputError(
                f"must be on (--shape-only): {self.source} is in {self.unit}, and the chip "
                f"measures in {ADC_STEPS}",
                "target.shape_only",
            )
        site = self._input_site(experiment.neuron.input_site)
        changes = resized(experiment, len(self.amplitudes)) | {
            "neuron.input_site": site,
            "target.amplitudes": to_table(_at_site(self.amplitudes, site)),
            "target.amplitude_sd": None if self.sd is None else to_table(_at_site(self.sd, site)),
            "target.features": tuple(self._wanted(experiment, site)) if features else (),
            "target.speed_up": stated_speed_up(experiment, speed_up),
            "target.fit": fit_for_compartments(experiment),
            "target.um_per_compartment": um_per_compartment,
            "target.shape_only": shape_only,
        }
        return self._with_repeat_fit(imported(experiment, self.source, changes), site)

    def _with_repeat_fit(self, applied: Experiment, site: int) -> Experiment:
        """Adds the mean and SD of λ over the repeats, if at least two of them are complete."""
        if self.repeats is None:
            return applied
        measured = np.isfinite(self.amplitudes[:, site])
        whole = self.repeats[np.isfinite(self.repeats[:, measured, site]).all(axis=1)]
        if len(whole) < 2:
            return applied
        fitted = target_from_repeats(applied, whole[:, :, [site]], [site])
        return applied.edited({"target.repeat_fit": fitted["target.repeat_fit"]})

    def _wanted(self, experiment: Experiment, site: int) -> list[WantedFeature]:
        """The table's features, for the inputs that the objective stimulates."""
        found = []
        inputs = self.amplitudes.shape[1]
        measured = self._measured_inputs()
        for column in self.features:
            for cell in np.unique(column.places).astype(int).tolist():
                compartment, own = divmod(cell, inputs) if inputs > 1 else (cell, site)
                if own == site or (own in measured and not experiment.target.aim.fits_length):
                    found.append(column.wanted(compartment, own, cell))
        return found

    def _input_site(self, present: int) -> int:
        """The present site, unless the table has no input there."""
        if self.amplitudes.shape[1] == 1:
            return present if np.nanargmax(self.amplitudes) == present else 0
        measured = self._measured_inputs()
        return present if present in measured else min(measured, default=0)

    def _measured_inputs(self) -> list[int]:
        return np.flatnonzero(np.isfinite(self.amplitudes).any(axis=0)).tolist()


def check_compartments(count: int) -> None:
    if not 2 <= count <= limits.COMPARTMENTS:
        raise InputError(
            f"a neuron has 2 to {limits.COMPARTMENTS} compartments, and this table {count:,}"
        )


def mean_and_sd(
    values: Floats, cells: Ints, shape: tuple[int, ...], remarks: list[str]
) -> tuple[Floats, Floats | None]:
    """Pools the `values` that share a flat index in `cells`; NaN and outliers are left out."""
    known = np.isfinite(values)
    mean, sd = np.full((2, *shape), np.nan)
    wild = 0
    order = np.argsort(cells[known].astype(np.int16), kind="stable")
    places, starts = np.unique(cells[known][order], return_index=True)
    for place, group in zip(places, np.split(values[known][order], starts)[1:], strict=True):
        usual = group[~outliers(group)] if len(group) >= _ENOUGH_FOR_OUTLIERS else group
        wild += len(group) - len(usual)
        mean.flat[place] = usual.mean()
        sd.flat[place] = usual.std(ddof=1) if len(usual) > 1 else np.nan
    if wild:
        remarks.append(f"Outliers, passed over: {wild:,}.")
    return mean, sd if np.isfinite(sd).any() else None


def _at_site(table: Floats, site: int) -> Floats:
    """Moves a single column to that of the input site. A square stays as it is."""
    if table.shape[1] > 1 or site == 0:
        return table
    return np.where(np.arange(len(table)) == site, table, np.nan)
