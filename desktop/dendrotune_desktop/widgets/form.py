"""Forms built from the experiment's own fields, with each problem shown under its field."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QComboBox, QGridLayout, QWidget

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import Section
from dendrotune.files.tables import parse_number
from dendrotune.text import capitalised
from dendrotune_desktop.choices import choice_name, field_title
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.widgets.controls import BAD, MUTED, CheckBox, ComboBox, Label, LineEdit, row
from dendrotune_desktop.widgets.fold import Fold

_BOUNDS = {"ge": "from", "gt": "above", "le": "up to"}


def unit_of(field: FieldInfo) -> str:
    extra = field.json_schema_extra
    return str(extra.get("unit", "")) if isinstance(extra, dict) else ""


def tooltip(field: FieldInfo, key: str = "") -> str:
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


class ValueEdit(LineEdit):
    """Accepts any text, so that a wrong entry gets a reason instead of being swallowed."""

    def __init__(
        self, field: FieldInfo, enter: Callable[[Any], None], refuse: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._kinds = get_args(field.annotation) or (field.annotation,)
        self._enter, self._refuse = enter, refuse
        self.editingFinished.connect(self._commit)

    def show_value(self, value: object) -> None:
        parts = value if isinstance(value, tuple) else () if value is None else (value,)
        text = " ".join(f"{part:.6g}" if isinstance(part, float) else str(part) for part in parts)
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
        parts = [text] if int in self._kinds else text.replace(",", " ").replace(";", " ").split()
        if not all(part.removeprefix("-").isdecimal() and len(part) < 20 for part in parts):
            raise InputError(
                "must be a whole number" if int in self._kinds else "must be DAC values"
            )
        return int(text) if int in self._kinds else tuple(map(int, parts))


class _Row(NamedTuple):
    widgets: list[QWidget]
    shown: Callable[[Experiment], bool]
    key: str
    heading: QWidget | None


class Form(QWidget):
    """Rows stand under the heading that was added last. A heading without rows is hidden."""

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
        """A wide field has no label, since its heading says what it is."""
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
        """Without a title, the widget spans the form."""
        line, widgets = self._grid.rowCount(), [widget]
        if isinstance(widget, QComboBox):
            widget.setSizeAdjustPolicy(
                QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
        if not title:
            self._grid.addWidget(widget, line, 0, 1, 2)
        else:
            widget.setAccessibleName(title)
            widgets += [Label(title), *([Label(unit, MUTED)] if unit else [])]
            self._grid.addWidget(widgets[1], line, 0)
            self._grid.addLayout(row(widget, *widgets[2:]), line, 1)
        self._rows.append(_Row(widgets, shown, key, next(reversed(self._headings), None)))

    def refresh(self) -> None:
        document = self._document
        needed = set()
        for widgets, shown, key, heading in self._rows:
            is_refused = key in document.problems
            if applies := is_refused or shown(document.experiment):
                needed.add(heading)
            is_folded = isinstance(heading, Fold) and not heading.isChecked()
            for widget in widgets:
                widget.setVisible(is_refused or (applies and not is_folded))
        for heading in self._headings:
            heading.setVisible(heading in needed)
        for key, editor in self.editors.items():
            problem = document.problems.get(key, "")
            self.problems[key].tell(capitalised(problem))
            if isinstance(editor, ComboBox):
                editor.select(document.value(key))
            elif isinstance(editor, CheckBox):
                editor.setChecked(document.value(key))
            elif isinstance(editor, ValueEdit) and not problem:
                editor.show_value(document.value(key))
