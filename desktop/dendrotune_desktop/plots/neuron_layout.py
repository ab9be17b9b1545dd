"""Where each compartment is drawn."""

import math
from itertools import product
from typing import NamedTuple

from dendrotune.neuron.tree import Tree

Point = tuple[float, float]
_LEAST_WIDTH, _LEAST_HEIGHT = 44, 58
"""Of a compartment's cell, in pixels, if its values are to be written."""
_LARGEST_RADIUS, _BEND = 46.0, 0.44
_MARKER, _VALUE, _NAME, _LEAST_EPSP = 22, 28, 26, 34
"""The heights of what stands over and under a compartment."""


class Drawing(NamedTuple):
    """Where the parts of a neuron lie, in pixels, and which details there is room for."""

    centres: list[Point]
    couplings: list[list[Point]]
    """For each compartment but the first, the line from its parent."""
    radius: float
    cell_width: float
    has_values: bool
    has_names: bool
    epsp_height: float
    """Of the room over each compartment for its EPSP; 0 if there is none."""


def fitted(tree: Tree, width: float, height: float, is_named: bool, has_epsps: bool) -> Drawing:
    """The largest drawing that the room holds. It is folded or turned only if that gains much."""
    flat = _flat_places(tree)
    length, lanes = (1 + max(axis) for axis in zip(*flat, strict=True))

    def merit(option: tuple[int, bool]) -> float:
        columns, is_turned = option
        rows = lanes * math.ceil(length / columns)
        across, down = (rows, columns) if is_turned else (columns, rows)
        cell_width, cell_height = width / across, height / down
        size = min(cell_width, cell_height)
        if not is_turned and cell_width >= _LEAST_WIDTH and cell_height >= _LEAST_HEIGHT:
            return 10 * min(cell_width, 0.7 * cell_height) * (2 if columns == length else 1)
        return size * (1 if is_turned else 1.2) * (1.2 if columns == length else 1)

    columns, is_turned = max(product(range(length, 1, -1), (False, True)), key=merit)
    places = _folded(flat, columns, lanes)
    routes = [_route(places[parent], places[child], lanes) for child, parent in tree.links]
    across, down = (1 + max(axis) for axis in zip(*places, strict=True))
    if is_turned:
        across, down = down, across
    # The values at the bows of a folded neuron reach over the edge of their cells.
    cell_width = min((width - (28 if columns < length else 8)) / across, 5 * _LARGEST_RADIUS)
    cell_height = (height - 8) / down
    has_values = not is_turned and width / across >= _LEAST_WIDTH and height / down >= _LEAST_HEIGHT
    has_names = is_named and has_values and cell_height >= _LEAST_HEIGHT + _NAME + 8
    radius, epsp_height, middle = 0.34 * min(cell_width, cell_height), 0.0, cell_height / 2
    if has_values:
        over = _MARKER if down == 1 else 10
        under = _VALUE + _NAME if has_names else _VALUE
        free = cell_height - over - under
        radius = min(0.3 * cell_width, (cell_width - 24) / 2, free / 2, _LARGEST_RADIUS)
        if (spare := free - 2 * radius) >= _LEAST_EPSP and down == 1 and has_epsps:
            epsp_height = min(spare - 6, 2.2 * cell_width)
        middle = (cell_height + epsp_height + over - under) / 2
    left = (width - (across - 1) * cell_width) / 2

    def in_pixels(place: Point) -> Point:
        x, y = place[::-1] if is_turned else place
        return left + x * cell_width, 4 + middle + y * cell_height

    lines = [list(map(in_pixels, route)) for route in routes]
    centres = list(map(in_pixels, places))
    return Drawing(centres, lines, radius, cell_width, has_values, has_names, epsp_height)


def _folded(places: list[tuple[int, int]], columns: int, lanes: int) -> list[tuple[int, int]]:
    """Folds the places into bands of so many columns, which run to and fro."""
    bands = ((*divmod(column, columns), lane) for column, lane in places)
    return [(columns - 1 - at if band % 2 else at, band * lanes + lane) for band, at, lane in bands]


def _route(start: Point, end: Point, lanes: int) -> list[Point]:
    if start[1] == end[1]:
        return [start, end]
    turn = start[0] + (-_BEND if start[1] // lanes % 2 else _BEND)
    drop = 0 if start[0] == end[0] else 0.25
    return [start, (turn, start[1] + drop), (turn, end[1]), end]


def _flat_places(tree: Tree) -> list[tuple[int, int]]:
    """(column, lane) of each compartment. A branch opens a lane of its own."""
    depth, reach = tree.distances(0).tolist(), [0] * tree.size
    for compartment in sorted(range(tree.size), key=depth.__getitem__, reverse=True):
        reach[compartment] = max(
            (reach[c] for c in tree.children(compartment)), default=depth[compartment]
        )
    places, taken = {0: (0, 0)}, set[tuple[int, int]]()

    def lay_path(first: int, lane: int) -> None:
        """The longest way on from `first` stays in one lane; its twigs go below, last first."""
        path = [first]
        while children := tree.children(path[-1]):
            path.append(max(children, key=reach.__getitem__))
        span = range(depth[first], depth[path[-1]] + 1)
        lane = max([lane, *(used + 1 for column, used in taken if column in span)])
        for compartment in path:
            places[compartment] = (depth[compartment], lane)
            taken.add(places[compartment])
        for compartment in reversed(path):
            for child in tree.children(compartment):
                if child not in path:
                    lay_path(child, lane + 1)

    lay_path(0, 0)
    return [places[i] for i in range(tree.size)]
