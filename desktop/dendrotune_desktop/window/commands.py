"""Every command, once: with its menu entry, its key and its place on the toolbar."""

import html
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QToolBar, QWidget

from dendrotune.report.scaling import scaling_of
from dendrotune.results import Run, Sweep
from dendrotune.units import Scaling
from dendrotune_desktop import theme
from dendrotune_desktop.manual.window import ManualWindow
from dendrotune_desktop.pages.chip.page import ChipPage
from dendrotune_desktop.pages.measuring import MeasuringPage
from dendrotune_desktop.state.runner import State
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    MUTED,
    ComboBox,
    Label,
    commit_typing,
    main_action_style,
)
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.window import about
from dendrotune_desktop.window.centre import PAGES, WITH_STEPS, Centre
from dendrotune_desktop.window.files import Files
from dendrotune_desktop.window.new import NewDialog

_PACES: dict[str, object] = {"Full speed": 0, "1 s a run": 1, "5 s a run": 5, "30 s a run": 30}
_TOOLS = (
    {"New": "file-plus-outline", "Open": "folder-open-outline"},
    {"Run": "play", "Pause": "pause", "Stop": "stop", "Add to Queue": "playlist-plus"},
    {"Export": "export-variant", "Report": "file-chart-outline"},
    {"Cell Units": "ruler", "Cell's Sites": "family-tree"},
    {"Manual": "help-circle-outline"},
)
"""The toolbar's groups of commands, with their icons."""
_Key = QKeySequence.StandardKey


