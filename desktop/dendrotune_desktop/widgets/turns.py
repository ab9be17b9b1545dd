"""Spreads work over several turns of the event loop, so that input gets through in between."""

from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from dendrotune.errors import DendrotuneError
from dendrotune_desktop.plots.export import Write
from dendrotune_desktop.state.services import Services

PAUSE_MS = 3
"""Long enough for the event loop to handle input and to paint."""


class NextTurn(QTimer):
    """Calls a function in a later turn. However often it is started before that, it calls once."""

    def __init__(self, parent: QObject, call: Callable[[], object], delay_ms: int = 1) -> None:
        super().__init__(parent, singleShot=True, interval=delay_ms)
        self.timeout.connect(call)


def write_in_turns(
    owner: QObject, services: Services, stages: Generator[Write | None, None, None], path: Path
) -> None:
    """Gives each stage of an export a turn, and writes the file in the background."""
    try:
        write = next(stages)
    except DendrotuneError as error:
        services.messages.report(error)
        return
    if write:
        stages.close()
        services.save(write, path)
    else:
        QTimer.singleShot(PAUSE_MS, owner, partial(write_in_turns, owner, services, stages, path))
