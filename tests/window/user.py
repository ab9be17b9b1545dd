"""Acts on the window as a person does: with clicks and keys."""

from pathlib import Path

from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit, QScrollArea, QTabWidget

LEFT = Qt.MouseButton.LeftButton


def _is_next_turn(timer):
    """The window puts drawing off to later turns of its event loop."""
    return timer.isActive() and timer.isSingleShot() and timer.interval() <= 5


class User:
    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.session = qtbot, window, window.session

    @property
    def experiment(self):
        return self.session.document.experiment

    @property
    def neuron(self):
        return self.window.neuron

    @property
    def verdict(self):
        return self.window.centre.result.verdict

    @property
    def details(self):
        """The tables of the solution. The plots are then brought back."""
        page = self.window.centre.result
        self.wait()
        for _ in range(2):
            self.click(page.as_tables)
        return page.tables

    @property
    def notes(self):
        return " ".join(self.details.notes.text().split())

    def plot(self, kind):
        """The view of that figure on the Result page, once it is drawn."""
        view = self.window.centre.result.views[kind]
        self.wait()
        self.until(lambda: view.isVisible() and view.figure and view.figure.data)
        return view

    def take(self, label):
        """Takes a next step, by its button or from the menu More."""
        steps = self.verdict.next
        self._reveal(self.verdict)
        if steps.advised.isVisible() and steps.advised.text() == label:
            self.click(steps.advised)
        else:
            steps.menu.popup(QPoint())
            action = next(x for x in steps.menu.actions() if x.text() == label)
            assert action.isEnabled(), action.toolTip()
            QTest.mouseClick(steps.menu, LEFT, pos=steps.menu.actionGeometry(action).center())
        self.wait()
        return self.session.results.run

    @property
    def banner(self):
        banner = self.window.centre.banner
        return banner.text.text() if banner.isVisible() else ""

    def until(self, condition, seconds=60):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=1000 * seconds)

    def wait(self):
        self.qtbot.wait(5)
        self.until(lambda: not (self.session.runner.busy or self.session.tasks.pending))
        self.qtbot.wait(5)
        self.until(lambda: not any(map(_is_next_turn, self.window.findChildren(QTimer))))

    def keys(self, sequence):
        self._activate(self.window)
        QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(sequence))

    def click(self, widget, at=None, modifier=Qt.KeyboardModifier.NoModifier):
        self._reveal(widget)
        assert widget.isEnabled()
        QTest.mouseClick(widget, LEFT, modifier, at or widget.rect().center())

    def tick(self, box):
        self._reveal(box)
        self.click(box, QPoint(7, box.height() // 2))

    def tool(self, name):
        commands = self.window.commands
        self.click(commands.toolbar.widgetForAction(commands.actions[name]))

    def begin(self, way):
        self.tool("New")
        self.click(QApplication.activeModalWidget().ways[way])
        self.wait()

    def drop(self, path):
        dropped = QMimeData()
        dropped.setUrls([QUrl.fromLocalFile(path)])
        how = (Qt.DropAction.CopyAction, dropped, LEFT, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(self.window, QDragEnterEvent(QPointF(600, 300), *how))
        QApplication.sendEvent(self.window, QDropEvent(QPointF(600, 300), *how))
        self.wait()

    def type(self, field, text, enter=True):
        field = self.field(field)
        self._reveal(field)
        field.setFocus()
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Delete)
        QTest.keyClicks(field, str(text))
        if enter:
            QTest.keyClick(field, Qt.Key.Key_Return)

    def type_cell(self, table, line, place, text):
        self.click(table.viewport(), table.visualItemRect(table.item(line, place)).center())
        QTest.keyClicks(table, text[0])
        QTest.keyClicks(QApplication.focusWidget(), text[1:])
        QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)

    def choose(self, box, value):
        box = self.field(box)
        self._reveal(box)
        box.showPopup()
        view = box.view()
        QTest.keyClick(view, Qt.Key.Key_Home)
        for _ in range(box.findData(value)):
            QTest.keyClick(view, Qt.Key.Key_Down)
        QTest.keyClick(view, Qt.Key.Key_Return)

    def field(self, key):
        if not isinstance(key, str):
            return key
        panel = self.window.experiment
        return (panel.target.editors | panel.search.editors | panel.hardware.editors)[key]

    def problem(self, key):
        panel = self.window.experiment
        label = (panel.target.problems | panel.search.problems | panel.hardware.problems)[key]
        return label.text() if label.isVisible() else ""

    def page(self, name):
        self.keys(f"Ctrl+{list(self.window.centre.pages).index(name) + 1}")
        self.wait()
        self.until(lambda: all(view.figure for view in self.window.centre.plots()))
        return self.window.centre.pages[name]

    def run(self):
        self.tool("Run")
        self.wait()
        return self.session.results.run

    def select_run(self, place, modifier=Qt.KeyboardModifier.NoModifier):
        self._reveal(runs := self.window.runs.table)
        self.click(
            runs.viewport(), runs.visualItemRect(runs.topLevelItem(place)).center(), modifier
        )
        self.wait()

    def use_function(self, name):
        rows = self.window.experiment.hardware
        self.choose(rows.names, "function")
        self.type(rows.function, name)

    def will_answer(self, button):
        """Clicks that button of the next message box."""
        self._on_next_dialog(lambda box: QTest.mouseClick(box.button(button), LEFT))

    def will_accept(self):
        self._on_next_dialog(lambda dialog: QTest.keyClick(dialog, Qt.Key.Key_Return))

    def will_name(self, path):
        """Types the path into the next file dialog."""

        def name(dialog):
            field = dialog.findChild(QLineEdit, "fileNameEdit")
            field.setText(str(Path(path).absolute()))
            QTest.keyClick(field, Qt.Key.Key_Return)

        self._on_next_dialog(name, QFileDialog)

    def _on_next_dialog(self, act, kind=QDialog):
        before = QApplication.activeModalWidget()

        def look():
            if (
                isinstance(dialog := QApplication.activeModalWidget(), kind)
                and dialog is not before
            ):
                timer.stop()
                act(dialog)

        timer = QTimer(self.window, interval=5)
        timer.timeout.connect(look)
        timer.start()

    def _activate(self, window):
        if not window.isActiveWindow():
            window.activateWindow()
            self.until(window.isActiveWindow)

    def _reveal(self, widget):
        self._activate(widget.window())
        if self.window.lists.isAncestorOf(widget) and not self.window.lists.isVisible():
            self.tool("Runs")
        if self.neuron.isAncestorOf(widget) and not widget.isVisible():
            QTest.mouseClick(self.neuron.fold, LEFT)
        QApplication.processEvents()
        tabs = self.window.experiment.tabs
        for area in tabs.findChildren(QScrollArea):
            if area.isAncestorOf(widget):
                tabs.setCurrentWidget(area)
                if (fold := area.widget().fold_over(widget)) and not fold.isChecked():
                    QTest.mouseClick(fold, LEFT)
                QApplication.processEvents()
                area.ensureWidgetVisible(widget)
        for tabs in widget.window().findChildren(QTabWidget):
            for at in range(tabs.count()):
                if tabs.widget(at).isAncestorOf(widget) and at != tabs.currentIndex():
                    QTest.mouseClick(tabs.tabBar(), LEFT, pos=tabs.tabBar().tabRect(at).center())
        assert widget.isVisible()
