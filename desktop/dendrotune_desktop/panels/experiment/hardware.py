"""The Hardware form: the back end, the modes of the conductances, and the stimulus."""

from functools import partial
from pathlib import Path

from dendrotune import limits
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.errors import InputError
from dendrotune.jobs.tuning.keeper import AUTO
from dendrotune.registry import BACKENDS, Entry, backend_entry
from dendrotune.storage.workstation import backend_choice
from dendrotune.text import capitalised, counted
from dendrotune_desktop.dialogs.backend import BackendDialog
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    ComboBox,
    Label,
    LineEdit,
    SpinBox,
    button,
    commit_typing,
    wrapped_tip,
)
from dendrotune_desktop.widgets.file_dialogs import ask_for_any_file
from dendrotune_desktop.widgets.form import Form
from dendrotune_desktop.widgets.value_edit import tooltip

_ASK = "?"
_ITEMS: dict[str, object] = {"None": "", "Remembered": AUTO, "A file…": _ASK}
_OWN = "function"


class ChipModelBox(ComboBox):
    """Chooses the chip model. Its `note` says what the model knows, or what is wrong with it."""

    def __init__(self, backend: ChosenBackend, models: ChipModels, services: Services) -> None:
        super().__init__("Chip model", _ITEMS)
        self._backend, self._models, self._services = backend, models, services
        self.setToolTip(tooltip(BackendChoice.model_fields["chip_model"]))
        self.note = Label(wrap=True)
        self.activated.connect(self._choose)
        backend.changed.connect(self._refresh)
        models.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        source, path = self._backend.choice.chip_model, self._backend.model_path
        self.removeItem(len(_ITEMS))
        if self.findData(source) < 0:
            self.addItem(Path(source).name, source)
        self.select(source)
        self.note.setText(capitalised(self._models.problem) or self._contents())
        self.note.setForegroundRole(BAD if self._models.problem else MUTED)
        self.note.setToolTip(wrapped_tip(str(path or "")))

    def _contents(self) -> str:
        where = "This workstation's model" if self.currentData() == AUTO else "It"
        if self._backend.model_path is None:
            return "This workstation's model is found once the chip has said which one it is."
        if (model := self._models.chosen) is None:
            return f"{where} is empty so far. Surveys and guided runs add to it."
        bad = f"; {len(model.faults)} bad" if model.faults else ""
        return f"{where} knows {counted(len(model.circuits), 'circuit')}{bad}."

    def _choose(self) -> None:
        source = self.currentData()
        if source == _ASK:
            title, preferences = "Chip Model, Old or New", self._services.preferences
            path = ask_for_any_file(self, preferences, title, "Chip model", ".json")
            source = str(path) if path else None
        if source is not None:
            self._services.messages.attempt(partial(self._backend.choose_model, source))
        self._refresh()


class HardwareForm(Form):
    """Says where and how to measure. Its back end belongs to the workstation, not the file."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self._backend, self._runner = session.backend, session.runner
        self._services = session.services
        names = {entry.label: name for name, entry in BACKENDS.items()}
        self.names = ComboBox("Back end", {**names, "Your own function": _OWN})
        self.chip = SpinBox("Chip", 0, limits.SEED)
        self.chip.setToolTip(tooltip(BackendChoice.model_fields["chip"]))
        self.function = LineEdit(str(self._services.preferences.value("function", "")))
        self.function.setPlaceholderText("module:function")
        self.settings = button("Settings and Connection Test…", self._open_dialog)
        self.model = ChipModelBox(session.backend, session.models, session.services)
        self.message = Label(tone=BAD, wrap=True)
        self._add_backend_rows()
        self._add_experiment_rows()

        self.names.activated.connect(self._choose)
        self.chip.valueChanged.connect(self._choose)
        self.function.editingFinished.connect(self._choose)
        self._backend.changed.connect(self._show_backend)
        self._runner.state_changed.connect(self._hold_while_measuring)
        self._show_backend()

    def _add_backend_rows(self) -> None:
        def entry() -> Entry:
            return backend_entry(self.names.currentData())

        self.add_heading("Where to measure")
        self.add_row("", self.names)
        self.add_row("Chip number", self.chip, lambda _: entry().numbered_chips)
        self.add_row("Function", self.function, lambda _: entry().users_code)
        self.add_row("", self.message, lambda _: bool(self.message.text()))
        self.add_row("", self.settings, lambda _: bool(entry().settings) or entry().users_code)
        self.add_row("Chip model", self.model)
        self.add_row("", self.model.note, lambda _: bool(self._backend.choice.chip_model))

    def _add_experiment_rows(self) -> None:
        self.add_heading("Conductances")
        for key in ("leak_mode", "coupling_mode"):
            self.add_field(f"neuron.{key}")
        self.add_heading("Stimulus")
        for key in ("spikes", "sources", "weight"):
            self.add_field(f"protocol.{key}")
        self.add_heading("Scale of the cell's units", folded=True)
        for key in ("mv_per_step", "compartment_pf"):
            self.add_field(f"target.{key}", empty="automatic")

    def _hold_while_measuring(self) -> None:
        """Locks the choice during a job, so that the form names the back end that is at work."""
        for widget in (self.names, self.chip, self.function, self.settings, self.model):
            widget.setEnabled(not self._runner.busy)

    def _show_backend(self) -> None:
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
        self.refresh()

    def _choose(self) -> None:
        name = self.names.currentData()
        if name == _OWN:
            typed = self.function.text().strip()
            self._services.preferences.setValue("function", typed)
            name = typed if backend_entry(typed).users_code else ""

        def choose() -> None:
            self._backend.choose(backend_choice(name, chip=self.chip.value()))

        if not self._services.messages.attempt(choose):
            self._show_backend()

    def _open_dialog(self) -> None:
        commit_typing()
        experiment, device = self._document.experiment, self._runner.device
        BackendDialog(
            self._backend, experiment, device, self._services.tasks, self.settings.window()
        ).open()
