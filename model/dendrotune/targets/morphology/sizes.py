"""A reconstructed cell's sizes: its soma's area, its unit of length and its diameters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import Question
from dendrotune.experiment.fields import Root, setting
from dendrotune.neuron.cell import Cell

_SLICES = 21

_USUAL_UM = np.array([[5, 20_000], [0.05, 20], [0, 120]])
_POSSIBLE_UM = np.array([[1, 100_000], [0.01, 100], [0, 1000]])
"""Of the longest dendrite, of a usual diameter, and of the soma's diameter."""
_LONG_AND_THICK_UM = (3000, 5)
_LEAST_SOMA_UM = 2.01
_LEAST_SOMA_IN_NM = 10_000
"""A smaller soma would still be a plausible one in voxels of 4 nm."""
_NEARLY_ALL = 0.95
_TIPS_OF_A_TRACING, _POINTS_OF_A_TRACING = 8, 200


class Soma(NamedTuple):
    """A soma in the unit of its file."""

    area: float
    points: Floats
    radii: Floats
    is_outline: bool = False
    is_marked: bool = True
    """Whether the file says that this is the soma."""

    def gaps_to(self, places: Floats) -> Floats:
        """How far each place lies outside of the nearest of its points."""
        from scipy.spatial import KDTree

        gaps, nearest = KDTree(self.points).query(places)
        return np.asarray(gaps - self.radii[nearest])


def of_points(positions: Floats, radii: Floats, parents: Ints, repairs: list[str]) -> Soma:
    """An SWC soma: a sphere for one point, else frusta or outlines."""
    lengths = np.linalg.norm(positions[1:] - positions[parents[1:]], axis=1)
    if not lengths.sum():
        return Soma(float(4 * np.pi * radii.max() ** 2), positions, radii)
    is_thin = radii.mean() < lengths.sum() / 20
    if is_thin and (_is_closed(positions) or len(_planes(positions)) > 1):
        return of_outlines([positions], radii, repairs)
    has_three_points = parents[1:].tolist() == [0, 0]
    if not radii.any() or (has_three_points and radii.min() < lengths.min() / 4):
        across = float(np.linalg.norm(np.ptp(positions, axis=0)))
        repairs.append("The soma's points lack their radii, so it is the sphere that they span.")
        return Soma(np.pi * across**2, positions, radii)
    return Soma(_frusta(radii[parents[1:]], radii[1:], lengths), positions, radii)


def of_outlines(blocks: Sequence[Floats], radii: Floats, repairs: list[str]) -> Soma:
    """A soma that was traced around its edge, in one plane or in several."""
    points = np.vstack(blocks)
    outlines = [each for block in blocks if len(block) > 2 for each in _planes(block)]
    if not outlines:
        return Soma(float(4 * np.pi * radii.max() ** 2), points, radii)
    area = max(map(_area_of_contour, outlines))
    if len(outlines) > 1:
        repairs.append(f"The soma is a stack of {len(outlines)} contours, which count as one body.")
        # A stack often stops short of the poles, so its widest contour sets a lower bound.
        area = max(area, _area_of_stack(outlines))
    return Soma(area, points, radii, is_outline=True)


def _is_closed(points: Floats) -> bool:
    way = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    return len(points) > 3 and bool(np.linalg.norm(points[-1] - points[0]) < 0.4 * way)


def _planes(points: Floats) -> list[Floats]:
    """The contours in a run of points: one for each depth, or else for each turn."""
    runs = np.split(points, np.flatnonzero(np.diff(points[:, 2])) + 1)
    closed = list(filter(_is_closed, runs))
    if len(closed) > 1 and sum(map(len, closed)) > 0.75 * len(points):
        return closed
    x, y, _ = (points - points.mean(axis=0)).T
    angles = np.unwrap(np.arctan2(y, x))
    turns = np.maximum.accumulate(np.abs(angles - angles[0]) / (2 * np.pi) + 0.01).astype(int)
    closed = list(filter(_is_closed, np.split(points, np.flatnonzero(np.diff(turns)) + 1)))
    return closed if len(closed) > 1 else [points]


def _area_of_stack(outlines: Sequence[Floats]) -> float:
    """The area of frusta between circles of the contours' perimeters, with both end caps."""
    ordered = sorted(outlines, key=lambda each: each[:, 2].mean())
    edges = (each[:, :2] - np.roll(each[:, :2], 1, axis=0) for each in ordered)
    radii = np.pad([np.hypot(*each.T).sum() / (2 * np.pi) for each in edges], 1)
    heights = np.pad(np.diff([each[:, 2].mean() for each in ordered]), 1)
    return _frusta(radii[:-1], radii[1:], heights)


