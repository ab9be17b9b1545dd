"""The neuron editor: its shape, its input site, and each DAC's value and range."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QAbstractSpinBox, QToolButton, QWidget

from dendrotune import limits
from dendrotune.backends.select import backend_class
from dendrotune.experiment import Experiment, reshape
from dendrotune.hardware.wiring import wiring_problem
from dendrotune.limits import DAC_MAX
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.tree import Tree
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.results import DrawnSettings
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.views.panels.neuron_canvas import NeuronCanvas
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    CheckBox,
    ComboBox,
    Label,
    SpinBox,
    add_command,
    enable_unless,
    wrapped_tip,
)
from dendrotune_desktop.widgets.layout import Fold, column, row
from dendrotune_desktop.wording import kind_name

_TOOLS = {
    "Add": ("A", "Add a compartment after the selected one"),
    "Branch": ("B", "Branch off the selected compartment"),
    "Remove": ("Del", "Remove the selected compartment"),
    "Make Input": ("I", "Put the input on the selected compartment"),
}
"""The key and the purpose of each button."""


class NeuronPanel(QWidget):
    """The drawn neuron, with the controls for its shape and for the selected DAC."""

    def __init__(
        self, document: Document, drawn: DrawnSettings, backend: ChosenBackend, services: Services
    ) -> None:
        super().__init__()
        self._document, self._drawn, self._backend = document, drawn, backend
        self._messages = services.messages
        self._spans_before_locking: dict[tuple[Tree, str], tuple[int, int]] = {}
        self.canvas = NeuronCanvas(document, drawn, services.appearance)
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.count = SpinBox("Compartments", 1, limits.COMPARTMENTS)
        self.count.setSuffix(" comp.")
        self.buttons = {
            "Add": self._tool("Add", self._add),
            "Branch": self._tool("Branch", self._branch),
            "Remove": self._tool("Remove", self._remove),
            "Make Input": self._tool("Make Input", self._make_input),
        }
        self.kind = ComboBox("Kind of the values under the compartments")
        self.kind.let_shrink(9)
        self.kind.setToolTip("The kind of parameter that is shown and edited (K)")
        add_command(self.canvas, "Next Kind", self._next_kind, "K")
        self.name = Label().bold()
        self.value = self._code_box("Value of the selected DAC")
        self.lowest = self._code_box("Lowest value that the search may try")
        self.highest = self._code_box("Highest value that the search may try")
        self.lock = CheckBox("Lock")
        self.lock.setToolTip("Keep this DAC at its value during searches (L)")
        add_command(self.canvas, "Lock", self.lock.click, "L")
        self.wiring = Label(wrap=True)
        self.circuits = SpinBox("Circuits of the selected compartment", USUAL_SIZE, limits.CIRCUITS)
        self.circuits.setSuffix(" circuits")
        self.fold = Fold("Edit values")
        self._lay_out()
        self._connect()
        self._refresh()

    def _lay_out(self) -> None:
        *shaping, make_input = self.buttons.values()
        details = QWidget()
        column(
            row(self.name, self.value, None, self.lock),
            row("Range", self.lowest, "to", self.highest, None, make_input),
            row(self.circuits, None),
            parent=details,
        )
        details.hide()
        self.fold.toggled.connect(details.setVisible)
        last = row(self.fold, self.kind)
        last.setStretch(0, 1)
        parts = row(self.count, None, *shaping), self.canvas, self.wiring, last, details
        layout = column(*parts, parent=self, margin=6)
        layout.setSpacing(2)
        layout.setStretchFactor(self.canvas, 1)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setAutoFillBackground(True)

    def _connect(self) -> None:
        self.kind.activated.connect(self._choose_kind)
        self.count.valueChanged.connect(self._resize)
        self.circuits.valueChanged.connect(self._set_circuits)
        self.value.valueChanged.connect(self._set_value)
        self.value.lineEdit().returnPressed.connect(self.canvas.setFocus)
        self.lowest.valueChanged.connect(self._narrow)
        self.highest.valueChanged.connect(self._narrow)
        self.lock.clicked.connect(self._toggle_lock)
        self.canvas.typed.connect(self._start_typing)
        self.canvas.selection_changed.connect(self._show_selected)
        self._drawn.changed.connect(self._show_value)
        self._backend.changed.connect(self._refresh)
        self._document.changed.connect(self._refresh)

    def _code_box(self, name: str) -> SpinBox:
        box = SpinBox(name, 0, DAC_MAX)
        box.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        box.setFixedWidth(self.fontMetrics().horizontalAdvance("-0000") + 10)
        return box

    def _tool(self, text: str, slot: Callable[[], None]) -> QToolButton:
        key, _ = _TOOLS[text]
        tool = QToolButton()
        tool.setDefaultAction(add_command(self.canvas, text, slot, key))
        return tool

    def _enable_tools(self) -> None:
        size = self.canvas.tree.size
        obstacles = {}
        if size == limits.COMPARTMENTS:
            full = f"A neuron has at most {limits.COMPARTMENTS} compartments"
            obstacles = {"Add": full, "Branch": full}
        elif size == 1:
            obstacles = {"Remove": "A neuron needs a compartment"}
        for text, (key, purpose) in _TOOLS.items():
            action = self.buttons[text].defaultAction()
            enable_unless(action, obstacles.get(text, ""), f"{purpose} ({key})")

    def _refresh(self) -> None:
        has_sizes = backend_class(self._backend.choice.name).has_sizes
        self.canvas.show_sizes(has_sizes)
        self.circuits.setVisible(has_sizes)
        self.count.show_value(self.canvas.tree.size)
        kinds = [
            kind
            for kind in self.canvas.space.kinds
            if not kind.is_of_links and kind.quantity != "factor"
        ]
        self.kind.set_items({kind_name(kind).capitalize(): kind.name for kind in kinds})
        self.kind.setVisible(len(kinds) > 1)
        self._enable_tools()
        self._show_wiring()
        self._show_selected()

    def _show_wiring(self) -> None:
        first = self._backend.choice.first_circuit
        problem = wiring_problem(self.canvas.tree, first, self.canvas.space.sizes) or ""
        cause = problem.partition(". ")[0].rstrip(".")
        tone = BAD if self._backend.entry.real_chip else MUTED
        self.wiring.tell(f"Cannot be wired on BrainScaleS-2: {cause}." if cause else "", tone)
        self.wiring.setToolTip(wrapped_tip(problem))

    def _show_selected(self) -> None:
        lower, upper = self._span()
        parameter = self.canvas.parameter
        self.name.setText(parameter.label.replace("_", " ").capitalize())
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
        kind = next(x for x in self.canvas.space.kinds if x.name == self.kind.currentData())
        self.canvas.select(self.canvas.dac_of(kind, self.canvas.compartment))

    def _next_kind(self) -> None:
        self.kind.setCurrentIndex((self.kind.currentIndex() + 1) % self.kind.count())
        self._choose_kind()

    def _show_value(self) -> None:
        if self.canvas.selected < len(self._drawn.settings):
            self.value.show_value(int(self._drawn.settings[self.canvas.selected]))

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
        at = self.canvas.compartment
        if self._change(partial(reshape.with_branch, compartment=at), "Branch"):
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
        neuron = self._document.experiment.neuron
        name, kind = self.canvas.parameter.name, self.canvas.parameter.kind
        kept = neuron.ranges | {name: span}
        if span == (kind.lowest, kind.highest) and (kind.part or kind.name in neuron.tune):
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
            settings = self._drawn.settings.copy()
            settings[self.canvas.selected] = min(max(value, lower), upper)
            self._drawn.set_settings(settings)
            self._show_value()

    def _start_typing(self, digit: str) -> None:
        self.fold.setChecked(True)
        self.value.setFocus()
        self.value.selectAll()
        if digit:
            self.value.lineEdit().insert(digit)
