"""The Target form: what to match, the wanted values, and the parameters to tune."""

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pydantic.fields import FieldInfo
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QGridLayout,
    QHeaderView,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.behaviour import OF_A_PLATEAU, Behaviour
from dendrotune.experiment.cell_model import CellModel, Firing
from dendrotune.experiment.reshape import with_tuned
from dendrotune.experiment.sources import Amplitudes, Dendrite, Numbers, Reference, Source
from dendrotune.experiment.target import SOURCES
from dendrotune.experiment.whole import TUNED_FOR_FIRING
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.neuron.kinds import KINDS
from dendrotune.report.responses import shown_input
from dendrotune.storage.experiment import with_source
from dendrotune.targets.tables import parse_number
from dendrotune.text import capitalised
from dendrotune.validation.overall import model_error
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.services import Messages
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    CheckBox,
    ComboBox,
    Label,
    LineEdit,
    button,
    plain_tip,
    wrapped_tip,
)
from dendrotune_desktop.widgets.form import Form, unit_of
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.wording import FEATURE_NAMES, choice_name, numbered_name, target_in_words

_MOST_ROWS = 64


class TunedKinds(QWidget):
    """A tick for each kind of parameter that the search may change."""

    def __init__(self, document: Document, messages: Messages) -> None:
        super().__init__()
        self._document, self._messages = document, messages
        self.boxes = {name: CheckBox(choice_name("tune", name)) for name in KINDS}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        for place, box in enumerate(self.boxes.values()):
            box.setToolTip(f"Let the search change each {box.text().lower()}")
            box.clicked.connect(self._enter)
            grid.addWidget(box, *divmod(place, 2))
        document.changed.connect(self._refresh)
        self._refresh()

    def _enter(self) -> None:
        change = partial(with_tuned, kinds=[k for k, box in self.boxes.items() if box.isChecked()])
        self._messages.attempt(partial(self._document.apply, change, "Change what is tuned"))
        self._refresh()

    def _refresh(self) -> None:
        for name, box in self.boxes.items():
            box.setChecked(name in self._document.experiment.neuron.tune)
            box.setVisible(name in TUNED_FOR_FIRING or not _fires(self._document.experiment))


class _TableEditor(QWidget):
    """A table that is one field of the experiment. A refused entry stays, with its reason."""

    _DIGITS = 4

    def __init__(self, document: Document, key: str, name: str, titles: Sequence[str]) -> None:
        super().__init__()
        self._document, self._key, self._name = document, key, name
        self._is_entering = self._has_refusal = False
        self.table = table = QTableWidget(0, len(titles))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        table.setAccessibleName(name)
        table.setTabKeyNavigation(False)
        table.setHorizontalHeaderLabels(list(titles))
        table.horizontalHeader().setMinimumSectionSize(16)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        table.itemChanged.connect(self._enter)
        self.problem = Label(tone=BAD, wrap=True)
        document.changed.connect(self._refresh)

    def _value(self) -> Any:
        """The field's value as the cells give it. Raises InputError."""
        raise NotImplementedError

    def _fill(self) -> None:
        raise NotImplementedError

    def _enter(self) -> None:
        self._is_entering = True
        try:
            value = self._value()
        except InputError as error:
            self._document.refuse(self._key, error.reason)
        else:
            self._document.enter(self._key, value, self._name.lower())

    def _refresh(self) -> None:
        problem, table = self._document.problems.get(self._key, ""), self.table
        # Two tables may edit one field, and only that in which it was typed shows a refusal.
        self._has_refusal = bool(problem) and (self._is_entering or self._has_refusal)
        self._is_entering = False
        problem = problem if self._has_refusal else ""
        self.problem.tell(capitalised(problem))
        if not problem:
            with QSignalBlocker(table):
                self._fill()
        rows = min(table.rowCount(), _MOST_ROWS) * table.verticalHeader().defaultSectionSize()
        table.setFixedHeight(table.horizontalHeader().sizeHint().height() + rows + 2)
        table.setVisible(table.rowCount() > 0)

    def _list_rows(self, fields: Sequence[FieldInfo]) -> None:
        self.table.setRowCount(len(fields))
        for line, field in enumerate(fields):
            unit = f" ({unit_of(field)})" if unit_of(field) else ""
            heading = QTableWidgetItem(f"{field.title}{unit}")
            heading.setToolTip(field.description or "")
            self.table.setVerticalHeaderItem(line, heading)

    def _show(self, line: int, place: int, value: float | None) -> QTableWidgetItem:
        if (item := self.table.item(line, place)) is None:
            item = QTableWidgetItem()
            self.table.setItem(line, place, item)
        item.setText("" if value is None else f"{value:.{self._DIGITS}g}")
        item.setData(Qt.ItemDataRole.UserRole, value)
        return item

    def _number(self, line: int, place: int) -> float | None:
        """A cell's number. One that was not edited keeps the digits that it does not show."""
        if (item := self.table.item(line, place)) is None or not (text := item.text().strip()):
            return None
        exact: float | None = item.data(Qt.ItemDataRole.UserRole)
        is_unedited = exact is not None and text == f"{exact:.{self._DIGITS}g}"
        return exact if is_unedited else parse_number(text)


