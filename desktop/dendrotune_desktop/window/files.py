"""The File menu's work: opening, pasting, saving and exporting."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QSettings, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMessageBox, QWidget

from dendrotune.api import load
from dendrotune.chip_model import KeptModel
from dendrotune.errors import DendrotuneError, InputError
from dendrotune.experiment import Experiment
from dendrotune.files.kinds import RECORDING_SUFFIXES, TABLE_SUFFIXES, Kind, identify
from dendrotune.jobs.loading import load_neurons
from dendrotune.jobs.specs import ResumeNeuronsSpec
from dendrotune.reduction.reduce import Reduction
from dendrotune.registry import SHIPPED
from dendrotune.results import Neurons, Run, Samples, Sweep
from dendrotune.storage.chip_model import load_chip_model
from dendrotune.storage.experiment import preset, write_experiment
from dendrotune.storage.export import output_kinds, save, save_each
from dendrotune.storage.neurons import SUMMARY
from dendrotune_desktop.state.document import kept_preset
from dendrotune_desktop.state.reduction import CellChoice
from dendrotune_desktop.state.results import ready_to_show
from dendrotune_desktop.state.services import Notice
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.dialogs.cell import CellDialog
from dendrotune_desktop.views.dialogs.table import TableDialog
from dendrotune_desktop.views.dialogs.target import Destination
from dendrotune_desktop.widgets.file_dialogs import ask_for_folder, ask_to_open, ask_to_save
from dendrotune_desktop.widgets.turns import write_in_turns
from dendrotune_desktop.wording import left_out

_MOST_RECENT = 8


def recent_files(preferences: QSettings) -> list[str]:
    return str(preferences.value("recent", "")).splitlines()


def add_recent_file(preferences: QSettings, path: Path) -> None:
    recent = list(dict.fromkeys([str(path.resolve()), *recent_files(preferences)]))
    preferences.setValue("recent", "\n".join(recent[:_MOST_RECENT]))


_REPLACING = (Kind.EXPERIMENT, Kind.SOLUTION, Kind.JOURNAL, Kind.POINT_NEURON)
CELL_SUFFIXES = [".swc", ".asc", ".h5", ".nml"]


class TargetOpener(QObject):
    """Opens the dialogs that make a target from a cell, a table or a recording.

    A cell begins a new experiment. The others do so with `afresh`, and else edit the open one.
    """

    cell_taken = Signal(Path)
    run_wanted = Signal()

    def __init__(self, session: Session, window: QWidget, may_discard: Callable[[], bool]) -> None:
        super().__init__(window)
        self._session, self._window, self._may_discard = session, window, may_discard
        self._reductions: list[tuple[CellChoice, Reduction]] = []

    @property
    def can_reopen_cell(self) -> bool:
        return self._shown_reduction() is not None

    def ask_for_cell(self) -> None:
        kinds = {"SWC, Neurolucida, Blue Brain and NeuroML files": CELL_SUFFIXES}
        if path := ask_to_open(self._window, self._session.preferences, "Open a Cell", kinds):
            self.open_cell(path)

    def open_cell(self, path: Path) -> None:
        CellDialog(self._session.services, self._window, self._take_cell, CellChoice(path)).open()

    def reopen_cell(self) -> None:
        if found := self._shown_reduction():
            CellDialog(self._session.services, self._window, self._take_cell, found[0]).open()

    def _shown_reduction(self) -> tuple[CellChoice, Reduction] | None:
        """The reduction that the edited experiment came from, which Undo may have changed."""
        shown = self._session.document.experiment.target.detailed_cell
        for choice, reduction in reversed(self._reductions):
            if reduction.model.cell == shown:
                return choice, reduction
        return None

    def _take_cell(self, choice: CellChoice, reduction: Reduction, run: bool) -> bool:
        if not self._may_discard():
            return False
        self._reductions.append((choice, reduction))
        self._session.navigation.begin(reduction.experiment, None)
        self._session.navigation.show_page("Result")
        self.cell_taken.emit(choice.path)
        if run:
            self.run_wanted.emit()
        return True

    def ask_for_table(self, afresh: bool = False) -> None:
        kinds = {"Tables": list(TABLE_SUFFIXES)}
        if path := ask_to_open(self._window, self._session.preferences, "Open a Table", kinds):
            self.open_table(path, afresh)

    def ask_for_recording(self, afresh: bool = False) -> None:
        kinds = {"Recordings": [*RECORDING_SUFFIXES, *TABLE_SUFFIXES]}
        if path := ask_to_open(self._window, self._session.preferences, "Open a Recording", kinds):
            self.open_recording(path, afresh)

    def open_table(self, source: Path | str, afresh: bool = False) -> None:
        TableDialog(self._destination(afresh), self._session.services, self._window, source).open()

    def open_recording(self, path: Path | tuple[Path, ...], afresh: bool = False) -> None:
        from dendrotune_desktop.views.dialogs.recording import RecordingDialog

        destination = self._destination(afresh)
        RecordingDialog(destination, self._session.services, self._window, path).open()

    def _destination(self, afresh: bool) -> Destination:
        document, navigation = self._session.document, self._session.navigation

        def take(experiment: Experiment, run: bool) -> bool:
            if not afresh:
                document.apply(lambda _: experiment, "Change the target")
            elif self._may_discard():
                navigation.begin(experiment, None)
            else:
                return False
            navigation.show_page("Result")
            if run:
                self.run_wanted.emit()
            return True

        return Destination(preset("amplitudes") if afresh else document.experiment, take)


_OWN_SUFFIXES = [".toml", ".json", ".jsonl"]


class Files(QObject):
    """Opens whatever the user gives the window, and saves the experiment."""

    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self._session, self._window, self._document = session, window, session.document
        self.targets = TargetOpener(session, window, self.may_discard)
        self.targets.cell_taken.connect(self._remember)

    def begin(self, name: str) -> None:
        """Begins a new experiment from the preset of that name."""
        if self.may_discard():
            self._session.navigation.show_page("Result")
            self._session.tasks.run(partial(kept_preset, name), partial(self._show, None))

    def ask_and_open(self) -> None:
        tables = list(TABLE_SUFFIXES)
        recordings = list(RECORDING_SUFFIXES)
        every = _OWN_SUFFIXES + CELL_SUFFIXES + tables + recordings
        kinds = {"All that Dendrotune opens": every, "Tables": tables, "Recordings": recordings}
        if path := ask_to_open(self._window, self._session.preferences, "Open", kinds):
            self.open(path)

    def ask_for_neurons(self) -> None:
        start = self._session.chip_jobs.destination
        if folder := ask_for_folder(self._window, "Open a Folder of Neurons", start):
            self.open(folder)

    def offer_unfinished_neurons(self) -> None:
        jobs = self._session.chip_jobs
        if folder := jobs.unfinished:
            text = f"The neurons in {folder} were not finished."
            resume = partial(self._open_neurons, folder, resume=True)
            notice = Notice(text, {"Resume": resume}, dismissed=jobs.forget_unfinished)
            self._session.messages.show(notice)

    def open_dropped(self, paths: list[Path]) -> None:
        """Opens several waves or tables as the sweeps of one recording, or else the first file."""
        if len(paths) > 1 and len(sweeps := _sweep_files(paths)) > 1:
            self.targets.open_recording(tuple(sweeps))
        else:
            self.open(paths[0])

    def open(self, source: Path | str) -> None:
        """Opens a file, a folder of neurons or of sweeps, or the preset of that name."""
        path, kind = Path(source), None
        # Whatever keeps it from being read is reported by `load`.
        with suppress(OSError):
            is_folder = path.is_dir() and source not in SHIPPED
            kind = Kind.SUMMARY if is_folder else identify(path)
            if is_folder and not (path / SUMMARY).exists():
                kind = Kind.RECORDING if len(_sweep_files([*path.iterdir()])) > 1 else kind
        if kind and kind.is_table:
            self.targets.open_table(path)
        elif kind is Kind.RECORDING:
            self.targets.open_recording(path)
        elif kind is Kind.SUMMARY:
            self._open_neurons(path if is_folder else path.parent)
        elif kind is Kind.MORPHOLOGY:
            self.targets.open_cell(path)
        elif kind is Kind.CHIP_MODEL:
            self._session.tasks.run(partial(load_chip_model, path), partial(self._show_model, path))
        elif kind not in (None, *_REPLACING) or self.may_discard():
            own = None if kind in (None, Kind.POINT_NEURON) else path
            self._session.tasks.run(lambda: ready_to_show(load(source)), partial(self._show, own))

    def paste(self, text: str | None = None) -> None:
        pasted = QGuiApplication.clipboard().text() if text is None else text
        self.targets.open_table(pasted)

    def save(self) -> bool:
        return self._save_to(self._document.path) if self._document.path else self.save_as()

    def save_as(self) -> bool:
        name = self._document.path.stem if self._document.path else "experiment"
        path = ask_to_save(
            self._window,
            self._session.preferences,
            "Save Experiment",
            name,
            {"Experiment": ".toml"},
        )
        return path is not None and self._save_to(path)

    def may_discard(self) -> bool:
        """Whether the experiment may be replaced. Asks if its edits are stored nowhere."""
        if self._document.history.isClean() or self._session.jobs.document_is_recoverable:
            return True
        answers = QMessageBox.StandardButton
        choices = answers.Save | answers.Discard | answers.Cancel
        answer = QMessageBox.question(
            self._window,
            "Unsaved Changes",
            "Save the changes to the experiment?",
            choices,
            answers.Save,
        )
        return self.save() if answer == answers.Save else answer == answers.Discard

    def _open_neurons(self, folder: Path, resume: bool = False) -> None:
        def read() -> tuple[Neurons, Experiment]:
            if not (folder / SUMMARY).exists():
                raise InputError(f"{folder} is no folder of neurons: it has no {SUMMARY}")
            return load_neurons(folder), ResumeNeuronsSpec(folder).asked

        def show(found: tuple[Neurons, Experiment]) -> None:
            if self._is_idle():
                self._session.navigation.restore_neurons(*found)
                self._remember(folder)
                if resume:
                    self._session.chip_jobs.resume(folder)

        if self._is_idle() and self.may_discard():
            self._session.tasks.run(read, show)

    def _show_model(self, path: Path, model: KeptModel) -> None:
        if self._is_idle():
            self._session.navigation.show_model(model, path.resolve())
            self._remember(path)

    def _is_idle(self) -> bool:
        """Whether no job is running. If one is, the user is told to wait for it."""
        if busy := self._session.runner.busy:
            self._session.messages.report(
                InputError("A stored run can be opened once this job has ended")
            )
        return not busy

    def _show(self, path: Path | None, loaded: Experiment | Run | Sweep | Samples) -> None:
        session = self._session
        if isinstance(loaded, Experiment):
            session.navigation.begin(loaded, path)
        elif self._is_idle():
            session.navigation.restore(loaded)
        else:
            return
        if path:
            self._remember(path)

    def _save_to(self, path: Path) -> bool:
        try:
            if self._document.problems:
                raise InputError(f"Not saved. {self._session.readiness.obstacle}")
            write_experiment(self._document.experiment, path)
        except DendrotuneError as error:
            self._session.messages.report(error)
            return False
        self._document.saved_as(path)
        self._session.messages.say(f"Saved {path}")
        self._remember(path)
        return True

    def _remember(self, path: Path) -> None:
        add_recent_file(self._session.preferences, path)


def _sweep_files(paths: list[Path]) -> list[Path]:
    from dendrotune.targets.recordings.opening import sweep_files

    return sweep_files(paths)


_KINDS = {
    ".json": "JSON",
    ".csv": "Measurements as CSV",
    ".py": "PyNN script",
    ".toml": "Experiment",
    ".nml": "NeuroML 2",
}
_NAMES = {Run: "solution", Sweep: "sweep", Samples: "measurements"}


class Exports(QObject):
    """Asks where to export results, and writes them in the background."""

    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self._services, self._results, self._window = session.services, session.results, window

    def export(self, results: Sequence[Run | Sweep | Samples]) -> None:
        """Writes each result to a file. Several get the chosen name with a number."""
        suffixes = [
            suffix
            for suffix in output_kinds(type(results[0]))
            if all(suffix in output_kinds(type(each)) for each in results)
        ]
        kinds = {_KINDS[suffix]: suffix for suffix in suffixes}
        if len(results) == 1:
            self._export_one(results[0], kinds)
        elif path := self._ask(f"Export {len(results)} Runs, Numbered", "run", kinds):
            self._services.tasks.run(
                partial(save_each, results, path),
                lambda paths: self._services.messages.say(f"Saved {paths[0]} to {paths[-1].name}"),
            )

    def export_neurons(self, neurons: Neurons) -> None:
        if path := self._ask("Export the Neurons", "neurons", {"Module for PyNN": ".py"}):
            self._services.tasks.run(partial(save, neurons, path), lambda _: self._saved(path))

    def report(self, results: Sequence[Run | Sweep | Samples], lacking: Sequence[str] = ()) -> None:
        """Writes one PDF of those that are solutions."""
        from dendrotune_desktop.plots.report import report_steps

        services, runs = self._services, [x for x in results if isinstance(x, Run) and x.estimate]
        title = "Report" if len(runs) == 1 else f"Report of {len(runs)} Solutions"
        if not runs:
            services.messages.say("None of these has a solution to report")
        elif path := self._ask(title, "report", {"PDF": ".pdf"}):
            services.messages.say("Writing the report…")
            steps = report_steps(runs, path, services.appearance.units, left_out(lacking))
            write_in_turns(self, services, steps, path)

    def _export_one(self, result: Run | Sweep | Samples, kinds: dict[str, str]) -> None:
        if isinstance(result, Run) and result is self._results.run:
            # The solution is the run's last step, so that is what the window must show.
            self._results.select_step(max(0, len(result.generations) - 1))
        name = _NAMES[type(result)]
        if path := self._ask(f"Export the {name.capitalize()}", name, kinds):
            self._services.tasks.run(partial(save, result, path), lambda _: self._saved(path))

    def _saved(self, path: Path) -> None:
        self._services.messages.say(f"Saved {path}")
        if path.suffix == ".json":
            add_recent_file(self._services.preferences, path)

    def _ask(self, title: str, name: str, kinds: dict[str, str]) -> Path | None:
        return ask_to_save(self._window, self._services.preferences, title, name, kinds)
