"""The rows of the Hardware form that choose the back end."""

from PySide6.QtCore import QObject

from dendrotune import limits
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.errors import InputError
from dendrotune.files.workstation import backend_choice
from dendrotune.registry import BACKENDS, Entry, backend_entry
from dendrotune_desktop.dialogs.backend import BackendDialog
from dendrotune_desktop.panels.experiment.chip_model import ChipModelBox
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import (
    BAD,
    ComboBox,
    Label,
    LineEdit,
    SpinBox,
    button,
    commit_typing,
)
from dendrotune_desktop.widgets.form import Form, tooltip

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
