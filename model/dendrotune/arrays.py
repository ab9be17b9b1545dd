"""Array types, and their JSON form."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Table = tuple[tuple[float | None, ...], ...]
"""Amplitudes as [compartment][input], with None where nothing was measured."""
Cube = tuple[Table, ...]
"""Binned traces as [compartment][input][bin]."""


def to_table(matrix: Floats) -> Table:
    if np.isfinite(matrix).all():
        return tuple(map(tuple, matrix.tolist()))
    return tuple(tuple(x if math.isfinite(x) else None for x in row) for row in matrix.tolist())


def from_table(table: Table | Cube) -> Floats:
    return np.array(table, dtype=float)


def to_cube(traces: Floats) -> Cube:
    return tuple(map(to_table, traces.round(3)))
