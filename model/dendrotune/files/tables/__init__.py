"""Targets from tables, as people save them. docs/targets.md lists the layouts.

text | workbook -> rows -> frames (headings and body) -> columns with roles -> a target
"""

from dendrotune.errors import Question
from dendrotune.files.tables.amplitudes import AmplitudeTable
from dendrotune.files.tables.applying import consequences
from dendrotune.files.tables.by_time import is_long, is_over_time
from dendrotune.files.tables.distances import DistanceTable
from dendrotune.files.tables.epsp import NoEpsp
from dendrotune.files.tables.headings import UNITS
from dendrotune.files.tables.numbers import parse_number
from dendrotune.files.tables.reader import examine, parse_table, read_table
from dendrotune.files.tables.reading import ALL, Choices, Reading, Table
from dendrotune.files.tables.traces import TraceTable

__all__ = [
    "ALL",
    "UNITS",
    "AmplitudeTable",
    "Choices",
    "DistanceTable",
    "NoEpsp",
    "Question",
    "Reading",
    "Table",
    "TraceTable",
    "consequences",
    "examine",
    "is_long",
    "is_over_time",
    "parse_number",
    "parse_table",
    "read_table",
]
