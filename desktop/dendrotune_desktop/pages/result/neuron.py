"""The neuron editor: its shape, its input site, and each DAC's value and range."""

import html
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction, QKeySequence, QPalette
from PySide6.QtWidgets import QAbstractSpinBox, QToolButton, QWidget

from dendrotune import limits
from dendrotune.backends.select import backend_class
from dendrotune.chip.wiring import wiring_problem
from dendrotune.experiment import Experiment, reshape
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.kinds import KINDS
from dendrotune.neuron.tree import Tree
from dendrotune_desktop.pages.result.canvas import NeuronCanvas
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.drawn import DrawnSettings
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    CheckBox,
    ComboBox,
    Label,
    SpinBox,
    column,
    row,
)


class NeuronPanel(QWidget):
    def __init__(
        self, document: Document, drawn: DrawnSettings, backend: ChosenBackend, services: Services
    ) -> None:
        super().__init__()
        self._document, self._dacs, self._backend = document, drawn, backend
        self._messages = services.messages
        self.canvas = NeuronCanvas(document, drawn, services.appearance)
        self._spans_before_locking: dict[tuple[Tree, str], tuple[int, int]] = {}
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.count = SpinBox("Compartments", 2, limits.COMPARTMENTS)
        self.buttons = {
            text: self._tool(text, key, tip, slot)
            for text, key, tip, slot in (
                ("Add", "A", "Add a compartment after the selected one", self._add),
                ("Branch", "B", "Branch off the selected compartment", self._branch),
                ("Remove", "Del", "Remove the selected compartment", self._remove),
                (
                    "Make Input",
                    "I",
                    "Put the input on the selected compartment",
                    self._make_input,
                ),
            )
        }
        self.kind = ComboBox("Kind of the values under the compartments")
        self.kind.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.kind.setToolTip("The kind of parameter that is shown and edited (K)")
        self.kind.activated.connect(self._choose_kind)
        self._action("Next Kind", "K", self._next_kind)
        self.name = Label().bold()
        self.value = SpinBox("Value of the selected DAC", 0, DAC_MAX)
        self.lowest = SpinBox("Lowest value that the search may try", 0, DAC_MAX)
        self.highest = SpinBox("Highest value that the search may try", 0, DAC_MAX)
        for box in (self.value, self.lowest, self.highest):
            box.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
            box.setFixedWidth(self.fontMetrics().horizontalAdvance("0000") + 12)
        self.lock = CheckBox("Lock")
        self.lock.setToolTip("Keep this DAC at its value during searches (L)")
        self._action("Lock", "L", self.lock.click)
        self.wiring = Label(wrap=True)
        self.circuits = SpinBox("Circuits of the selected compartment", USUAL_SIZE, limits.CIRCUITS)
        self.circuits.setSuffix(" circuits")
        *shaping, make_input = self.buttons.values()
        layout = column(
            row("Compartments", self.count, None, *shaping),
            self.canvas,
            row(self.name, self.value, None, "Range", self.lowest, "to", self.highest),
            row(self.kind, self.circuits, make_input, None, self.lock),
            parent=self,
            margin=6,
        )
        layout.setStretch(1, 1)
        layout.insertWidget(2, self.wiring)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setAutoFillBackground(True)
        self.count.valueChanged.connect(self._resize)
        self.circuits.valueChanged.connect(self._set_circuits)
        self.value.valueChanged.connect(self._set_value)
        self.value.lineEdit().returnPressed.connect(self.canvas.setFocus)
        self.lowest.valueChanged.connect(self._narrow)
        self.highest.valueChanged.connect(self._narrow)
        self.lock.clicked.connect(self._toggle_lock)
        self.canvas.typed.connect(self._start_typing)
        self.canvas.selection_changed.connect(self._show_selected)
        self._dacs.changed.connect(self._show_value)
        self._backend.changed.connect(self._refresh)
        self._document.changed.connect(self._refresh)
        self._refresh()

    def _action(self, text: str, key: str, slot: Callable[[], None]) -> QAction:
        action = QAction(text, self)
        action.setShortcut(QKeySequence(key))
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        action.triggered.connect(slot)
        self.canvas.addAction(action)
        return action

    def _tool(self, text: str, key: str, tip: str, slot: Callable[[], None]) -> QToolButton:
        tool = QToolButton()
        tool.setDefaultAction(self._action(text, key, slot))
        tool.defaultAction().setData(f"{tip} ({key})")
        tool.defaultAction().setToolTip(f"{tip} ({key})")
        return tool

    def _allow(self, text: str, obstacle: str) -> None:
        action = self.buttons[text].defaultAction()
        action.setEnabled(not obstacle)
        action.setToolTip(obstacle or action.data())

    def _refresh(self) -> None:
        tree = self.canvas.tree
        self.canvas.show_sizes(has_sizes := backend_class(self._backend.choice.name).has_sizes)
        self.circuits.setVisible(has_sizes)
        self.count.show_value(tree.size)
        self.kind.clear()
        for kind in self.canvas.space.kinds:
            if not kind.is_of_links:
                self.kind.addItem(kind.name.capitalize(), kind.name)
        self.kind.setVisible(self.kind.count() > 1)
        full = f"A neuron has at most {limits.COMPARTMENTS} compartments"
        for text in ("Add", "Branch"):
            self._allow(text, full * (tree.size == limits.COMPARTMENTS))
        self._allow("Remove", "A neuron needs two compartments" * (tree.size == 2))
        problem = wiring_problem(tree, self._backend.choice.first_circuit, self.canvas.space.sizes)
        tone = BAD if problem and self._backend.entry.real_chip else MUTED
        cause = (problem or "").partition(". ")[0].rstrip(".")
        self.wiring.tell(f"Cannot be wired on BrainScaleS-2: {cause}." if cause else "", tone)
        self.wiring.setToolTip(f"<p>{html.escape(problem or '')}</p>")
        self._show_selected()

    def _show_selected(self) -> None:
        lower, upper = self._span()
        parameter = self.canvas.parameter
        self.name.setText(parameter.label.capitalize())
        self.kind.select(self.canvas.kind.name)
        self.circuits.show_value(self.canvas.space.sizes[parameter.site])
        for box in (self.value, self.lowest, self.highest):
            with QSignalBlocker(box):
                box.setRange(parameter.kind.lowest, parameter.kind.highest)
            box.setToolTip(f"{box.accessibleName()}: {box.minimum()} to {box.maximum()}")
        self.lock.setChecked(lower == upper)
        for box, value in ((self.lowest, lower), (self.highest, upper)):
            box.show_value(value)
            box.setEnabled(lower != upper)
        self._show_value()

    def _choose_kind(self) -> None:
        kind = KINDS[self.kind.currentData()]
        self.canvas.select(self.canvas.space.index(kind, self.canvas.compartment))

    def _next_kind(self) -> None:
        self.kind.setCurrentIndex((self.kind.currentIndex() + 1) % self.kind.count())
        self._choose_kind()

    def _show_value(self) -> None:
        if self.canvas.selected < len(self._dacs.settings):
            self.value.show_value(int(self._dacs.settings[self.canvas.selected]))

    def _span(self) -> tuple[int, int]:
        return self.canvas.parameter.lower, self.canvas.parameter.upper

    def _change(self, change: Callable[[Experiment], Experiment], text: str) -> bool:
        done = self._messages.attempt(partial(self._document.apply, change, text))
        self._refresh()
        return done

    def _add(self) -> None:
        at = self.canvas.compartment
        if self._change(partial(reshape.with_compartment_after, compartment=at), "Add compartment"):
            self.canvas.select_compartment(at + 1)

    def _branch(self) -> None:
        if self._change(
            partial(reshape.with_branch, compartment=self.canvas.compartment), "Branch"
        ):
            self.canvas.select_compartment(self.canvas.tree.size - 1)

    def _remove(self) -> None:
        at = self.canvas.compartment
        if self._change(partial(reshape.without_compartment, compartment=at), "Remove compartment"):
            self.canvas.select_compartment(max(0, at - 1))

    def _resize(self, size: int) -> None:
        self._change(partial(reshape.with_size, compartments=size), "Change length")

    def _set_circuits(self, count: int) -> None:
        sizes = list(self.canvas.space.sizes)
        sizes[self.canvas.compartment] = count
        changes = {
            "neuron.circuits": sizes if max(sizes) > USUAL_SIZE else None,
            "search.start": (),
        }
        self._change(lambda experiment: experiment.edited(changes), "Change circuits")

    def _make_input(self) -> None:
        site = {"neuron.input_site": self.canvas.compartment}
        self._change(lambda experiment: experiment.edited(site), "Move input")

    def _set_span(self, span: tuple[int, int], text: str) -> None:
        neuron, name, kind = (
            self._document.experiment.neuron,
            self.canvas.parameter.name,
            self.canvas.parameter.kind,
        )
        kept = neuron.ranges | {name: span}
        if span == (kind.lowest, kind.highest) and kind.name in neuron.tune:
            del kept[name]
        self._change(lambda experiment: experiment.edited({"neuron.ranges": kept}), text)

    def _narrow(self) -> None:
        self._set_span((self.lowest.value(), self.highest.value()), "Change range")

    def _toggle_lock(self, locked: bool) -> None:
        self.value.interpretText()
        value = self.value.value()
        dac = (self.canvas.tree, self.canvas.parameter.name)
        if locked:
            self._spans_before_locking[dac] = self._span()
            self._set_span((value, value), "Lock")
        else:
            kind = self.canvas.parameter.kind
            self._set_span(
                self._spans_before_locking.get(dac, (kind.lowest, kind.highest)), "Unlock"
            )

    def _set_value(self, value: int) -> None:
        lower, upper = self._span()
        if lower == upper:
            self._set_span((value, value), "Change locked value")
        else:
            settings = self._dacs.settings.copy()
            settings[self.canvas.selected] = min(max(value, lower), upper)
            self._dacs.set_settings(settings)
            self._show_value()

    def _start_typing(self, digit: str) -> None:
        self.value.setFocus()
        self.value.selectAll()
        if digit:
            self.value.lineEdit().insert(digit)