class ModelEditor(_TableEditor):
    """Edits the passive model, with a row for each compartment."""

    def __init__(self, document: Document) -> None:
        titles = ("Capac.\n(pF)", "Leak\n(nS)", "Coupling\n(nS)", "Synapse\n(ms)")
        super().__init__(document, "target.model", "Passive model", titles)
        self.table.setToolTip(
            "A row for each compartment: its capacitance, its leak, "
            "the coupling to its parent, and the decay of its synapse."
        )
        column(self.table, self.problem, parent=self)
        self._refresh()

    def _value(self) -> dict[str, object]:
        lines = range(self.table.rowCount())
        c, leak, coupling, tau = ([self._number(line, at) for line in lines] for at in range(4))
        if None in (*c, *leak, *coupling[1:], *tau):
            raise InputError("every cell needs a number")
        model = self._document.experiment.target.basis
        return (dict(model) if isinstance(model, CellModel) else {}) | {
            "capacitance_pf": c,
            "leak_ns": leak,
            "coupling_ns": coupling[1:],
            "tau_syn_ms": tau[0] if len(set(tau)) == 1 else tau,
            "recorded": None,
            "recording_error": None,
        }

    def _fill(self) -> None:
        if not isinstance(model := self._document.experiment.target.basis, CellModel):
            return
        n, tau = len(model.leak_ns), model.tau_syn_ms
        self.table.setRowCount(n)
        self.table.setVerticalHeaderLabels([str(line) for line in range(n)])
        for line in range(n):
            if heading := self.table.verticalHeaderItem(line):
                heading.setToolTip(plain_tip(self._document.experiment.neuron.name_of(line)))
        taus = tau if isinstance(tau, tuple) else (tau,) * n
        columns = model.capacitance_pf, model.leak_ns, (None, *model.coupling_ns), taus
        for place, values in enumerate(columns):
            for line, value in enumerate(values):
                item = self._show(line, place, value)
                if value is None:
                    item.setFlags(Qt.ItemFlag.NoItemFlags)


class FiringEditor(_TableEditor):
    """Edits how the model fires, with a column for each compartment that does."""

    _KEYS = tuple(key for key in Firing.model_fields if key != "compartment")

    def __init__(self, document: Document) -> None:
        super().__init__(document, "target.model", "Firing", ())
        fields = [*map(Firing.model_fields.__getitem__, self._KEYS)]
        self._list_rows([*fields, CellModel.model_fields["rest_mv"]])
        self.table.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        column(self.table, self.problem, parent=self)
        self._refresh()

    def _value(self) -> dict[str, object]:
        model = self._document.experiment.target.firing_model
        assert model is not None
        tables = [
            {key: self._number(line, place) for line, key in enumerate(self._KEYS)}
            | {"compartment": each.compartment}
            for place, each in enumerate(model.firing)
        ]
        rest = self._number(len(self._KEYS), 0)
        if rest is None or any(None in each.values() for each in tables):
            raise InputError("every cell needs a number")
        return dict(model) | {"firing": tables, "rest_mv": rest, "recording_error": None}

    def _fill(self) -> None:
        experiment = self._document.experiment
        if (model := experiment.target.firing_model) is None:
            return
        self.table.setColumnCount(len(model.firing))
        names = [numbered_name(experiment.neuron, each.compartment) for each in model.firing]
        self.table.setHorizontalHeaderLabels(names)
        for place, each in enumerate(model.firing):
            for line, key in enumerate(self._KEYS):
                self._show(line, place, getattr(each, key))
            rest = self._show(len(self._KEYS), place, model.rest_mv)
            if place:
                rest.setFlags(Qt.ItemFlag.NoItemFlags)


