"""Targets from tables, as people save them. docs/reference/data.md lists the layouts.

Reading goes in four steps:

1. `cells` splits text or a workbook into rows of cells.
2. `frame` finds the header and the body, and `data_sets` picks one data set or group.
3. `columns` gives each column the role that its heading (see `headings`), or the user, names.
4. `by_compartment`, `by_distance`, `by_time` or `by_current` reads an `AmplitudeTable`, a
   `DistanceTable`, a `TraceTable` or a `RateTable`, which can then be applied to an experiment.
"""

from dendrotune.errors import Question
from dendrotune.targets.tables.amplitudes import AmplitudeTable
from dendrotune.targets.tables.applying import consequences
from dendrotune.targets.tables.by_current import is_against_current
from dendrotune.targets.tables.by_time import is_long, is_over_time
from dendrotune.targets.tables.cells import parse_number
from dendrotune.targets.tables.columns import ALL, Choices, Reading, Table
from dendrotune.targets.tables.distances import DistanceTable
from dendrotune.targets.tables.epsp import NoEpsp
from dendrotune.targets.tables.headings import UNITS
from dendrotune.targets.tables.rates import RateTable
from dendrotune.targets.tables.reader import examine, parse_table, read_table
from dendrotune.targets.tables.traces import TraceTable

__all__ = [
    "ALL",
    "UNITS",
    "AmplitudeTable",
    "Choices",
    "DistanceTable",
    "NoEpsp",
    "Question",
    "RateTable",
    "Reading",
    "Table",
    "TraceTable",
    "consequences",
    "examine",
    "is_against_current",
    "is_long",
    "is_over_time",
    "parse_number",
    "parse_table",
    "read_table",
]
