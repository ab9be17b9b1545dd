"""Parses SWC, Neurolucida ASC and Blue Brain H5 files into a tree of points.

MorphIO reads ASC and H5. It refuses many real SWC files, and overflows its stack on deep ones, so
those are parsed here.
"""

import re
import threading
from array import array
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.neuron.cell import APICAL, AXON, BASAL, SOMA, Cell
from dendrotune.targets.morphology.sizes import Soma, of_outlines, of_points
from dendrotune.text import listed

_COLUMNS = 7
_SEPARATOR = re.compile(r"\s*;\s*|,?\s+")
_NEAR_THE_SOMA = 0.05
"""Of the whole cell's width."""

_CELL_BODY = re.compile(r'(?i)\([ \t]*Cell ?Body[ \t]*\)|"Cell ?Body"')
_TREE_OF_NO_TYPE = re.compile(r"\n\(\s*(?:\(Color[^)]*\)+\s*)?(?:;.*+\s*)*+\(\s*[-+.\d]")
_LABEL = "contour of the soma"
_STACK_BYTES, _STACK_BYTES_PER_FORK = 2**24, 2**11


def from_swc(text: str, repairs: list[str]) -> tuple[Cell, Soma]:
    """The whole cell in the file's unit. What is changed or left out is added to `repairs`."""
    values = _numbers(text)
    ids, types, parent_ids = (values[:, column].astype(np.int64) for column in (0, 1, 6))
    places, radii = values[:, 2:5], values[:, 5].clip(0)
    parents = _parent_rows(ids, parent_ids)
    if is_untyped := len(ids) > 1 and (types == types[0]).all():
        types[:] = BASAL
    is_marked = SOMA in types
    start = _root(types, radii, parents)
    if not is_marked:
        finding = "It marks no soma, since all its points have one type" if is_untyped else ""
        which = "first" if parents[start] < 0 else "thickest"
        repairs.append(
            f"{finding or 'It has no soma'}, so its {which} point, {ids[start]}, is taken for one."
        )
        # The further points of a soma are about as thick as its centre, and lie within its reach.
        is_near = np.linalg.norm(places - places[start], axis=1) <= 2.01 * radii[start]
        is_thick = (radii >= 0.75 * radii[start]) & (radii > 2 * radii.min())
        types[is_near & is_thick & ((parents == start) | is_thick[parents])] = SOMA
    # A soma that was traced in pieces has a root for each.
    is_near = (
        np.linalg.norm(places - places[start], axis=1) < _NEAR_THE_SOMA * np.ptp(places, 0).max()
    )
    if parents[start] < 0:
        parents[(parents < 0) & (types == SOMA) & is_near] = start
        parents[start] = -1
    _relabel_thin_branches(types, places, radii, start, repairs)
    first_free = int(ids.max()) + 1
    order, parents = _from_the_soma(ids, types, parents, start, repairs)
    ids, types = ids[order], known_types(types[order], parents, repairs)
    places, radii, is_soma = places[order] - places[start], radii[order], types == SOMA
    in_soma = (np.cumsum(is_soma) - 1)[parents[is_soma]]
    soma = of_points(places[is_soma], radii[is_soma], in_soma, repairs)
    cell = _as_cell(ids, types, places, radii, parents, soma)
    return replace(cell, added_ids=range(first_free, first_free)), soma._replace(
        is_marked=is_marked
    )


def _relabel_thin_branches(
    types: Ints, places: Floats, radii: Floats, start: int, repairs: list[str]
) -> None:
    """Relabels thin soma points as dendrite, if they reach too far to be part of a soma."""
    is_thin = (types == SOMA) & (radii < radii[start] / 3)
    reach = np.linalg.norm(places[is_thin] - places[start], axis=1).max(initial=0)
    is_far = reach > max(5 * radii[start], 2 * _NEAR_THE_SOMA * np.ptp(places, 0).max())
    if is_far and radii[start] > 3 * np.median(radii):
        types[is_thin] = BASAL
        repairs.append(f"{is_thin.sum():,} thin points that are marked as soma count as dendrite.")


def _as_cell(
    ids: Ints, types: Ints, places: Floats, radii: Floats, parents: Ints, soma: Soma
) -> Cell:
    is_soma = types == SOMA
    # The trees that leave the soma nearest to its first point come first.
    levels, is_of_soma = [0], is_soma.tolist()
    for parent in parents.tolist()[1:]:
        levels.append(levels[parent] + is_of_soma[parent])
    by_level = np.argsort(levels, kind="stable")
    rows = np.r_[0, by_level[~is_soma[by_level]]]
    numbers = np.zeros(len(ids), dtype=np.int64)
    numbers[rows] = np.arange(len(rows))
    own_parents = np.r_[-1, numbers[parents[rows[1:]]]]
    before = np.where(own_parents > 0, parents[rows], rows)
    # The other formats have single precision, and a cell must give the same numbers in each.
    places, radii = (each.astype(np.float32).astype(float) for each in (places, radii))
    return Cell(
        "",
        own_parents,
        places[rows],
        np.linalg.norm(places[rows] - places[before], axis=1),
        2 * radii[np.column_stack([before, rows])],
        types[rows],
        ids[rows],
        soma.area,
        frozenset(ids[is_soma].tolist()),
    )