def _area_of_contour(outline: Floats) -> float:
    """The area of a contour revolved about its long axis. NEURON's is a few per cent less."""
    centred = outline - outline.mean(axis=0)
    along, across = (centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T).T
    cuts = np.linspace(along.min(), along.max(), _SLICES)
    onwards = np.roll(along, -1) - along
    shares = (cuts[:, None] - along) / np.where(onwards == 0, np.inf, onwards)
    is_cut = (np.abs(shares - 0.5) <= 0.5 + 1e-9) & (onwards != 0)
    met = across + shares * (np.roll(across, -1) - across)
    upper = met.max(axis=1, where=is_cut, initial=-np.inf)
    lower = met.min(axis=1, where=is_cut, initial=np.inf)
    radii = np.maximum(upper - lower, 0) / 2
    return _frusta(radii[:-1], radii[1:], np.diff(cuts))


def _frusta(near: Floats, far: Floats, lengths: Floats) -> float:
    return float(np.pi * ((near + far) * np.hypot(lengths, near - far)).sum())


class Sizes(Root):
    """What the user knows of a cell's size, where its file does not say."""

    scale: float | None = setting(
        None,
        "Scale",
        "The µm for each unit of the file, such as 0.008 for voxels of 8 nm.",
        unit="µm/unit",
        ge=1e-6,
        le=1e6,
    )
    soma_diameter: float | None = setting(
        None,
        "Soma diameter",
        "Makes the soma a sphere of this diameter, whatever the file says.",
        unit="µm",
        ge=0.1,
        le=1000,
    )
    diameter: float | None = setting(
        None,
        "Branch diameter",
        "Gives every branch this diameter, for a file whose radii were not measured.",
        unit="µm",
        ge=0.01,
        le=100,
    )


def in_micrometres(
    cell: Cell,
    is_judged: NDArray[np.bool_],
    soma: Soma,
    is_in_voxels: bool,
    sizes: Sizes,
    repairs: list[str],
) -> tuple[Cell, float]:
    """The cell with every length and diameter in µm, and the µm for each unit of its file."""
    judged = cell.part(is_judged)
    if sizes.diameter is None:
        _check_radii(judged, sizes, repairs)
        cell = _with_every_diameter(cell, is_judged, repairs)
    scale = _scale(judged, is_in_voxels, sizes, repairs)
    diameters, area = cell.diameters * scale, cell.soma_area * scale**2
    if sizes.diameter:
        diameters[1:] = sizes.diameter
        repairs.append(f"Every branch is given a diameter of {sizes.diameter:g} µm.")
    if sizes.soma_diameter:
        area = np.pi * sizes.soma_diameter**2
        repairs.append(f"The soma is given a diameter of {sizes.soma_diameter:g} µm.")
    elif not area > 0:
        raise _ask_for_soma("its soma has no size." if soma.is_marked else "it has no soma.")
    elif (across := np.sqrt(area / np.pi)) < _LEAST_SOMA_UM:
        what = "its soma" if soma.is_marked else "it has no soma, and the point in its place"
        raise _ask_for_soma(f"{what} is only {across:.2g} µm across.")
    diameters[0] = np.sqrt(area / np.pi)
    return replace(
        cell,
        positions=cell.positions * scale,
        lengths=cell.lengths * scale,
        diameters=diameters,
        soma_area=area,
        soma_is_estimated=soma.is_outline and not sizes.soma_diameter,
    ), scale


def _ask_for_soma(finding: str) -> Question:
    question = f"{finding} What is the soma's diameter in µm?"
    return Question(question, "--soma-diameter 15", "soma_diameter = 15")


def _check_radii(cell: Cell, sizes: Sizes, repairs: list[str]) -> None:
    """Asks for the diameters if the file has none, or only a placeholder."""
    own = cell.diameters[1:, 1]
    usual, lacking = np.median(own), int((own <= 0).sum())
    is_uniform = np.mean(own == usual) >= _NEARLY_ALL
    is_soma_alike = np.isclose(np.sqrt(cell.soma_area / np.pi), usual, rtol=1e-3)
    share = "all" if (own == usual).all() else "nearly all"
    finding = f"{share} its radii are {usual / 2:g}, so they were probably not measured"
    if 2 * lacking > len(own):
        finding = f"{lacking:,} of its points have no radius, so it is only a skeleton"
    elif not (is_uniform and (is_soma_alike or _is_traced(cell))):
        if is_uniform and len(cell.tips) > (cell.parents == 0).sum():
            repairs.append(
                f"Its branches have one radius, {usual / 2:g}. That is taken as a model's, and "
                "not as a placeholder."
            )
        return
    if sizes.soma_diameter or (cell.soma_area and not is_soma_alike):
        question = f"{finding}. What is the diameter of its branches in µm?"
        raise Question(question, "--diameter 1.5", "diameter = 1.5")
    raise Question(
        f"{finding}. What are the diameters of its soma and its branches in µm?",
        "--soma-diameter 15 --diameter 1.5",
        "soma_diameter = 15 and diameter = 1.5",
    )


