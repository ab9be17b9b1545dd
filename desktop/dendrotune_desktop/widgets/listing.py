"""What the tables of the runs and of the queue have in common."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QLocale, Qt
from PySide6.QtGui import QAction, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolButton, QTreeWidget, QWidget

from dendrotune.registry import STRATEGIES

RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
KEY = Qt.ItemDataRole.UserRole


class Listing(QTreeWidget):
    """Its items hold their values, so that Qt sorts and paints without calling Python."""

    def __init__(self, name: str, widths: Mapping[str, int]) -> None:
        """`widths` are in digits, by heading."""
        super().__init__()
        self.hint = ""
        """Shown in the place of rows."""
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

    def command(self, text: str, slot: Callable[[], object], key: str = "") -> QAction:
        action = QAction(text, self)
        action.setShortcut(QKeySequence(key))
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        action.triggered.connect(lambda: slot())
        self.addAction(action)
        return action

    def show_hint(self, hint: str) -> None:
        if hint != self.hint:
            self.hint = hint
            self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.hint:
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, self.hint)


def tool_button(action: QAction) -> QWidget:
    made = QToolButton(autoRaise=True)
    made.setDefaultAction(action)
    made.setText(action.text())
    made.setAccessibleName(action.text())
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return made


def offer(action: QAction, obstacle: str, purpose: str) -> None:
    """Its tooltip says what it does, or why it cannot."""
    action.setEnabled(not obstacle)
    action.setToolTip(obstacle or purpose)


def strategy_label(name: str) -> str:
    return STRATEGIES[name].label if name in STRATEGIES else name.capitalize()
