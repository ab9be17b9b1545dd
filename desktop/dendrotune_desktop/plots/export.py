"""Saves a figure as PNG, SVG or PDF, drawn anew on white at a chosen size, or its data as CSV."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from PySide6.QtCore import (
    QBuffer,
    QEvent,
    QIODevice,
    QMarginsF,
    QPoint,
    QPointF,
    QRect,
    QRectF,
    QSize,
    QSizeF,
)
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QApplication

from dendrotune.errors import InputError
from dendrotune.files.disk import write_csv, write_whole
from dendrotune.files.kinds import CREATOR, Kind, check_replaceable, table_kind
from dendrotune.units import System
from dendrotune_desktop.plots.figure import D, Figure
from dendrotune_desktop.theme import LIGHT

SCREEN_DPI = 96
NARROW_MM = 120
"""A narrower figure stacks its panels."""
_MM_PER_INCH = 25.4
Write = Callable[[], None]
Steps = Generator[Write | None, None, None]
"""An export in stages, so that the window can handle events between them.

The last stage yields the function that writes the files, which needs no GUI thread.
"""
_METRES_PER_INCH = 0.0254
_PNG_QUALITY = 70
"""Light compression, which is quicker. A PNG is lossless at any quality."""


class PrintSize(NamedTuple):
    width_mm: float
    height_mm: float
    dpi: int = 300
    """The resolution of a PNG. SVG and PDF ignore it."""

    @classmethod
    def of(cls, layout: tuple[int, int]) -> Self:
        width, height = (each * _MM_PER_INCH / SCREEN_DPI for each in layout)
        return cls(width, height)

    @property
    def millimetres(self) -> QSizeF:
        return QSizeF(self.width_mm, self.height_mm)

    @property
    def layout(self) -> QSize:
        """The size in a screen's pixels, so that text has the same size on any paper."""
        return (self.millimetres * (SCREEN_DPI / _MM_PER_INCH)).toSize()

    @property
    def pixels(self) -> QSize:
        return (self.millimetres * (self.dpi / _MM_PER_INCH)).toSize()


def finish(steps: Steps) -> None:
    """Runs all stages of an export at once, for callers without a window."""
    *_, write = steps
    assert write is not None
    write()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def save_figure(kind: type[Figure[D]], data: D, *paths: Path, system: System = "chip") -> None:
    finish(export_steps(kind, data, paths, system))


def export_steps(
    kind: type[Figure[D]],
    data: D | None,
    paths: Sequence[Path],
    system: System = "chip",
    size: PrintSize | None = None,
) -> Steps:
    """Draws the figure once, and renders it in the format of each path."""
    for path in paths:
        if path.suffix.lower() not in (".png", ".svg", ".pdf", ".csv"):
            raise InputError(f"cannot write {path}: its name must end in .png, .svg, .pdf or .csv")
    size = size or PrintSize.of(kind.print_size)
    figure = kind(LIGHT, True, system, is_narrow=size.width_mm < NARROW_MM)
    try:
        yield None
        yield from lay_out(figure, data, size.layout)
        writes = [_rendered(figure, size, path) for path in paths]
        yield partial(_write_all, writes)
    finally:
        figure.widget.deleteLater()


def lay_out(figure: Figure[D], data: D | None, size: QSize, caption: bool = True) -> Iterator[None]:
    """Gives a figure that is not on the screen its size and its data, in steps."""
    figure.widget.resize(size)
    figure.root.setGeometry(QRectF(QPointF(), size))
    figure.show(data, caption)
    figure.root.setGeometry(QRectF(QPointF(), size))  # A plate gets its parts only with its data.
    yield None
    # Headers wrap once they know their width, that moves the axes, and those choose new ticks.
    for _ in range(7):
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
    yield None


def paint(figure: Figure[Any], painter: QPainter, area: QRectF) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    figure.widget.scene().render(painter, area, QRectF(QPointF(), area.size()))


def _rendered(figure: Figure[Any], size: PrintSize, path: Path) -> Write:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        check_replaceable(path, table_kind(next(figure.rows(), ())))
        return partial(write_csv, path, figure.rows())
    check_replaceable(path, Kind.PLOT)
    if suffix == ".png":
        return partial(_write_png, _image(figure, size), path)
    buffer = writable_buffer()
    device = _svg(figure, size, buffer) if suffix == ".svg" else _pdf(size, buffer)
    device.setTitle(figure.name)
    device.setResolution(SCREEN_DPI)
    _render(figure, size.layout, device)
    return partial(write_whole, path, bytes(buffer.data().data()))


def _write_all(writes: Sequence[Write]) -> None:
    for write in writes:
        write()


def writable_buffer() -> QBuffer:
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    return buffer


def _image(figure: Figure[Any], size: PrintSize) -> QImage:
    image = QImage(size.pixels, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(size.dpi / SCREEN_DPI)
    image.setText("Software", CREATOR)
    image.fill(LIGHT.base)
    _render(figure, size.layout, image)
    image.setDotsPerMeterX(round(size.dpi / _METRES_PER_INCH))
    image.setDotsPerMeterY(round(size.dpi / _METRES_PER_INCH))
    return image


def _write_png(image: QImage, path: Path) -> None:
    buffer = writable_buffer()
    image.save(buffer, "PNG", _PNG_QUALITY)  # type: ignore[call-overload]
    write_whole(path, bytes(buffer.data().data()))


def _svg(figure: Figure[Any], size: PrintSize, buffer: QBuffer) -> QSvgGenerator:
    device = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
    device.setOutputDevice(buffer)
    device.setSize(size.layout)
    device.setViewBox(QRect(QPoint(), size.layout))
    device.setDescription(": ".join(filter(None, [CREATOR, figure.source])))
    return device


def _pdf(size: PrintSize, buffer: QBuffer) -> QPdfWriter:
    device, exactly = QPdfWriter(buffer), QPageSize.SizeMatchPolicy.ExactMatch
    device.setPageSize(QPageSize(size.millimetres, QPageSize.Unit.Millimeter, "Figure", exactly))
    device.setPageMargins(QMarginsF())
    device.setCreator(CREATOR)
    return device


def _render(figure: Figure[Any], size: QSize, device: QPaintDevice) -> None:
    with QPainter(device) as painter:
        paint(figure, painter, QRectF(QPointF(), size))
