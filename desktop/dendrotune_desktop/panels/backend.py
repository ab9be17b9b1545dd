"""Choosing the back end, and the dialog for how this workstation reaches it."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from dendrotune import limits
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.workstation import backend_choice, remember
from dendrotune.registry import BACKENDS, Entry, backend_entry
from dendrotune.runs.connection import Check
from dendrotune.runs.scheduler import Scheduler
from dendrotune.runs.specs import ConnectionSpec
from dendrotune_desktop.panels.chip_model import ChipModelBox
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.state.worker import Tasks
from dendrotune_desktop.widgets.controls import (
    BAD,
    GOOD,
    MUTED,
    ComboBox,
    Label,
    LineEdit,
    SpinBox,
    button,
    column,
    commit_typing,
    dialog_buttons,
    row,
)
from dendrotune_desktop.widgets.form import Form, ValueEdit, tooltip, unit_of

_OWN = "function"


class BackendRows(QObject):
    """Part of the Chip form, but not of the experiment: it belongs to the workstation."""

    def __init__(
        self,
        parent: QObject,
        backend: ChosenBackend,
        models: ChipModels,
        document: Document,
        runner: Runner,
        services: Services,
    ) -> None:
        super().__init__(parent)
        self._backend, self._document = backend, document
        self._runner, self._services = runner, services
        names = {entry.label: name for name, entry in BACKENDS.items()}
        self.names = ComboBox("Back end", {**names, "Your own function": _OWN})
        self.chip = SpinBox("Chip", 0, limits.SEED)
        self.chip.setToolTip(tooltip(BackendChoice.model_fields["chip"]))
        self.function = LineEdit(str(self._services.preferences.value("function", "")))
        self.function.setPlaceholderText("module:function")
        self.settings = button("Settings and Connection Test…", self._open_dialog)
        self.model = ChipModelBox(backend, models, services)
        self.message = Label(tone=BAD, wrap=True)
        self.names.activated.connect(self._choose)
        self.chip.valueChanged.connect(self._choose)
        self.function.editingFinished.connect(self._choose)

    def add_to(self, form: Form) -> None:
        def entry() -> Entry:
            return backend_entry(self.names.currentData())

        form.add_row("", self.names)
        form.add_row("Chip number", self.chip, lambda _: entry().numbered_chips)
        form.add_row("Function", self.function, lambda _: entry().users_code)
        form.add_row("", self.message, lambda _: bool(self.message.text()))
        form.add_row("", self.settings, lambda _: bool(entry().settings) or entry().users_code)
        form.add_row("Chip model", self.model)
        form.add_row("", self.model.note, lambda _: bool(self._backend.choice.chip_model))
        self._backend.changed.connect(self._refresh)
        self._backend.changed.connect(form.refresh)
        self._runner.state_changed.connect(self._hold_while_measuring)
        self._refresh()

    def _hold_while_measuring(self) -> None:
        """The window must name the back end that is at work."""
        for widget in (self.names, self.chip, self.function, self.settings, self.model):
            widget.setEnabled(not self._runner.busy)

    def _refresh(self) -> None:
        choice = self._backend.choice
        self.names.select(_OWN if self._backend.entry.users_code else choice.name)
        self.chip.show_value(choice.chip)
        self.message.setText("")
        for index, (name, entry) in enumerate(BACKENDS.items()):
            try:
                found = availability(choice if name == choice.name else backend_choice(name))
            except InputError:
                continue
            self.names.setItemText(index, entry.label + ("" if found.ready else " (not set up)"))
            if name == choice.name and not found.ready:
                self.message.setText(found.message)

    def _choose(self) -> None:
        name = self.names.currentData()
        if name == _OWN:
            self._services.preferences.setValue("function", name := self.function.text().strip())
            name = name if backend_entry(name).users_code else ""
        attempt, chip = self._services.messages.attempt, self.chip.value()
        if not attempt(lambda: self._backend.choose(backend_choice(name, chip=chip))):
            self._refresh()

    def _open_dialog(self) -> None:
        commit_typing()
        experiment, scheduler = self._document.experiment, self._runner.scheduler
        BackendDialog(
            self._backend, experiment, scheduler, self._services.tasks, self.settings.window()
        ).open()


class BackendDialog(QDialog):
    def __init__(
        self,
        backend: ChosenBackend,
        experiment: Experiment,
        scheduler: Scheduler,
        tasks: Tasks,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._backend, self._experiment, self._tasks = backend, experiment, tasks
        self._values = backend.choice.model_dump()
        self._refused: dict[str, str] = {}
        self.setWindowTitle(f"Back End: {backend.entry.label}")
        self.setMinimumWidth(600)
        form, self.editors = column(), {}
        for key in (*backend.entry.settings, "timeout"):
            field = BackendChoice.model_fields[key]
            editor = ValueEdit(
                field, partial(self._enter, key), partial(self._refused.__setitem__, key)
            )
            editor.show_value(self._values[key])
            editor.setAccessibleName(field.title or key)
            unit = f" ({unit_of(field)})" if unit_of(field) else ""
            hint = Label(field.description or "", MUTED, wrap=True)
            form.addLayout(column(Label(f"{field.title}{unit}").bold(), editor, hint))
            form.addSpacing(6)
            self.editors[key] = editor
        self.outcome = Label("Test Connection takes one measurement.", MUTED, wrap=True)
        self.outcome.setMinimumHeight(4 * self.fontMetrics().height())
        self.test = button("Test Connection", self._test)
        standard = QDialogButtonBox.StandardButton
        self.buttons = dialog_buttons(standard.Save | standard.Cancel)
        self.buttons.accepted.connect(self._save)
        self.buttons.rejected.connect(self.reject)
        column(
            form, self.outcome, row(self.test, None, self.buttons), parent=self, margin=12
        ).setStretch(1, 1)
        self.resize(600, self.heightForWidth(600))
        self._runner = Runner(self, scheduler)
        self._runner.troubled.connect(self._give_up)
        self._runner.ended.connect(self._tested)
        self._closing_with: int | None = None

    def done(self, result: int) -> None:
        """A test in progress is stopped first."""
        if self._runner.busy:
            self._closing_with = result
            self._runner.stop()
        else:
            super().done(result)
            self.deleteLater()

    def _enter(self, key: str, value: object) -> None:
        self._refused.pop(key, None)
        self._values[key] = value

    def _choice(self) -> BackendChoice | None:
        commit_typing()
        try:
            for key, reason in self._refused.items():
                raise InputError(reason, key)
            return BackendChoice.parse(
                {key: self._values[key] for key in ("name", "chip", "chip_model", *self.editors)}
            )
        except InputError as error:
            self.outcome.tell(str(error), BAD)
            return None

    def _test(self) -> None:
        if choice := self._choice():
            self.outcome.tell("Connecting…", MUTED)
            self.test.setEnabled(False)
            self._runner.start(ConnectionSpec(self._experiment), choice, lambda _: None)

    def _give_up(self, message: str) -> None:
        self.outcome.tell(message, BAD)
        self._runner.stop()

    def _tested(self, check: Check | None, error: BaseException | None) -> None:
        self.test.setEnabled(True)
        if error:
            self.outcome.tell(str(error), BAD)
        elif check and check.status == "finished":
            self.outcome.tell(check.summary, GOOD)
        if self._closing_with is not None:
            self.done(self._closing_with)

    def _save(self) -> None:
        if choice := self._choice():
            self._backend.choose(choice)
            self._tasks.run(partial(remember, choice))
            self.accept()
