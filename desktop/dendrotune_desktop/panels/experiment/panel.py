"""The experiment's forms: target, strategy and chip."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from dendrotune.chip.cost import chip_seconds
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search, Target
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.experiment.reshape import plausible_model
from dendrotune.experiment.sources import (
    Amplitudes,
    Dendrite,
    Numbers,
    Reference,
    Source,
    SourceTable,
)
from dendrotune.experiment.target import SOURCES
from dendrotune.files.experiment import preset
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.registry import PRESETS, STRATEGIES
from dendrotune.search.base import planned_measurements, reference_repeats
from dendrotune_desktop.panels.experiment.backend import BackendRows
from dendrotune_desktop.panels.experiment.editors import FeaturesEditor, ModelEditor, TunedKinds
from dendrotune_desktop.state.costs import ChipCost, Costs
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.state.navigation import Navigation
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.widgets.controls import (
    MUTED,
    ComboBox,
    Label,
    LineEdit,
    button,
    column,
    row,
    scrolling,
)
from dendrotune_desktop.widgets.form import Form
from dendrotune_desktop.wording.costs import duration
from dendrotune_desktop.wording.targets import target_in_words

_RECOMMENDED = "guided"
_NOT_ENTERED = ("strategy", "start", "earlier_miss")
_GENERAL = {"seed": "random", "budget": "auto", "validations": "auto"}
"""With what an empty field means."""
_OPERATORS = ("crossover", "mutation", "scheme", "offspring", "parallel")


def _is(*sources: type[Source]) -> Callable[[Experiment], bool]:
    return lambda experiment: isinstance(experiment.target.basis, sources)


class ExperimentPanel(QWidget):
    table_wanted = Signal()

    def __init__(
        self,
        document: Document,
        backend: BackendRows,
        readiness: Readiness,
        costs: Costs,
        navigation: Navigation,
        messages: Messages,
        may_discard: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._document, self._navigation, self._messages = document, navigation, messages
        self._costs, self._may_discard = costs, may_discard
        self.presets = ComboBox("Start from", {label: name for name, label in PRESETS.items()})
        self.presets.setPlaceholderText("Your own experiment")
        self.presets.setMinimumContentsLength(10)
        self.presets.setSizeAdjustPolicy(
            ComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.presets.activated.connect(self._load_preset)
        self._presets = {name: preset(name) for name in PRESETS}
        self.backend, self._has_features = backend, False
        self.target, self.search, self.chip = (
            self._target_form(),
            self._search_form(),
            self._chip_form(),
        )
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.setAccessibleName("Parts of the experiment")
        self.tabs.tabBar().setExpanding(True)
        for title, form in (
            ("Target", self.target),
            ("Strategy", self.search),
            ("Hardware", self.chip),
        ):
            self.tabs.addTab(scrolling(form), title)
            form.refresh()
        top = row("Start from", self.presets)
        top.setStretch(1, 1)
        top.setContentsMargins(10, 6, 10, 2)
        column(top, self.tabs, parent=self)
        readiness.changed.connect(self._refresh)
        self._refresh()

    def _target_form(self) -> Form:
        form = Form(self._document)
        form.add_heading("What to match")
        form.add_field("target.objective", wide=True)
        form.add_heading("Wanted values")
        self.target_summary = Label(tone=MUTED, wrap=True)
        self.kind = ComboBox("Values from", {source.label: tag for tag, source in SOURCES.items()})
        self.kind.activated.connect(self._change_kind)
        form.add_row("", self.kind)
        form.add_field("target.length_constant", _is(Numbers))
        form.add_field("target.length_constant_um", _is(Dendrite))
        form.add_field("target.um_per_compartment", _is(Dendrite))
        form.add_field(
            "target.amplitude",
            lambda e: _is(Numbers, Dendrite)(e) and e.target.aim.needs_height,
        )
        form.add_field("target.reference", _is(Reference), empty=str(DAC_MIDDLE))
        self.model, self.features = ModelEditor(self._document), FeaturesEditor(self._document)
        form.add_row("", self.model, _is(PassiveModel), key="target.model")
        form.add_row("", self.target_summary, lambda e: not _is(Numbers)(e))
        form.add_field("target.fit", lambda e: e.target.aim.fits_length)
        form.add_heading("What to tune")
        self.tuned = TunedKinds(self._document, self._messages)
        form.add_row("", self.tuned)
        form.add_field("neuron.genes")
        form.add_heading("Features of single EPSPs", folded=True)
        form.add_row("", self.features, key="target.features")
        form.add_heading("More", folded=True)
        form.add_field("name")
        form.add_field("target.repeats", _is(Reference), empty="as needed")
        form.add_field("target.speed_up")
        form.add_field(
            "target.shape_only", lambda e: _is(Amplitudes, Reference)(e) or e.target.shape_only
        )
        return form

    def _search_form(self) -> Form:
        form = Form(self._document)
        form.add_heading("How to search")
        form.add_field("search.strategy", choices={name: name for name in STRATEGIES}, wide=True)
        self.advice = Label(tone=MUTED, wrap=True)
        form.add_row("", self.advice)
        self.recommended = button(
            "Switch to Guided Search",
            partial(self._document.enter, "search.strategy", _RECOMMENDED, "strategy"),
        )
        form.add_row("", self.recommended, lambda e: e.search.strategy != _RECOMMENDED)
        self.forget_start = button(
            "", partial(self._document.edit, {"search.start": ()}, "Start afresh")
        )
        form.add_row("", self.forget_start, lambda e: bool(e.search.start))

        def add(names: Iterable[str]) -> None:
            for name in names:
                shown = partial(lambda name, e: e.search.reads(name), name)
                form.add_field(f"search.{name}", shown, empty=_GENERAL.get(name, ""))

        form.add_heading("Hyperparameters")
        add(x for x in Search.model_fields if x not in (*_NOT_ENTERED, *_GENERAL, *_OPERATORS))
        form.add_heading("Seed and limits")
        add(_GENERAL)
        form.add_heading("More", folded=True)
        add(_OPERATORS)
        self.reset = button("Reset to the Paper's Values", self._reset_search)
        form.add_row("", self.reset)
        return form

    def _chip_form(self) -> Form:
        form = Form(self._document)
        form.add_heading("Where to measure")
        self.backend.add_to(form)
        form.add_heading("Conductances")
        for key in ("leak_mode", "coupling_mode"):
            form.add_field(f"neuron.{key}")
        form.add_heading("Stimulus")
        for key in ("spikes", "sources", "weight"):
            form.add_field(f"protocol.{key}")
        form.add_heading("Scale of the cell's units", folded=True)
        for key in ("mv_per_step", "compartment_pf"):
            form.add_field(f"target.{key}", empty="automatic")
        return form

    def _refresh(self) -> None:
        experiment = self._document.experiment
        self.presets.select(next((n for n, e in self._presets.items() if e == experiment), None))
        self.kind.select(experiment.target.basis.tag)
        self.target_summary.setText(_target_summary(experiment))
        speed_up = self.target.editors["target.speed_up"]
        assert isinstance(speed_up, LineEdit)
        speed_up.setPlaceholderText(f"{experiment.speed_up:g}, automatic")
        self._show_chip_times(experiment)
        had_features, self._has_features = self._has_features, bool(experiment.target.features)
        if self._has_features > had_features and (fold := self.target.fold_over(self.features)):
            fold.setChecked(True)
        self.forget_start.setText(f"Forget the {len(experiment.search.start)} Starting Points")

    def _show_chip_times(self, experiment: Experiment) -> None:
        search, strategies = experiment.search, self.search.editors["search.strategy"]
        assert isinstance(strategies, ComboBox)
        size = (experiment.neuron.compartments, len(experiment.inputs), experiment.protocol.spikes)
        each, planned = chip_seconds(*size, spacious=experiment.target.basis.from_outside), {}
        parallel = self._parallel_cost(experiment)
        for index, (name, entry) in enumerate(STRATEGIES.items()):
            budget = search.budget if entry.answers_from_a_model else search.budget or None
            own = search.model_copy(update={"strategy": name, "budget": budget})
            planned[name] = planned_measurements(own)
            seconds = parallel.seconds if parallel and own.is_parallel else planned[name] * each
            time = f" ({duration(seconds)} on a chip)" if seconds else ""
            strategies.setItemText(index, f"{entry.label}{time}")
        count = planned[search.strategy]
        advice = f"About {count:,} measurements: {duration(count * each)} of chip time"
        if not count:
            advice = "No measurements: the answer comes from the chip model alone"
        if search.is_parallel:
            advice = "Many individuals share each hardware run"
            advice += f". With survey and validation, up to {parallel}" * bool(parallel)
        elif experiment.target.needs_measuring:
            advice += f", and {duration(reference_repeats(experiment) * each)} for the reference"
        if search.strategy != _RECOMMENDED:
            advice += f". Guided search needs about {planned[_RECOMMENDED]:,} measurements"
        self.advice.setText(f"{advice}.")

    def _parallel_cost(self, experiment: Experiment) -> ChipCost | None:
        """Where it cannot run, the status bar says why."""
        if experiment.search.parallel:
            with suppress(InputError):
                changes = {
                    "search.strategy": "ga",
                    "search.budget": experiment.search.budget or None,
                }
                return self._costs.search_on_chip(experiment.edited(changes))
        return None

    def _load_preset(self) -> None:
        chosen = self._presets[self.presets.currentData()]
        if chosen != self._document.experiment and self._may_discard():
            self._navigation.begin(chosen, None)
        self._refresh()

    def _reset_search(self) -> None:
        self._document.edit({"search": Search()}, "Reset the search")

    def _change_kind(self) -> None:
        source = SOURCES[self.kind.currentData()]
        if source is Amplitudes:
            self.table_wanted.emit()
        elif not isinstance(self._document.experiment.target.basis, source):
            change = partial(self._with_source, source)
            self._messages.attempt(
                partial(self._document.apply, change, "Change the target's source")
            )
        self._refresh()

    def _with_source(self, source: type[Source], experiment: Experiment) -> Experiment:
        defaults = self._presets["berger"].target if source is Dendrite else Target()
        keys = ("length_constant_um", "um_per_compartment", "shape_only", "fit")
        changes = {f"target.{key}": getattr(defaults, key) for key in keys}
        if source is Reference:
            changes["target.reference"] = (DAC_MIDDLE,)
        elif source is PassiveModel:
            changes["target.model"] = plausible_model(experiment.neuron.tree)
            changes["target.objective"] = "traces"
        elif issubclass(source, SourceTable):
            changes[f"target.{source.tag}"] = {}
        elif experiment.target.aim.needs_table:
            changes["target.objective"] = defaults.objective
        return experiment.retargeted(changes)


def _target_summary(experiment: Experiment) -> str:
    target = experiment.target
    if target.needs_measuring:
        return "The target is measured at these DAC values before the search."
    parts = [target.source or (f"Measured on {target.measured_on}" if target.measured_on else "")]
    parts.append(f"To match: {target_in_words(experiment)}")
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)
