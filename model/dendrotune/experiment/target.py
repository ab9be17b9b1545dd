"""What the neuron should do. The defaults are the paper's."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from dendrotune import limits
from dendrotune.arrays import Floats, from_table
from dendrotune.errors import InputError
from dendrotune.experiment.fields import Dac, Section, setting
from dendrotune.neuron.circuit import ADC_MAX, DAC_MIDDLE

Fit = Literal["offset", "amplitude", "falling-ratio", "rising-ratio"]
LENGTH_MAX = 20.0

_Dacs = Annotated[
    tuple[Dac, ...],
    BeforeValidator(
        lambda x: (x,) if isinstance(x, int) else x, json_schema_input_type=Dac | tuple[Dac, ...]
    ),
]
# TOML has no null, so an unmeasured cell is written there as nan.
_Cell = Annotated[
    float | None, BeforeValidator(lambda x: None if isinstance(x, float) and math.isnan(x) else x)
]
_Table = tuple[tuple[_Cell, ...], ...]


class RepeatFit(Section):
    """The length constant of repeats that were fitted one by one, and how they were fitted."""

    mean: float = Field(gt=0)
    sd: float = Field(ge=0)
    fit: Fit
    input_site: int
    shape_only: bool


class Target(Section):
    """Values come from `amplitudes`, else from `reference`, else from the numbers."""

    file_keys = ("table", "values", "columns", "select", "divide_by")

    objective: Literal["length", "length-amplitude", "amplitudes"] = setting(
        "length",
        "Objective",
        "What must match: λ (Eq. 3), λ and h_00 (Eq. 4), or all h_ij (Eq. 5).",
    )
    length_constant: float = setting(
        1.07, "Length constant", "The wanted λ.", unit="compartments", gt=0, le=LENGTH_MAX
    )
    amplitude: float = setting(
        147.0,
        "Amplitude",
        "The wanted h_00, the EPSP's height at the input site.",
        unit="ADC steps",
        gt=0,
        le=ADC_MAX,
    )
    reference: _Dacs | None = setting(
        None,
        "Reference",
        "Measure the target at these DAC values: one for all, leak and coupling, or one for each.",
        unit="DAC",
        min_length=1,
    )
    repeats: int = setting(
        1000, "Repeats", "How often the reference is measured.", ge=1, le=limits.REPEATS
    )
    amplitudes: _Table | None = setting(
        None,
        "Amplitudes",
        "The wanted h_ij: a row for each compartment, a column for each input (or just 0).",
        unit="ADC steps",
    )
    amplitude_sd: _Table | None = setting(
        None, "Amplitude SD", "The trial-to-trial SD of `amplitudes`.", unit="ADC steps"
    )
    shape_only: bool = setting(
        False, "Shape only", "Compare amplitudes in % of h_00, for data in other units such as mV."
    )
    fit: Fit = setting(
        "offset",
        "Fit",
        "How λ is fitted, to target and chip alike. offset: A·exp(-x/λ) + c, as in the paper; "
        "amplitude: A·exp(-x/λ); falling-ratio: h_x/h_0 = exp(-x/λ); "
        "rising-ratio: h_0/h_x = exp(x/λ).",
    )
    length_constant_um: float | None = setting(
        None, "Length constant", "The wanted λ of a real dendrite.", unit="µm", gt=0, le=1e6
    )
    um_per_compartment: float | None = setting(
        None, "Spacing", "The dendrite's length for one compartment.", unit="µm", gt=0, le=1e6
    )
    source: str = setting("", "Source", "Where the values come from.", max_length=1000)
    measured_on: str = setting(
        "", "Measured on", "Where `amplitudes` were measured. Set by the program."
    )
    repeat_fit: RepeatFit | None = setting(
        None, "Repeat fit", "λ of the repeats behind `amplitudes`. Set by the program."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.shape_only and self.objective == "length-amplitude":
            raise InputError("leaves no amplitude for length-amplitude to match", "shape_only")
        if self.length_constant_um is not None:
            self._check_distances(self.length_constant_um)
        for key, table in (("amplitudes", self.amplitudes), ("amplitude_sd", self.amplitude_sd)):
            if table is not None and {len(row) for row in table} not in ({1}, {len(table)}):
                raise InputError("must be square, or a single column", key)
        return self

    def _check_distances(self, length_um: float) -> None:
        if self.kind != "distances":
            raise InputError(
                "cannot be combined with amplitudes, a reference or the amplitudes objective",
                "length_constant_um",
            )
        if self.um_per_compartment is None:
            raise InputError("is needed for a length constant in µm", "um_per_compartment")
        if self.fit == "offset":
            raise InputError(
                "a length constant in µm has no offset: say which fit gave it "
                "(amplitude, falling-ratio or rising-ratio)",
                "fit",
            )
        if length_um / self.um_per_compartment > LENGTH_MAX:
            raise InputError(
                f"must be at least {length_um / LENGTH_MAX:.3g} µm, or λ exceeds "
                f"{LENGTH_MAX:g} compartments",
                "um_per_compartment",
            )

    @property
    def kind(self) -> Literal["numbers", "reference", "table", "distances"]:
        if self.amplitudes is not None:
            return "reference" if self.measured_on and self.reference else "table"
        if self.reference is not None or self.objective == "amplitudes":
            return "reference"
        return "numbers" if self.length_constant_um is None else "distances"

    @property
    def needs_measuring(self) -> bool:
        return self.kind == "reference" and self.amplitudes is None

    @property
    def from_outside(self) -> bool:
        """Whether the values were not read from a chip with the paper's estimator of a peak."""
        return {
            "reference": False,
            "table": self.shape_only,
            "numbers": self.fit != "offset",
            "distances": True,
        }[self.kind]

    @property
    def reference_dacs(self) -> tuple[int, ...]:
        return self.reference or (DAC_MIDDLE,)

    def matrix(self) -> Floats | None:
        """`amplitudes` as n x n, with NaN where nothing was measured."""
        return _square(self.amplitudes)

    def matrix_sd(self) -> Floats | None:
        return _square(self.amplitude_sd)


def _square(table: _Table | None) -> Floats | None:
    if table is None:
        return None
    square = np.full((len(table), len(table)), np.nan)
    square[:, : len(table[0])] = from_table(table)
    return square
