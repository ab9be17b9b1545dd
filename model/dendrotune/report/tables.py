"""A run's parameters and traces with their names and units, for scripts and notebooks."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.features.bins import EDGES
from dendrotune.report.outcome import Outcome, outcome_of
from dendrotune.report.responses import target_responses, winner_responses
from dendrotune.report.scaling import cell_values, scaling_of, units_of, wanted_values
from dendrotune.report.spikes import KeyFigure, key_figures, spiking_of
from dendrotune.results import Run
from dendrotune.text import two_digits
from dendrotune.units import CELL_UNITS, natural_system


class ParameterRow(NamedTuple):
    kind: str
    compartment: str
    """For a coupling, the one that it ties to its parent."""
    circuit: int | None
    code: int
    mode: str
    low: int | None
    high: int | None
    """With `low`, the 90 % interval of the code, where the search gives one."""
    time_constant_us: float | None
    value: float | None
    """In the cell."""
    wanted: float | None
    """The same in the target's model."""
    unit: str


class Parameters(Mapping[str, ParameterRow]):
    """A solution's parameters by name. `run.parameters` gives them.

    Each row has a `kind`, `compartment`, `circuit`, `code` and `mode`, the code's 90 % interval
    from `low` to `high`, a `time_constant_us` on the chip, and a `value` in the cell's `unit`,
    beside the `wanted` one if the target is a model.

    Examples
    --------
    >>> run = dendrotune.run("amplitudes")
    >>> run.parameters["leak_0"].code, run.parameters.to_pandas()
    """

    def __init__(self, rows: Mapping[str, ParameterRow]) -> None:
        self._rows = dict(rows)

    def __getitem__(self, name: str) -> ParameterRow:
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return str(self.to_pandas().dropna(axis=1, how="all").to_string(float_format="%.3g"))

    def _repr_html_(self) -> str:
        return str(
            self.to_pandas().dropna(axis=1, how="all").to_html(float_format="%.3g", na_rep="")
        )

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each parameter."""
        import pandas

        return pandas.DataFrame(list(self.values()), pandas.Index(list(self), name="parameter"))


@dataclass(frozen=True, eq=False)
class VoltageTraces:
    """A solution's voltages beside the wanted ones. `run.traces` gives them.

    Attributes
    ----------
    times : array
        In `time_unit`. An EPSP is the mean in each of 14 bins, and these are their middles.
    found, wanted : array
        In `unit`, as (compartment, input, time), with NaN for what is not known. The units are the
        cell's if the target was given in those, and else the chip's.
    compartments, inputs : tuple of str
        Their names. A neuron that fires has one of each: its answer to a barrage.
    spikes : tuple of array
        The spike times of each repeat of that barrage, beside the model's `wanted_spikes`.

    Examples
    --------
    >>> traces = dendrotune.run("cell").traces
    >>> traces.times, traces.found[0, 0], traces.unit, traces.to_pandas()
    """

    times: Floats = field(repr=False)
    found: Floats = field(repr=False)
    wanted: Floats = field(repr=False)
    time_unit: str
    unit: str
    compartments: tuple[str, ...]
    inputs: tuple[str, ...]
    spikes: tuple[Floats, ...] = field(default=(), repr=False)
    wanted_spikes: Floats = field(default_factory=lambda: np.empty(0), repr=False)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each compartment, input and time."""
        import pandas

        levels = {"compartment": self.compartments, "input": self.inputs}
        names = [*levels, f"time ({self.time_unit})"]
        index = pandas.MultiIndex.from_product([*levels.values(), self.times], names=names)
        columns = {"found": self.found.ravel(), "wanted": self.wanted.ravel()}
        named = {f"{name} ({self.unit})": values for name, values in columns.items()}
        return pandas.DataFrame(named, index).reset_index()


