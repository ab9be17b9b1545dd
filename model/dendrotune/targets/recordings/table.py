"""The columns of a table over time, as channels and sweeps."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError, Question
from dendrotune.files.disk import check_size, decoded
from dendrotune.targets.recordings.choices import TIME, Choices, NoInterval, NoUnit, time_unit
from dendrotune.targets.recordings.signal import Series, Signal, converted
from dendrotune.targets.tables import by_time
from dendrotune.targets.tables.columns import Choices as TableChoices
from dendrotune.targets.tables.columns import Column, Reading, with_role
from dendrotune.targets.tables.frame import Frame
from dendrotune.targets.tables.headings import MICROSECONDS, UNITS
from dendrotune.targets.tables.reader import frame_of

CURRENT = re.compile(
    r"^i([ _]?(inj\w*|stim|in|m|clamp))?$|^stim\w*$|current|command|cmd", re.IGNORECASE
)
_HEAD_BYTES = 1 << 16
_LINE_OF_NUMBERS = re.compile(r'(?:^|\r)[ \t"]*[-+−]?[.,]?\d', re.MULTILINE)
_UNIT = re.compile(r"[(\[]\s*\D{1,3}\s*[)\]]|[\s_/]+(in )?([mµμu]?V|[pn]A)\s*$", re.IGNORECASE)
_VECTOR = re.compile(r"\bv\(\s*[\d.]+\s*\)")
_MOST_VECTORS = 16
_SWEEP = re.compile(r"(sweep|trial|trace|repeat|episode)[\s_#]*\d+", re.IGNORECASE)


def read(source: Path | str, choices: Choices) -> Iterator[Series]:
    """Reads a table over time.

    NEURON writes each vector as a data set. Unless one is selected, all of them are channels.
    """
    if _RUN_FITTER.search(_head(source)):
        if isinstance(source, Path):
            check_size(source.stat().st_size, limits.TABLE_BYTES)
        yield from _of_run_fitter(
            source if isinstance(source, str) else decoded(source.read_bytes())
        )
        return
    columns, select = choices.columns, choices.select
    reading = Reading(TableChoices(columns=columns, select=select), "")
    try:
        frame = frame_of(reading, source)
    except Question:
        labels = reading.parts[-1].names if reading.parts and not reading.parts[-1].chosen else []
        if 0 < len(labels) <= _MOST_VECTORS and all(map(_VECTOR.search, labels)):
            for label in labels:
                yield from read(source, choices.changed(select=[*select, label]))
            return
        if not _unitless_currents(reading, choices):
            raise
    # The reader of tables would take a current's few levels for groups of rows.
    if unitless := _unitless_currents(reading, choices):
        ignored = [f"{c.place + 1}=ignore" for c in unitless]
        reading = Reading(TableChoices(columns=[*columns, *ignored], select=select), "")
        frame = frame_of(reading, source)
    is_plain = not (by_time.is_long(reading) or with_role(reading, "repeat") or frame.title_unit)
    has_voltage = any(c.unit in UNITS["voltage"] for c in reading.columns)
    if by_time.is_over_time(reading) and (has_voltage or not is_plain):
        yield from _series(reading, frame, unitless, choices)
    else:
        yield from _bare_series(reading, frame, unitless, choices)


def is_note(file: Path) -> bool:
    """Whether a text file has too few lines of numbers to be a sweep."""
    if file.suffix.lower() not in (".txt", ".csv", ".tsv", ".dat"):
        return False
    return len(_LINE_OF_NUMBERS.findall(_head(file))) < limits.FEWEST_SAMPLES


def _head(source: Path | str) -> str:
    if isinstance(source, str):
        return source[:_HEAD_BYTES]
    with source.open("rb") as file:
        return file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1")


def _unitless_currents(reading: Reading, choices: Choices) -> list[Column]:
    """The columns without a unit that their heading, or the user, calls a current."""
    if (frame := reading.frame) is None:
        return []

    def is_current(column: Column) -> bool:
        is_named = column.heading.casefold() == (choices.current or "").casefold()
        has_unit = converted(choices.unit_of(column.heading))[0] == "pA"
        # Whole numbers under "i" or "stimulus" may name sites.
        is_label = column.role in ("compartment", "input")
        if is_label and all(map(str.isdecimal, frame.column(column.place))):
            return is_named or has_unit
        return bool(is_named or CURRENT.search(column.heading) or (has_unit and not column.site))

    candidates = [c for c in reading.columns if c.heading and not (c.unit or c.chosen)]
    return [
        c for c in candidates if c.role != "time" and frame.has_numbers(c.place) and is_current(c)
    ]


def _bare_series(
    reading: Reading, frame: Frame, unitless: list[Column], choices: Choices
) -> Iterator[Series]:
    """Columns of samples that lack their times or their units, or hold only a current."""
    columns = [c for c in reading.columns if c.role not in ("ignore", "group", "sd")] + unitless
    columns = [c for c in columns if frame.has_numbers(c.place)]
    time = next(iter(with_role(reading, "time")), None)
    if time is None and len(columns) > 1 and not choices.interval_ms:
        time = columns[0]
        is_rising = (np.diff(frame.numbers_of(time.place)) >= 0).all()
        if is_rising and not (time.heading or choices.unit_of(TIME)):
            question = "the first column looks like times, but in which unit: s, ms or µs?"
            raise NoUnit(TIME, f"{question} (As a column, it is 1=time:ms.)", "ms")
        if is_rising and time.heading:
            question = "a recording needs a column of times. Which is it?"
            raise reading.ask_role(question, (time, "time:ms"))
        time = time if is_rising else None
    columns = [c for c in columns if c is not time]
    if len(frame.body) < limits.FEWEST_SAMPLES or not columns:
        raise frame.top.error(f"a recording needs {limits.FEWEST_SAMPLES} samples or more")
    values = frame.numbers([c.place for c in columns])
    times: Floats
    if time:
        times = frame.numbers_of(time.place) * converted(_time_unit(time, frame, choices))[1]
        frame.refuse_rows(np.isnan(times), "the time is missing")
    elif choices.interval_ms:
        # NEURON writes a vector's length above it, and may end with the 0 of an empty vector.
        if values.shape[1] == 1 and values[0, 0] in (len(values) - 1, len(values) - 2):
            values = values[1 : 1 + int(values[0, 0])]
        times = np.arange(len(values), dtype=np.float64) * choices.interval_ms
    else:
        raise NoInterval
    if len(columns) > limits.RECORDING_SITES and not any(c.heading or c.chosen for c in columns):
        # No cell has so many electrodes.
        columns = [c._replace(role="sweep") for c in columns]
    seen: Counter[str] = Counter()
    for name, column, own in zip(_channel_names(columns), columns, values.T, strict=True):
        unit, known = column.unit or frame.title_unit, np.isfinite(own)
        signal = Signal.of_samples(times[known], converted(unit)[1] * own[known])
        yield Series(name, unit, seen[name], signal)
        seen[name] += 1


def _time_unit(time: Column, frame: Frame, choices: Choices) -> str:
    last = frame.body[-1].cell(time.place)
    return time.unit or time_unit(choices, f"the times end at {last:.20}")


def _series(
    reading: Reading, frame: Frame, unitless: list[Column], choices: Choices
) -> Iterator[Series]:
    time = with_role(reading, "time")[0]
    size = converted(_time_unit(time, frame, choices))[1] * MICROSECONDS["ms"]
    unit = next((name for name, own in MICROSECONDS.items() if np.isclose(own, size)), "")
    reading.columns[time.place] = time._replace(unit=unit)
    times, _, voltages, unit, columns, keys = by_time.samples(reading, frame)
    if unit != "mV":
        raise InputError(f"a cell's recording is in mV, µV or V, and this table is in {unit}")
    currents = [c for c in reading.columns if _is_current(c) and frame.has_numbers(c.place)]
    currents += unitless
    values = [*voltages.T]
    values += [converted(c.unit)[1] * frame.numbers_of(c.place) for c in currents]
    names = _channel_names([*columns, *currents])
    units = [reading.used[c.place].unit for c in columns] + [c.unit for c in currents]
    groups = by_time.rows_of_sweeps(reading, frame, keys)
    if len({site for (_, site), _ in groups}) > 1:
        raise InputError("has several inputs, so it is a table of traces and not one recording")
    seen: Counter[str] = Counter()
    for _, rows in groups:
        site = _site_of(frame, keys, int(rows[0]))
        for name, stated, column in zip(names, units, values, strict=True):
            if site:
                name = site if converted(stated)[0] == "mV" else f"{site} {name}"
            known = np.isfinite(column[rows])
            if known.any():
                if known.sum() < limits.FEWEST_SAMPLES:
                    cause = (
                        f"a sweep of {name!r:.40} has fewer than {limits.FEWEST_SAMPLES} samples"
                    )
                    raise frame.body[rows[0]].error(cause)
                signal = Signal.of_samples(times[rows][known] / 1000, column[rows][known])
                yield Series(name, stated, seen[name], signal)
            seen[name] += 1


def _is_current(column: Column) -> bool:
    return column.is_current and not column.chosen


def _site_of(frame: Frame, keys: list[Column], row: int) -> str:
    """The site that a row of the long form names; empty in the wide form."""
    label = next((frame.body[row].cell(c.place) for c in keys if c.role == "compartment"), "")
    return f"compartment {label}" if label.isdigit() else label.lower()


def _channel_names(columns: list[Column]) -> list[str]:
    """The channel of each column. Columns that get the same name are its sweeps.

    ATF repeats a sweep's heading for each of its channels, so a repeated heading gets a number.
    """
    names: list[str] = []
    seen: Counter[tuple[str, str]] = Counter()
    for column in columns:
        kind = "current" if _is_current(column) else "voltage"
        heading = _UNIT.sub("", column.heading).strip()
        if column.role == "sweep":
            names.append(kind)
            continue
        name = (heading if column.role == "site" else _SWEEP.sub("", heading)).strip(" _-,") or kind
        voltages = (x for x, c in zip(names, columns, strict=False) if not _is_current(c))
        if kind == "current" and name in voltages and "current" not in name.lower():
            name += " current"
        seen[name, heading] += 1
        names.append(name if seen[name, heading] == 1 else f"{name} {seen[name, heading]}")
    return names


_RUN_FITTER = re.compile(r"^RegionFitness xdat ydat.*\s+\|.*\|\s+(\d{1,9})\s", re.MULTILINE)
"""A title, a label between bars, and the count of the times and of the voltages that follow."""


def _of_run_fitter(text: str) -> Iterator[Series]:
    """Reads a file of NEURON's Multiple Run Fitter, in which each block is a site."""
    parts = _RUN_FITTER.split(text)[1:]
    for site, (stated, body) in enumerate(zip(parts[::2], parts[1::2], strict=True), start=1):
        count = max(int(stated), limits.FEWEST_SAMPLES)
        try:
            times, voltages = np.array(body.split()[: 2 * count], dtype=float).reshape(2, count)
        except ValueError:
            raise InputError(f"block {site} lacks its {count:,} times and voltages") from None
        if not (np.isfinite(times).all() and (np.diff(times) >= 0).all()):
            raise InputError(f"the times of block {site} do not rise")
        yield Series(f"site {site}", "mV", 0, Signal.of_samples(times, voltages))
