"""The rows of each sheet of an xlsx workbook."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from dendrotune.errors import InputError
from dendrotune.targets.tables.rows import Row, check_cell_count

_XML_BYTES_PER_CELL = 60


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets that hold anything, by name."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_cell_count(sum(x.file_size for x in archive.infolist()) // _XML_BYTES_PER_CELL)
        sheets = _sheets(path, computed=False)
        formulas = [
            (name, index, column)
            for name, rows in sheets.items()
            for index, row in enumerate(rows)
            for column, cell in enumerate(row.cells)
            if cell.startswith("=")
        ]
        if formulas:
            sheets = _sheets(path, computed=True)
    except (InputError, OSError):
        raise
    except Exception as error:  # A damaged archive fails in zipfile, zlib, XML or openpyxl.
        raise InputError(f"not a readable xlsx workbook: {error}") from None
    if formulas and not any(sheets[name][row].cell(column) for name, row, column in formulas):
        name, index, _ = formulas[0]
        raise sheets[name][index].error(
            "a formula has no stored result; open the workbook in a spreadsheet and save it"
        )
    if filled := {name: rows for name, rows in sheets.items() if any(row.width for row in rows)}:
        return filled
    raise InputError("the workbook is empty")


def _sheets(path: Path, computed: bool) -> dict[str, list[Row]]:
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    cells = 0
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book: Any = openpyxl.load_workbook(file, read_only=True, data_only=computed)
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            # Some programs store a wrong size, at which reading would stop.
            sheet.reset_dimensions()
            rows = sheets[sheet.title] = []
            for line, row in enumerate(sheet.iter_rows(), start=1):
                texts = list(map(_as_shown, row))
                comment = bool(texts) and texts[0].startswith("# ")
                rows.append(Row(line, texts, "row", comment))
                cells += len(texts) + 1
                check_cell_count(cells)
    return {name: _rectangle(rows) for name, rows in sheets.items()}


def _as_shown(cell: Any) -> str:
    """A cell's text. One in the format of a percentage stores 0.61 and shows 61 %."""
    if isinstance(cell.value, int | float) and re.match(r'[^"\\]*%', cell.number_format):
        return f"{100 * cell.value!r}%"
    return "" if cell.value is None else str(cell.value).strip()


def _rectangle(rows: list[Row]) -> list[Row]:
    """Pads the rows to one width, since a sheet has no ragged rows, only empty cells."""
    width = max((len(row.cells) for row in rows), default=0)
    check_cell_count(width * len(rows))
    return [row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in rows]
