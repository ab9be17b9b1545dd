"""Standard controls, with this program's habits: plain text, and no stray wheel."""

import html
from collections.abc import Callable

from PySide6.QtCore import QEvent, QLocale, QSignalBlocker, Qt
from PySide6.QtGui import (
    QIcon,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPalette,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QApplication,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDialogButtonBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QSpinBox,
    QStyle,
    QStyleOptionButton,
    QVBoxLayout,
    QWidget,
)

from dendrotune.observe.verdict import Validation
from dendrotune_desktop.theme import BLUE

PLAIN = QPalette.ColorRole.WindowText
MUTED = QPalette.ColorRole.PlaceholderText
BAD = QPalette.ColorRole.BrightText
GOOD = QPalette.ColorRole.LinkVisited


class Label(QLabel):
    """Never reads its text as HTML, since much of it comes from users and their files."""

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
        """Takes no room while it has nothing to say."""
        self.setText(text)
        self.setHidden(not text)
        if tone is not None:
            self.setForegroundRole(tone)

    def bold(self) -> "Label":
        font = self.font()
        font.setBold(True)
        self.setFont(font)
        return self


class ComboBox(QComboBox):
    def __init__(self, name: str, items: dict[str, object] | None = None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        for text, value in (items or {}).items():
            self.addItem(text, value)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()

    def select(self, value: object) -> None:
        self.setCurrentIndex(self.findData(value))

    def wheelEvent(self, event: QWheelEvent) -> None:
        super().wheelEvent(event) if self.hasFocus() else event.ignore()


class CheckBox(QCheckBox):
    """Fusion's own outline all but vanishes on a dark window."""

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
    def __init__(self, name: str, maximum: int = 0) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMaximum(maximum)

    def wheelEvent(self, event: QWheelEvent) -> None:
        super().wheelEvent(event) if self.hasFocus() else event.ignore()


def _is_the_windows_key(event: QEvent, typing: bool) -> bool:
    """A text field would take Ctrl+E for itself, and Undo although it has nothing to undo."""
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
    """Commits on Enter or on leaving."""

    def __init__(self, name: str, minimum: int, maximum: int, value: int = 0) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setKeyboardTracking(False)
        # Without group separators, no locale can read 1.07 as 107.
        self.setLocale(QLocale.c())
        self.setRange(minimum, maximum)
        self.setValue(value)
        self.setToolTip(f"{name}: {minimum} to {maximum}")

    def show_value(self, value: int) -> None:
        if value != self.value():
            with QSignalBlocker(self):
                self.setValue(value)

    def event(self, event: QEvent) -> bool:
        return False if _is_the_windows_key(event, typing=False) else super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        super().wheelEvent(event) if self.hasFocus() else event.ignore()


class LineEdit(QLineEdit):
    def event(self, event: QEvent) -> bool:
        return False if _is_the_windows_key(event, self.isModified()) else super().event(event)


def plain_tip(text: str) -> str:
    """Qt reads a tooltip as HTML if it looks so."""
    return f"<p style='white-space: pre'>{html.escape(text)}</p>"


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setAutoDefault(False)
    made.clicked.connect(lambda: action())
    return made


def dialog_buttons(which: QDialogButtonBox.StandardButton) -> QDialogButtonBox:
    """Without Fusion's own icons, which are of another set than ours."""
    box = QDialogButtonBox(which)
    for each in box.buttons():
        each.setIcon(QIcon())
    return box


def main_action_style(selector: str) -> str:
    """For the one button of a window that most users want next."""
    return f"""
        {selector} {{
            background: {BLUE}; color: white; font-weight: bold;
            border: 1px solid {BLUE}; border-radius: 4px; padding: 2px 12px;
        }}
        {selector}:hover, {selector}:focus {{ border-color: #56B4E9; }}
        {selector}:pressed {{ border-width: 2px; padding: 1px 11px; }}
        {selector}:disabled {{ background: transparent; color: gray; border-color: gray; }}
    """


Part = QWidget | QLayout | str | None


def row(*parts: Part) -> QHBoxLayout:
    """Text becomes a label, and None a stretch."""
    layout = QHBoxLayout()
    _fill(layout, parts)
    return layout


def column(*parts: Part, parent: QWidget | None = None, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout(parent) if parent else QVBoxLayout()
    layout.setContentsMargins(margin, margin, margin, margin)
    _fill(layout, parts)
    return layout


def _fill(layout: QBoxLayout, parts: tuple[Part, ...]) -> None:
    layout.setSpacing(5)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(Label(part) if isinstance(part, str) else part)


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
    return area


def commit_typing() -> None:
    """A shortcut acts on what the user sees, which may not have been entered yet."""
    focused = QApplication.focusWidget()
    if isinstance(focused, QSpinBox):
        focused.interpretText()
    elif isinstance(focused, LineEdit):
        focused.editingFinished.emit()


def verdict_tone(validation: Validation | None) -> QPalette.ColorRole:
    if validation and validation.is_proven_match:
        return GOOD
    return BAD if validation and validation.verdict == "miss" else PLAIN
