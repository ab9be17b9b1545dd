"""Targets from tables, as people save them. docs/targets.md lists the layouts.

text | workbook -> rows -> frame (headings and body) -> layout -> AmplitudeTable | DistanceTable
"""

from dendrotune.files.tables.amplitudes import AmplitudeTable
from dendrotune.files.tables.distances import DistanceTable, ValuesNeeded
from dendrotune.files.tables.layout import TargetTable
from dendrotune.files.tables.numbers import parse_number
from dendrotune.files.tables.reader import TABLE_SUFFIXES, parse_table, read_table
from dendrotune.registry import VALUE_KINDS

__all__ = [
    "TABLE_SUFFIXES",
    "VALUE_KINDS",
    "AmplitudeTable",
    "DistanceTable",
    "TargetTable",
    "ValuesNeeded",
    "parse_number",
    "parse_table",
    "read_table",
]
