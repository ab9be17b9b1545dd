import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest

from dendrotune.experiment import Experiment
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.report.responses import Shapes
from dendrotune.results import BackendInfo, Recording
from dendrotune_desktop.theme import BLUE, DARK, GREEN, LIGHT, PURPLE, VERMILION

LEFT = Qt.MouseButton.LeftButton


def test_shapes_are_those_of_alpha_functions_and_noise_has_none():
    taus, times = np.array([6.0, 9, 12, 15, 15]), TIMES.clip(0)
    averages = 100 * times / taus[:, None] * np.exp(1 - times / taus[:, None])
    averages[-1] = np.random.default_rng(0).normal(0, 1, len(TIMES))
    traces = Traces(averages, averages[:, None])
    recording = Recording(
        experiment=Experiment(),
        backend=BackendInfo("virtual", True),
        settings=np.full(9, 511),
        traces=traces,
        amplitudes=traces.amplitudes,
    )
    shapes = Shapes.of(recording)
    assert shapes.found["rise_time"][:4] == pytest.approx(0.570 * taus[:4], rel=0.02)
    assert shapes.found["half_width"][:4] == pytest.approx(2.446 * taus[:4], rel=0.02)
    assert shapes.found["delay"][:4] == pytest.approx(taus[:4] - 6, abs=0.2)
    rise, width, _ = shapes.intervals(2)
    assert (rise.start[1], rise.end[1], width.end[1]) == pytest.approx((10, 90, 50), abs=0.5)
    assert np.isnan(shapes.found["half_width"][-1]) and not shapes.intervals(4)


def test_cursors_are_dragged_and_keyed_and_read_in_both_units(user):
    page = user.page("Traces")
    user.until(lambda: page.recording and page.view.figure.traces.x.isVisible())
    user.wait()
    figure, cursors, averages = page.view.figure, page.cursors, page.recording.traces.averages
    screen = figure.widget.viewport()

    def at(time, voltage):
        point = figure.traces.view.mapViewToScene(QPointF(time, voltage))
        return figure.widget.mapFromScene(point)

    def second_trace(time):
        return averages[1, np.abs(TIMES - time).argmin()]

    QTest.mouseMove(screen, at(20, second_trace(20)))
    user.until(lambda: page.view.overlay.readout.startswith("Compartment 1\n"))
    user.click(screen, at(20, second_trace(20)))
    assert page.shapes.selectionModel().isRowSelected(1)

    before = figure.traces.view.viewRange()
    QTest.mousePress(screen, LEFT, pos=at(70, 100))
    QTest.mouseMove(screen, at(30, 100))
    QTest.mouseRelease(screen, LEFT, pos=at(30, 100))
    assert cursors.times[1].value() == pytest.approx(30, abs=0.5)
    assert figure.traces.view.viewRange() == before

    user.type(cursors.times[1], 30)
    QTest.keyClick(figure.widget, Qt.Key.Key_A)
    QTest.keyClick(figure.widget, Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    QTest.keyClick(figure.widget, Qt.Key.Key_Left)
    rise = second_trace(30) - second_trace(4.5)
    assert cursors.time_difference.text() == "25.5"
    assert float(cursors.voltage_difference.text()) == pytest.approx(rise, rel=0.01)

    user.tool("Cell Units")
    assert float(cursors.voltage_difference.text()) == pytest.approx(0.2 * rise, rel=0.01)
    assert page.shapes.content.titles[1:3] == ["Peak\nmV", "Rise time\nms"]
    user.until(lambda: page.view.figure)
    QTest.keyClick(page.view.figure.widget, Qt.Key.Key_Down)
    assert page.view.data.selected == 2

    assert not page.target.isEnabled() and "reference" in page.target.toolTip()
    user.click(page.use)
    user.wait()
    found, wanted = page.shapes.content.rows[0][3].removesuffix(")").split(" (")
    assert page.target.isEnabled() and float(found) == pytest.approx(float(wanted), rel=0.05)


def test_an_empty_plot_has_a_hint_and_no_axes(user):
    view = user.page("Variation").view
    user.until(lambda: view.figure.panels[0].hinted.startswith("Press Measure"))
    assert not any(axis.isVisible() for each in view.figure.panels for axis in each.axes)


@pytest.mark.parametrize("theme", [LIGHT, DARK])
def test_64_compartments_have_their_own_visible_colours(theme):
    def luminance(colour):
        parts = np.array(QColor(colour).getRgbF()[:3])
        return ((parts + 0.055) / 1.055) ** 2.4 @ (0.2126, 0.7152, 0.0722) + 0.05

    colours = [theme.series(each) for each in range(64)]
    ratios = np.array([luminance(each) for each in colours]) / luminance(theme.base)
    assert len(set(colours)) == 64 and np.maximum(ratios, 1 / ratios).min() >= 3
    assert colours[1:4] == [VERMILION, GREEN, PURPLE] and LIGHT.series(0) == BLUE
