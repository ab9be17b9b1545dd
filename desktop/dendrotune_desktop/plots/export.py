"""A figure as PNG, SVG or PDF: drawn anew on white at a chosen size; or its data as CSV."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyqtgraph.exporters import Exporter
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
)
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QApplication

from dendrotune.errors import InputError
from dendrotune.files.disk import write_csv, write_whole
from dendrotune.files.kinds import Kind, check_replaceable, table_kind
from dendrotune.units import System
from dendrotune_desktop.plots.figure import D, Figure
from dendrotune_desktop.plots.print_size import SCREEN_DPI, PrintSize
from dendrotune_desktop.theme import LIGHT

Write = Callable[[], None]


def save_figure(
    kind: type[Figure[D]],
    data: D,
    path: Path,
    system: System = "chip",
    size: PrintSize | None = None,
) -> None:
    *_, write = export_steps(kind, data, path, system, size)
    assert write is not None
    write()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def export_steps(
    kind: type[Figure[D]],
    data: D | None,
    path: Path,
    system: System = "chip",
    size: PrintSize | None = None,
) -> Generator[Write | None, None, None]:
    """Pauses between stages, so that a window stays live. The last yield needs no GUI thread."""
    suffix = path.suffix.lower()
    if suffix not in (".png", ".svg", ".pdf", ".csv"):
        raise InputError(f"cannot write {path}: its name must end in .png, .svg, .pdf or .csv")
    size = size or PrintSize.of(kind.print_size)
    figure = kind(
        LIGHT, size.dpi / SCREEN_DPI if suffix == ".png" else 1, for_print=True, system=system
    )
    try:
        yield None
        if suffix == ".csv":
            figure.show(data)
            yield None
            check_replaceable(path, table_kind(next(figure.rows(), ())))
            yield partial(write_csv, path, figure.rows())
            return
        check_replaceable(path, Kind.PLOT)
        yield from lay_out(figure, data, size.layout)
        if suffix == ".png":
            yield partial(_write_png, _image(figure, size), path)
        else:
            yield partial(write_whole, path, _vector(figure, size, suffix))
    finally:
        figure.widget.deleteLater()


def lay_out(figure: Figure[D], data: D | None, size: QSize, caption: bool = True) -> Iterator[None]:
    figure.widget.resize(size)
    figure.widget.centralWidget.setGeometry(QRectF(QPointF(), size))
    figure.show(data, caption)
    yield None
    # Headers wrap once they know their width, and that moves the axes.
    for _ in range(3):
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
    yield None
    figure.show(data, caption)
    yield None


def _image(figure: Figure[Any], size: PrintSize) -> QImage:
    image = QImage(size.pixels, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(size.dpi / SCREEN_DPI)
    image.setText("Software", "Dendrotune")
    image.fill(LIGHT.base)
    _render(figure, size.layout, image)
    image.setDotsPerMeterX(round(size.dpi / 0.0254))
    image.setDotsPerMeterY(round(size.dpi / 0.0254))
    return image


def _write_png(image: QImage, path: Path) -> None:
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    write_whole(path, bytes(buffer.data().data()))


def _vector(figure: Figure[Any], size: PrintSize, suffix: str) -> bytes:
    """pyqtgraph's own SVG exporter cannot parse the paths of current Qt."""
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    device: QSvgGenerator | QPdfWriter
    if suffix == ".svg":
        device = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
        device.setOutputDevice(buffer)
        device.setSize(size.layout)
        device.setViewBox(QRect(QPoint(), size.layout))
        device.setDescription(figure.source)
    else:
        device = QPdfWriter(buffer)
        device.setPageSize(
            QPageSize(
                size.millimetres,
                QPageSize.Unit.Millimeter,
                "Figure",
                QPageSize.SizeMatchPolicy.ExactMatch,
            )
        )
        device.setPageMargins(QMarginsF())
    device.setTitle(figure.name)
    device.setResolution(SCREEN_DPI)
    _render(figure, size.layout, device)
    return bytes(buffer.data().data())


def _render(figure: Figure[Any], size: QSize, device: QPaintDevice) -> None:
    with QPainter(device) as painter:
        paint(figure, painter, QRectF(QPointF(), size))


def paint(figure: Figure[Any], painter: QPainter, area: QRectF) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    # Without export mode, markers would be pasted as bitmaps.
    Exporter(figure.widget.centralWidget).setExportMode(
        True, {"antialias": True, "painter": painter}
    )
    (scene := figure.widget.scene()).prepareForPaint()
    scene.render(painter, area, QRectF(QPointF(), area.size()))
