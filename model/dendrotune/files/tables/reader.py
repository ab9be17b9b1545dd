"""Reads a table from a file or from pasted text."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.files.disk import read_text, reading
from dendrotune.files.tables.layout import TargetTable, understand
from dendrotune.files.tables.text import split_text
from dendrotune.files.tables.workbook import read_sheets
from dendrotune.registry import VALUE_KINDS

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")
_PICKLES = (".pkl", ".pickle")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *_WORKBOOKS, *_OTHER_WORKBOOKS, *_PICKLES)
"""Those that cannot be read are listed too, since their message says how to convert them."""


@checked
def read_table(path: str | Path, values: str | None = None) -> TargetTable:
    """Amplitudes, or attenuation against distance, from CSV, TSV, spaced text or xlsx.

    `values` is "amplitude", "ratio" or "log-ratio", for distances whose heading does not say.
    """
    path, kind = Path(path), _kind(values)
    suffix = path.suffix.lower()
    if suffix in _PICKLES:
        raise InputError(_how_to_convert(path))
    if suffix in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: save it as .xlsx or .csv first")
    if suffix in _WORKBOOKS:
        return _from_workbook(path, kind)
    text = read_text(path, limits.TABLE_BYTES)
    with _naming(str(path)):
        return replace(understand(*split_text(text), kind), source=path.name)


def parse_table(text: str, values: str | None = None, source: str = "pasted table") -> TargetTable:
    """As `read_table`, for text such as cells copied from a spreadsheet."""
    kind = _kind(values)
    with _naming(source):
        if len(text) > limits.TABLE_BYTES:
            raise InputError(f"larger than the limit of {limits.TABLE_BYTES / 1e6:g} MB")
        return replace(understand(*split_text(text), kind), source=source)


def _from_workbook(path: Path, kind: str | None) -> TargetTable:
    with reading(path, limits.TABLE_BYTES):
        sheets = read_sheets(path)
    # Sheets of notes are passed over, but never a sheet of numbers, even one that has a mistake.
    sizes = {name: sum(row.holds_numbers for row in rows) for name, rows in sheets.items()}
    tables = [name for name, size in sizes.items() if size > 1] or list(sheets)
    if len(tables) != 1:
        reason = (
            f"the sheets {', '.join(map(repr, tables))} could each be the table; save one as CSV"
        )
        raise InputError(f"{path}: {reason if tables else 'the workbook is empty'}")
    sheet = f", sheet {tables[0]!r}" if len(sheets) > 1 else ""
    with _naming(f"{path}{sheet}"):
        return replace(understand(sheets[tables[0]], "\t", kind), source=path.name + sheet)


def _kind(values: object) -> str | None:
    if values is None:
        return None
    if (kind := str(values).strip().lower()) not in VALUE_KINDS:
        raise InputError(f"must be one of {', '.join(VALUE_KINDS)}, not {values!r:.40}", "values")
    return kind


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None


def _how_to_convert(path: Path) -> str:
    script = "import pandas, sys; pandas.read_pickle(sys.argv[1]).to_csv(sys.argv[2])"
    command = shlex.join(["python", "-c", script, str(path), str(path.with_suffix(".csv"))])
    return (
        f"{path}: a pickle can run code, so it is never loaded. If you trust it, convert it:\n"
        f"{command}"
    )
