"""A text field for one field of a validated section, and what that field says of itself."""

from collections.abc import Callable
from typing import Any, get_args

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent

from dendrotune.errors import InputError
from dendrotune.targets.tables import parse_number
from dendrotune_desktop.choices import choice_name
from dendrotune_desktop.widgets.controls import LineEdit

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


class ValueEdit(LineEdit):
    """A field that accepts any text, so that a wrong entry gets a reason and is not swallowed."""

    def __init__(
        self, field: FieldInfo, enter: Callable[[Any], None], refuse: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._kinds = get_args(field.annotation) or (field.annotation,)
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
