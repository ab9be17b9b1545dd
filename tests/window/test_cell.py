"""From a cell's file to the chip's EPSPs over its own."""

import threading

import pytest
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolTip

from dendrotune.storage import reductions
from dendrotune.storage.experiment import preset
from dendrotune.storage.reductions import reduce_cell
from dendrotune_desktop.plots.result import CellFigure
from dendrotune_desktop.plots.traces import LanesFigure, TimeCoursesFigure
from dendrotune_desktop.views.dialogs.cell import CellDialog
from tests.cells import ball_and_stick

FORKED = """1 1 0 0 0 8 -1
2 3 0 8 0 1.5 1
3 3 0 100 0 1.5 2
4 3 0 200 0 1.5 3
5 3 -80 280 0 0 4
6 3 -160 360 0 0.8 5
7 3 80 280 0 0.8 4
8 3 150 350 0 0.8 7
9 2 0 -8 0 0.5 1
10 2 0 -90 0 0.5 9
"""


def drop(user, path, text):
    path.write_text(text)
    user.drop(path)
    return open_dialog(user)


def open_dialog(user):
    user.wait()
    return next(each for each in user.window.findChildren(CellDialog) if each.isVisible())


def click_point(user, dialog, identifier):
    view = dialog.canvas.view
    user.click(dialog.canvas, view.place_of(view.cell.point_of(identifier)).toPoint())


def names(dialog):
    return [row[1] for row in dialog.table.content.rows if row[-1] != "hidden"]


def series(view):
    return {name for name, _, _ in view.figure.panel.series}


def test_a_dropped_cell_is_accepted_and_run_and_lies_under_the_chips_epsps(user, tmp_path):
    dialog = drop(user, tmp_path / "stick.swc", ball_and_stick())
    assert "51 points" in dialog.summary.text()
    user.type(dialog.form.sites, 5)
    user.type(dialog.form.sites, 3)
    user.wait()
    lost = f"{100 * dialog.reducing.reduction.error:.1f} %"
    assert lost in dialog.loss.text()
    assert {"soma", "cell, soma"} <= series(dialog.plot)
    user.click(dialog.buttons.use)
    assert user.experiment == reduce_cell(tmp_path / "stick.swc", compartments=3).experiment

    user.run()
    courses, figures = user.plot(TimeCoursesFigure), user.verdict.figures
    assert {"soma", "cell, soma"} <= series(courses) and "Error against your cell" in figures
    assert float(figures["Model against cell"][:-2]) == pytest.approx(float(lost[:-2]), abs=0.06)
    assert user.window.commands.actions["Cell Units"].isChecked()
    assert courses.figure.panel.y.title == "EPSP (mV)"
    assert user.details.parameters.content.rows[0][1] == "soma"

    cell = user.plot(CellFigure).figure
    place = cell.panel.view.mapViewToScene(QPointF(*cell.places[2]))
    user.click(cell.widget.viewport(), cell.widget.mapFromScene(place))
    assert user.plot(LanesFigure).data.site == 2
    model = user.experiment.target.basis
    assert user.session.drawn.in_cell[0] == pytest.approx(model.leak_ns[0], rel=0.3)


def test_clicked_sites_get_their_fork_and_outlast_the_axon_and_the_dialog(user, tmp_path):
    dialog = drop(user, tmp_path / "forked.swc", FORKED)
    assert "without a radius" in dialog.repairs.text()
    user.type(dialog.form.editors["points"], "1 6")
    user.wait()
    QTest.keyClick(dialog.canvas, Qt.Key.Key_Minus)
    click_point(user, dialog, 8)
    user.wait()
    assert names(dialog)[3] == "dendrite 192 µm (fork)"
    user.tick(dialog.form.axon)
    user.wait()
    click_point(user, dialog, 10)
    user.wait()
    user.click(dialog.buttons.use)
    assert "axon 82 µm" in user.experiment.neuron.names

    user.tool("Cell's Sites")
    dialog = open_dialog(user)
    user.tick(dialog.form.axon)
    user.wait()
    assert dialog.form.editors["points"].text() == "1 6 8"
    click_point(user, dialog, 6)
    user.wait()
    assert names(dialog) == ["soma", "dendrite 404 µm"]
    QTest.keyClick(dialog, Qt.Key.Key_Escape)
    assert "axon 82 µm" in user.experiment.neuron.names


