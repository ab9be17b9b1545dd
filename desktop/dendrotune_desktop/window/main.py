"""The main window: docks around the plots, the theme, and a clean close."""

from pathlib import Path

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QDockWidget,
    QMainWindow,
    QTabWidget,
    QWidget,
)

from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.panels.experiment import ExperimentPanel
from dendrotune_desktop.views.panels.log import LogPanel
from dendrotune_desktop.views.panels.neuron import NeuronPanel
from dendrotune_desktop.views.panels.queue import QueuePanel
from dendrotune_desktop.views.panels.runs import RunsPanel
from dendrotune_desktop.widgets.controls import commit_typing, confirm
from dendrotune_desktop.widgets.icons import program_icon
from dendrotune_desktop.window.bars import StatusBar, SubjectLine
from dendrotune_desktop.window.centre import Centre
from dendrotune_desktop.window.commands import Commands
from dendrotune_desktop.window.files import Exports, Files

_LAYOUT_VERSION = 3
_FIRST_SIZE = QSize(1500, 900)
_LEFT, _BELOW = Qt.DockWidgetArea.LeftDockWidgetArea, Qt.DockWidgetArea.BottomDockWidgetArea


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
        self.neuron = NeuronPanel(
            session.document, session.drawn, session.backend, session.services
        )
        self.subject = SubjectLine(session)
        self.centre = Centre(session, self.subject)
        self.runs = RunsPanel(session, may_discard)
        self.queue = QueuePanel(session)
        self.log = LogPanel()
        self.lists = QTabWidget(documentMode=True)
        for title, panel in (("Runs", self.runs), ("Queue", self.queue), ("Log", self.log)):
            self.lists.addTab(panel, title)
        self.setCentralWidget(self.centre)
        self.status = StatusBar(
            session.document, session.runner, session.readiness, session.messages
        )
        self.setStatusBar(self.status)
        panels = {"Neuron": self.neuron, "Experiment": self.experiment, "Runs": self.lists}
        self.docks = {title: self._dock(title, panel) for title, panel in panels.items()}
        with_own_keys = {
            "On the neuron": self.neuron.canvas,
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
            self._listed,
            with_own_keys,
        )
        self.experiment.target.table_wanted.connect(self.files.targets.ask_for_table)
        for changed in (
            self.runs.table.itemSelectionChanged,
            self.lists.currentChanged,
            self.docks["Runs"].visibilityChanged,
            session.queue.changed,
        ):
            changed.connect(self.commands.enable)
        session.queue.added.connect(self._show_queue)
        session.document.changed.connect(self._show_title)
        session.runner.ended.connect(self._close_when_idle)
        session.tasks.idle.connect(self._close_when_idle)
        self._show_title()
        self._restore_layout()
        self.files.offer_unfinished_neurons()

    def reset_layout(self) -> None:
        neuron, experiment, lists = self.docks.values()
        self.setCorner(Qt.Corner.BottomLeftCorner, _LEFT)
        for dock in self.docks.values():
            self.addDockWidget(_BELOW if dock is lists else _LEFT, dock)
            dock.setVisible(dock is not lists)
        self.resizeDocks([neuron], [296], Qt.Orientation.Horizontal)
        heights = [2 * self.height() // 7, 4 * self.height() // 7, 2 * self.height() // 7]
        self.resizeDocks([neuron, experiment, lists], heights, Qt.Orientation.Vertical)

    def _show_queue(self) -> None:
        self.docks["Runs"].show()
        self.lists.setCurrentWidget(self.queue)

    def _listed(self) -> list[Path]:
        """The journals of the queue while that is in sight, or of several selected runs."""
        chosen = self.runs.table.selected() if self.runs.isVisible() else []
        return self.queue.journals if self.queue.isVisible() else chosen * (len(chosen) > 1)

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
        dock.setTitleBarWidget(QWidget())
        return dock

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
