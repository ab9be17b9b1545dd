"""A non-modal message above the plots."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QPalette
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from dendrotune_desktop.state.services import Notice
from dendrotune_desktop.widgets.controls import Label, button


class Banner(QFrame):
    """Shows one notice at a time, with its buttons."""

    def __init__(self) -> None:
        super().__init__()
        self.setBackgroundRole(QPalette.ColorRole.ToolTipBase)
        self.setAutoFillBackground(True)
        self.setAccessibleName("Message")
        self.text = Label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons: dict[str, QPushButton] = {}
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(10, 5, 6, 5)
        self._row.addWidget(self.text, 1)
        self.hide()

    def show_notice(self, notice: Notice | None) -> None:
        for old in self.buttons.values():
            old.hide()
            old.deleteLater()
        self.buttons = {}
        if notice:
            self.text.setText(notice.text)
            for text, action in notice.buttons.items():
                self.buttons[text] = button(text, partial(self._close_and, action))
            if notice.details:
                copy = partial(QGuiApplication.clipboard().setText, notice.details)
                self.buttons["Copy Details"] = button("Copy Details", copy)
            self.buttons["Dismiss"] = button("Dismiss", partial(self._close_and, notice.dismissed))
            for new in self.buttons.values():
                self._row.addWidget(new)
        self.setVisible(notice is not None)

    def _close_and(self, action: Callable[[], object] | None) -> None:
        self.show_notice(None)
        if action:
            action()
