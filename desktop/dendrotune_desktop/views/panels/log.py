"""The log dock."""

import logging

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from dendrotune_desktop.state.services import log


class _Forward(logging.Handler):
    def __init__(self, panel: "LogPanel") -> None:
        super().__init__()
        self._panel = panel
        self.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        self._panel.logged.emit(self.format(record))


class LogPanel(QPlainTextEdit):
    """Shows the records of Python's log, until it is detached."""

    logged = Signal(str)
    """Records come from any thread."""

    def __init__(self) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setAccessibleName("Log")
        self.setPlaceholderText("Verdicts, warnings and errors are noted here.")
        self.setMaximumBlockCount(2000)
        self.setMinimumHeight(40)
        self.logged.connect(self.appendPlainText)
        self._handler = _Forward(self)
        log.setLevel(logging.INFO)
        logging.getLogger().addHandler(self._handler)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.moveCursor(QTextCursor.MoveOperation.End)

    def detach(self) -> None:
        logging.getLogger().removeHandler(self._handler)
