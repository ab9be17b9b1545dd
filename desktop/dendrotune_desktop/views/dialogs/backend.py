"""The dialog for how this workstation reaches a back end."""

from functools import partial
from threading import Lock

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs.specs import ConnectionSpec
from dendrotune.jobs.spot_checks import Check
from dendrotune.storage.workstation import remember
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.state.worker import Tasks
from dendrotune_desktop.widgets.controls import (
    BAD,
    GOOD,
    MUTED,
    Label,
    button,
    commit_typing,
    dialog_buttons,
)
from dendrotune_desktop.widgets.form import ValueEdit, unit_of
from dendrotune_desktop.widgets.layout import column, row


class BackendDialog(QDialog):
    """Edits the chosen back end's settings, tests them, and saves them for the workstation."""

    def __init__(
        self,
        backend: ChosenBackend,
        experiment: Experiment,
        device: Lock,
        tasks: Tasks,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._backend, self._experiment, self._tasks = backend, experiment, tasks
        self._values = backend.choice.model_dump()
        self._refused: dict[str, str] = {}
        self.setWindowTitle(f"Back End: {backend.entry.label}")
        self.setMinimumWidth(600)
        form = column()
        self.editors: dict[str, ValueEdit] = {}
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
        self._runner = Runner(self, device)
        self._runner.backend_failing.connect(self._give_up)
        self._runner.ended.connect(self._tested)
        self._closing_with: int | None = None

    def done(self, result: int) -> None:
        """Closes the dialog, once a test in progress has been stopped."""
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
            keys = "name", "chip", "day", "chip_model", *self.editors
            return BackendChoice.parse({key: self._values[key] for key in keys})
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
