"""Standard controls, with this program's habits: plain text, and no stray wheel."""

import html
from collections.abc import Callable, Mapping

from PySide6.QtCore import QEvent, QLocale, QSignalBlocker, Qt
from PySide6.QtGui import (
    QAction,
    QIcon,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPalette,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QAbstractScrollArea,
    QAbstractSpinBox,
    QApplication,
    QCheckBox,
    QComboBox,
    QDialogButtonBox,
    QDoubleSpinBox,
    QLabel,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QSlider,
    QSpinBox,
    QStyle,
    QStyleOptionButton,
    QWidget,
)

from dendrotune.text import capitalised
from dendrotune_desktop.theme import BLUE

PLAIN = QPalette.ColorRole.WindowText
MUTED = QPalette.ColorRole.PlaceholderText
BAD = QPalette.ColorRole.BrightText
GOOD = QPalette.ColorRole.LinkVisited


class Label(QLabel):
    """A label that never reads its text as HTML, since much of it comes from users' files."""

    def __init__(
        self, text: str = "", tone: QPalette.ColorRole = PLAIN, wrap: bool = False
    ) -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setForegroundRole(tone)
        self.setWordWrap(wrap)
        if wrap:
            self.setMinimumWidth(40)

    def tell(self, text: str, tone: QPalette.ColorRole | None = None) -> None:
        """Shows the text, or hides the label if that is empty."""
        self.setText(text)
        self.setHidden(not text)
        if tone is not None:
            self.setForegroundRole(tone)

    def bold(self) -> "Label":
        font = self.font()
        font.setBold(True)
        self.setFont(font)
        return self

    def scaled(self, factor: float) -> "Label":
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * factor)
        self.setFont(font)
        return self

    def highlighted(self) -> "Label":
        """Gives the label the banner's background."""
        self.setBackgroundRole(QPalette.ColorRole.ToolTipBase)
        self.setAutoFillBackground(True)
        self.setMargin(5)
        return self


