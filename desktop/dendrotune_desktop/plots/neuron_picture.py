"""Lays out and paints a neuron, with as much detail as there is room for."""

import math
from itertools import product
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment.neuron import Neuron
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.kinds import COUPLING, LEAK, ParameterKind
from dendrotune.neuron.tree import Tree
from dendrotune.units import CELL_UNITS
from dendrotune_desktop.theme import Theme, plot_font, translucent
from dendrotune_desktop.wording import number

Point = tuple[float, float]
_LEAST_WIDTH, _LEAST_HEIGHT = 42, 56
"""The room in pixels that a compartment needs for its values to be written."""
_LARGEST_RADIUS, _BEND = 46.0, 0.44
_MARKER, _VALUE, _NAME = 22, 28, 26
"""The heights of what stands over and under a compartment."""
_CENTRED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip
_LINE = 13
_SPIKE = ((0, 0), (0.25, 0.05), (0.38, 0.25), (0.47, 1), (0.56, -0.15), (0.7, -0.05), (0.9, 0))


class Drawing(NamedTuple):
    """Where the parts of a neuron lie, in pixels, and which details there is room for."""

    centres: list[Point]
    couplings: list[list[Point]]
    """For each compartment but the first, the line from its parent."""
    radius: float
    cell_width: float
    has_values: bool
    has_names: bool


def fitted(tree: Tree, width: float, height: float, is_named: bool) -> Drawing:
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

    columns, is_turned = max(
        product(range(length, min(1, length - 1), -1), (False, True)), key=merit
    )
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
    radius, middle = 0.34 * min(cell_width, cell_height), cell_height / 2
    if has_values:
        over = _MARKER if down == 1 else 10
        under = _VALUE + _NAME if has_names else _VALUE
        free = cell_height - over - under
        radius = min(0.3 * cell_width, (cell_width - 24) / 2, free / 2, _LARGEST_RADIUS)
        middle = (cell_height + over - under) / 2
    left = (width - (across - 1) * cell_width) / 2

    def in_pixels(place: Point) -> Point:
        x, y = place[::-1] if is_turned else place
        return left + x * cell_width, 4 + middle + y * cell_height

    lines = [list(map(in_pixels, route)) for route in routes]
    centres = list(map(in_pixels, places))
    return Drawing(centres, lines, radius, cell_width, has_values, has_names)


def _folded(places: list[tuple[int, int]], columns: int, lanes: int) -> list[tuple[int, int]]:
    """Wraps a long neuron into bands that run left to right and back in turn."""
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


def coupling_centre(drawing: Drawing, child: int) -> QPointF:
    start, *bends, end = (QPointF(*point) for point in drawing.couplings[child - 1])
    if not bends:
        return (start + end) / 2
    top, bottom = bends
    if start.x() == end.x() or not drawing.has_values:
        return (top + bottom) / 2
    return bottom - QPointF(0, min(drawing.radius + 6, (bottom.y() - top.y()) / 2))


