import tomllib

import pytest
from PySide6.QtCore import QLocale, QPoint, QPointF, Qt
from PySide6.QtGui import QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLineEdit,
    QMessageBox,
    QSlider,
)

import dendrotune
from dendrotune_desktop.widgets.text_table import TextTable


def test_a_bad_entry_is_explained_beside_its_field_until_another_makes_it_fit(user):
    user.type("search.elites", 60)
    assert "population of 50" in user.problem("search.elites")
    assert not user.window.commands.actions["Run"].isEnabled()
    assert "Elites" in user.window.status.text.text()
    user.type("search.tournament", 4)
    assert user.field("search.elites").text() == "60"
    user.type("search.population", 100)
    assert not user.problem("search.elites")
    assert (user.experiment.search.elites, user.experiment.search.tournament) == (60, 4)
    user.click(user.window.experiment.search.reset)
    assert user.experiment.search == dendrotune.Experiment().search


@pytest.mark.parametrize("text", ["-1", "abc", "", "1e999"])
def test_a_bad_target_disables_run_and_undo_restores_it(user, text):
    user.choose(user.window.experiment.presets, "length")
    user.type("target.length_constant", text)
    assert user.problem("target.length_constant")
    assert not user.window.commands.actions["Run"].isEnabled()
    user.keys("Ctrl+Z")
    assert user.field("target.length_constant").text() == "1.07"
    assert user.window.commands.actions["Run"].isEnabled()


@pytest.mark.parametrize("text", ["1.08", "1,08"])
def test_either_decimal_mark_works_under_a_german_locale(start, text):
    QLocale.setDefault(QLocale("de_DE"))
    try:
        user = start()
        user.choose(user.window.experiment.presets, "length")
        user.type("target.length_constant", text)
    finally:
        QLocale.setDefault(QLocale.system())
    assert user.experiment.target.length_constant == 1.08


def test_saving_marks_the_title_and_opens_again(start, tmp_path):
    user = start()
    user.type("search.population", 20)
    user.type("name", '=cell "<7>"')
    assert user.window.isWindowModified()
    user.will_name(tmp_path / "cell")
    user.keys("Ctrl+S")
    assert not user.window.isWindowModified()
    assert tomllib.loads((tmp_path / "cell.toml").read_text())["search"]["population"] == 20
    saved = user.experiment
    user.keys("Ctrl+Z")
    assert user.window.isWindowModified()
    assert user.window.windowTitle().startswith("cell.toml")

    user.will_answer(QMessageBox.StandardButton.Discard)
    user.window.files.open("length")
    user.wait()
    user.will_name(tmp_path / "cell.toml")
    user.keys("Ctrl+O")
    user.wait()
    assert user.experiment == saved


def test_a_misspelt_file_is_explained_and_changes_nothing(user, tmp_path):
    (tmp_path / "typo.toml").write_text("[search]\npopulaton = 9\n")
    before = user.experiment
    user.will_name(tmp_path / "typo.toml")
    user.keys("Ctrl+O")
    user.wait()
    assert "did you mean 'population'" in user.banner
    assert user.experiment == before


def test_a_tree_is_built_with_mouse_and_keys_tuned_and_undone(user):
    panel, original = user.neuron, user.experiment
    canvas = panel.canvas
    user.click(canvas, canvas.centre_of(2).toPoint())
    user.click(panel.buttons["Branch"])
    assert user.experiment.neuron.parents == (0, 1, 2, 3, 2)
    assert not panel.wiring.isVisible()
    canvas.setFocus()
    user.keys("A")
    assert not panel.wiring.isVisible()
    user.keys("I")
    assert user.experiment.neuron.input_site == 6
    user.keys("Home")
    user.keys("Right")
    QTest.keyClicks(canvas, "3")
    QTest.keyClicks(QApplication.focusWidget(), "00\r")
    user.keys("L")
    user.keys("Right")
    user.type(panel.lowest, 600)
    assert user.experiment.neuron.ranges == {"coupling_1": (300, 300), "leak_1": (600, 1022)}

    user.choose("search.strategy", "guided")
    user.type("search.budget", 4)
    settings = user.run().estimate.settings
    assert (len(settings), settings[7]) == (13, 300)
    assert settings[1] >= 600

    edited = user.experiment
    for _ in range(7):
        user.keys("Ctrl+Z")
    assert user.experiment == original
    for _ in range(7):
        user.keys("Ctrl+Shift+Z")
    assert user.experiment == edited