def parameters_of(run: Run, step: int = -1) -> Parameters:
    if (estimate := run.estimate_at(step)) is None:
        raise InputError("this run has not completed a step, so it has no solution yet")
    experiment, rows = run.experiment_at(step), {}
    values = cell_values(scaling_of(run, step), experiment, estimate).tolist()
    wanted = wanted_values(experiment).tolist()
    for at, each in enumerate(experiment.neuron.space.parameters):
        unit = CELL_UNITS[each.kind.quantity]
        low, high = estimate.intervals[at] if estimate.intervals else (None, None)
        rows[each.name] = ParameterRow(
            each.kind.name,
            experiment.neuron.name_of(each.site),
            run.placement.parameters[each.name] if run.placement else None,
            estimate.settings[at],
            each.mode,
            low,
            high,
            estimate.time_constants[at] if estimate.time_constants else None,
            values[at] if unit and np.isfinite(values[at]) else None,
            wanted[at] if np.isfinite(wanted[at]) else None,
            unit,
        )
    return Parameters(rows)


def traces_of(run: Run) -> VoltageTraces:
    experiment, name_of = run.experiment, run.experiment.neuron.name_of
    if experiment.target.aim.fires:
        spiking = spiking_of(run)
        chip, model = spiking.chip, spiking.model
        if chip and len(chip.times_ms):
            times, names = chip.times_ms, ((name_of(spiking.site),), ("barrage",))
            voltages = chip.voltage_mv, np.interp(times, model.times_ms, model.voltage_mv)
            found_mv, wanted_mv = (each[None, None] for each in voltages)
            spikes = chip.trains_ms, model.trains_ms[0]
            return VoltageTraces(times, found_mv, wanted_mv, "ms", "mV", *names, *spikes)
    elif (found := winner_responses(run)) and found.traces is not None:
        units, wanted = (
            units_of(run, natural_system(experiment)),
            target_responses(experiment, found),
        )
        return VoltageTraces(
            units.time.factor * (EDGES[1:] + EDGES[:-1]) / 2,
            units.voltage.factor * found.traces,
            units.voltage.factor
            * (np.nan * found.traces if wanted.traces is None else wanted.traces),
            units.time.name,
            units.voltage.name,
            tuple(map(name_of, range(experiment.neuron.compartments))),
            tuple(map(name_of, found.inputs)),
        )
    raise InputError("this run has recorded no traces; `stimulate` records some of its solution")


def verdict_figures(run: Run, outcome: Outcome) -> list[KeyFigure]:
    """The figures behind a verdict. The one that has decided it carries its state."""
    error, most, limit, overall = outcome.error, outcome.at_most, outcome.tolerance, outcome.overall
    if error is None:
        return []
    if not outcome.is_estimate and (figures := key_figures(run)):
        return figures
    name = "Estimated error" if outcome.is_estimate else "Error"
    if judged := outcome.judged.removeprefix("the "):
        name += f" against {judged}" if overall else f" of the {judged}"
    state = run.validation.verdict if run.validation and not outcome.is_estimate else None
    is_bound_decisive = most is not None and outcome.state != "miss"
    found = "below the noise" if outcome.shows_bound else str(error)
    figures = [KeyFigure(name, found, state=None if is_bound_decisive else state)]
    if most:
        state = None if not is_bound_decisive else "match" if run.is_proven_match else "undecided"
        figures.append(KeyFigure("May be as high as", most.percent_text, state=state))
    if limit:
        figures.append(KeyFigure("Allowed", limit.percent_text))
    if overall:
        shares = {f"Model against {overall.against}": overall.model}
        shares["Chip against model"] = overall.chip
        figures += [
            KeyFigure(key, f"{two_digits(x)} %" if x else "below the noise")
            for key, x in shares.items()
        ]
    return figures


def run_html(run: Run) -> str:
    """A notebook's view: the verdict, where and at what cost it was reached, and the parameters."""
    name, outcome = run.experiment.name or "Run", outcome_of(run, natural_system(run.experiment))
    facts: Sequence[tuple[str, object]] = [
        ("Verdict", run.verdict),
        ("Where", run.backend.origin),
        ("Measurements", run.measurements),
        ("Hardware runs", run.hardware_runs),
    ]
    rows = (f"<tr><th>{key}</th><td>{html.escape(str(x))}</td></tr>" for key, x in facts if x)
    table = run.estimate and parameters_of(run)._repr_html_()
    details = f"<details><summary>Parameters</summary>{table}</details>" if table else ""
    title = html.escape(f"{name}: {outcome.word}")
    return f"<p><b>{title}</b></p><table>{''.join(rows)}</table>{details}"
