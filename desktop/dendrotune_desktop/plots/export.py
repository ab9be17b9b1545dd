"""A figure as PNG, SVG or PDF: drawn anew on white at a journal's size; or its data as CSV."""

from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import Any

from pyqtgraph.exporters import Exporter
from PySide6.QtCore import QBuffer, QEvent, QIODevice, QMarginsF, QRect, QRectF, QSize, QSizeF
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QApplication

from dendrotune.errors import InputError
from dendrotune.files.disk import write_csv, write_whole
from dendrotune.files.kinds import Kind, check_replaceable, table_kind
from dendrotune.units import System
from dendrotune_desktop.plots.figure import D, Figure
from dendrotune_desktop.theme import LIGHT

_SCREEN_DPI, _PNG_DPI = 96, 300
Write = Callable[[], None]


def save_figure(kind: type[Figure[D]], data: D, path: Path, system: System = "chip") -> None:
    *_, write = export_steps(kind, data, path, system)
    assert write is not None
    write()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def export_steps(
    kind: type[Figure[D]], data: D | None, path: Path, system: System = "chip"
) -> Generator[Write | None, None, None]:
    """Pauses between stages, so that a window stays live. The last yield needs no GUI thread."""
    suffix = path.suffix.lower()
    if suffix not in (".png", ".svg", ".pdf", ".csv"):
        raise InputError(f"cannot write {path}: its name must end in .png, .svg, .pdf or .csv")
    figure = kind(
        LIGHT, _PNG_DPI / _SCREEN_DPI if suffix == ".png" else 1, for_print=True, system=system
    )
    try:
        yield None
        size = QSize(*kind.print_size)
        figure.widget.resize(size)
        figure.widget.centralWidget.setGeometry(QRectF(0, 0, *kind.print_size))
        figure.show(data)
        if suffix == ".csv":
            check_replaceable(path, table_kind(next(figure.rows(), ())))
            yield partial(write_csv, path, figure.rows())
            return
        check_replaceable(path, Kind.PLOT)
        # Headers wrap once they know their width, and that moves the axes.
        for _ in range(3):
            QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        figure.show(data)
        yield None
        if suffix == ".png":
            yield partial(_write_png, _image(figure, size), path)
        else:
            yield partial(write_whole, path, _vector(figure, size, suffix))
    finally:
        figure.widget.deleteLater()


def _image(figure: Figure[Any], size: QSize) -> QImage:
    image = QImage(size * (_PNG_DPI / _SCREEN_DPI), QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(_PNG_DPI / _SCREEN_DPI)
    image.fill(LIGHT.base)
    _render(figure, size, image)
    image.setDotsPerMeterX(round(_PNG_DPI / 0.0254))
    image.setDotsPerMeterY(round(_PNG_DPI / 0.0254))
    return image


def _write_png(image: QImage, path: Path) -> None:
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    write_whole(path, bytes(buffer.data().data()))


def _vector(figure: Figure[Any], size: QSize, suffix: str) -> bytes:
    """pyqtgraph's own SVG exporter cannot parse the paths of current Qt."""
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    device: QSvgGenerator | QPdfWriter
    if suffix == ".svg":
        device = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
        device.setOutputDevice(buffer)
        device.setSize(size)
        device.setViewBox(QRect(0, 0, size.width(), size.height()))
        device.setDescription(figure.source)
    else:
        device = QPdfWriter(buffer)
        device.setPageSize(QPageSize(QSizeF(size) / _SCREEN_DPI, QPageSize.Unit.Inch, "Figure"))
        device.setPageMargins(QMarginsF())
    device.setTitle(figure.name)
    device.setResolution(_SCREEN_DPI)
    _render(figure, size, device)
    return bytes(buffer.data().data())


def _render(figure: Figure[Any], size: QSize, device: QPaintDevice) -> None:
    area, scene = QRectF(0, 0, size.width(), size.height()), figure.widget.scene()
    with QPainter(device) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        # Without export mode, markers would be pasted as bitmaps.
        Exporter(figure.widget.centralWidget).setExportMode(
            True, {"antialias": True, "painter": painter}
        )
        scene.prepareForPaint()
        scene.render(painter, area, area)