def test_the_length_is_adjustable_from_1_to_64(user):
    panel = user.neuron
    user.type("search.generations", 1)
    user.type("search.population", 8)
    user.type("target.repeats", 3)
    user.type(panel.count, 1)
    assert not panel.buttons["Remove"].isEnabled()
    for size in (64, 2):
        user.type(panel.count, size)
        assert panel.buttons["Add"].isEnabled() == (size < 64)
        assert len(user.run().estimate.settings) == 2 * size - 1
        assert len(user.details.parameters.content.rows) == 2 * size - 1


def inputs_of(window):
    kinds = (QAbstractSpinBox, QComboBox, QSlider, QLineEdit)
    found = [widget for kind in kinds for widget in window.findChildren(kind)]
    return [widget for widget in found if not isinstance(widget.parent(), QAbstractSpinBox)]


def test_the_wheel_changes_no_unfocused_field(user):
    user.run()
    traces = user.page("Traces")
    user.until(lambda: traces.recording)
    user.page("Result")
    user.neuron.canvas.setFocus()
    fields = inputs_of(user.window)

    def values():
        return [field.property(field.metaObject().userProperty().name()) for field in fields]

    before = values()
    for field in fields:
        for turn in (120, -120, -120):
            at, nothing = QPointF(5, 5), Qt.KeyboardModifier.NoModifier
            wheel = QWheelEvent(
                at,
                at,
                QPoint(),
                QPoint(0, turn),
                Qt.MouseButton.NoButton,
                nothing,
                Qt.ScrollPhase.NoScrollPhase,
                False,
            )
            QApplication.sendEvent(field, wheel)
    assert len(fields) > 40
    assert values() == before


def test_tab_reaches_every_control_and_each_has_a_name(user):
    user.run()
    user.tool("Runs")
    user.click(user.neuron.fold)
    window, reached = user.window, set()
    for _ in range(100):
        QTest.keyClick(QApplication.focusWidget() or window, Qt.Key.Key_Tab)
        reached.add(QApplication.focusWidget())
    buttons = [
        *user.verdict.findChildren(QAbstractButton),
        *user.neuron.findChildren(QAbstractButton),
    ]
    wanted = [*inputs_of(window), *buttons, user.neuron.canvas, window.runs.table]
    assert [w for w in wanted if w.isVisible() and w.isEnabled() and w not in reached] == []
    assert [field for field in inputs_of(window) if not field.accessibleName()] == []


def test_every_page_fits_a_small_screen_and_the_theme_is_remembered(start):
    user = start()
    user.window.commands.actions["Dark"].trigger()
    for name in user.window.centre.pages:
        user.page(name)
        least = user.window.minimumSizeHint()
        assert least.width() <= 1366 and least.height() <= 680
        corner = user.window.centre.plots()[0].grab().toImage().pixelColor(2, 2)
        assert corner.name() == "#1e1e1e"
    assert start().session.appearance.theme == user.session.appearance.theme


def test_a_copied_table_keeps_names_as_text_and_numbers_as_numbers(qtbot):
    qtbot.addWidget(table := TextTable("Values"))
    table.show_rows(["At", "Value"], [["=SUM(A1)", "-3.2"]])
    QTest.keySequence(table, QKeySequence("Ctrl+C"))
    assert QApplication.clipboard().text().splitlines() == ["At\tValue", "'=SUM(A1)\t-3.2"]
