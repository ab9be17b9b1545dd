"""The Experiment dock: the presets, and the Target, Strategy and Hardware forms."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QTabWidget, QWidget

from dendrotune import limits
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.jobs.costs import Cost, reference_seconds, search_seconds
from dendrotune.jobs.tuning.keeper import AUTO
from dendrotune.registry import BACKENDS, PRESETS, STRATEGIES, Entry, backend_entry
from dendrotune.search.base import planned_measurements
from dendrotune.storage.workstation import backend_choice
from dendrotune.text import capitalised, counted
from dendrotune_desktop.state.backend import ChipModels, ChosenBackend, Costs
from dendrotune_desktop.state.document import Document, kept_preset
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.dialogs.backend import BackendDialog
from dendrotune_desktop.views.panels.target import TargetForm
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
from dendrotune_desktop.widgets.form import Form, tooltip
from dendrotune_desktop.widgets.layout import column, row, scrolling
from dendrotune_desktop.wording import chip_time_text, duration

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
        self.day = SpinBox("Day", 0, limits.SEED)
        self.day.setToolTip(tooltip(BackendChoice.model_fields["day"]))
        self.function = LineEdit(str(self._services.preferences.value("function", "")))
        self.function.setPlaceholderText("module:function")
        self.settings = button("Settings and Connection Test…", self._open_dialog)
        self.model = ChipModelBox(session.backend, session.models, session.services)
        self.message = Label(tone=BAD, wrap=True)
        self._add_backend_rows()
        self._add_experiment_rows()

        self.names.activated.connect(self._choose)
        self.chip.valueChanged.connect(self._choose)
        self.day.valueChanged.connect(self._choose)
        self.function.editingFinished.connect(self._choose)
        self._backend.changed.connect(self._show_backend)
        self._runner.state_changed.connect(self._lock_while_measuring)
        self._show_backend()

    def _add_backend_rows(self) -> None:
        def entry() -> Entry:
            return backend_entry(self.names.currentData())

        self.add_heading("Where to measure")
        self.add_row("", self.names)
        self.add_row("Chip number", self.chip, lambda _: entry().numbered_chips)
        self.add_row("Day", self.day, lambda _: entry().numbered_chips)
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
            self.add_field(f"protocol.{key}", lambda e: not e.target.aim.fires)
        self.add_heading("Scale of the cell's units", folded=True)
        for key in ("mv_per_step", "compartment_pf"):
            self.add_field(f"target.{key}", empty="automatic")

    def _lock_while_measuring(self) -> None:
        """Locks the choice during a job, so that the form names the back end that is at work."""
        for widget in (self.names, self.chip, self.day, self.function, self.settings, self.model):
            widget.setEnabled(not self._runner.busy)

    def _show_backend(self) -> None:
        choice = self._backend.choice
        self.names.select(_OWN if self._backend.entry.users_code else choice.name)
        self.chip.show_value(choice.chip)
        self.day.show_value(choice.day)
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
            day = self.day.value() if backend_entry(name).numbered_chips else None
            self._backend.choose(backend_choice(name, chip=self.chip.value(), day=day))

        if not self._services.messages.attempt(choose):
            self._show_backend()

    def _open_dialog(self) -> None:
        commit_typing()
        experiment, device = self._document.experiment, self._runner.device
        BackendDialog(
            self._backend, experiment, device, self._services.tasks, self.settings.window()
        ).open()


_RECOMMENDED = "guided"
_NOT_ENTERED = ("strategy", "start", "earlier_miss", "copy_number")
_GENERAL = {"seed": "random", "budget": "auto", "validations": "auto"}
"""The settings of every strategy, with what an empty field means."""
_ONLY_FOR_EPSPS = ("precision",)
_OPERATORS = ("crossover", "mutation", "scheme", "offspring", "parallel")


class SearchForm(Form):
    """Edits the search. It shows only the settings that the chosen strategy reads."""

    def __init__(self, document: Document, costs: Costs, readiness: Readiness) -> None:
        super().__init__(document)
        self._costs = costs
        self.advice = Label(tone=MUTED, wrap=True)
        self.recommended = button(
            "Switch to Guided Search",
            partial(document.enter, "search.strategy", _RECOMMENDED, "strategy"),
        )
        self.forget_start = button("", partial(document.edit, {"search.start": ()}, "Start afresh"))
        self.reset = button(
            "Reset to the Paper's Values",
            partial(document.edit, {"search": Search()}, "Reset the search"),
        )
        self._add_rows()
        readiness.checked.connect(self._show_search)
        self._show_search()
        self.refresh()

    def _add_rows(self) -> None:
        self.add_heading("How to search")
        self.add_field("search.strategy", choices={name: name for name in STRATEGIES}, wide=True)
        self.add_row("", self.advice)
        self.add_row("", self.recommended, lambda e: e.search.strategy != _RECOMMENDED)
        self.add_row("", self.forget_start, lambda e: bool(e.search.start))
        self.add_heading("Hyperparameters")
        for name in Search.model_fields:
            if name not in (*_NOT_ENTERED, *_GENERAL, *_OPERATORS):
                self._add_setting(name)
        self.add_heading("Seed and limits")
        for name in _GENERAL:
            self._add_setting(name)
        self.add_heading("More", folded=True)
        for name in _OPERATORS:
            self._add_setting(name)
        self.add_row("", self.reset)

    def _add_setting(self, name: str) -> None:
        def applies(experiment: Experiment) -> bool:
            is_moot = experiment.target.aim.fires and name in _ONLY_FOR_EPSPS
            return experiment.search.reads(name) and not is_moot

        self.add_field(f"search.{name}", applies, empty=_GENERAL.get(name, ""))

    def _show_search(self) -> None:
        experiment, strategies = self._document.experiment, self.editors["search.strategy"]
        assert isinstance(strategies, ComboBox)
        self.forget_start.setText(
            f"Forget {counted(len(experiment.search.start), 'Starting Point')}"
        )
        parallel = self._parallel_cost(experiment)
        for index, (name, entry) in enumerate(STRATEGIES.items()):
            if experiment.target.aim.fires:
                seconds = 0.0
            elif parallel and experiment.search.with_strategy(name).is_parallel:
                seconds = parallel.seconds
            else:
                seconds = search_seconds(experiment, name)
            time = f" ({duration(seconds)} on a chip)" if seconds else ""
            strategies.setItemText(index, f"{entry.label}{time}")
        self.advice.setText(_advice(experiment, parallel))

    def _parallel_cost(self, experiment: Experiment) -> Cost | None:
        """The cost of the parallel GA, if that is asked for and can run."""
        if experiment.search.parallel and not experiment.target.aim.fires:
            changes = {"search.strategy": "ga", "search.budget": experiment.search.budget or None}
            with suppress(InputError):
                return self._costs.search_on_chip(experiment.edited(changes))
        return None


def _advice(experiment: Experiment, parallel: Cost | None) -> str:
    search = experiment.search
    if experiment.target.aim.fires:
        if search.strategy == _RECOMMENDED:
            return "It learns from the voltage and the spikes of each hardware run."
        count = planned_measurements(search.with_strategy(search.strategy))
        return f"About {counted(count, 'measurement')}. Guided search needs far fewer."
    if search.is_parallel:
        advice = "Many individuals share each hardware run"
        if parallel:
            advice += f". With survey and validation, up to {chip_time_text(parallel)}"
    else:
        if count := planned_measurements(search.with_strategy(search.strategy)):
            time = duration(search_seconds(experiment, search.strategy))
            advice = f"About {counted(count, 'measurement')}: {time} of chip time"
        else:
            advice = "No measurements: the answer comes from the chip model alone"
        if experiment.target.needs_measuring:
            time = duration(reference_seconds(experiment))
            advice += f", and {time} for the reference"
    if search.strategy != _RECOMMENDED:
        count = planned_measurements(search.with_strategy(_RECOMMENDED))
        advice += f". Guided search needs about {counted(count, 'measurement')}"
    return f"{advice}."


class ExperimentPanel(QWidget):
    """Holds the Target, Strategy and Hardware forms as tabs."""

    def __init__(self, session: Session, may_discard: Callable[[], bool]) -> None:
        super().__init__()
        self._document, self._navigation = session.document, session.navigation
        self._may_discard = may_discard
        self.presets = ComboBox("Start from", {label: name for name, label in PRESETS.items()})
        self.presets.setPlaceholderText("Your own experiment")
        self.presets.let_shrink(10)
        self.target = TargetForm(session.document, session.messages)
        self.search = SearchForm(session.document, session.costs, session.readiness)
        self.hardware = HardwareForm(session)

        self.tabs = QTabWidget(documentMode=True)
        self.tabs.setAccessibleName("Parts of the experiment")
        self.tabs.tabBar().setExpanding(True)
        self.tabs.addTab(scrolling(self.target), "Target")
        self.tabs.addTab(scrolling(self.search), "Strategy")
        self.tabs.addTab(scrolling(self.hardware), "Hardware")
        top = row("Start from", self.presets)
        top.setStretch(1, 1)
        top.setContentsMargins(10, 6, 10, 2)
        column(top, self.tabs, parent=self)

        self.presets.activated.connect(self._load_preset)
        session.document.changed.connect(self._show_preset)
        self._show_preset()

    def _show_preset(self) -> None:
        edited = self._document.experiment
        # Loading a preset may reduce a cell, so only that of the same name is compared.
        names = (name for name, label in PRESETS.items() if label == edited.name)
        alike = (name for name in names if kept_preset(name) == edited)
        self.presets.select(next(alike, None))

    def _load_preset(self) -> None:
        chosen = kept_preset(self.presets.currentData())
        if chosen != self._document.experiment and self._may_discard():
            self._navigation.begin(chosen, None)
        self._show_preset()