class BehaviourEditor(_TableEditor):
    """Edits what an active dendrite should compute, beside what its model does."""

    _DIGITS = 3
    _KEYS = ("threshold_pa", "height_mv", "duration_ms", "window_ms", "somatic_spikes", "veto_pa")

    def __init__(self, document: Document) -> None:
        super().__init__(document, "target.behaviour", "Behaviour", ("Wanted", "Model"))
        self.table.setToolTip("The model is changed to have what you want. A blank leaves it.")
        self._list_rows([*map(Behaviour.model_fields.__getitem__, self._KEYS)])
        column(self.table, self.problem, parent=self)
        self._refresh()

    def _value(self) -> dict[str, object]:
        wanted = {key: self._number(line, 0) for line, key in enumerate(self._KEYS)}
        return dict(self._document.experiment.target.behaviour or {}) | wanted

    def _fill(self) -> None:
        experiment = self._document.experiment
        for assay in experiment.assays[:1]:
            for line, key in enumerate(self._KEYS):
                self._show(line, 0, getattr(experiment.target.behaviour, key, None))
                is_known = assay.firing.is_plateau or key not in OF_A_PLATEAU
                found = self._show(line, 1, getattr(assay, key) if is_known else None)
                found.setFlags(Qt.ItemFlag.NoItemFlags)


class FeaturesEditor(_TableEditor):
    """Edits the wanted features of single EPSPs, with a row for each."""

    _DIGITS = 3
    _KEYS = ("compartment", "input", "value", "tolerance")

    def __init__(self, document: Document) -> None:
        titles = ("Feature", "At", "In", "Value", "±")
        super().__init__(document, "target.features", "Wanted features", titles)
        self.table.setToolTip(
            "At: where the EPSP is recorded. In: where it is evoked. A blank tolerance is 10 %."
        )
        self.table.verticalHeader().hide()
        for place in range(1, len(titles)):
            self.table.horizontalHeader().setSectionResizeMode(
                place, QHeaderView.ResizeMode.ResizeToContents
            )
        self.add = button("Add Feature", self._add, "Ask for one feature of one EPSP")
        self.remove = button("Remove", self._remove, "Remove the selected feature, or the last")
        column(self.table, self.problem, row(self.add, self.remove), parent=self)
        self._refresh()

    def _value(self) -> list[dict[str, object]]:
        wanted: list[dict[str, object]] = []
        for line in range(self.table.rowCount()):
            feature, unit = self._chooser(line).currentData().split()
            numbers = {key: self._number(line, at) for at, key in enumerate(self._KEYS, start=1)}
            wanted.append({"feature": feature, "time_unit": unit, **numbers})
        return wanted

    def _fill(self) -> None:
        wanted = self._document.experiment.target.features
        self.table.setRowCount(len(wanted))
        self.remove.setEnabled(bool(wanted))
        for line, each in enumerate(wanted):
            unit = "µs" if each.feature == "peak" else each.time_unit
            self._chooser(line).select(f"{each.feature} {unit}")
            for place, key in enumerate(self._KEYS, start=1):
                self._show(line, place, getattr(each, key))

    def _chooser(self, line: int) -> ComboBox:
        if not isinstance(box := self.table.cellWidget(line, 0), ComboBox):
            items: dict[str, object] = {"Peak": "peak µs"}
            for unit in ("µs", "ms"):
                items |= {
                    f"{name}, {unit}": f"{feature} {unit}"
                    for feature, name in FEATURE_NAMES.items()
                    if feature != "peak"
                }
            box = ComboBox("Feature", items)
            box.activated.connect(self._enter)
            self.table.setCellWidget(line, 0, box)
        return box

    def _add(self) -> None:
        experiment = self._document.experiment
        site = shown_input(experiment)
        new = {"feature": "half_width", "compartment": site, "input": site, "value": 25}
        self._document.enter(self._key, [*experiment.target.features, new], "the list of features")

    def _remove(self) -> None:
        wanted = list(self._document.experiment.target.features)
        del wanted[min(self.table.currentRow(), len(wanted) - 1)]
        self._document.edit({self._key: wanted}, "Remove a feature")


