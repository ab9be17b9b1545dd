"""The list that the Runs and Queue docks have in common."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QLocale, Qt
from PySide6.QtGui import QAction, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QToolButton, QTreeWidget

from dendrotune.registry import STRATEGIES
from dendrotune_desktop.state.services import Appearance
from dendrotune_desktop.widgets.controls import add_command, paint_placeholder
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.turns import NextTurn

RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
KEY = Qt.ItemDataRole.UserRole

LOOK_MS = 2000
"""How often a list reads its files again. That works on network disks, which tell of no change."""


class Listing(QTreeWidget):
    """Rows under headings, with commands that each have a button and a context menu entry.

    Its items hold their values, so that Qt sorts and paints without calling Python.
    """

    def __init__(self, name: str, widths: Mapping[str, int], appearance: Appearance) -> None:
        """`widths` are in digits, by heading."""
        super().__init__()
        self.hint = ""
        """Shown in the place of rows."""
        self.buttons: dict[QAction, QToolButton] = {}
        self._appearance = appearance
        self._icons: dict[QAction, str] = {}
        # Loading the icons' font is slow, so the window shows first.
        self._icons_turn = NextTurn(self, self._draw_icons)
        appearance.changed.connect(self._draw_icons)
        self.setAccessibleName(name)
        self.setLocale(QLocale.c())
        self.setHeaderLabels(list(widths))
        measure = self.fontMetrics().horizontalAdvance
        for place, (heading, digits) in enumerate(widths.items()):
            self.setColumnWidth(place, max(measure("0" * digits) + 8, measure(heading) + 22))
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        self.setMinimumHeight(3 * self.fontMetrics().height() + 12)
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    def command(
        self, text: str, icon_name: str, slot: Callable[[], object], key: str = ""
    ) -> QAction:
        action = add_command(self, text, slot, key)
        self.buttons[action] = _tool_button(action)
        self._icons[action] = icon_name
        return action

    def change_icon(self, action: QAction, icon_name: str) -> None:
        if icon_name != self._icons[action]:
            self._icons[action] = icon_name
            self._draw_icons()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._icons_turn.start()

    def show_hint(self, hint: str) -> None:
        if hint != self.hint:
            self.hint = hint
            self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.hint:
            paint_placeholder(self, self.hint)

    def _draw_icons(self) -> None:
        if self.isVisible():
            for action, name in self._icons.items():
                action.setIcon(icon(name, self._appearance.theme))


def _tool_button(action: QAction) -> QToolButton:
    made = QToolButton(autoRaise=True)
    made.setDefaultAction(action)
    made.setText(action.text())
    made.setAccessibleName(action.text())
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return made


def strategy_label(name: str) -> str:
    return STRATEGIES[name].label if name in STRATEGIES else name.capitalize()
