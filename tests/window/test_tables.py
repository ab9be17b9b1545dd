import math

import pytest
from PySide6.QtGui import QGuiApplication

from dendrotune_desktop.views.dialogs.cell import CellDialog
from dendrotune_desktop.views.dialogs.table import TableDialog
from tests.files.test_tables_from_labs import BOTH, DRUG, X, rows
from tests.files.test_tables_traces import CELL, FEATURES


def paste(user, text):
    QGuiApplication.clipboard().setText(text)
    user.neuron.canvas.setFocus()
    user.keys("Ctrl+V")
    user.wait()
    return user.window.findChild(TableDialog)


def test_cells_pasted_from_a_german_spreadsheet_are_previewed_before_they_are_used(user):
    before = user.experiment
    dialog = paste(user, "150,5\t60\t25\n61\t110,25\t\n26\t59\t149\n")
    assert dialog.cells.item(3, 1).text() == "110,25"
    assert [box.currentText() for box in dialog.cells.units] == ["ADC steps"] * 3
    assert user.experiment == before
    user.click(dialog.buttons.use)
    assert user.experiment.target.amplitudes[1] == (61, 110.25, None)
    assert user.neuron.count.value() == 3
    user.keys("Ctrl+Z")
    assert user.experiment == before


def test_a_ragged_table_is_refused_with_its_line(user):
    dialog = paste(user, "150,60,25\n61,110\n26,59,149\n")
    assert "line 2" in dialog.description.text().lower()
    assert not dialog.buttons.use.isEnabled()
    dialog.reject()


def test_a_dropped_distance_table_asks_for_its_kind_and_spacing(user, tmp_path):
    path = tmp_path / "dendrite.csv"
    path.write_text("".join(f"{x},{math.exp(-x / 150):.6f}\n" for x in (50, 300, 120, 200, 410)))
    user.drop(path)
    dialog = user.window.findChild(TableDialog)
    assert not dialog.buttons.use.isEnabled()
    user.choose(dialog.cells.roles[1], "ratio")
    user.wait()
    assert dialog.spacing.text() == "102" and dialog.buttons.tune.isEnabled()
    user.type(dialog.spacing, 100)
    assert user.experiment.target.length_constant_um == pytest.approx(150, rel=1e-4)
    assert user.experiment.search.strategy == "guided"


def test_the_fit_follows_the_group_the_roles_and_the_units(user):
    dialog = paste(user, "drug,depth,gain\n" + rows("aaaaabbbbb", BOTH[0] / 1000, BOTH[1]))
    assert "2 groups" in dialog.description.text() and "--select" not in dialog.description.text()
    picks = [(1, "roles", "distance"), (2, "roles", "ratio"), (1, "units", "mm")]
    user.choose(dialog.parts[-1], "b")
    for place, picker, value in picks:
        user.wait()
        assert dialog.plot.data is None
        user.choose(getattr(dialog.cells, picker)[place], value)
    user.wait()
    assert dialog.plot.data.length_constant_um == pytest.approx(400, rel=1e-4)
    user.choose(dialog.parts[-1], "a")
    user.wait()
    user.type(dialog.spacing, 100)
    assert user.experiment.target.length_constant_um == pytest.approx(200, rel=1e-4)


def test_amplitudes_are_divided_by_those_of_another_file(user, tmp_path):
    (tmp_path / "local.csv").write_text("distance,EPSP (mV)\n" + rows(X, 5 / DRUG))
    dialog = paste(user, "distance,EPSP (mV)\n" + rows(X, 5 * DRUG))
    user.will_name(tmp_path / "local.csv")
    user.click(dialog.divide)
    user.wait()
    assert dialog.plot.data.length_constant_um == pytest.approx(200, rel=1e-4)
    dialog.reject()


def test_opening_a_soma_alone_says_what_it_lacks(user, tmp_path):
    (tmp_path / "cell.swc").write_text("1 1 0 0 0 5 -1\n")
    user.will_name(tmp_path / "cell.swc")
    user.tool("Open")
    user.wait()
    dialog = user.window.findChild(CellDialog)
    assert "cell.swc" in dialog.problem.text() and not dialog.buttons.use.isEnabled()
    dialog.reject()


def test_traces_are_previewed_at_a_speed_up_that_can_be_typed(user):
    dialog = paste(user, CELL)
    assert dialog.buttons.use.isEnabled() and not dialog.shape_only.isEnabled()
    user.type(dialog.speed_up, 5, enter=False)
    assert "does not" in dialog.problem.text() and not dialog.buttons.use.isEnabled()
    user.type(dialog.speed_up, 2000, enter=False)
    assert dialog.plot.data.speed_up == 2000
    user.click(dialog.buttons.use)
    assert (user.experiment.target.objective, user.experiment.speed_up) == ("traces", 2000)


def test_features_can_be_unticked(user):
    dialog = paste(user, FEATURES)
    user.type(dialog.spacing, 100, enter=False)
    assert "9 features" in dialog.outcome.text()
    user.tick(dialog.features)
    user.click(dialog.buttons.use)
    assert user.experiment.target.length_constant_um and not user.experiment.target.features


def test_one_pick_makes_all_columns_sweeps(user):
    dialog = paste(user, CELL.replace("soma", "first").replace("dendrite", "second"))
    assert "sites, or sweeps" in dialog.description.text()
    user.choose(dialog.cells.roles[1], "sweep")
    user.wait()
    assert "means of 2 sweeps" in dialog.description.text()
    dialog.reject()
