"""Mends the table of an SWC file, which MorphIO would refuse or take at its word."""

import re
from typing import NamedTuple

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.neuron.cell import APICAL, AXON, BASAL, SOMA
from dendrotune.text import listed

_COLUMNS = 7


class Points(NamedTuple):
    """The points of an SWC file, from the soma outwards. Parents are given by their row."""

    ids: Ints
    types: Ints
    positions: Floats
    radii: Floats
    parents: Ints


def mended(text: str, repairs: list[str]) -> Points:
    """Reads the points. Whatever it changes or leaves out is added to `repairs`."""
    values = _numbers(text)
    ids, types, parent_ids = (values[:, column].astype(np.int64) for column in (0, 1, 6))
    order, parents = _from_the_soma(ids, types, parent_ids, repairs)
    types = _known_types(types[order], parents, repairs)
    return Points(ids[order], types, values[order, 2:5], values[order, 5], parents)


def _numbers(text: str) -> Floats:
    rows: list[list[float]] = []
    for number, line in enumerate(text.splitlines(), start=1):
        if not (content := line.partition("#")[0].replace('"', "").strip(" \t,;")):
            continue
        if len(cells := re.split(r"\s*;\s*|,?\s+", content)) < _COLUMNS:
            cells = content.split(",")
        try:
            row = [float(cell.replace(",", ".")) for cell in cells[:_COLUMNS]]
        except ValueError:
            row = []
        if len(row) == _COLUMNS and abs(sum(row)) < 1e15 and row[0] % 1 == row[6] % 1 == 0:
            rows.append(row)
        elif rows or row:
            raise InputError(
                f"line {number} is not seven numbers (id, type, x, y, z, radius, parent): "
                f"{line.strip()[:60]!r}"
            )
    if not rows:
        raise InputError("holds no points (id, type, x, y, z, radius, parent)")
    if len(rows) > limits.CELL_POINTS:
        raise InputError(f"has {len(rows):,} points, and the limit is {limits.CELL_POINTS:,}")
    return np.array(rows)


def _from_the_soma(
    ids: Ints, types: Ints, parent_ids: Ints, repairs: list[str]
) -> tuple[Ints, Ints]:
    """The rows that are joined to the soma, in an order that starts there, and their parents."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order

    row_of = {each: row for row, each in enumerate(ids.tolist())}
    if len(row_of) < len(ids):
        twice = next(each for row, each in enumerate(ids.tolist()) if row_of[each] != row)
        raise InputError(f"the id {twice} is given twice")
    is_root = (parent_ids < 0) | ((parent_ids == 0) & (0 not in row_of))
    children = np.flatnonzero(~is_root)
    parents = np.array([row_of.get(each, -1) for each in parent_ids[children].tolist()], dtype=int)
    if (parents < 0).any():
        orphan = children[parents.argmin()]
        raise InputError(
            f"point {ids[orphan]} has the parent {parent_ids[orphan]}, which is missing"
        )
    if not is_root.any():
        raise InputError("no point has the parent -1, so its branches run in a circle")
    # A root in the soma is best, then any point of the soma, and then any root.
    start = int((2 * (types == SOMA) + is_root).argmax())
    if types[start] != SOMA:
        repairs.append(f"It has no soma, so its first point, {ids[start]}, is taken for one.")
    links = coo_array((np.ones(len(children)), (children, parents)), shape=(len(ids),) * 2)
    order, before = breadth_first_order(links.tocsr(), start, directed=False)
    if not is_root[order].any():
        raise InputError(f"the branches around point {ids[start]} run in a circle")
    if loose := len(ids) - len(order):
        is_dendrite = ~np.isin(types, (SOMA, AXON))
        if 2 * is_dendrite[order].sum() < is_dendrite.sum():
            raise InputError(f"{loose:,} of its {len(ids):,} points are not joined to the soma")
        repairs.append(f"{loose:,} points that are not joined to the soma are left out.")
    place = np.empty(len(ids), dtype=np.int64)
    place[order] = np.arange(len(order))
    return order.astype(np.int64), np.r_[-1, place[before[order[1:]]]]


def _known_types(types: Ints, parents: Ints, repairs: list[str]) -> Ints:
    """Gives a point of an unknown type, or a stray soma point, the type of its branch."""
    known, odd = [SOMA], set[int]()
    for own, parent in zip(types.tolist()[1:], parents.tolist()[1:], strict=True):
        if own in (AXON, BASAL, APICAL) or own == known[parent] == SOMA:
            known.append(own)
        else:
            odd.add(own)
            known.append(BASAL if known[parent] == SOMA else known[parent])
    if odd:
        numbers = listed([str(each) for each in sorted(odd)])
        repairs.append(f"Points of the type {numbers} count as the branch that they lie on.")
    return np.array(known)
