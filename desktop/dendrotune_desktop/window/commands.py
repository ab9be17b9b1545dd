"""Every command of the window, with its menu entry, its key and its place on the toolbar."""

import html
import platform
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QMessageBox, QWidget

from dendrotune.jobs.loading import load_result
from dendrotune.report.scaling import scaling_of
from dendrotune.results import Neurons, Run, Sweep
from dendrotune.units import Scaling
from dendrotune_desktop import theme
from dendrotune_desktop.state.results import ready_to_show
from dendrotune_desktop.state.runner import State
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.manual import ManualWindow
from dendrotune_desktop.views.pages.chip import ChipPage
from dendrotune_desktop.views.pages.measuring import MeasuringPage
from dendrotune_desktop.widgets.controls import (
    MUTED,
    Label,
    commit_typing,
    enable_unless,
)
from dendrotune_desktop.window.bars import PaceBox, StepSlider, Toolbar
from dendrotune_desktop.window.centre import PAGES, WITH_STEPS, Centre
from dendrotune_desktop.window.files import Exports, Files, recent_files
from dendrotune_desktop.window.new import NewDialog
from dendrotune_desktop.wording import unsolved

_LIBRARIES = ("numpy", "scipy", "deap", "cma", "PySide6-Essentials", "pyqtgraph")
_CITATION = (
    "R. Stock, J. Kaiser, E. Müller et al., <i>Parametrizing analog multi-compartment neurons "
    "with genetic algorithms</i>, Open Research Europe 3:144, doi:10.12688/openreseurope.15775.2"
)


def show_about(window: QWidget) -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    QMessageBox.about(
        window,
        "About Dendrotune",
        f"<h3>Dendrotune {version('dendrotune')}</h3>"
        "<p>Tunes multi-compartment neurons on BrainScaleS-2, or on a simulated chip. "
        "Its BrainScaleS-2 back end has not yet met a real chip.</p>"
        f"<p>The genetic algorithm and the experiments are those of {_CITATION}.</p>"
        f"<p>Python {platform.python_version()}, {libraries}</p>",
    )


def show_shortcuts(window: QWidget, groups: dict[str, dict[str, QAction]]) -> None:
    def table(title: str, actions: dict[str, QAction]) -> str:
        rows = "".join(
            f"<tr><td><nobr>{html.escape(name)}</nobr>&nbsp;&nbsp;</td>"
            f"<td>{action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)}</td></tr>"
            for name, action in actions.items()
            if not action.shortcut().isEmpty()
        )
        return f"<p><b>{title}</b></p><table>{rows}</table>"

    first, *others = (table(title, actions) for title, actions in groups.items())
    both = f"<td>{first}</td><td>{''.join(others)}</td>"
    QMessageBox.about(
        window, "Keyboard Shortcuts", f"<table cellspacing=12><tr>{both}</tr></table>"
    )


_Key = QKeySequence.StandardKey


