"""The theme and the units that the user has chosen, and the colours that the theme gives now."""

from PySide6.QtCore import QObject, QSettings, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication

from dendrotune.units import System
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
        """Changes the units, unless the user has ever chosen some."""
        if units != self.units and not self._preferences.contains("units"):
            self.units = units
            self.changed.emit()

    def _apply(self) -> None:
        self.theme = theme_named(self.choice)
        QApplication.setPalette(self.theme.palette())
        for name, palette in self.theme.control_palettes().items():
            QApplication.setPalette(palette, name)  # type: ignore[arg-type]
        self.changed.emit()
