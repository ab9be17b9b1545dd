"""Reads a table of spike counts or firing rates against the injected current."""

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError, Question
from dendrotune.experiment.firing import Sweep
from dendrotune.targets.firing.point_neuron import STEP_MS, Passive
from dendrotune.targets.tables.columns import Column, Reading, the_column, with_role
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.headings import HERTZ, PICOAMPERES, durations_ms, read_firing
from dendrotune.targets.tables.rates import RateTable

_ROLES = ("current", "count", "rate")
_USUAL_STEP_MS = 1000.0
_HIGHEST_HZ = 1000.0
_PLAUSIBLE_PA = (2.0, 50_000.0)
"""Of the largest step."""
_FEWEST_CURRENTS = 2


def mark_columns(reading: Reading, frame: Frame) -> None:
    """Gives the columns their roles, if the headings or the user speak of firing and current."""
    columns = reading.columns
    if any(c.chosen and c.role not in (*_ROLES, "group", "ignore") for c in columns):
        return
    named = [
        c if c.chosen and c.unit else _marked(c) if frame.has_numbers(c.place) else c
        for c in columns
    ]
    roles = {c.role for c in named}
    has_times = any(c.role == "time" and c.sure and _rises(frame, c) for c in named)
    is_chosen = any(c.chosen and c.role in _ROLES for c in columns)
    if is_chosen or ("current" in roles and roles & {"count", "rate"} and not has_times):
        columns[:] = [c._replace(role="ignore") if c.role == "time" else c for c in named]


def _marked(column: Column) -> Column:
    role, unit, sure = read_firing(column.heading)
    if column.chosen:
        return column._replace(unit=unit) if role == column.role else column
    return column._replace(role=role, unit=unit, sure=sure) if role in _ROLES else column


def _rises(frame: Frame, column: Column) -> bool:
    return len(set(frame.column(column.place))) > 1


def is_against_current(reading: Reading) -> bool:
    return bool(with_role(reading, *_ROLES))


def read(reading: Reading, frame: Frame) -> RateTable:
    from dendrotune.targets.firing.step_fit import fit_steps, rheobase_of

    pa, step_ms = _currents(reading, frame), _stated_duration(reading, frame)
    column = _firing_column(reading, frame, step_ms)
    values = frame.numbers_of(column.place)
    frame.refuse_rows(values < 0, f"a {column.role} of spikes cannot be negative")
    frame.refuse_rows(np.isnan(pa) & np.isfinite(values), "has no current")
    if step_ms is None and column.role == "count":
        raise Question(
            f"{column.name} counts spikes. How long did each step last, in ms?",
            "--step-ms 500",
            "step_ms = 500",
        )
    if column.role == "rate":
        assumed = "" if step_ms else f", which is assumed to last {_USUAL_STEP_MS:g} ms"
        reading.remarks.append(f"Each rate is taken as the mean over its step{assumed}.")
    step_ms = step_ms or _USUAL_STEP_MS
    if column.role == "rate":
        values = values * HERTZ[column.unit or "Hz"] * step_ms / 1000
    frame.refuse_rows(
        values > _HIGHEST_HZ * step_ms / 1000, f"no cell fires at more than {_HIGHEST_HZ:g} Hz"
    )
    pairs = sorted(
        zip(*(x[np.isfinite(values)].round(6).tolist() for x in (pa, values)), strict=True)
    )
    if len({current for current, _ in pairs}) < _FEWEST_CURRENTS:
        raise InputError(f"an f-I curve needs at least {_FEWEST_CURRENTS} different currents")
    if len(pairs) > limits.SWEEPS:
        raise InputError(f"has {len(pairs):,} steps; the limit is {limits.SWEEPS}")
    sweeps = [Sweep(pa=current, count=count) for current, count in pairs]
    passive = Passive.assumed(rheobase_of(sweeps))
    return RateTable(fit_steps(sweeps, step_ms, passive), step_ms, passive)


def _currents(reading: Reading, frame: Frame) -> Floats:
    """In pA."""
    if (column := the_column(reading, "current")) is None:
        other = next((c for c in reading.columns if not c.chosen), reading.columns[0])
        raise reading.ask_role("which column has the current?", (other, "current:pA"))
    if not column.unit:
        question = f"{column.name} states no unit. Is it in pA or nA?"
        raise reading.ask_role(question, (column, "current:pA"))
    reading.use(column, "current", column.unit)
    pa = frame.numbers_of(column.place) * PICOAMPERES[column.unit]
    largest = np.fmax.reduce(np.abs(pa))
    if not _PLAUSIBLE_PA[0] <= largest <= _PLAUSIBLE_PA[1]:
        raise InputError(
            f"the largest current would be {largest:g} pA, as in no cell's f-I curve; is "
            f"{column.name} really in {column.unit}?"
        )
    return pa


def _firing_column(reading: Reading, frame: Frame, step_ms: float | None) -> Column:
    """Of a count and a rate, the count says more, if the step's duration is known."""
    found = with_role(reading, "count", "rate")
    if not found:
        other = next((c for c in reading.columns if not c.chosen), reading.columns[-1])
        raise reading.ask_role("which column has the count or the rate?", (other, "rate:Hz"))
    order = ("count", "rate") if step_ms else ("rate", "count")
    best = min(found, key=lambda c: (not c.sure, order.index(c.role)))
    rivals = [c for c in found if (c.role, c.sure) == (best.role, best.sure)]
    if len(rivals) > 1:
        raise reading.ask_which(rivals, best.role)
    if not best.sure:
        what = "mean rate in Hz over" if best.role == "rate" else "count of spikes in"
        raise reading.ask_role(f"is {best.name} the {what} the whole step?", (best, best.role))
    reading.use(best, best.role, best.unit)
    return best


def _stated_duration(reading: Reading, frame: Frame) -> float | None:
    """The steps' duration in ms, from the user, a column, a heading or a title."""
    found = {reading.choices.step_ms} if reading.choices.step_ms is not None else set()
    if not found:
        for column in reading.columns:
            role, unit, _ = read_firing(column.heading)
            if role == "duration" and (ms := durations_ms(f"1 {unit}")):
                values = frame.numbers_of(column.place)
                found |= set((ms[0] * values[np.isfinite(values)]).tolist())
        if len(found) > 1:
            raise InputError("the steps have different durations; keep the rows of one of them")
    if not found:
        texts = [c.heading for c in with_role(reading, "count", "current")]
        texts += [
            title for title in frame.titles if read_firing(title)[0] or "step" in title.lower()
        ]
        found = {ms for text in texts for ms in durations_ms(text)}
    if len(found) != 1:
        return None
    if not STEP_MS[0] <= (step_ms := found.pop()) <= STEP_MS[1]:
        raise InputError(f"a step must last {STEP_MS[0]:g} to {STEP_MS[1]:g} ms, not {step_ms:g}")
    return step_ms
