"""Reads a reconstructed cell, and says what it had to repair."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import decoded, reading
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.neuron.cell import AXON, Cell
from dendrotune.targets.exchange.detailed import from_neuroml
from dendrotune.targets.morphology import formats
from dendrotune.targets.morphology.sizes import Sizes, Soma, in_micrometres

_WIDEST_GAP_UM = 30.0
"""A dendrite that begins this near to the soma is taken to touch it, as in NEURON."""
_COARSE, _FINE = 1 / 10, 1 / 50
"""The lengths of frusta, as shares of the longest dendrite."""
_MOST_ADDED = 20_000


def read_cell(
    path: str | Path, axon: bool = False, sizes: Sizes | None = None, identifier: str | None = None
) -> Cell:
    """Reads a cell from an SWC, ASC, H5 or NeuroML file. The axon is kept only if asked for."""
    path, repairs, sizes = Path(path), list[str](), sizes or Sizes()
    with reading(path):
        if (kind := identify(path, limits.CELL_BYTES)) not in (Kind.MORPHOLOGY, Kind.OTHER):
            raise refusal(path, kind, "a cell in SWC, Neurolucida ASC, Blue Brain H5 or NeuroML 2")
        content, soma, is_in_voxels = path.read_bytes(), None, False
        if re.match(rb"(\xef\xbb\xbf)?\s*<", content):
            if stated := next((key for key in Sizes.model_fields if getattr(sizes, key)), None):
                raise InputError(f"is a model with its own sizes, so leave out {stated}")
            cell = from_neuroml(path, identifier, repairs)
        else:
            cell, soma, is_in_voxels = _traced(path, content, repairs)
        is_needed = _leads_to_a_dendrite(cell)
        has_dendrite = is_needed[1:].any()
        if not has_dendrite and not (axon and AXON in cell.types):
            left_out = ", and its axon is left out" if AXON in cell.types else ""
            raise InputError(f"has no dendrite{left_out}")
        is_needed |= not has_dendrite
        if soma:
            cell, scale = in_micrometres(cell, is_needed, soma, is_in_voxels, sizes, repairs)
            cell = _joined_to_the_soma(cell, soma, scale, is_needed | axon, repairs)
        if not cell.lengths[is_needed].any():
            raise InputError("has no dendrite of any length")
        if not axon and (carrying := is_needed & (cell.types == AXON)).any():
            repairs.append(_of_dendrites_on_the_axon(cell, carrying))
        # Points are added to the whole cell, so that their ids do not depend on the axon.
        cell = _with_points_between(cell, is_needed)
        if not axon:
            is_kept = _leads_to_a_dendrite(cell)
            cell = replace(cell.part(is_kept), axon_left_out=cell.lengths[~is_kept].sum())
        return replace(cell, name=path.name, repairs=tuple(repairs))


def _traced(path: Path, content: bytes, repairs: list[str]) -> tuple[Cell, Soma, bool]:
    """The whole cell in the file's own unit, and whether the file speaks of voxels."""
    if content.startswith(b"\x89HDF"):
        return *formats.from_h5(path, repairs), False
    text = decoded(content)
    if path.suffix.lower() != ".swc" and re.search(r"^[ \t]*\(", text, re.MULTILINE):
        return *formats.from_asc(text, repairs), False
    return *formats.from_swc(text, repairs), bool(re.search(r"(?im)^#.*(voxel|pixel)", text))


def _leads_to_a_dendrite(cell: Cell) -> NDArray[np.bool_]:
    """The soma, the dendrites, and whatever axon lies between the two."""
    leads, parents = (cell.types != AXON).tolist(), cell.parents.tolist()
    for point in range(len(parents) - 1, 0, -1):
        if leads[point]:
            leads[parents[point]] = True
    return np.array(leads)


def _of_dendrites_on_the_axon(cell: Cell, carrying: NDArray[np.bool_]) -> str:
    is_beyond = carrying.tolist()
    for point, parent in enumerate(cell.parents.tolist()[1:], start=1):
        is_beyond[point] |= is_beyond[parent]
    length = cell.lengths[np.array(is_beyond) & (cell.types != AXON)].sum()
    return (
        f"{length:,.0f} µm of dendrite leave from the axon, so the "
        f"{cell.lengths[carrying].sum():,.0f} µm of axon that carry them are kept."
    )


def _joined_to_the_soma(
    cell: Cell, soma: Soma, scale: float, is_kept: NDArray[np.bool_], repairs: list[str]
) -> Cell:
    """Lays a cable to each branch that begins far from the soma, or is only one point."""
    stems = np.flatnonzero(cell.parents == 0)
    radius = cell.diameters[0, 1] / 2
    gaps = np.linalg.norm(cell.positions[stems] - cell.positions[0], axis=1) - radius
    allowed = np.where(np.isin(stems, cell.parents), _WIDEST_GAP_UM, radius)
    if not (gaps > allowed).any():
        return cell
    gaps = np.minimum(gaps, scale * soma.gaps_to(cell.positions[stems] / scale))
    is_apart = gaps > allowed
    lengths = cell.lengths.copy()
    lengths[stems[is_apart]] = gaps[is_apart]
    if (told := is_apart & is_kept[stems]).any():
        repairs.append(
            f"{gaps[told].sum():,.0f} µm of cable join the soma to the branches that begin far "
            f"from it, such as at point {cell.ids[stems[told][0]]}."
        )
    return replace(cell, lengths=lengths)


def _with_points_between(cell: Cell, is_needed: NDArray[np.bool_]) -> Cell:
    """Divides each frustum that is too long for its two ends to serve as sites."""
    longest = cell.distances[is_needed].max()
    coarse = cell.lengths * (cell.lengths > _COARSE * longest)
    if not coarse[is_needed].any():
        return cell
    step = max(_FINE * longest, coarse.sum() / _MOST_ADDED)
    return cell.divided(np.ceil(coarse / step - 1e-6).astype(np.int64).clip(1))
