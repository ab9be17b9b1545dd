"""What any widget may need, whatever it shows."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QSettings

from dendrotune_desktop.state.appearance import Appearance
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.state.worker import Tasks


class Services(NamedTuple):
    """The preferences, the appearance, the messages and the background tasks of a window."""

    preferences: QSettings
    appearance: Appearance
    messages: Messages
    tasks: Tasks

    def save(self, write: Callable[[], object], path: Path) -> None:
        """Writes a file in the background, and then says so."""
        self.tasks.run(write, lambda _: self.messages.say(f"Saved {path}"))
