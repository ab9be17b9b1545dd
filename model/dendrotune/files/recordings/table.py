"""The columns of a table over time, as channels and sweeps."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dendrotune import limits
from dendrotune.errors import InputError, Question
from dendrotune.files.recordings.signal import Series, Signal, converted
from dendrotune.files.tables import by_time
from dendrotune.files.tables.frame import Frame
from dendrotune.files.tables.reader import frame_of
from dendrotune.files.tables.reading import Choices, Column, Reading

_UNIT = re.compile(r"[(\[]\s*\D{1,3}\s*[)\]]|[\s_/]+(in )?([mµμu]?V|[pn]A)\s*$", re.IGNORECASE)
_VECTOR = re.compile(r"\bv\(\s*[\d.]+\s*\)")
_MOST_VECTORS = 16
_SWEEP = re.compile(r"(sweep|trial|trace|repeat|episode)[\s_#]*\d+", re.IGNORECASE)


def read(source: Path | str, choices: Choices) -> Iterator[Series]:
    """Reads a table over time.

    NEURON writes each vector as a data set. Unless one is selected, all of them are channels.
    """
    reading = Reading(choices, "")
    try:
        frame = frame_of(reading, source)
    except Question:
        labels = reading.parts[-1].names if reading.parts and not reading.parts[-1].chosen else []
        if not (0 < len(labels) <= _MOST_VECTORS and all(map(_VECTOR.search, labels))):
            raise
        for label in labels:
            yield from read(source, choices._replace(select=[*choices.select, label]))
    else:
        yield from _series(reading, frame)


def _series(reading: Reading, frame: Frame) -> Iterator[Series]:
    if not by_time.is_over_time(reading):
        raise reading.ask_role(
            "a recording needs a column of times. Which is it?", (reading.columns[0], "time:ms")
        )
    times, _, voltages, unit, columns, keys = by_time.samples(reading, frame)
    if unit != "mV":
        raise InputError(f"a cell's recording is in mV, µV or V, and this table is in {unit}")
    currents = [c for c in reading.columns if _is_current(c) and frame.has_numbers(c.place)]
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
    names = []
    seen: Counter[tuple[str, str]] = Counter()
    for column in columns:
        kind = "current" if _is_current(column) else "voltage"
        heading = _UNIT.sub("", column.heading).strip()
        if column.role == "sweep":
            names.append(kind)
            continue
        name = (heading if column.role == "site" else _SWEEP.sub("", heading)).strip(" _-,") or kind
        if kind == "current" and name in names and "current" not in name.lower():
            name += " current"
        seen[name, heading] += 1
        names.append(name if seen[name, heading] == 1 else f"{name} {seen[name, heading]}")
    return names
