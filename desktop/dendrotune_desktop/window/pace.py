"""The choice of how fast a search may go."""

from PySide6.QtCore import QSettings

from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.widgets.controls import ComboBox

_SECONDS = {"Full speed": 0, "1 s a run": 1, "5 s a run": 5, "30 s a run": 30}


class PaceBox(ComboBox):
    """Sets the least time that a search takes, and remembers it."""

    def __init__(self, runner: Runner, preferences: QSettings) -> None:
        super().__init__("Pace", _SECONDS)
        self._runner, self._preferences = runner, preferences
        self.setToolTip("Slows a search that would be over sooner. The result is the same.")
        self.setFrame(False)
        self.setFixedHeight(self.fontMetrics().height() + 4)
        self.currentIndexChanged.connect(self._apply)
        self.setCurrentText(str(preferences.value("pace", "1 s a run")))

    def _apply(self) -> None:
        self._runner.pace_seconds = self.currentData()
        self._preferences.setValue("pace", self.currentText())
