"""Forms built from the experiment's own fields, with each problem shown under its field."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import Section
from dendrotune.text import capitalised
from dendrotune_desktop.choices import choice_name, field_title
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.widgets.controls import BAD, MUTED, CheckBox, ComboBox, Label
from dendrotune_desktop.widgets.layout import row
from dendrotune_desktop.widgets.section import Fold
from dendrotune_desktop.widgets.value_edit import ValueEdit, tooltip, unit_of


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
