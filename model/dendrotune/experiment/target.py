"""What the neuron should do. The defaults are the paper's."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.experiment.behaviour import Behaviour
from dendrotune.experiment.cell_model import CellModel, DetailedCell
from dendrotune.experiment.fields import Dac, Section, one_of, setting
from dendrotune.experiment.firing import Scale, Sweep
from dendrotune.experiment.sources import (
    Amplitudes,
    Dendrite,
    Fit,
    Numbers,
    Reference,
    RepeatFit,
    Source,
)
from dendrotune.features.bins import BINS
from dendrotune.features.shape import Feature
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.registry import OBJECTIVES, ObjectiveEntry

LENGTH_MAX = 20.0
SOURCES: dict[str, type[Source]] = {
    source.tag: source for source in (Numbers, Dendrite, Amplitudes, Reference, CellModel)
}
"""The sources by their tags. Where the keys select several, the later one wins."""

_Dacs = Annotated[
    tuple[Dac, ...],
    BeforeValidator(
        lambda x: (x,) if isinstance(x, int) else x, json_schema_input_type=Dac | tuple[Dac, ...]
    ),
]
# TOML has no null, so an unmeasured value is written there as nan.
_Entry = Annotated[
    float | None, BeforeValidator(lambda x: None if isinstance(x, float) and math.isnan(x) else x)
]
_Table = tuple[tuple[_Entry, ...], ...]


class WantedFeature(Section):
    """One feature of one EPSP, which is matched beside the objective."""

    feature: Feature
    compartment: int = setting(0, "Compartment", "Where the EPSP is recorded.", ge=0)
    input: int = setting(0, "Input", "Where it is evoked.", ge=0)
    value: float = setting(..., "Value", "A time, or a peak in the unit of amplitudes.", gt=0)
    tolerance: float | None = setting(None, "Tolerance", "In the same unit; by default 10 %.", gt=0)
    time_unit: Literal["µs", "ms"] = setting(
        "µs", "Time unit", "µs on the chip, or ms in the cell."
    )


class ReadoutGains(Section):
    """By what the read-out multiplies each compartment's voltage, which a network never sees."""

    gains: tuple[Annotated[float, Field(ge=0.1, le=10)], ...]
    covariance_factor: tuple[tuple[Annotated[float, Field(ge=-1, le=1)], ...], ...] = Field(
        description="The covariance of their logarithms is this matrix times its transpose."
    )
    weight_exponents: tuple[Annotated[float, Field(ge=0.25, le=4)], ...] = Field(
        description="Each input's current follows this power of its weight."
    )
    measured_on: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        n, rows = len(self.gains), self.covariance_factor
        if [len(row) for row in rows] != [n] * n:
            raise InputError("needs a row and a column for each gain", "covariance_factor")
        if len(self.weight_exponents) != n:
            raise InputError("needs one for each gain", "weight_exponents")
        return self


