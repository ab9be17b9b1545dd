"""Contour lines of a noisy, partly measured map."""

import math

import contourpy
import numpy as np

from dendrotune.arrays import Floats, Ints

_CELLS = 26


class Contours:
    """Finds a map's contours. Blocks of it are averaged first, or noise would fray every line."""

    def __init__(self, x: Ints, y: Ints, values: Floats) -> None:
        starts = [np.arange(0, len(axis), math.ceil(len(axis) / _CELLS)) for axis in (x, y)]

        def block_sums(grid: Floats) -> Floats:
            return np.add.reduceat(np.add.reduceat(grid, starts[0], 0), starts[1], 1)

        counts = block_sums(np.ones_like(values))
        at_x, at_y = [
            block_sums(grid.astype(float)) / counts for grid in np.meshgrid(x, y, indexing="ij")
        ]
        self._generator = contourpy.contour_generator(at_x, at_y, block_sums(values) / counts)

    def at(self, level: float) -> list[Floats]:
        """Lines of (point, xy), the longest first."""
        return sorted(map(np.asarray, self._generator.lines(level)), key=len, reverse=True)


def joined(lines: list[Floats]) -> Floats:
    """(xy, point), with NaN between the lines."""
    gap = np.full((1, 2), np.nan)
    return np.vstack([gap, *(part for line in lines for part in (line, gap))]).T