class NeuronPicture:
    """Paints one drawing of a neuron, with its settings, on an open painter."""

    def __init__(
        self,
        painter: QPainter,
        theme: Theme,
        drawing: Drawing,
        neuron: Neuron,
        settings: Ints,
        in_cell: Floats | None = None,
    ) -> None:
        """It writes the values `in_cell`, or else the codes."""
        self._in_cell = in_cell
        self._painter, self._theme, self._drawing = painter, theme, drawing
        self._neuron, self._settings, self._radius = neuron, settings, drawing.radius
        self._centres = [QPointF(*point) for point in drawing.centres]
        self._font = plot_font(size=13 if drawing.cell_width > 90 and self._radius > 20 else 11)

    def paint(self, kind: ParameterKind, selected: int, has_focus: bool, has_sizes: bool) -> None:
        """Paints the neuron, with the values of `kind` under it. `selected` is a DAC."""
        space, drawing = self._neuron.space, self._drawing
        glow = translucent(self._theme.blue, 0.5 if has_focus else 0.25)
        for child in range(1, len(self._centres)):
            dac = space.index(COUPLING, child)
            self._coupling(child, dac, glow if dac == selected else None)
        for site, centre in enumerate(self._centres):
            has_kind = site in space.sites(kind)
            dac = space.index(kind, site) if has_kind else -1
            self._compartment(site, glow if has_kind and dac == selected else None, has_sizes)
            if site in space.parts.get("threshold", ()):
                self._spike(site)
            if drawing.has_values and has_kind:
                at = centre + QPointF(0, self._radius + 19)
                self._value(dac, at, glow if dac == selected else None)
            if drawing.has_names:
                self._name(site)
        if not drawing.has_values:
            return
        for child in range(1, len(self._centres)):
            dac, at = space.index(COUPLING, child), coupling_centre(drawing, child)
            if len(drawing.couplings[child - 1]) == 2:
                at -= QPointF(0, 9 + self._radius / 5)
            self._value(dac, at, glow if dac == selected else None)

    def mark_input(self) -> None:
        painter, size = self._painter, min(7.0, max(4.0, self._radius / 2))
        site = self._neuron.input_site
        tip = self._centres[site] - QPointF(0, self._radius + 2)
        painter.setPen(QColor(self._theme.text))
        painter.setBrush(QColor(self._theme.text))
        painter.drawPolygon([tip, *(tip + QPointF(x * size, -size) for x in (-0.7, 0.7))])
        if self._drawing.has_values and tip.y() > 22 and self._is_in_first_row(site):
            painter.setFont(plot_font())
            self._text(tip - QPointF(0, 15), "input", self._theme.muted)

    def _is_in_first_row(self, site: int) -> bool:
        return self._centres[site].y() == self._centres[0].y()

    def _weight(self, dac: int) -> float:
        """The width of a conductance's line, which grows with its value."""
        share, space = self._settings[dac] / DAC_MAX, self._neuron.space
        if (values := self._in_cell) is not None:
            share = values[dac] / max(
                values[space.blocks[space.parameters[dac].kind.name]].max(), 1e-9
            )
        return float(1 + max(1.5, self._radius / 3.5) * share)

    def _coupling(self, child: int, dac: int, glow: QColor | None) -> None:
        line = [QPointF(*point) for point in self._drawing.couplings[child - 1]]
        strokes = [(glow, 6)] if glow else []
        for colour, more in (*strokes, (QColor(self._theme.muted), 0)):
            self._painter.setPen(
                QPen(colour, self._weight(dac) + more, j=Qt.PenJoinStyle.RoundJoin)
            )
            self._painter.drawPolyline(line)

    def _compartment(self, site: int, glow: QColor | None, has_sizes: bool) -> None:
        painter, radius, centre = self._painter, self._radius, self._centres[site]
        colour = self._theme.series(site)
        if glow:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(glow)
            painter.drawEllipse(centre, radius + 4, radius + 4)
        if self._drawing.has_values:
            leak = self._weight(self._neuron.space.index(LEAK, site))
            painter.setPen(QPen(QColor(colour), leak, c=Qt.PenCapStyle.FlatCap))
            painter.drawLine(centre, centre + QPointF(0, radius + 6))
            painter.setPen(QPen(QColor(colour), 1.4))
            for depth, half in ((6, 4 + radius / 5), (9, 2 + radius / 10)):
                ground = centre + QPointF(0, radius + depth)
                painter.drawLine(ground - QPointF(half, 0), ground + QPointF(half, 0))
        painter.setPen(QPen(QColor(colour), max(1.2, radius / 10)))
        painter.setBrush(self._theme.pale(site))
        painter.drawEllipse(centre, radius, radius)
        if radius < 6.5:
            return
        circuits = self._neuron.circuits if has_sizes and radius >= 15 else None
        size = round(min(max(12, 0.72 * radius), 1.2 * radius))
        painter.setFont(plot_font(bold=radius >= 10, size=size))
        if not circuits:
            self._text(centre, str(site), self._theme.text)
            return
        self._text(centre - QPointF(0, 0.25 * radius), str(site), self._theme.text)
        painter.setFont(plot_font(size=round(max(9, 0.4 * radius))))
        self._text(centre + QPointF(0, 0.48 * radius), f"×{circuits[site]}", self._theme.text)

    def _spike(self, site: int) -> None:
        """Marks a compartment that fires with a second ring, and with a spike on its shoulder."""
        painter, radius, centre = self._painter, self._radius, self._centres[site]
        colour = QColor(self._theme.series(site))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(colour, max(1.0, radius / 20)))
        painter.drawEllipse(centre, 0.8 * radius, 0.8 * radius)
        if self._drawing.has_values:
            size = max(16.0, 0.7 * radius)
            foot = centre - QPointF(0.8 * radius + size, 0.8 * radius)
            painter.setPen(QPen(colour, 1.6, j=Qt.PenJoinStyle.RoundJoin))
            painter.drawPolyline([foot + QPointF(x, -y) * size for x, y in _SPIKE])

    def _name(self, site: int) -> None:
        painter = self._painter
        painter.setFont(plot_font())
        metrics, room = painter.fontMetrics(), int(self._drawing.cell_width) - 4
        first, *rest = self._neuron.name_of(site).split() or [""]
        for line, words in enumerate((first, " ".join(rest))):
            text = metrics.elidedText(words, Qt.TextElideMode.ElideRight, room)
            at = self._centres[site] + QPointF(0, self._radius + 34 + line * _LINE)
            # A branch's coupling may pass behind it.
            painter.fillRect(_box(at, metrics.horizontalAdvance(text), _LINE), self._theme.base)
            self._text(at, text, self._theme.muted)

    def _value(self, dac: int, centre: QPointF, glow: QColor | None) -> None:
        """Writes a DAC value, in a box if it is locked, or in dashes if its range is narrowed."""
        painter, text = self._painter, str(self._settings[dac])
        kind = self._neuron.space.parameters[dac].kind
        if self._in_cell is not None and (unit := CELL_UNITS[kind.quantity]):
            value, has_room = self._in_cell[dac], self._drawing.cell_width > 60
            text = number(value if has_room else float(f"{value:.2g}"))
            text += f"\N{THIN SPACE}{unit}" if has_room or not kind.is_of_links else ""
        painter.setFont(self._font)
        box = _box(centre, painter.fontMetrics().horizontalAdvance(text) + 3, 14)
        style = Qt.PenStyle.NoPen
        if span := self._neuron.ranges.get(self._neuron.space.names[dac]):
            style = Qt.PenStyle.SolidLine if span[0] == span[1] else Qt.PenStyle.DashLine
        painter.setPen(QPen(QColor(self._theme.text), 1, style))
        for fill in filter(None, (QColor(self._theme.base), glow)):
            painter.setBrush(fill)
            painter.drawRoundedRect(box, 3, 3)
        self._text(centre, text, self._theme.text)

    def _text(self, centre: QPointF, text: str, colour: str) -> None:
        self._painter.setPen(QColor(colour))
        self._painter.drawText(_box(centre, 2, 2), _CENTRED, text)


def _box(centre: QPointF, width: float, height: float) -> QRectF:
    return QRectF(centre.x() - width / 2, centre.y() - height / 2, width, height)