def _numbers(text: str) -> Floats:
    numbers = array("d")
    for number, line in enumerate(text.splitlines(), start=1):
        if not (content := line.partition("#")[0].replace('"', "").strip(" \t,;")):
            continue
        if len(cells := _SEPARATOR.split(content)) < _COLUMNS:
            cells = content.split(",")
        try:
            row = [float(cell.replace(",", ".")) for cell in cells[:_COLUMNS]]
        except ValueError:
            row = []
        if len(row) == _COLUMNS and abs(sum(row)) < 1e15 and row[0] % 1 == row[6] % 1 == 0:
            numbers.extend(row)
        elif numbers or row:
            raise InputError(
                f"line {number} is not seven numbers (id, type, x, y, z, radius, parent): "
                f"{line.strip()[:60]!r}"
            )
    rows = np.array(numbers).reshape(-1, _COLUMNS)
    if not len(rows):
        raise InputError("holds no points (id, type, x, y, z, radius, parent)")
    if len(rows) > limits.CELL_POINTS:
        raise InputError(f"has {len(rows):,} points, and the limit is {limits.CELL_POINTS:,}")
    return rows


def _parent_rows(ids: Ints, parent_ids: Ints) -> Ints:
    """Each point's parent by its row, or -1."""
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
    rows = np.full(len(ids), -1)
    rows[children] = parents
    return rows


def _root(types: Ints, radii: Floats, parents: Ints) -> int:
    """Chooses the root: a soma root, or else a soma point, a far thicker point, or any root."""
    start = int((2 * (types == SOMA) + (parents < 0)).argmax())
    stands_out = radii.max() > max(3 * radii[start], 5 * np.median(radii))
    return int(radii.argmax()) if types[start] != SOMA and stands_out else start


def _from_the_soma(
    ids: Ints, types: Ints, parents: Ints, start: int, repairs: list[str]
) -> tuple[Ints, Ints]:
    """The rows that are joined to the soma, branch by branch, and their parents in that order."""
    children = np.flatnonzero(parents >= 0)
    near, far = np.r_[children, parents[children]], np.r_[parents[children], children]
    by_row = np.lexsort((-far, near))
    neighbours = far[by_row].tolist()
    firsts = np.searchsorted(near[by_row], np.arange(len(ids) + 1)).tolist()
    order, before, is_seen, stack = list[int](), [], bytearray(len(ids)), [(start, -1)]
    while stack:
        row, parent = stack.pop()
        if not is_seen[row]:
            is_seen[row] = True
            own = neighbours[firsts[row] : firsts[row + 1]]
            stack += [(each, len(order)) for each in own if not is_seen[each]]
            order.append(row)
            before.append(parent)
    if (parents[order] >= 0).all():
        raise InputError(f"the branches around point {ids[start]} run in a circle")
    if loose := len(ids) - len(order):
        is_dendrite = ~np.isin(types, (SOMA, AXON))
        if 2 * is_dendrite[order].sum() < is_dendrite.sum():
            raise InputError(f"{loose:,} of its {len(ids):,} points are not joined to the soma")
        repairs.append(f"{loose:,} points that are not joined to the soma are left out.")
    return np.array(order), np.array(before)


def known_types(types: Ints, parents: Ints, repairs: list[str]) -> Ints:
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


def from_asc(text: str, repairs: list[str]) -> tuple[Cell, Soma]:
    """The whole cell in the file's unit. What is changed or left out is added to `repairs`."""
    _check_count(points := len(re.findall(r"\(\s*[-+.\d]", text)))
    # MorphIO allows one contour for the soma, but any number of contours that have a label.
    morphology = _parsed(_CELL_BODY.sub(f'"{_LABEL}"', text), text.count("(") - points)
    if spines := len(re.findall(r"<\s*\(", text)):
        repairs.append(f"{spines:,} spines that are only marked, and not traced, are left out.")
    if trees := len(_TREE_OF_NO_TYPE.findall(text)):
        repairs.append(
            f"{trees:,} trees that are marked neither as dendrite nor as axon are left out."
        )
    contours = [each for each in morphology.markers if each.label == _LABEL]
    if not contours:
        return _without_a_soma(morphology, repairs)
    blocks = [np.array(each.points, dtype=float) for each in contours]
    own = _around_the_stems(blocks, _stems(morphology))
    if others := len(blocks) - len(own):
        repairs.append(f"{others:,} contours of a soma that lie elsewhere are left out.")
    radii = np.concatenate([contours[each].diameters for each in own]) / 2
    soma = of_outlines([blocks[each] for each in own], radii, repairs)
    return _flattened(morphology, soma, repairs), soma


