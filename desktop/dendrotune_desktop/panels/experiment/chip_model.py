"""Choosing the chip model: none, the one that this workstation remembers, or a file."""

from functools import partial
from pathlib import Path

from dendrotune.backends.base import BackendChoice
from dendrotune.jobs.tuning.keeper import AUTO
from dendrotune.text import capitalised, counted
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import BAD, MUTED, ComboBox, Label, wrapped_tip
from dendrotune_desktop.widgets.file_dialogs import ask_for_any_file
from dendrotune_desktop.widgets.value_edit import tooltip

_ASK = "?"
_ITEMS: dict[str, object] = {"None": "", "Remembered": AUTO, "A file…": _ASK}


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