class Target(Section):
    """The keys under [target]. A source keeps its values while another is chosen; see `basis`."""

    model_config = ConfigDict(extra="allow", json_schema_extra={"additionalProperties": False})
    file_keys = ("table", "values", "columns", "select", "divide_by")

    objective: str = setting(
        "length",
        "What to match",
        "What must match: λ (Eq. 3), λ and h_00 (Eq. 4), all h_ij (Eq. 5), traces, or firing.",
    )
    length_constant: float = setting(
        1.07, "Length constant", "The wanted λ.", unit="compartments", gt=0, le=LENGTH_MAX
    )
    amplitude: float = setting(
        147.0,
        "EPSP at the input",
        "The wanted h_00, the EPSP's height at the input site.",
        unit="ADC steps",
        gt=0,
        le=ADC_MAX,
    )
    reference: _Dacs | None = setting(
        None,
        "Reference at",
        "Measure the target at these DAC values: one for all, leak and coupling, or one for each.",
        unit="DAC",
        min_length=1,
    )
    repeats: int | None = setting(
        None,
        "Repeats",
        "How often the reference is measured. If absent, as the search's precision needs.",
        ge=1,
        le=limits.REPEATS,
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
    traces: tuple[_Table, ...] | None = setting(
        None,
        "Traces",
        "The wanted time courses, laid out like `amplitudes`, with a mean for each bin.",
        unit="ADC steps",
    )
    trace_uncertainty: float | None = setting(
        None,
        "Uncertainty of the traces",
        "The standard error of measured `traces`. It widens the tolerance, up to its cap.",
        unit="%",
        ge=0,
        le=100,
    )
    features: tuple[WantedFeature, ...] = setting(
        (),
        "Features",
        "Features of single EPSPs that must lie within their tolerances.",
        max_length=1000,
    )
    steps_pa: tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...] = setting(
        (),
        "Steps of current",
        "For a model that fires, currents that must match too; by default around the rheobase.",
        unit="pA",
        max_length=limits.STEPS,
    )
    step_ms: float = setting(
        600.0, "Step's length", "How long each step of current lasts.", unit="ms", ge=10, le=10_000
    )
    sweeps: tuple[Sweep, ...] = setting(
        (),
        "Sweeps",
        "The f-I curve of the cell that the model was fitted to. Set by the program.",
        max_length=limits.SWEEPS,
    )
    behaviour: Behaviour | None = setting(
        None, "Behaviour", "What an active dendrite should compute. The model is changed to do so."
    )
    scale: Scale | None = setting(
        None, "Scale", "That of a neuron that fires, once a job has begun. Set by the program."
    )
    speed_up: float | None = setting(
        None,
        "Speed-up",
        "How many times faster than the cell the chip runs. Chosen if absent.",
        ge=1,
        le=1e6,
    )
    mv_per_step: float | None = setting(
        None,
        "One ADC step",
        "What one is in the cell. It changes no search.",
        unit="mV",
        gt=0,
        le=1e6,
    )
    compartment_pf: float | None = setting(
        None,
        "Untuned capacitance",
        "What an untuned compartment has in the cell. It changes no search.",
        unit="pF",
        gt=0,
        le=1e6,
    )
    error_limit: float = setting(
        10.0,
        "Error limit",
        "How far the chip may be from your own cell or recording, and still match.",
        unit="%",
        gt=0,
        le=100,
    )
    shape_only: bool = setting(
        False,
        "Compare shapes only",
        "Compare amplitudes in % of h_00, for data in other units such as mV.",
    )
    fit: Fit = setting(
        "offset",
        "Fitted as",
        "How λ is fitted, to target and chip alike. offset: A·exp(-x/λ) + c, as in the paper; "
        "amplitude: A·exp(-x/λ); falling-ratio: h_x/h_0 = exp(-x/λ); "
        "rising-ratio: h_0/h_x = exp(x/λ).",
    )
    length_constant_um: float | None = setting(
        None, "Length constant", "The wanted λ of a real dendrite.", unit="µm", gt=0, le=1e6
    )
    um_per_compartment: float | None = setting(
        None,
        "One compartment",
        "The dendrite's length for one compartment.",
        unit="µm",
        gt=0,
        le=1e6,
    )
    source: str = setting("", "Source", "Where the values come from.", max_length=1000)
    measured_on: str = setting(
        "", "Measured on", "Where `amplitudes` were measured. Set by the program."
    )
    repeat_fit: RepeatFit | None = setting(
        None, "Repeat fit", "λ of the repeats behind `amplitudes`. Set by the program."
    )
    readout: ReadoutGains | None = setting(
        None, "Read-out", "The gains that are taken out of each measurement. Set by the program."
    )

    @classmethod
    def added_tables(cls) -> Mapping[str, type[Section]]:
        return {tag: source for tag, source in SOURCES.items() if issubclass(source, Section)}

    @classmethod
    def choices(cls, key: str) -> tuple[str, ...]:
        return tuple(OBJECTIVES) if key == "objective" else super().choices(key)

    @field_validator("objective")
    @classmethod
    def _registered(cls, name: str) -> str:
        return one_of(OBJECTIVES, name)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.aim.fires and not self.firing_model:
            raise InputError(
                f"{self.objective} needs a model with a table [[target.model.firing]]", "objective"
            )
        if self.behaviour and not self.aim.fires:
            raise InputError("is that of a neuron that fires, so match firing", "behaviour")
        if self.aim.fires and self.features:
            raise InputError("are those of single EPSPs, which firing does not measure", "features")
        if self.is_shape and self.aim.needs_height:
            raise InputError(f"leaves no amplitude for {self.objective} to match", "shape_only")
        if self.length_constant_um is not None:
            self._check_distances(self.length_constant_um)
        for key, table in (("amplitudes", self.amplitudes), ("amplitude_sd", self.amplitude_sd)):
            if table is not None and {len(row) for row in table} not in ({1}, {len(table)}):
                raise InputError("must be square, or a single column", key)
        if self.traces is not None:
            rows = {len(row) for row in self.traces}
            bins = {len(x) for row in self.traces for x in row}
            if rows not in ({1}, {len(self.traces)}) or bins != {BINS}:
                raise InputError(
                    f"must be square or a single column, with {BINS} bins each", "traces"
                )
        return self

    def _check_distances(self, length_um: float) -> None:
        if not isinstance(self.basis, Dendrite):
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
    def basis(self) -> Source:
        """The one source that the keys select."""
        keys = vars(self) | (self.model_extra or {})
        return next(filter(None, (source.of(keys) for source in reversed(SOURCES.values()))))

    @property
    def detailed_cell(self) -> DetailedCell | None:
        """The reconstructed cell that the target was reduced from, if there is one."""
        return basis.cell if isinstance(basis := self.basis, CellModel) else None

    @property
    def firing_model(self) -> CellModel | None:
        """The model whose spikes are wanted, if that is the objective."""
        basis = self.basis if self.aim.fires else None
        return basis if isinstance(basis, CellModel) and basis.firing else None

    @property
    def needs_measuring(self) -> bool:
        return isinstance(basis := self.basis, Reference) and basis.measured is None

    @property
    def is_shape(self) -> bool:
        """Whether voltages are compared relative to the EPSP at the input."""
        return self.shape_only or self.basis.is_shape

    @property
    def needed_features(self) -> tuple[str, ...]:
        """What a back end must observe."""
        needed = self.aim.features
        return (*needed, "trace") if self.features and "trace" not in needed else needed

    @property
    def aim(self) -> ObjectiveEntry:
        """The objective's entry in the registry."""
        return OBJECTIVES[self.objective]