class TargetForm(Form):
    """Edits the target. Its rows follow the source of the wanted values."""

    table_wanted = Signal()

    def __init__(self, document: Document, messages: Messages) -> None:
        super().__init__(document)
        self._messages = messages
        self._had_features = False
        self.source = ComboBox("Values from", {each.label: tag for tag, each in SOURCES.items()})
        self.summary = Label(tone=MUTED, wrap=True)
        self.model = ModelEditor(document)
        self.firing = FiringEditor(document)
        self.behaviour = BehaviourEditor(document)
        self.features = FeaturesEditor(document)
        self.tuned = TunedKinds(document, messages)
        self._add_rows()
        self.source.activated.connect(self._change_source)
        document.changed.connect(self._show_target)
        self._show_target()
        self.refresh()

    def _add_rows(self) -> None:
        self.add_heading("What to match")
        self.add_field("target.objective", wide=True)
        self.add_heading("Wanted values")
        self.add_row("", self.source)
        self.add_field("target.length_constant", _is(Numbers))
        self.add_field("target.length_constant_um", _is(Dendrite))
        self.add_field("target.um_per_compartment", _is(Dendrite))
        self.add_field(
            "target.amplitude", lambda e: _is(Numbers, Dendrite)(e) and e.target.aim.needs_height
        )
        self.add_field("target.reference", _is(Reference), empty=str(DAC_MIDDLE))
        self.add_row("", self.behaviour, lambda e: bool(e.assays), key="target.behaviour")
        self.add_row("", self.model, _is(CellModel), key="target.model")
        self.add_row("", self.firing, _fires)
        self.add_field("target.steps_pa", _fires)
        self.add_field("target.step_ms", lambda e: _fires(e) and not e.target.sweeps)
        self.add_row("", self.summary, lambda e: not _is(Numbers)(e))
        self.add_field("target.fit", lambda e: e.target.aim.fits_length)
        self.add_heading("What to tune")
        self.add_row("", self.tuned)
        self.add_field("neuron.genes")
        self.add_heading("Features of single EPSPs", folded=True)
        self.add_row("", self.features, lambda e: not _fires(e), key="target.features")
        self.add_heading("More", folded=True)
        self.add_field("name")
        self.add_field("target.repeats", _is(Reference), empty="as needed")
        self.add_field("target.speed_up")
        self.add_field("target.error_limit", lambda e: model_error(e) is not None)
        self.add_field(
            "target.shape_only", lambda e: _is(Amplitudes, Reference)(e) or e.target.shape_only
        )

    def _show_target(self) -> None:
        experiment = self._document.experiment
        self.source.select(experiment.target.basis.tag)
        self.summary.setText(_target_summary(experiment))
        self.summary.setToolTip(wrapped_tip(experiment.target.source))
        speed_up = self.editors["target.speed_up"]
        assert isinstance(speed_up, LineEdit)
        speed_up.setPlaceholderText(f"{experiment.speed_up:g}, automatic")
        if _fires(experiment):
            steps = self.editors["target.steps_pa"]
            assert isinstance(steps, LineEdit)
            steps.setPlaceholderText(" ".join(f"{pa:g}" for pa in experiment.steps_pa))
        has_features = bool(experiment.target.features)
        if has_features and not self._had_features and (fold := self.fold_over(self.features)):
            fold.setChecked(True)
        self._had_features = has_features

    def _change_source(self) -> None:
        source = SOURCES[self.source.currentData()]
        if source is Amplitudes:
            self.table_wanted.emit()
        elif not isinstance(self._document.experiment.target.basis, source):
            change = partial(with_source, source)
            self._messages.attempt(
                partial(self._document.apply, change, "Change the target's source")
            )
        self._show_target()


def _fires(experiment: Experiment) -> bool:
    return experiment.target.aim.fires


def _is(*sources: type[Source]) -> Callable[[Experiment], bool]:
    return lambda experiment: isinstance(experiment.target.basis, sources)


_SOURCE_LETTERS = 120


def _target_summary(experiment: Experiment) -> str:
    target = experiment.target
    if target.needs_measuring:
        return "The target is measured at these DAC values before the search."
    source = textwrap.shorten(target.source, _SOURCE_LETTERS, placeholder=" …")
    parts = [source or (f"Measured on {target.measured_on}" if target.measured_on else "")]
    parts.append(f"To match: {target_in_words(experiment)}")
    return " ".join(f"{part.rstrip('.')}." for part in parts if part).replace("….", "…")
