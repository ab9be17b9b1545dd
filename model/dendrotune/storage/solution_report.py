"""The sections of a solution that are derived for its readers, and that we never read back."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from dendrotune.arrays import Floats, Table, to_table
from dendrotune.features.shape import Feature
from dendrotune.report.attenuation import PathAttenuation, winner_length
from dendrotune.report.responses import target_features, winner_responses
from dendrotune.report.scaling import cell_values, input_currents, pa_per_unit, scaling_of
from dendrotune.results import Estimate, Run
from dendrotune.units import CELL_UNITS, Basis


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Features(_Part):
    """Each feature as [compartment][input], for the compartments in `inputs`."""

    inputs: tuple[int, ...]
    units: dict[Feature, str]
    found: dict[Feature, Table]
    target: dict[Feature, Table] = Field(description="Null where the target says nothing.")


class Factor(_Part):
    value: float
    basis: Basis


class Inputs(_Part):
    """The first value of each compartment's synaptic current, on the neuron's one scale."""

    test_pa: tuple[float, ...] = Field(description="Of the inputs that gave the features.")
    pa_per_weight: tuple[float, ...] = Field(description="With the sources' weights summed.")
    is_measured: tuple[bool, ...]


class Cell(_Part):
    """The solution in the units of the cell that it stands for."""

    speed_up: float
    scaling: dict[str, Factor]
    values: dict[str, tuple[float, ...]] = Field(description="Laid out like the settings.")
    units: dict[str, str]
    values_from: Literal["time constants", "nominal curves"]
    length_constant_um: float | None
    features: Features
    inputs: Inputs | None = None


class FiringCell(_Part):
    """The same for a neuron that fires."""

    speed_up: float
    scaling: dict[str, Factor]
    rest_mv: float
    rest_steps: float = Field(description="The reading that stands for `rest_mv`.")
    values: dict[str, tuple[float | None, ...]] = Field(
        description="Laid out like the settings. A potential is null unless it was fitted."
    )
    units: dict[str, str]
    values_from: Literal["fit", "nominal curves"]
    pa_per_weight: dict[Literal["excitation", "inhibition"], tuple[float, ...]] = Field(
        description="For each compartment, with the sources' weights summed."
    )
    pa_per_code: dict[Literal["source", "sink"], tuple[float, ...]] = Field(
        description="Of each compartment's current source."
    )


def _firing_cell(run: Run, estimate: Estimate) -> FiringCell:
    experiment, scaling = run.experiment_at(-1), scaling_of(run)
    space, scale = experiment.neuron.space, experiment.scale
    values = _rounded(cell_values(scaling, experiment, estimate))

    def pa(is_current: bool, sign: int) -> tuple[float, ...]:
        return _rounded(pa_per_unit(experiment, np.array(estimate.settings), is_current, sign))

    return FiringCell(
        speed_up=scale.speed_up,
        scaling={name: Factor(**each._asdict()) for name, each in scaling.factors.items()},
        rest_mv=scale.rest_mv,
        rest_steps=scale.rest_steps,
        values=space.by_site([x if np.isfinite(x) else None for x in values]),
        units={kind.name: CELL_UNITS[kind.quantity] for kind in space.kinds},
        values_from="fit" if estimate.values else "nominal curves",
        pa_per_weight={"excitation": pa(False, 1), "inhibition": pa(False, -1)},
        pa_per_code={"source": pa(True, 1), "sink": pa(True, -1)},
    )


def _rounded(values: Floats) -> tuple[float, ...]:
    return tuple(float(f"{x:.5g}") for x in values)


def report_sections(run: Run, estimate: Estimate) -> dict[str, object]:
    """The modes, the features, and the solution in the cell's units, by their keys."""
    experiment, space = run.experiment, run.experiment.neuron.space
    modes = space.by_kind([each.mode for each in space.parameters])
    sections = {"modes": {kind.name: modes[kind.name] for kind in space.kinds if kind.modes}}
    if experiment.target.aim.fires:
        return {**sections, "cell": _firing_cell(run, estimate).model_dump()}
    if not experiment.inputs:
        return dict(sections)
    scaling = scaling_of(run)
    responses = winner_responses(run)
    assert responses is not None
    found = responses.features()
    wanted = target_features(experiment, responses)

    def features(time: str, per_us: float, voltage: str, per_step: float) -> Features:
        def scaled(values: Mapping[Feature, Floats]) -> dict[Feature, Table]:
            return {
                name: to_table((each * (per_step if name == "peak" else per_us)).round(4))
                for name, each in values.items()
            }

        units = {name: voltage if name == "peak" else time for name in found}
        return Features.model_construct(
            inputs=responses.inputs, units=units, found=scaled(found), target=scaled(wanted)
        )

    values = cell_values(scaling, experiment, estimate)
    length, link_um = winner_length(run), PathAttenuation(experiment).link_um
    currents = input_currents(run)
    cell = Cell(
        speed_up=experiment.speed_up,
        scaling={name: Factor(**each._asdict()) for name, each in scaling.factors.items()},
        values={k: _rounded(values[at]) for k, at in space.blocks.items()},
        units={kind.name: CELL_UNITS[kind.quantity] for kind in space.kinds},
        values_from="time constants" if estimate.time_constants else "nominal curves",
        length_constant_um=None
        if length is None
        else length * (link_um or scaling.um_per_compartment.value),
        features=features("ms", scaling.ms_per_us.value, "mV", scaling.mv_per_step.value),
        inputs=Inputs(
            test_pa=_rounded(currents.test_pa),
            pa_per_weight=_rounded(currents.pa_per_weight),
            is_measured=tuple(currents.is_measured.tolist()),
        ),
    )
    return {
        **sections,
        "features": features("µs", 1, "ADC steps", 1).model_dump(),
        "cell": cell.model_dump(),
    }