def test_refusals_show_in_place_and_advice_is_a_button(user, tmp_path):
    dialog = drop(user, tmp_path / "long.swc", ball_and_stick(length=1200))
    user.type(dialog.form.editors["points"], "1 11 21 31 51")
    fields = dialog.form.editors | dialog.form.values
    for key, bad, reason, good in (
        (("", "rm"), "5", "Rm: must be from 100", "15000"),
        (("apical", "cm"), "0: 1, 9", "Apical Cm: must be a number", "0: 1, 90: 2"),
        ("circuits", "4", "5 sites need at least 10", ""),
        ("points", "1 999", "no point 999", "1 51"),
        ("points", "1", "2 to 32 sites", "1 51"),
    ):
        user.type(fields[key], bad)
        user.wait()
        assert reason in dialog.problem.text() and not dialog.buttons.use.isEnabled()
        user.type(fields[key], good)
        user.wait()
        assert dialog.problem.isHidden() and dialog.buttons.use.isEnabled()
    assert "Rm 15000" in dialog.form.membrane.text()
    user.type(dialog.form.editors["circuits"], "4")
    user.wait()
    promised = dialog.advice.text().split("would be ")[1].rstrip(".")
    (_, circuits, errors), *_ = dialog.tradeoffs.figure.panel.series
    assert circuits[0] == 4 and (errors[1:] < errors[:-1]).all() and len(errors) > 1
    user.click(dialog.follow)
    user.wait()
    assert len(names(dialog)) == 2 and promised in dialog.loss.text()


def test_only_the_last_of_several_changes_is_reduced_and_never_in_the_windows_thread(
    user, tmp_path, monkeypatch
):
    dialog = drop(user, tmp_path / "stick.swc", ball_and_stick())
    reduce, may_go, asked = reductions.reduce, threading.Event(), []

    def held(cell, tau_syn, sites, aim):
        asked.append(sites.number)
        assert threading.current_thread() is not threading.main_thread() and may_go.wait(20)
        return reduce(cell, tau_syn, sites, aim)

    monkeypatch.setattr(reductions, "reduce", held)
    user.type(dialog.form.sites, 4)
    user.until(lambda: asked)
    for count in (6, 7, 2):
        user.type(dialog.form.sites, count)
    assert not dialog.buttons.use.isEnabled()
    may_go.set()
    user.wait()
    assert asked == [4, 2] and len(names(dialog)) == 2


@pytest.fixture
def named(user):
    experiment = preset("cell")
    model = dict(experiment.target.basis) | {"sites": (0, 2)}
    changes = {"neuron.names": ["<b>soma</b>", *"abcd"], "target.model": model}
    user.session.navigation.begin(experiment.edited(changes), None)
    return user.experiment


def test_edits_of_circuits_and_numbers_keep_the_cell_and_names_stay_text(user, named):
    panel, table = user.neuron, user.window.experiment.target.model.table
    user.type(panel.circuits, 9)
    assert user.experiment.neuron.circuits == (9, *named.neuron.circuits[1:])
    place = panel.canvas.centre_of(0).toPoint()
    QApplication.sendEvent(panel.canvas, QHelpEvent(QEvent.Type.ToolTip, place, place))
    (tip := QTextDocument()).setHtml(QToolTip.text())
    assert tip.toPlainText() == "<b>soma</b>, 9 circuits"

    user.type_cell(table, 1, 0, "7")
    user.until(lambda: user.experiment.target.basis.capacitance_pf[1] == 7)
    model = user.experiment.target.basis
    assert (model.cell, model.sites) == (named.target.basis.cell, (0, 2))

    user.use_function("tests.window.rig:measure")
    assert panel.circuits.isHidden()


def test_a_stick_in_voxels_gets_its_scale_and_sites_between_its_points(user, tmp_path):
    text = "1 1 0 0 0 1000 -1\n2 3 1000 0 0 125 1\n3 3 63500 0 0 125 2\n"
    dialog = drop(user, tmp_path / "voxels.swc", text)
    assert "What is its scale" in dialog.problem.text() and not dialog.buttons.use.isEnabled()
    user.type(dialog.form.editors["scale"], "0.008")
    user.wait()
    assert "500.0 µm" in dialog.summary.text() and dialog.buttons.use.isEnabled()
    user.type(dialog.form.editors["points"], "1 3")
    user.wait()
    view = dialog.canvas.view
    ends = [view.place_of(view.cell.point_of(each)) for each in (1, 3)]
    user.click(dialog.canvas, ((ends[0] + ends[1]) / 2).toPoint())
    user.wait()
    assert names(dialog) == ["soma", "dendrite 250 µm", "dendrite 500 µm"]
    user.type(dialog.form.editors["scale"], "8")
    user.wait()
    assert dialog.canvas.view is None and not dialog.buttons.use.isEnabled()
    user.type(dialog.form.editors["scale"], "0.004")
    user.wait()
    user.click(dialog.buttons.use)
    assert user.experiment.neuron.distances_um[:3] == (0, 125, 250)
