from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from dendrotune_desktop.plots.export import save_figure
from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.panel import ColourBar
from dendrotune_desktop.theme import LIGHT

RED, GREEN, BLUE, WHITE = "#ff0000", "#00ff00", "#0000ff", "#ffffff"
VIRIDIS_FIRST, VIRIDIS_LAST = "#440154", "#fde725"


class Sample(Figure):
    name = "Sample"

    def build(self):
        self.panel = self.add_panel()
        self.bar = ColourBar(self.panel, "viridis")

    def draw(self, data):
        with self.panel.frame("Sample", "x", "y"):
            self.panel.set_range((0, 10), (0, 10))
            self.panel.line([0, 3, np.nan, 7, 10], [9, 9, np.nan, 9, 9], RED, width=5)
            self.panel.points([2], [6], GREEN, size=12)
            self.panel.boxes(1, 3, 1, 3, BLUE)
            self.bar.set((10, 20), "z")
            self.panel.add(self.bar.image(np.array([[10, 20], [np.nan, 99]]), QRectF(5, 1, 4, 6)))


@pytest.fixture
def figure(qtbot):
    figure = Sample(LIGHT)
    qtbot.addWidget(figure.widget)
    figure.widget.resize(*Sample.print_size)
    figure.show(None)
    with qtbot.waitExposed(figure.widget):
        figure.widget.show()
    qtbot.wait(20)
    return figure


@pytest.mark.parametrize("is_printed", [False, True])
def test_marks_lie_where_pyqtgraph_maps_their_values(figure, is_printed):
    if is_printed:
        save_figure(Sample, None, Path("sample.png"))
    image = QImage("sample.png") if is_printed else figure.widget.grab().toImage()
    zoom = image.width() / figure.widget.width()
    wanted = {
        (1.5, 9): RED,
        (5, 9): WHITE,
        (2, 6): GREEN,
        (2, 2): BLUE,
        (6, 2): VIRIDIS_FIRST,
        (6, 6): VIRIDIS_LAST,
        (8, 2): WHITE,
        (8, 6): VIRIDIS_LAST,
    }
    pixels = {at: zoom * figure.panel.view.mapViewToScene(QPointF(*at)) for at in wanted}
    assert {at: image.pixelColor(pixel.toPoint()).name() for at, pixel in pixels.items()} == wanted


def test_the_wheel_and_a_drag_on_an_axis_move_that_axis_alone(figure, qtbot):
    view, port = figure.panel.view, figure.widget.viewport()
    on_x, on_y = (
        figure.widget.mapFromScene(x.sceneBoundingRect().center()) for x in figure.panel.axes
    )
    no_button, no_key = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    turn = (QPoint(), QPoint(0, 120), no_button, no_key, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(port, QWheelEvent(on_x, port.mapToGlobal(on_x), *turn))
    zoomed, unmoved = view.viewRange()
    assert 0 < zoomed[0] < zoomed[1] < 10 and unmoved == [0, 10]

    QTest.mousePress(port, Qt.MouseButton.LeftButton, pos=on_y)
    qtbot.wait(20)
    QTest.mouseMove(port, on_y + QPoint(10, 30))
    QTest.mouseRelease(port, Qt.MouseButton.LeftButton, pos=on_y + QPoint(10, 30))
    assert view.viewRange()[0] == zoomed
    assert view.viewRange()[1][0] == pytest.approx(30 * 10 / view.height())


class Late(Figure):
    """It begins with a hint and no axes, like most figures in the window."""

    name = "Late"

    def build(self):
        self.panel = self.add_panel()

    def draw(self, label):
        with self.panel.frame("Late", label or "", label or ""):
            self.panel.set_range((0, 10), (0, 10))
            if label:
                self.panel.points([5], [5], RED)
            else:
                self.panel.hint("Nothing yet")


@pytest.fixture
def late(qtbot):
    figure = Late(LIGHT)
    qtbot.addWidget(figure.widget)
    figure.widget.resize(400, 300)
    figure.show(None)
    with qtbot.waitExposed(figure.widget):
        figure.widget.show()
    qtbot.wait(20)
    return figure


def test_axes_that_appear_leave_no_stray_ticks_on_the_screen(late, qtbot):
    late.show("x")
    late.widget.viewport().repaint()  # Before the layout has made room for the axes.
    qtbot.wait(50)
    on_screen = late.widget.screen().grabWindow(late.widget.winId()).toImage()
    painted_anew = late.widget.grab().toImage()
    assert on_screen.convertToFormat(painted_anew.format()) == painted_anew


def test_a_unit_from_a_users_file_stays_text_in_an_axis_title(late):
    late.show("Peak (<b>mV</b> & more)")
    assert late.panel.x.label.toPlainText().strip() == "Peak (<b>mV</b> & more)"