class ComboBox(QComboBox):
    """A list to choose from, whose items each stand for a value."""

    def __init__(self, name: str, items: Mapping[str, object] | None = None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.set_items(items or {})

    def set_items(self, items: Mapping[str, object]) -> None:
        self.clear()
        for text, value in items.items():
            self.addItem(text, value)

    def let_shrink(self, letters: int = 0) -> None:
        """Lets the box become narrower than its longest item, down to so many letters."""
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(letters)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()

    def select(self, value: object) -> None:
        self.setCurrentIndex(self.findData(value))

    def wheelEvent(self, event: QWheelEvent) -> None:
        _only_with_focus(self, super().wheelEvent, event)


class CheckBox(QCheckBox):
    """A check box with a clear outline, since Fusion's all but vanishes on a dark window."""

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        option = QStyleOptionButton()
        self.initStyleOption(option)
        box = self.style().subElementRect(QStyle.SubElement.SE_CheckBoxIndicator, option, self)
        with QPainter(self) as painter:
            painter.setPen(
                self.palette().color(QPalette.ColorRole.Link if self.hasFocus() else MUTED)
            )
            painter.drawRect(box.adjusted(0, 0, -1, -1))


class Slider(QSlider):
    """A horizontal slider from 0."""

    def __init__(self, name: str, maximum: int = 0) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMaximum(maximum)

    def wheelEvent(self, event: QWheelEvent) -> None:
        _only_with_focus(self, super().wheelEvent, event)


def _only_with_focus(
    widget: QWidget, turn: Callable[[QWheelEvent], None], event: QWheelEvent
) -> None:
    """Lets the wheel change a field only if it has the focus, and else scroll what holds it."""
    if widget.hasFocus():
        turn(event)
    else:
        event.ignore()


def _set_up_number_field(box: QAbstractSpinBox, name: str) -> None:
    box.setAccessibleName(name)
    box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    box.setKeyboardTracking(False)
    # Without group separators, no locale can read 1.07 as 107.
    box.setLocale(QLocale.c())


def _is_window_shortcut(event: QEvent, typing: bool) -> bool:
    """Whether a text field must leave this key to the window: Ctrl+E, or Undo unless typing."""
    if event.type() != QEvent.Type.ShortcutOverride or not isinstance(event, QKeyEvent):
        return False
    undoes = event.matches(QKeySequence.StandardKey.Undo) or event.matches(
        QKeySequence.StandardKey.Redo
    )
    exports = (
        event.key() == Qt.Key.Key_E and event.modifiers() & Qt.KeyboardModifier.ControlModifier
    )
    return bool(exports or (undoes and not typing))


class SpinBox(QSpinBox):
    """A field for a whole number, which commits on Enter or on leaving."""

    def __init__(self, name: str, minimum: int, maximum: int, value: int = 0) -> None:
        super().__init__()
        _set_up_number_field(self, name)
        self.setRange(minimum, maximum)
        self.setValue(value)
        self.setToolTip(f"{name}: {minimum} to {maximum}")

    def show_value(self, value: int) -> None:
        """Sets the value without a signal."""
        if value != self.value():
            with QSignalBlocker(self):
                self.setValue(value)

    def event(self, event: QEvent) -> bool:
        return False if _is_window_shortcut(event, typing=False) else super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        _only_with_focus(self, super().wheelEvent, event)


class DecimalBox(QDoubleSpinBox):
    """A field for a decimal number, which behaves as a SpinBox does."""

    def __init__(self, name: str) -> None:
        super().__init__()
        _set_up_number_field(self, name)

    def event(self, event: QEvent) -> bool:
        return False if _is_window_shortcut(event, typing=False) else super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        _only_with_focus(self, super().wheelEvent, event)


class LineEdit(QLineEdit):
    """A text field that leaves the window's shortcuts to the window."""

    def event(self, event: QEvent) -> bool:
        return False if _is_window_shortcut(event, self.isModified()) else super().event(event)


def plain_tip(text: str) -> str:
    """Makes a tooltip that shows the text as it is. Qt would read it as HTML if it looked so."""
    return f"<p style='white-space: pre'>{html.escape(text)}</p>"


def wrapped_tip(text: str) -> str:
    """Makes a tooltip that shows the text as it is, but broken into lines."""
    return f"<p>{html.escape(text)}</p>" if text else ""


def enable_unless(control: QWidget | QAction, obstacle: str, purpose: str = "") -> None:
    """Enables a control unless there is an obstacle. Its tooltip gives that or its purpose."""
    told = capitalised(obstacle) or purpose
    control.setEnabled(not obstacle)
    control.setToolTip(wrapped_tip(told))
    if isinstance(control, QWidget):
        control.setAccessibleDescription(told)


def add_command(widget: QWidget, text: str, slot: Callable[[], object], key: str = "") -> QAction:
    """Adds an action to a widget. Its key works only while the widget has the focus."""
    action = QAction(text, widget)
    action.setShortcut(QKeySequence(key))
    action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
    action.triggered.connect(lambda: slot())
    widget.addAction(action)
    return action


def confirm(parent: QWidget, title: str, question: str) -> bool:
    """Asks a question to which Enter answers Cancel."""
    answers = QMessageBox.StandardButton
    choices = answers.Yes | answers.Cancel
    return QMessageBox.question(parent, title, question, choices, answers.Cancel) == answers.Yes


def paint_placeholder(view: QAbstractScrollArea, text: str) -> None:
    """Paints a hint in the middle of an empty list or table."""
    flags = int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap)
    with QPainter(view.viewport()) as painter:
        painter.setPen(view.palette().color(MUTED))
        painter.drawText(view.viewport().rect(), flags, text)


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setAutoDefault(False)
    made.clicked.connect(lambda: action())
    return made


def dialog_buttons(which: QDialogButtonBox.StandardButton) -> QDialogButtonBox:
    """Makes a dialog's standard buttons without Fusion's icons, which do not go with ours."""
    box = QDialogButtonBox(which)
    for each in box.buttons():
        each.setIcon(QIcon())
    return box


def main_action_style(selector: str) -> str:
    """The style sheet for the one button of a window that most users want next."""
    return f"""
        {selector} {{
            background: {BLUE}; color: white; font-weight: bold;
            border: 1px solid {BLUE}; border-radius: 4px; padding: 2px 12px;
        }}
        {selector}:hover, {selector}:focus {{ border-color: #56B4E9; }}
        {selector}:pressed {{ border-width: 2px; padding: 1px 11px; }}
        {selector}:disabled {{ background: transparent; color: gray; border-color: gray; }}
    """


def commit_typing() -> None:
    """Enters what is being typed, so that a shortcut acts on what the user sees."""
    focused = QApplication.focusWidget()
    if isinstance(focused, QAbstractSpinBox):
        focused.interpretText()
    elif isinstance(focused, LineEdit):
        focused.editingFinished.emit()
