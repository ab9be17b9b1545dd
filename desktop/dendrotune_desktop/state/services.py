"""What every widget shares: the theme and units, messages to the user, and background tasks."""

import logging
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, QSettings, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication

from dendrotune.errors import DendrotuneError, InputError
from dendrotune.units import System
from dendrotune_desktop.state.worker import Tasks
from dendrotune_desktop.theme import theme_named


class Appearance(QObject):
    """Owns the theme and the system of units, and remembers the user's choice of each."""

    changed = Signal()

    def __init__(self, parent: QObject, preferences: QSettings) -> None:
        super().__init__(parent)
        self._preferences = preferences
        self.choice = str(preferences.value("theme", "System"))
        self.units: System = "cell" if preferences.value("units") == "cell" else "chip"
        self._apply()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply)

    def choose(self, choice: str) -> None:
        self.choice = choice
        self._preferences.setValue("theme", choice)
        self._apply()

    def choose_units(self, units: System) -> None:
        self.units = units
        self._preferences.setValue("units", units)
        self.changed.emit()

    def suggest_units(self, units: System) -> None:
        """Changes the units, unless the user has chosen them."""
        if units != self.units and not self._preferences.contains("units"):
            self.units = units
            self.changed.emit()

    def _apply(self) -> None:
        self.theme = theme_named(self.choice)
        QApplication.setPalette(self.theme.palette())
        for name, palette in self.theme.control_palettes().items():
            QApplication.setPalette(palette, name)  # type: ignore[arg-type]
        self.changed.emit()


log = logging.getLogger("dendrotune")


@dataclass(frozen=True)
class Notice:
    """A text for the banner, with its buttons and the details that can be copied."""

    text: str
    buttons: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    details: str = ""
    dismissed: Callable[[], object] | None = None


def failure(
    error: BaseException, kept: str = "", buttons: Mapping[str, Callable[[], object]] | None = None
) -> Notice:
    """Logs an error, and makes the notice that tells the user of it."""
    known = isinstance(error, DendrotuneError)
    text = str(error) if known else f"Unexpected {type(error).__name__}: {error}"
    log.error("%s", text, exc_info=None if known else error)
    details = "".join(traceback.format_exception(error))
    return Notice(f"{text.rstrip('.')}. {kept}".strip(), buttons or {}, details)


class Messages(QObject):
    """Sends notices to the banner, and brief messages to the status bar."""

    noticed = Signal(object)
    """A Notice for the banner, or None to clear it."""
    said = Signal(str)

    def show(self, notice: Notice | None) -> None:
        self.noticed.emit(notice)

    def say(self, text: str) -> None:
        log.info("%s", text)
        self.said.emit(text)

    def report(self, error: BaseException) -> None:
        self.show(failure(error))

    def attempt(self, action: Callable[[], object]) -> bool:
        """Runs an action, shows any InputError in the banner, and returns whether it succeeded."""
        try:
            action()
        except InputError as error:
            self.report(error)
            return False
        return True


class Services(NamedTuple):
    """The preferences, the appearance, the messages and the background tasks of a window."""

    preferences: QSettings
    appearance: Appearance
    messages: Messages
    tasks: Tasks

    def save(self, write: Callable[[], object], path: Path) -> None:
        """Writes a file in the background, and then says so."""
        self.tasks.run(write, lambda _: self.messages.say(f"Saved {path}"))