class Commands(QObject):
    """Builds the menus and the toolbar, and enables each command when it can be used."""

    def __init__(
        self,
        window: QMainWindow,
        session: Session,
        files: Files,
        exports: Exports,
        centre: Centre,
        docks: Iterable[QDockWidget],
        reset_layout: Callable[[], None],
        listed: Callable[[], list[Path]],
        with_own_keys: Mapping[str, QWidget],
    ) -> None:
        """`listed` gives the journals that a list in sight has chosen for Export and Report.

        `with_own_keys` holds the widgets that have shortcuts of their own, by heading.
        """
        super().__init__(window)
        self._window, self._session, self._exports = window, session, exports
        self._files, self._centre, self._with_own_keys = files, centre, with_own_keys
        self._listed = listed
        self.actions: dict[str, QAction] = {}
        self._manual: ManualWindow | None = None
        self._file_menu()
        self._edit_menu()
        self._run_menu()
        self._view_menu(docks, reset_layout)
        self._help_menu()
        self.toolbar = Toolbar(self.actions, session.appearance)
        window.addToolBar(self.toolbar)
        self.pace = PaceBox(session.runner, session.preferences)
        self.steps = StepSlider(session.results)
        for widget in (self.steps, Label("Pace", MUTED), self.pace):
            window.statusBar().addPermanentWidget(widget)
        files.targets.run_wanted.connect(self._run_or_queue)
        session.readiness.changed.connect(self.enable)
        session.results.run_changed.connect(self.enable)
        session.results.sweep_changed.connect(self.enable)
        self._centre.page_changed.connect(self.enable)
        self.enable()

    def _add(
        self, menu: QMenu, text: str, slot: Callable[[], object], key: str | _Key = ""
    ) -> QAction:
        def trigger() -> None:
            commit_typing()
            slot()

        action = menu.addAction(text)
        action.setShortcuts(
            [QKeySequence(key)] if isinstance(key, str) else QKeySequence.keyBindings(key)
        )
        action.triggered.connect(trigger)
        name = text.replace("&", "").removesuffix("…")
        if key:
            action.setToolTip(f"{name} ({action.shortcut().toString()})")
        self.actions[name] = action
        return action

    def _file_menu(self) -> None:
        files, menu = self._files, self._window.menuBar().addMenu("&File")
        self._add(menu, "&New…", self._show_ways, _Key.New)
        self._add(menu, "&Open…", files.ask_and_open, _Key.Open)
        self._recent = menu.addMenu("Open &Recent")
        self._add(menu, "Open &Cell…", files.targets.ask_for_cell, "Ctrl+Shift+O")
        self._add(menu, "Open Recor&ding…", files.targets.ask_for_recording)
        self._add(menu, "Open &Target Table…", files.targets.ask_for_table, "Ctrl+T")
        self._add(menu, "Open &Folder of Neurons…", files.ask_for_neurons)
        menu.addSeparator()
        self._add(menu, "&Save", files.save, _Key.Save)
        self._add(menu, "Save &As…", files.save_as, "Ctrl+Shift+S")
        menu.addSeparator()
        self._add(menu, "&Export…", self._export, "Ctrl+E")
        self._plots = menu.addMenu("Export &Plot")
        self._add(menu, "Report…", self._report, "Ctrl+Shift+E")
        menu.addSeparator()
        self._add(menu, "&Quit", self._window.close, "Ctrl+Q")
        menu.aboutToShow.connect(self._fill_submenus)

    def _edit_menu(self) -> None:
        document, menu = self._session.document, self._window.menuBar().addMenu("&Edit")
        self._add(menu, "&Undo", document.undo, _Key.Undo)
        redo = self._add(menu, "&Redo", document.redo)
        redo.setShortcuts([QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")])
        menu.addSeparator()
        self._add(menu, "&Paste Target Table…", self._files.paste, _Key.Paste)
        self._add(menu, "Cell's &Sites…", self._files.targets.reopen_cell, "Ctrl+K")

    def _run_menu(self) -> None:
        menu = self._window.menuBar().addMenu("&Run")
        self._add(menu, "&Run", self._search, "Ctrl+R")
        self._add(menu, "&Pause", self._pause_or_proceed, "Ctrl+P").setCheckable(True)
        self._add(menu, "&Stop", self._session.runner.stop, "Ctrl+.")
        self._add(menu, "Add to &Queue", self._queue, "Ctrl+Shift+R")
        menu.addSeparator()
        self._add(menu, "&Measure on This Tab", self._measure, "Ctrl+M")

    def _view_menu(self, docks: Iterable[QDockWidget], reset_layout: Callable[[], None]) -> None:
        appearance, menu = self._session.appearance, self._window.menuBar().addMenu("&View")
        for number, name in enumerate(PAGES, start=1):
            self._add(menu, name, partial(self._centre.show_page, name), f"Ctrl+{number}")
        self._add(menu, "&Fit Plots", self._fit, "Ctrl+0")
        units = self._add(menu, "Cell &Units", self._switch_units, "Ctrl+U")
        units.setCheckable(True)
        units.setChecked(appearance.units == "cell")
        appearance.changed.connect(lambda: units.setChecked(appearance.units == "cell"))
        units.setToolTip(
            "Show ms, mV, nS, pF and µm instead of DAC values, ADC steps and µs (Ctrl+U)"
        )
        menu.addSeparator()
        for dock in docks:
            self.actions[dock.windowTitle()] = dock.toggleViewAction()
            menu.addAction(dock.toggleViewAction())
        self.actions["Runs"].setShortcut("Ctrl+H")
        self.actions["Runs"].setToolTip("Past runs, the queue and the log (Ctrl+H)")
        self._add(menu, "Reset &Layout", reset_layout)
        themes, group = menu.addMenu("&Theme"), QActionGroup(self)
        for name in theme.CHOICES:
            action = group.addAction(self._add(themes, name, partial(appearance.choose, name)))
            action.setCheckable(True)
            action.setChecked(name == appearance.choice)

    def _help_menu(self) -> None:
        menu = self._window.menuBar().addMenu("&Help")
        self._add(menu, "&Manual", self._show_manual, "F1")
        self._add(menu, "&Keyboard Shortcuts", self._show_shortcuts, "Ctrl+/")
        self._add(menu, "&About Dendrotune", partial(show_about, self._window))

    def enable(self) -> None:
        session, actions = self._session, self.actions
        state, history = session.runner.state, session.document.history
        going = state in (State.STARTING, State.RUNNING, State.PAUSED)
        obstacle = session.readiness.search_obstacle
        idle = "" if going else "Nothing is running"
        busy = "A job is running; Add to Queue runs this one after it"
        result, is_listed = self._exportable(), bool(self._listed() or self._neurons)
        for name, obstacles, purpose in (
            ("Run", obstacle or (busy if session.readiness.busy else ""), "Tune the neuron"),
            ("Pause", idle, "Pause after this measurement"),
            ("Stop", idle, "Stop, and keep what was measured"),
            ("Add to Queue", obstacle, "Run this experiment after the jobs that wait"),
            (
                "Export",
                "" if is_listed or isinstance(result, Sweep) else session.obstacles.export(result),
                "Save the result as JSON, CSV or a PyNN script",
            ),
            (
                "Report",
                "" if is_listed else session.obstacles.report(session.results.run),
                "Write a PDF of the solution, or of those in the list in sight",
            ),
        ):
            key = actions[name].shortcut().toString()
            enable_unless(actions[name], obstacles, f"{purpose} ({key})")
        actions["Measure on This Tab"].setEnabled(session.readiness.can_start)
        actions["Pause"].setChecked(state is State.PAUSED)
        actions["Cell's Sites"].setVisible(self._files.targets.can_reopen_cell)
        actions["Undo"].setEnabled(history.canUndo() or bool(session.document.problems))
        actions["Undo"].setText(f"&Undo {history.undoText()}".strip())
        actions["Redo"].setEnabled(history.canRedo())
        actions["Redo"].setText(f"&Redo {history.redoText()}".strip())

    @property
    def _neurons(self) -> Neurons | None:
        is_in_sight = self._centre.page_name == "Chip" and not self._session.runner.busy
        return self._session.chip.neurons if is_in_sight else None

    def _exportable(self) -> Run | Sweep | None:
        """What Export would write: the run, unless a newer sweep is in sight."""
        run, sweep = self._session.results.run, self._session.results.sweep
        if sweep and self._centre.page_name == "Landscape":
            return run if run and run.started > sweep.started else sweep
        return run

    def _fill_submenus(self) -> None:
        files = self._files
        self._recent.clear()
        for path in recent_files(self._session.preferences):
            self._recent.addAction(path.replace("&", "&&"), partial(files.open, path))
        self._plots.clear()
        for view in self._centre.plots():
            self._plots.addAction(f"{view.kind.name}…", view.export)
        self._recent.setEnabled(not self._recent.isEmpty())

    def _search(self) -> None:
        centre = self._centre
        if centre.page_name not in WITH_STEPS or self._session.results.sweep is None:
            centre.show_page("Result")
        if not self._session.readiness.search_obstacle:
            self._session.jobs.search(self._session.document.experiment, self._search)

    def _queue(self) -> None:
        self._session.queue.add_search(self._session.document.experiment)

    def _run_or_queue(self) -> None:
        self.actions["Add to Queue" if self._session.readiness.busy else "Run"].trigger()

    def _export(self) -> None:
        if paths := self._listed():
            self._session.tasks.run(lambda: [*map(load_result, paths)], self._exports.export)
        elif self._neurons:
            self._exports.export_neurons(self._neurons)
        elif result := self._exportable():
            self._exports.export([result])

    def _report(self) -> None:
        if paths := self._listed():
            loaded = (ready_to_show(load_result(each)) for each in paths)
            self._session.tasks.run(lambda: [*loaded], self._exports.report)
        elif self._neurons:
            self._exports.report(self._neurons.runs, unsolved(self._neurons))
        elif run := self._session.results.run:
            self._exports.report([run])

    def _show_ways(self) -> None:
        NewDialog(self._files, self._session.appearance.theme, self._window).open()

    def _show_manual(self) -> None:
        self._manual = self._manual or ManualWindow(self._session.appearance, self._window)
        self._manual.show()
        self._manual.raise_()
        self._manual.activateWindow()

    def _measure(self) -> None:
        page = self._centre.pages[self._centre.page_name]
        if isinstance(page, MeasuringPage | ChipPage):
            page.start_button.click()
        else:
            self._search()

    def _pause_or_proceed(self) -> None:
        runner = self._session.runner
        if runner.state is State.PAUSED:
            runner.proceed()
        else:
            runner.pause()

    def _switch_units(self) -> None:
        session = self._session
        session.appearance.choose_units(
            "cell" if self.actions["Cell Units"].isChecked() else "chip"
        )
        run, step = session.results.run, session.results.step
        scaling = scaling_of(run, step) if run else Scaling.of(session.document.experiment)
        session.messages.say(scaling.statement)

    def _fit(self) -> None:
        for view in self._centre.plots():
            view.fit()

    def _show_shortcuts(self) -> None:
        groups = {"Anywhere": self.actions}
        for title, widget in self._with_own_keys.items():
            groups[title] = {action.iconText(): action for action in widget.actions()}
        show_shortcuts(self._window, groups)