def _is_traced(cell: Cell) -> bool:
    """Whether it has the many winding branches of a real cell, and not a model's straight ones."""
    steps = cell.positions - cell.positions[cell.parents]
    is_inner = (cell.parents > 0) & (np.bincount(cell.parents[1:], minlength=len(steps)) == 1)
    own, before = steps[is_inner], steps[cell.parents[is_inner]]
    bends = np.linalg.norm(np.cross(own, before), axis=1) > 0.02 * np.abs((own * before).sum(1))
    return len(cell.tips) >= _TIPS_OF_A_TRACING and 2 * int(bends.sum()) > len(bends)


def _with_every_diameter(cell: Cell, is_judged: NDArray[np.bool_], repairs: list[str]) -> Cell:
    """Gives each point that has no diameter that of the point before it."""
    diameters: Floats = cell.diameters.copy()
    lacking = np.flatnonzero(diameters[1:].min(axis=1) <= 0) + 1
    count = int((diameters[is_judged][1:, 1] <= 0).sum())
    usual = np.median(diameters[1:][diameters[1:] > 0])
    for point in lacking.tolist():
        parent = cell.parents[point]
        diameters[point, diameters[point] <= 0] = diameters[parent, 1] if parent else usual
    if count:
        repairs.append(f"{count:,} points without a radius take that of the point before them.")
    return replace(cell, diameters=diameters)


def _scale(cell: Cell, is_in_voxels: bool, sizes: Sizes, repairs: list[str]) -> float:
    """The user's scale, or the only one that is plausible."""
    stems = np.linalg.norm(cell.positions[cell.parents == 0] - cell.positions[0], axis=1)
    extent, soma = max(cell.distances.max(), stems.max()), np.sqrt(cell.soma_area / np.pi)
    diameter = 0 if sizes.diameter else np.median(cell.diameters[1:][cell.diameters[1:] > 0])
    measures = np.array([extent, diameter, 0 if sizes.soma_diameter else soma])

    def fits(scale: float, ranges: Floats) -> bool:
        is_within = (ranges[:, 0] <= scale * measures) & (scale * measures <= ranges[:, 1])
        return bool(is_within[measures > 0].all())

    def told(scale: float, unit: str) -> str:
        names = "its longest branch measures", "a usual diameter", "the soma"
        pairs = zip(names, (scale * measures).tolist(), strict=True)
        return ", ".join(f"{name} {float(f'{x:.3g}'):,.9g}{unit}" for name, x in pairs if x)

    if sizes.scale:
        if fits(sizes.scale, _POSSIBLE_UM):
            repairs.append(f"Each unit of the file is taken as {sizes.scale:g} µm.")
            return sizes.scale
        finding = f"at a scale of {sizes.scale:g}, {told(sizes.scale, ' µm')}, which is no neuron"
    elif is_in_voxels:
        finding = f"its comments speak of voxels or pixels, and {told(1, '')}"
    elif fits(1, _USUAL_UM) and not (measures[:2] > _LONG_AND_THICK_UM).all():
        if not _is_on_a_grid(cell):
            return 1.0
        finding = f"its coordinates are whole numbers, as those of voxels are, and {told(1, '')}"
    elif fits(1e-3, _USUAL_UM) and measures[2] >= _LEAST_SOMA_IN_NM:
        repairs.append("Its numbers are too large for µm, so they are taken as nm.")
        return 1e-3
    else:
        finding = f"{told(1, '')}, so its unit is probably not µm"
    raise Question(
        f"{finding}. What is its scale, in µm for each unit? That is 1 for µm, 0.001 for nm, and "
        "0.008 for voxels of 8 nm.",
        "--scale 0.008",
        "scale = 0.008",
    )


def _is_on_a_grid(cell: Cell) -> bool:
    places = cell.positions[1:] - cell.positions[1]
    is_large = len(places) >= _POINTS_OF_A_TRACING and _is_traced(cell)
    return is_large and not (places % 1).any()
