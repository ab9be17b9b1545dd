"""Reads SWC and Neurolucida ASC files with MorphIO, and says what it had to repair."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.cells import soma, swc
from dendrotune.files.disk import decoded, reading
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.neuron.cell import AXON, SOMA, Cell

_PLAUSIBLE_EXTENT_UM = (5, 20_000)
_PLAUSIBLE_DIAMETER_UM = (0.05, 30)


@checked
def read_cell(path: str | Path, axon: bool = False) -> Cell:
    """Reads a reconstructed cell from an SWC or ASC file. The axon is kept only if asked for."""
    path = Path(path)
    with reading(path):
        kind = identify(path, limits.CELL_BYTES)
        if kind not in (Kind.MORPHOLOGY, Kind.OTHER) or path.suffix.lower() in (".nml", ".hoc"):
            raise refusal(path, kind, "an SWC or a Neurolucida ASC file")
        text = decoded(path.read_bytes())
        repairs: list[str] = []
        is_asc = re.search(r"^\s*\(", text, re.MULTILINE) and path.suffix.lower() != ".swc"
        cell = _from_asc(text, axon) if is_asc else _from_swc(text, axon, repairs)
        cell = _with_every_diameter(cell, repairs)
        return replace(_in_micrometres(cell, repairs), name=path.name, repairs=tuple(repairs))


def _from_swc(text: str, axon: bool, repairs: list[str]) -> Cell:
    from scipy.spatial import KDTree

    table = swc.mended(text, repairs)
    is_soma = table.types == SOMA
    place_in_soma = np.cumsum(is_soma) - 1
    area = soma.area_of_points(
        table.positions[is_soma], table.radii[is_soma], place_in_soma[table.parents[is_soma]]
    )
    # MorphIO refuses some real somas, so it gets one point. It keeps only seven digits.
    positions = table.positions - table.positions[0]
    rows = np.r_[0, np.flatnonzero(~is_soma)]
    parents = np.where(is_soma[table.parents], 0, table.parents) + 1
    parents[0] = -1
    columns = (
        rows + 1,
        table.types[rows],
        *positions[rows].T,
        table.radii[rows].clip(0),
        parents[rows],
    )
    lines = map("{} {} {:.4f} {:.4f} {:.4f} {:.5f} {}\n".format, *(x.tolist() for x in columns))
    cell = _as_cell(_morphology("".join(lines), "swc"), area, axon)
    # It renumbers the points too.
    nearest = rows[1:][KDTree(positions[rows[1:]]).query(cell.positions[1:])[1]]
    soma_ids = frozenset(table.ids[is_soma].tolist())
    return replace(cell, ids=table.ids[np.r_[0, nearest]], soma_ids=soma_ids)


def _from_asc(text: str, axon: bool) -> Cell:
    morphology = _morphology(text, "asc")
    if len(morphology.points) > limits.CELL_POINTS:
        raise InputError(f"has more points than the limit of {limits.CELL_POINTS:,}")
    outline = morphology.soma.points.astype(float)
    if not len(outline):
        raise InputError("has no soma: no contour is marked (CellBody)")
    if len(outline) > 2:
        return _as_cell(morphology, soma.area_of_contour(outline), axon)
    return _as_cell(morphology, float(np.pi * morphology.soma.diameters.max() ** 2), axon)


def _morphology(text: str, extension: str) -> Any:
    import morphio

    options = morphio.Option.allow_unifurcated_section_change
    try:
        return morphio.Morphology(text, extension, options, morphio.WarningHandlerCollector())
    except (morphio.MorphioError, ValueError, RuntimeError) as error:
        plain = re.sub(r"\x1b\[[\d;]*m", "", str(error)).replace("$STRING$:", "line ")
        plain = plain.replace(": $STRING$", "")
        raise InputError(
            f"cannot be read as {extension.upper()}: {' '.join(plain.split())}"
        ) from None


def _as_cell(morphology: Any, soma_area: float, axon: bool) -> Cell:
    """Flattens MorphIO's sections into a tree of points.

    Every section but those at the soma begins with a copy of its parent's last point.
    """
    points, diameters = morphology.points.astype(float), morphology.diameters.astype(float)
    starts = morphology.section_offsets
    types = morphology.section_types
    children = morphology.connectivity
    # For each point: its row in `points`, the row at which its segment begins, its parent and type.
    rows, before, parents, kinds = [0], [0], [-1], [SOMA]
    stack = [(section, 0) for section in reversed(children.get(-1, []))]
    while stack:
        section, parent = stack.pop()
        if types[section] == AXON and not axon:
            continue
        first, end = int(starts[section]), int(starts[section + 1])
        own = range(first + bool(parent), end)
        parents += [parent, *range(len(rows), len(rows) + len(own) - 1)][: len(own)]
        before += [max(row - 1, first) for row in own]
        rows += own
        kinds += [int(types[section])] * len(own)
        last = len(rows) - 1 if own else parent
        stack += [(child, last) for child in reversed(children.get(section, []))]
    if len(rows) < 3:
        left_out = ", and its axon is left out" if AXON in types and not axon else ""
        raise InputError(f"has no dendrite{left_out}")
    positions = points[rows]
    positions[0] = morphology.soma.points.mean(axis=0)
    ends = diameters[np.column_stack([before, rows])]
    ends[0] = np.sqrt(soma_area / np.pi)
    lengths = np.linalg.norm(points[rows] - points[before], axis=1)
    ids = np.r_[1, np.array(rows[1:]) + 2]
    return Cell(
        "",
        np.array(parents),
        positions,
        lengths,
        ends,
        np.array(kinds),
        ids,
        soma_area,
        frozenset([1]),
    )


def _with_every_diameter(cell: Cell, repairs: list[str]) -> Cell:
    """Gives each point that has no diameter that of the point before it."""
    diameters: Floats = cell.diameters.copy()
    lacking = np.flatnonzero(diameters[1:].min(axis=1) <= 0) + 1
    count = int((diameters[1:, 1] <= 0).sum())
    if 2 * count > len(diameters):
        raise InputError(f"{count:,} of its points have no radius, so it is only a skeleton")
    if not cell.soma_area > 0:
        raise InputError("its soma has no size")
    usual = np.median(diameters[1:][diameters[1:] > 0])
    for point in lacking.tolist():
        parent = cell.parents[point]
        diameters[point, diameters[point] <= 0] = diameters[parent, 1] if parent else usual
    if count:
        repairs.append(f"{count:,} points without a radius take that of the point before them.")
    return replace(cell, diameters=diameters)


def _in_micrometres(cell: Cell, repairs: list[str]) -> Cell:
    """Converts a cell that can only be in nm, and refuses one of any other unit."""
    extent, diameter = cell.distances.max(), np.median(cell.diameters[1:])

    def is_plausible(factor: float) -> bool:
        pairs = (extent, _PLAUSIBLE_EXTENT_UM), (diameter, _PLAUSIBLE_DIAMETER_UM)
        return all(low <= value * factor <= high for value, (low, high) in pairs)

    if is_plausible(1):
        return cell
    if not (is_plausible(1e-3) and extent > _PLAUSIBLE_EXTENT_UM[1]):
        raise InputError(
            f"its longest branch measures {extent:,.4g} and a usual diameter {diameter:.3g}, which "
            "fits neither µm nor nm. Save it in µm"
        )
    repairs.append("Its numbers are too large for µm, so they are taken as nm.")
    scaled = {name: getattr(cell, name) / 1000 for name in ("positions", "lengths", "diameters")}
    return replace(cell, **scaled, soma_area=cell.soma_area / 1e6)
