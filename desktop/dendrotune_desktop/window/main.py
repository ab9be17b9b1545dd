"""The main window: docks around the plots, the theme, and a clean close."""

from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QDockWidget,
    QMainWindow,
    QTabWidget,
    QWidget,
)

from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.pages.chip import ChipPage
from dendrotune_desktop.views.panels.experiment import ExperimentPanel
from dendrotune_desktop.views.panels.log import LogPanel
from dendrotune_desktop.views.panels.queue import QueuePanel
from dendrotune_desktop.views.panels.runs import RunsPanel
from dendrotune_desktop.views.panels.solution import SolutionPanel
from dendrotune_desktop.widgets.controls import commit_typing, confirm
from dendrotune_desktop.widgets.icons import icon, program_icon
from dendrotune_desktop.window.bars import StatusBar, SubjectLine
from dendrotune_desktop.window.centre import Centre
from dendrotune_desktop.window.commands import Commands
from dendrotune_desktop.window.files import Exports, Files

_LAYOUT_VERSION = 2
_FIRST_SIZE = QSize(1500, 900)
_Area = Qt.DockWidgetArea
_SIDES = {"Experiment": _Area.LeftDockWidgetArea, "Solution": _Area.RightDockWidgetArea}


class MainWindow(QMainWindow):
    """Creates the session, and gives its owners to the docks, the pages and the commands."""

    def __init__(self) -> None:
        super().__init__()
        self.session = session = Session(self)
        self._closing = False
        self.setWindowIcon(program_icon())
        self.setAcceptDrops(True)
        self.files = Files(session, self)
        exports = Exports(session, self)
        may_discard = self.files.may_discard
        self.experiment = ExperimentPanel(session, may_discard)
        self.centre = Centre(session)
        self.solution = SolutionPanel(session)
        self.runs = RunsPanel(session, may_discard)
        self.queue = QueuePanel(session)
        self.log = LogPanel()
        self.setCentralWidget(self.centre)
        self.status = StatusBar(
            session.document, session.runner, session.readiness, session.messages
        )
        self.setStatusBar(self.status)
        self.docks = {
            title: self._dock(title, panel)
            for title, panel in (
                ("Experiment", self.experiment),
                ("Solution", self.solution),
                ("Runs", self.runs),
                ("Queue", self.queue),
                ("Log", self.log),
            )
        }
        with_own_keys = {
            "On the neuron": self.centre.result.neuron.canvas,
            "In Runs": self.runs.table,
        }
        self.commands = Commands(
            self,
            session,
            self.files,
            exports,
            self.centre,
            self.docks.values(),
            self.reset_layout,
            with_own_keys,
        )
        self.subject = SubjectLine(session)
        self.addToolBarBreak()
        self.addToolBar(self.subject)
        self.experiment.target.table_wanted.connect(self.files.targets.ask_for_table)
        for panel in (self.solution, self.runs):
            panel.export_wanted.connect(exports.export)
            panel.report_wanted.connect(exports.report)
        chip_page = self.centre.pages["Chip"]
        assert isinstance(chip_page, ChipPage)
        chip_page.folder.export_wanted.connect(exports.export_neurons)
        session.appearance.changed.connect(self._show_dock_icons)
        session.document.changed.connect(self._show_title)
        session.runner.ended.connect(self._close_when_idle)
        session.tasks.idle.connect(self._close_when_idle)
        self._show_title()
        self._restore_layout()
        QTimer.singleShot(0, self, self._show_dock_icons)
        self.files.offer_unfinished_neurons()

    def reset_layout(self) -> None:
        docks = self.docks
        self.setCorner(Qt.Corner.BottomLeftCorner, _Area.LeftDockWidgetArea)
        self.setCorner(Qt.Corner.BottomRightCorner, _Area.RightDockWidgetArea)
        self.setTabPosition(_Area.BottomDockWidgetArea, QTabWidget.TabPosition.North)
        for title, dock in docks.items():
            dock.setFloating(False)
            self.addDockWidget(_SIDES.get(title, _Area.BottomDockWidgetArea), dock)
            dock.show()
        below = [dock for title, dock in docks.items() if title not in _SIDES]
        for first, second in pairwise(below):
            self.tabifyDockWidget(first, second)
        docks["Runs"].raise_()
        self.resizeDocks([docks[title] for title in _SIDES], [300, 280], Qt.Orientation.Horizontal)
        self.resizeDocks([docks["Runs"]], [self.height() // 7], Qt.Orientation.Vertical)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasText():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        dropped = event.mimeData()
        if paths := [url.toLocalFile() for url in dropped.urls() if url.isLocalFile()]:
            self.files.open_dropped([Path(each) for each in paths])
        else:
            self.files.paste(dropped.text())

    def closeEvent(self, event: QCloseEvent) -> None:
        """Asks everything to stop, and closes once it has. No thread is killed or waited for."""
        session = self.session
        commit_typing()
        if not self._closing and not (self._may_stop() and self.files.may_discard()):
            event.ignore()
            return
        self._closing = True
        self.runs.past.close()
        session.queue.hold()
        session.runner.stop()
        if session.runner.busy or session.tasks.pending:
            self.centre.setEnabled(False)
            event.ignore()
            return
        session.preferences.setValue("geometry", self.saveGeometry())
        session.preferences.setValue("layout", self.saveState(_LAYOUT_VERSION))
        session.preferences.sync()
        self.log.detach()
        event.accept()

    def _may_stop(self) -> bool:
        question = "Stop measuring and quit? What has cost time is kept, and can be resumed."
        return not self.session.runner.busy or confirm(self, "Quit", question)

    def _close_when_idle(self) -> None:
        if self._closing:
            self.close()

    def _dock(self, title: str, panel: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title.lower())
        dock.setWidget(panel)
        dock.topLevelChanged.connect(self._show_dock_icons)
        if title not in _SIDES:
            # Its tab names it, and the pages need the height.
            dock.setTitleBarWidget(QWidget())
        return dock

    def _show_dock_icons(self) -> None:
        """Replaces the icons of the docks' buttons, since the style's own are always black."""
        for name, picture in (("close", "close"), ("float", "dock-window")):
            for button in self.findChildren(QAbstractButton, f"qt_dockwidget_{name}button"):
                button.setIcon(icon(picture, self.session.appearance.theme))

    def _restore_layout(self) -> None:
        geometry, layout = map(self.session.preferences.value, ("geometry", "layout"))
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            room = self.screen().availableSize()
            self.resize(room.boundedTo(_FIRST_SIZE))
            if room.height() < _FIRST_SIZE.height() + 60:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        self.reset_layout()
        if isinstance(layout, QByteArray):
            self.restoreState(layout, _LAYOUT_VERSION)

    def _show_title(self) -> None:
        document = self.session.document
        name = document.path.name if document.path else document.experiment.name or "Untitled"
        self.setWindowTitle(f"{name.replace('[*]', '[*][*]')}[*] – Dendrotune")
        self.setWindowModified(not document.history.isClean())
