"""The colours of widgets and plots, from one set of tokens. Series colours are Okabe and Ito's."""

from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QPalette

BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
CHOICES = ("System", "Light", "Dark")


@dataclass(frozen=True)
class Theme:
    window: str
    base: str
    button: str
    text: str
    muted: str
    faint: str
    blue: str
    good: str
    bad: str
    notice: str

    def series(self, index: int) -> str:
        return (self.blue, VERMILION, GREEN, PURPLE, self.text)[index % 5]

    def pale(self, index: int) -> QColor:
        """A series' colour, faded into the background. Opaque, so that no joints show in a line."""
        ink, base = QColor(self.series(index)), QColor(self.base)
        parts = ((ink.red(), base.red()), (ink.green(), base.green()), (ink.blue(), base.blue()))
        red, green, blue = (round(0.35 * ours + 0.65 * theirs) for ours, theirs in parts)
        return QColor(red, green, blue)

    def palette(self) -> QPalette:
        palette, role = QPalette(QColor(self.button), QColor(self.window)), QPalette.ColorRole
        texts = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText)
        for roles, colour in (
            (texts, self.text),
            ((role.Base, role.ToolTipBase), self.base),
            ((role.AlternateBase,), self.window),
            ((role.PlaceholderText,), self.muted),
            ((role.Highlight, role.Accent), BLUE),
            ((role.HighlightedText,), "#FFFFFF"),
            ((role.Link,), self.blue),
            ((role.Mid,), self.faint),
            # Roles that Fusion leaves unused carry our own tones to labels.
            ((role.BrightText,), self.bad),
            ((role.LinkVisited,), self.good),
            ((role.ToolTipBase,), self.notice),
        ):
            for each in roles:
                palette.setColor(each, QColor(colour))
        for each in texts:
            palette.setColor(QPalette.ColorGroup.Disabled, each, QColor("#8A8D91"))
        return palette


LIGHT = Theme(
    window="#F1F2F4",
    base="#FFFFFF",
    button="#F6F7F8",
    text="#1B1D20",
    muted="#5F646B",
    faint="#C4C8CE",
    blue=BLUE,
    good="#00704F",
    bad="#B53A00",
    notice="#FFF2CF",
)
DARK = Theme(
    window="#2A2C2F",
    base="#1E1E1E",
    button="#383B3F",
    text="#ECEDEE",
    muted="#A6ABB2",
    faint="#50545A",
    blue="#56B4E9",
    good="#3CCB9F",
    bad="#FF9459",
    notice="#4A3E1A",
)


def theme_named(choice: str) -> Theme:
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    return DARK if choice == "Dark" or (choice == "System" and system_is_dark) else LIGHT


def translucent(colour: str, opacity: float) -> QColor:
    result = QColor(colour)
    result.setAlphaF(opacity)
    return result
