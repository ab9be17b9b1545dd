"""Forms built from the experiment's fields, with each problem shown under its field."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import Section
from dendrotune.targets.tables import parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.widgets.controls import BAD, MUTED, CheckBox, ComboBox, Label, LineEdit
from dendrotune_desktop.widgets.layout import Fold, row
from dendrotune_desktop.wording import choice_name, field_title

_BOUNDS = {"ge": "from", "gt": "above", "le": "up to"}


def unit_of(field: FieldInfo) -> str:
    extra = field.json_schema_extra
    return str(extra.get("unit", "")) if isinstance(extra, dict) else ""


def tooltip(field: FieldInfo, key: str = "") -> str:
    """Describes a field with its range, its default and, if given, its key in files."""
    bounds = [
        f"{word} {getattr(limit, name):,}"
        for limit in field.metadata
        for name, word in _BOUNDS.items()
        if hasattr(limit, name)
    ]
    facts = [f"Range: {' '.join(bounds)}."] if bounds else []
    if field.default not in (None, "", ()):
        is_choice = key and isinstance(field.default, str)
        facts.append(f"Default: {choice_name(key, field.default) if is_choice else field.default}.")
    if key:
        facts.append(f"In files: {key}.")
    return f"<p>{field.description}</p><p>{' '.join(facts)}</p>"


def parse_numbers(text: str) -> tuple[float, ...]:
    """A comma before a space parts two numbers, and any other is a decimal one."""
    return tuple(parse_number(x.rstrip(",")) for x in text.replace(";", " ").split())


class ValueEdit(LineEdit):
    """A text field that accepts any text, so that an invalid entry can be explained."""

    def __init__(
        self, field: FieldInfo, enter: Callable[[Any], None], refuse: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._kinds = get_args(field.annotation) or (field.annotation,)
        self._holds_numbers = float in get_args(self._kinds[0])
        self._enter, self._refuse = enter, refuse
        self.editingFinished.connect(self._commit)

    def show_value(self, value: object) -> None:
        parts = value if isinstance(value, tuple) else (value,)
        text = " ".join(map(_as_text, parts))
        if text != self.text() and not self.isModified():
            self.setText(text)
            self.setCursorPosition(0)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Up: 1, Qt.Key.Key_Down: -1}.get(Qt.Key(event.key()))
        if step and int in self._kinds and self.text().isdecimal():
            self.setText(str(int(self.text()) + step))
            self.setModified(True)
            self._commit()
        else:
            super().keyPressEvent(event)

    def _commit(self) -> None:
        if not self.isModified():
            return
        self.setModified(False)
        try:
            value = self._parsed(self.text().strip())
        except InputError as error:
            self._refuse(error.reason)
        else:
            self._enter(value)

    def _parsed(self, text: str) -> Any:
        if str in self._kinds:
            return text
        if not text and type(None) in self._kinds:
            return None
        if float in self._kinds:
            return parse_number(text)
        if self._holds_numbers:
            return parse_numbers(text)
        parts = [text] if int in self._kinds else text.replace(",", " ").replace(";", " ").split()
        if not all(part.removeprefix("-").isdecimal() and len(part) < 20 for part in parts):
            raise InputError(
                "must be a whole number" if int in self._kinds else "must be DAC values"
            )
        return int(text) if int in self._kinds else tuple(map(int, parts))


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


class _Row(NamedTuple):
    widgets: list[QWidget]
    shown: Callable[[Experiment], bool]
    key: str
    heading: QWidget | None


class Form(QWidget):
    """Rows of editors under headings. A row or a heading that does not apply is hidden."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.editors: dict[str, QWidget] = {}
        self.problems: dict[str, Label] = {}
        self._document = document
        self._rows: list[_Row] = []
        self._headings: list[QWidget] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(10, 8, 10, 8)
        self._grid.setVerticalSpacing(5)
        self._grid.setColumnStretch(1, 1)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignTop)
        document.changed.connect(self.refresh)

    def add_heading(self, title: str, folded: bool = False) -> None:
        heading: QWidget
        if folded:
            heading = Fold(title)
            heading.toggled.connect(self.refresh)
        else:
            heading = Label(title).bold()
            heading.setContentsMargins(0, 8 if self._rows else 2, 0, 0)
        self._headings.append(heading)
        self._grid.addWidget(heading, self._grid.rowCount(), 0, 1, 2)

    def fold_over(self, widget: QWidget) -> Fold | None:
        """The fold that hides this widget while it is closed, if there is one."""
        for line in self._rows:
            holds = any(each is widget or each.isAncestorOf(widget) for each in line.widgets)
            if holds and isinstance(line.heading, Fold):
                return line.heading
        return None

    def add_field(
        self,
        key: str,
        shown: Callable[[Experiment], bool] = lambda _: True,
        choices: dict[str, object] | None = None,
        empty: str = "",
        wide: bool = False,
    ) -> None:
        """Adds the editor for a key of the experiment. A wide one has no label."""
        section_name, _, name = key.rpartition(".")
        experiment = self._document.experiment
        section: type[Section] = type(getattr(experiment, section_name, experiment))
        field = section.model_fields[name]
        title = field_title(key)

        def enter(value: Any) -> None:
            self._document.enter(key, value, title.lower())

        editor: QWidget
        if choices := choices or {choice_name(key, x): x for x in section.choices(name)}:
            editor = box = ComboBox(title, choices)
            box.activated.connect(lambda: enter(box.currentData()))
        elif field.annotation is bool:
            editor, wide = CheckBox(title), True
            editor.clicked.connect(enter)
        else:
            editor = ValueEdit(field, enter, lambda reason: self._document.refuse(key, reason))
            editor.setPlaceholderText(empty)
        editor.setToolTip(tooltip(field, key))
        editor.setAccessibleName(title)
        self.editors[key] = editor
        self.add_row("" if wide else title, editor, shown, unit_of(field), key)
        self.problems[key] = Label(tone=BAD, wrap=True)
        self._grid.addWidget(self.problems[key], self._grid.rowCount(), 0, 1, 2)

    def add_row(
        self,
        title: str,
        widget: QWidget,
        shown: Callable[[Experiment], bool] = lambda _: True,
        unit: str = "",
        key: str = "",
    ) -> None:
        """Adds a widget under the last heading. Without a title, it spans the form."""
        line = self._grid.rowCount()
        widgets = [widget]
        if isinstance(widget, ComboBox):
            widget.let_shrink()
        if not title:
            self._grid.addWidget(widget, line, 0, 1, 2)
        else:
            widget.setAccessibleName(title)
            label = Label(title)
            suffix = [Label(unit, MUTED)] if unit else []
            self._grid.addWidget(label, line, 0)
            self._grid.addLayout(row(widget, *suffix), line, 1)
            widgets += [label, *suffix]
        self._rows.append(_Row(widgets, shown, key, next(reversed(self._headings), None)))

    def refresh(self) -> None:
        self._show_rows_that_apply()
        self._show_values()

    def _show_rows_that_apply(self) -> None:
        document = self._document
        needed = set()
        for widgets, shown, key, heading in self._rows:
            is_refused = key in document.problems
            applies = is_refused or shown(document.experiment)
            if applies:
                needed.add(heading)
            is_folded = isinstance(heading, Fold) and not heading.isChecked()
            for widget in widgets:
                widget.setVisible(is_refused or (applies and not is_folded))
        for heading in self._headings:
            heading.setVisible(heading in needed)

    def _show_values(self) -> None:
        document = self._document
        for key, editor in self.editors.items():
            problem = document.problems.get(key, "")
            self.problems[key].tell(capitalised(problem))
            if isinstance(editor, ComboBox):
                editor.select(document.value(key))
            elif isinstance(editor, CheckBox):
                editor.setChecked(document.value(key))
            elif isinstance(editor, ValueEdit) and not problem:
                editor.show_value(document.value(key))
