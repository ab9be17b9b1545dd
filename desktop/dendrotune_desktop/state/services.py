"""What any widget may need, whatever it shows."""

from typing import NamedTuple

from PySide6.QtCore import QSettings

from dendrotune_desktop.state.appearance import Appearance
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.state.worker import Tasks


class Services(NamedTuple):
    preferences: QSettings
    appearance: Appearance
    messages: Messages
    tasks: Tasks
