"""Reads Neurolucida's ASC and Blue Brain's H5 files with MorphIO, and flattens their sections."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.neuron.cell import SOMA, Cell
from dendrotune.targets.morphology.soma import Soma, of_outlines, of_points
from dendrotune.targets.morphology.swc import known_types

_CELL_BODY = re.compile(r'(?i)\([ \t]*Cell ?Body[ \t]*\)|"Cell ?Body"')
_TREE_OF_NO_TYPE = re.compile(r"\n\(\s*(?:\(Color[^)]*\)+\s*)?(?:;.*+\s*)*+\(\s*[-+.\d]")
_LABEL = "contour of the soma"
_STACK_BYTES, _STACK_BYTES_PER_FORK = 2**24, 2**11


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
    return _as_cell(morphology, soma, repairs), soma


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
    return _as_cell(morphology, soma, repairs), soma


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
    """Where each tree begins."""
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
    return _as_cell(morphology, soma, repairs), soma


def _as_cell(morphology: Any, soma: Soma, repairs: list[str]) -> Cell:
    """A section that begins with a copy of its parent's last point loses that copy."""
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
