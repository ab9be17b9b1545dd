"""Every command, once: with its menu entry, its key and its place on the toolbar."""

import html
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QSizePolicy, QToolBar, QWidget

from dendrotune.report.scaling import scaling_of
from dendrotune.results import Run, Sweep
from dendrotune.units import Scaling
from dendrotune_desktop import theme
from dendrotune_desktop.pages.chip.page import ChipPage
from dendrotune_desktop.pages.page import MeasuringPage
from dendrotune_desktop.state.runner import State
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import ComboBox, Label, commit_typing
from dendrotune_desktop.window import about
from dendrotune_desktop.window.centre import PAGES, WITH_STEPS, Centre
from dendrotune_desktop.window.files import Files
from dendrotune_desktop.window.icons import shape_icon

_PACES: dict[str, object] = {"Full speed": 0, "1 s a run": 1, "5 s a run": 5, "30 s a run": 30}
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
        self._file_menu()
        self._edit_menu()
        self._run_menu()
        self._view_menu(docks, reset_layout)
        menu = window.menuBar().addMenu("&Help")
        self._add(menu, "&Keyboard Shortcuts", self._show_shortcuts, "F1")
        self._add(menu, "&About Dendrotune", partial(about.show_about, window))
        self._toolbar()
        session.readiness.changed.connect(self._enable)
        session.results.run_changed.connect(self._enable)
        session.results.sweep_changed.connect(self._enable)
        self._centre.tabs.currentChanged.connect(self._enable)
        session.appearance.changed.connect(self._draw_icons)
        session.backend.changed.connect(self._show_backend)
        self._draw_icons()
        self._enable()
        self._show_backend()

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
        self._add(menu, "&New", files.new, _Key.New)
        self._add(menu, "&Open…", files.ask_and_open, _Key.Open)
        self._recent = menu.addMenu("Open &Recent")
        self._add(menu, "Open &Cell…", files.cells.ask_and_open, "Ctrl+Shift+O")
        self._add(menu, "Open &Folder of Neurons…", files.ask_for_neurons)
        self._add(menu, "Open &Target Table…", files.ask_for_table, "Ctrl+T")
        menu.addSeparator()
        self._add(menu, "&Save", files.save, _Key.Save)
        self._add(menu, "Save &As…", files.save_as, "Ctrl+Shift+S")
        menu.addSeparator()
        self._add(menu, "&Export…", lambda: files.export(self._exportable()), "Ctrl+E")
        self._plots = menu.addMenu("Export &Plot")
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
        bar = QToolBar("Toolbar", movable=False)
        bar.setObjectName("toolbar")
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        bar.setIconSize(QSize(14, 14))
        bar.toggleViewAction().setVisible(False)
        bar.addActions([self.actions[name] for name in ("Run", "Pause", "Stop")])
        self.pace = ComboBox("Pace", _PACES)
        self.pace.setToolTip("Slows a search that would be over sooner. The result is the same.")
        self.pace.currentIndexChanged.connect(self._set_pace)
        self.pace.setCurrentText(str(self._session.preferences.value("pace", "1 s a run")))
        bar.addWidget(Label("  Pace "))
        bar.addWidget(self.pace)
        bar.addSeparator()
        bar.addActions([self.actions[name] for name in ("Open", "Save", "Export")])
        bar.addSeparator()
        bar.addActions([self.actions[name] for name in ("Cell Units", "Cell's Sites")])
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        bar.addWidget(gap)
        self.badge = Label().bold()
        self.badge.setContentsMargins(10, 0, 10, 0)
        self.badge.setAccessibleName("Back end")
        bar.addWidget(self.badge)
        self._window.addToolBar(bar)
        self.toolbar = bar

    def _draw_icons(self) -> None:
        colours = self._session.appearance.theme
        for name, colour in (("Run", colours.good), ("Pause", colours.text), ("Stop", colours.bad)):
            self.actions[name].setIcon(shape_icon(name.lower(), colour))

    def _show_backend(self) -> None:
        backend = self._session.backend
        if backend.reached:
            self.badge.setText(backend.reached.label)
        elif (entry := backend.entry).users_code:
            self.badge.setText(f"{entry.label or 'No function yet'} (your back end)")
        else:
            chip = f" {backend.choice.chip}" if entry.numbered_chips else ""
            kind = "not connected yet" if entry.real_chip else "simulated"
            self.badge.setText(f"{entry.label}{chip} ({kind})")

    def _enable(self) -> None:
        session, actions = self._session, self.actions
        state, history = session.runner.state, session.document.history
        going = state in (State.STARTING, State.RUNNING, State.PAUSED)
        obstacle = session.readiness.search_obstacle
        actions["Run"].setEnabled(session.readiness.can_start and not obstacle)
        actions["Run"].setToolTip(html.escape(obstacle) or "Run the search (Ctrl+R)")
        actions["Measure on This Tab"].setEnabled(session.readiness.can_start)
        actions["Pause"].setEnabled(going)
        actions["Pause"].setChecked(state is State.PAUSED)
        actions["Stop"].setEnabled(going)
        actions["Export"].setEnabled(self._exportable() is not None)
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
            centre.show_page("Search")
        if not self._session.readiness.search_obstacle:
            self._session.jobs.search(self._session.document.experiment, self._search)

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