class Commands(QObject):
    def __init__(
        self,
        window: QMainWindow,
        session: Session,
        files: Files,
        centre: Centre,
        docks: Iterable[QDockWidget],
        reset_layout: Callable[[], None],
        with_own_keys: Mapping[str, QWidget],
    ) -> None:
        """`with_own_keys` holds the widgets that have shortcuts of their own, by heading."""
        super().__init__(window)
        self._window, self._session = window, session
        self._files, self._centre, self._with_own_keys = files, centre, with_own_keys
        self.actions: dict[str, QAction] = {}
        self._manual: ManualWindow | None = None
        self._file_menu()
        self._edit_menu()
        self._run_menu()
        self._view_menu(docks, reset_layout)
        menu = window.menuBar().addMenu("&Help")
        self._add(menu, "&Manual", self._show_manual, "F1")
        self._add(menu, "&Keyboard Shortcuts", self._show_shortcuts, "Ctrl+/")
        self._add(menu, "&About Dendrotune", partial(about.show_about, window))
        self._toolbar()
        self._offer_pace()
        files.cells.run_wanted.connect(self._run_or_queue)
        files.targets.run_wanted.connect(self._run_or_queue)
        session.readiness.changed.connect(self._enable)
        session.results.run_changed.connect(self._enable)
        session.results.sweep_changed.connect(self._enable)
        self._centre.tabs.currentChanged.connect(self._enable)
        session.appearance.changed.connect(self._draw_icons)
        self._draw_icons()
        self._enable()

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
        self._add(menu, "Open &Cell…", files.cells.ask_and_open, "Ctrl+Shift+O")
        self._add(menu, "Open Recor&ding…", files.targets.ask_for_recording)
        self._add(menu, "Open &Target Table…", files.ask_for_table, "Ctrl+T")
        self._add(menu, "Open &Folder of Neurons…", files.ask_for_neurons)
        menu.addSeparator()
        self._add(menu, "&Save", files.save, _Key.Save)
        self._add(menu, "Save &As…", files.save_as, "Ctrl+Shift+S")
        menu.addSeparator()
        self._add(menu, "&Export…", lambda: files.export(self._exportable()), "Ctrl+E")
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
        self._add(menu, "Cell's &Sites…", self._files.cells.reopen, "Ctrl+K")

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
        menu.addActions([dock.toggleViewAction() for dock in docks])
        self._add(menu, "Reset &Layout", reset_layout)
        themes, group = menu.addMenu("&Theme"), QActionGroup(self)
        for name in theme.CHOICES:
            action = group.addAction(self._add(themes, name, partial(appearance.choose, name)))
            action.setCheckable(True)
            action.setChecked(name == appearance.choice)

    def _toolbar(self) -> None:
        bar = self.toolbar = QToolBar("Toolbar", movable=False)
        bar.setObjectName("toolbar")
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        bar.setIconSize(QSize(18, 18))
        bar.toggleViewAction().setVisible(False)
        for group in _TOOLS:
            if bar.actions():
                bar.addSeparator()
            for name in group:
                bar.addAction(self.actions[name])
                if made := bar.widgetForAction(self.actions[name]):
                    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
                    made.setAccessibleName(name)
                    if name == "Run":
                        made.setStyleSheet(main_action_style("QToolButton"))
        if layout := bar.layout():
            layout.setSpacing(4)
        self._window.addToolBar(bar)

    def _offer_pace(self) -> None:
        """Beside the progress that it slows."""
        self.pace = ComboBox("Pace", _PACES)
        self.pace.setToolTip("Slows a search that would be over sooner. The result is the same.")
        self.pace.setFrame(False)
        self.pace.setFixedHeight(self.pace.fontMetrics().height() + 4)
        self.pace.currentIndexChanged.connect(self._set_pace)
        self.pace.setCurrentText(str(self._session.preferences.value("pace", "1 s a run")))
        for each in (Label("Pace", MUTED), self.pace):
            self._window.statusBar().addPermanentWidget(each)

    def _draw_icons(self) -> None:
        colours = self._session.appearance.theme
        for group in _TOOLS:
            for name, picture in group.items():
                self.actions[name].setIcon(
                    icon(picture, colours, "white" if name == "Run" else None)
                )
                self.actions[name].setIconVisibleInMenu(False)

    def _enable(self) -> None:
        session, actions = self._session, self.actions
        state, history = session.runner.state, session.document.history
        going = state in (State.STARTING, State.RUNNING, State.PAUSED)
        obstacle = session.readiness.search_obstacle
        run, idle = session.results.run, "" if going else "Nothing is running"
        busy = "A job is running; Add to Queue runs this one after it" * session.readiness.busy
        unfinished = "Run or open a search first" * (run is None or run.estimate is None)
        for name, purpose, why_not in (
            ("Run", "Tune the neuron", obstacle or busy),
            ("Pause", "Pause after this measurement", idle),
            ("Stop", "Stop, and keep what was measured", idle),
            ("Add to Queue", "Run this experiment after the jobs that wait", obstacle),
            (
                "Export",
                "Save the result as JSON, CSV or a PyNN script",
                "" if self._exportable() else "There is no result yet",
            ),
            ("Report", "Write a PDF of the solution", unfinished),
        ):
            tip = why_not or f"{purpose} ({actions[name].shortcut().toString()})"
            actions[name].setEnabled(not why_not)
            actions[name].setToolTip(f"<p>{html.escape(tip)}</p>")
        actions["Measure on This Tab"].setEnabled(session.readiness.can_start)
        actions["Pause"].setChecked(state is State.PAUSED)
        actions["Cell's Sites"].setVisible(self._files.cells.can_reopen)
        actions["Undo"].setEnabled(history.canUndo() or bool(session.document.problems))
        actions["Undo"].setText(f"&Undo {history.undoText()}".strip())
        actions["Redo"].setEnabled(history.canRedo())
        actions["Redo"].setText(f"&Redo {history.redoText()}".strip())

    def _exportable(self) -> Run | Sweep | None:
        """The run, unless a newer sweep is in sight."""
        run, sweep = self._session.results.run, self._session.results.sweep
        if sweep and self._centre.page_name == "Landscape":
            return run if run and run.started > sweep.started else sweep
        return run

    def _fill_submenus(self) -> None:
        files = self._files
        self._recent.clear()
        for path in files.recent():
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

    def _report(self) -> None:
        if run := self._session.results.run:
            self._session.reports.ask([run])

    def _show_ways(self) -> None:
        NewDialog(self._files, self._session.appearance.theme, self._window).open()

    def _show_manual(self) -> None:
        self._manual = self._manual or ManualWindow(self._session.services, self._window)
        self._manual.show()
        self._manual.raise_()
        self._manual.activateWindow()

    def _measure(self) -> None:
        page = self._centre.tabs.currentWidget()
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

    def _set_pace(self) -> None:
        self._session.runner.pace_seconds = self.pace.currentData()
        self._session.preferences.setValue("pace", self.pace.currentText())

    def _show_shortcuts(self) -> None:
        local = self._with_own_keys
        groups = {title: {a.iconText(): a for a in each.actions()} for title, each in local.items()}
        about.show_shortcuts(self._window, {"Anywhere": self.actions, **groups})