def from_h5(path: Path, repairs: list[str]) -> tuple[Cell, Soma]:
    morphology = _morphology("H5", str(path))
    _check_count(morphology.n_points - len(morphology.section_types))
    points, radii = morphology.soma.points.astype(float), morphology.soma.diameters / 2
    if not len(points):
        return _without_a_soma(morphology, repairs)
    if len(points) == 2:
        soma = of_points(points, radii, np.array([-1, 0]), repairs)
    else:
        soma = of_outlines([points], radii, repairs)
    return _flattened(morphology, soma, repairs), soma


def _check_count(points: int) -> None:
    if points > limits.CELL_POINTS:
        raise InputError(f"has {points:,} points, and the limit is {limits.CELL_POINTS:,}")


def _parsed(text: str, depth: int) -> Any:
    """MorphIO recurses at each fork, so it gets a thread whose stack allows for this depth."""
    if depth > 2 * limits.CELL_POINTS:
        raise InputError(f"has more branches and markers than {2 * limits.CELL_POINTS:,}")
    with ThreadPoolExecutor(1) as pool:
        usual = threading.stack_size(
            _STACK_BYTES * (2 + depth * _STACK_BYTES_PER_FORK // _STACK_BYTES)
        )
        try:
            parsing = pool.submit(_morphology, "ASC", text, "asc")
        finally:
            threading.stack_size(usual)
        return parsing.result()


def _morphology(name: str, *source: str) -> Any:
    import morphio

    try:
        return morphio.Morphology(*source, warning_handler=morphio.WarningHandlerCollector())
    except (morphio.MorphioError, ValueError, RuntimeError, IndexError) as error:
        plain = re.sub(r"\x1b\[[\d;]*m", "", str(error)).replace("$STRING$:", "line ")
        plain = plain.replace(": $STRING$", "")
        raise InputError(f"cannot be read as {name}: {' '.join(plain.split())}") from None


def _stems(morphology: Any) -> Floats:
    """The first point of each neurite."""
    if not (roots := morphology.root_sections):
        raise InputError("has no dendrite")
    return np.array([each.points[0] for each in roots], dtype=float)


def _around_the_stems(blocks: list[Floats], stems: Floats) -> list[int]:
    """The contour that is nearest to the trees, and those that lie above or below it."""
    low, high = (
        np.array([end(each[:, :2], axis=0) for each in blocks]) for end in (np.min, np.max)
    )
    nearest = np.linalg.norm((low + high) / 2 - np.median(stems[:, :2], axis=0), axis=1).argmin()
    own, count = np.arange(len(blocks)) == nearest, 0
    while count < (count := int(own.sum())):
        own = ((low <= high[own].max(axis=0)) & (high >= low[own].min(axis=0))).all(axis=1)
    return list(np.flatnonzero(own).tolist())


def _without_a_soma(morphology: Any, repairs: list[str]) -> tuple[Cell, Soma]:
    soma = Soma(0.0, np.median(_stems(morphology), axis=0)[None], np.zeros(1), is_marked=False)
    return _flattened(morphology, soma, repairs), soma


def _flattened(morphology: Any, soma: Soma, repairs: list[str]) -> Cell:
    """Joins MorphIO's sections into a tree of points, without the duplicates at each fork."""
    points, diameters = morphology.points.astype(float), morphology.diameters.astype(float)
    if not len(points):
        raise InputError("has no dendrite")
    if not (np.isfinite(points).all() and np.isfinite(diameters).all()):
        raise InputError("some of its coordinates or diameters are not numbers")
    starts, types = morphology.section_offsets.tolist(), morphology.section_types.tolist()
    children = morphology.connectivity
    # For each point: its row in `points`, the row at which its segment begins, its parent and type.
    rows, before, parents, kinds = [0], [0], [-1], [SOMA]
    stack, seen = [(section, 0) for section in reversed(children.get(-1, []))], 0
    while stack:
        section, parent = stack.pop()
        first, end, seen = starts[section], starts[section + 1], seen + 1
        is_copy = parent > 0 and first < end and (points[first] == points[rows[parent]]).all()
        own = range(first + bool(is_copy), end)
        parents += [parent, *range(len(rows), len(rows) + len(own) - 1)][: len(own)]
        origin = rows[parent] if parent else first
        before += [row - 1 if row > first else origin for row in own]
        rows += own
        kinds += [types[section]] * len(own)
        last = len(rows) - 1 if own else parent
        stack += [(child, last) for child in reversed(children.get(section, []))]
    if loose := len(types) - seen:
        raise InputError(f"{loose:,} of its {len(types):,} sections are not joined to the soma")
    positions = points[rows]
    positions[0] = soma.points.mean(axis=0)
    return Cell(
        "",
        np.array(parents),
        positions,
        np.linalg.norm(points[rows] - points[before], axis=1),
        diameters[np.column_stack([before, rows])],
        known_types(np.array(kinds), np.array(parents), repairs),
        np.r_[1, np.array(rows[1:], dtype=int) + 2],
        soma.area,
        frozenset([1]),
    )
