"""The colours of widgets and plots, from one set of tokens. Series colours are Okabe and Ito's."""

import math
from dataclasses import dataclass
from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QGuiApplication, QPalette

BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
CHOICES = ("System", "Light", "Dark")
_NEXT_ON_LIGHT = ("#B07C00", "#7446C8", "#1B9BB5", "#B01840", "#6B8A00")
_NEXT_ON_DARK = ("#E6B422", "#9B7BF0", "#5FE0D2", "#FF7C85", "#A5CE3A")
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Theme:
    """The colours of one look, by what they are used for."""

    window: str
    base: str
    button: str
    text: str
    muted: str
    disabled: str
    faint: str
    blue: str
    good: str
    bad: str
    notice: str

    @property
    def is_dark(self) -> bool:
        return QColor(self.base).lightness() < 128

    def series(self, index: int) -> str:
        """A colour of its own for any index, with the same hue in both themes."""
        following = _NEXT_ON_DARK if self.is_dark else _NEXT_ON_LIGHT
        chosen = (self.blue, VERMILION, GREEN, PURPLE, self.text, *following)
        return chosen[index] if index < len(chosen) else _spread_colour(index, self.is_dark)

    def pale(self, index: int) -> QColor:
        """A series' colour, faded into the background. Opaque, so that no joints show in a line."""
        ink, base = QColor(self.series(index)), QColor(self.base)
        parts = ((ink.red(), base.red()), (ink.green(), base.green()), (ink.blue(), base.blue()))
        share = 0.35 if base.lightness() > 127 else 0.48
        red, green, blue = (round(share * ours + (1 - share) * theirs) for ours, theirs in parts)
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
            palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(self.disabled))
        return palette

    def control_palettes(self) -> dict[str, QPalette]:
        """Palettes by widget class, which give controls visible outlines in a dark theme.

        Fusion draws an outline in a darker shade of the window's colour.
        """
        if not self.is_dark:
            return {}
        role, found = QPalette.ColorRole, dict[str, QPalette]()
        for classes, outline, button in (
            (("QLineEdit", "QAbstractSpinBox", "QComboBox", "QPushButton"), "#A0A6AE", self.button),
            (("QCheckBox", "QRadioButton"), "#E0E4EA", self.button),
            (("QSlider",), "#A0A6AE", "#8A9098"),
            (("QTabBar",), "#4E5258", self.button),
        ):
            palette = self.palette()
            palette.setColor(role.Window, QColor(outline))
            palette.setColor(role.Button, QColor(button))
            palette.setColor(QPalette.ColorGroup.Disabled, role.Window, QColor("#62666D"))
            palette.setColor(QPalette.ColorGroup.Disabled, role.Button, QColor(self.window))
            found |= dict.fromkeys(classes, palette)
        return found


LIGHT = Theme(
    window="#F1F2F4",
    base="#FFFFFF",
    button="#F6F7F8",
    text="#1B1D20",
    muted="#5F646B",
    disabled="#80848A",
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
    disabled="#94989E",
    faint="#50545A",
    blue="#56B4E9",
    good="#3CCB9F",
    bad="#FF9459",
    notice="#4A3E1A",
)


@cache
def _spread_colour(index: int, on_dark: bool) -> str:
    """A further series colour. Neighbours differ in hue and lightness, in Ottosson's Oklab."""
    lightness = ((0.64, 0.73, 0.82) if on_dark else (0.45, 0.53, 0.61))[index % 3]
    a, b = 0.14 * math.cos(index * _GOLDEN_ANGLE), 0.14 * math.sin(index * _GOLDEN_ANGLE)
    long = (lightness + 0.3963 * a + 0.2158 * b) ** 3
    medium = (lightness - 0.1056 * a - 0.0639 * b) ** 3
    short = (lightness - 0.0895 * a - 1.2915 * b) ** 3
    linear = (
        4.0767 * long - 3.3077 * medium + 0.2310 * short,
        -1.2684 * long + 2.6098 * medium - 0.3413 * short,
        -0.0042 * long - 0.7034 * medium + 1.7076 * short,
    )
    return "#" + "".join(f"{round(255 * min(max(x, 0), 1) ** (1 / 2.2)):02X}" for x in linear)


def theme_named(choice: str) -> Theme:
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    return DARK if choice == "Dark" or (choice == "System" and system_is_dark) else LIGHT


def translucent(colour: str, opacity: float) -> QColor:
    result = QColor(colour)
    result.setAlphaF(opacity)
    return result


def plot_font(bold: bool = False, size: int = 0) -> QFont:
    """The font of plots and drawings. `size` is in pixels; a bold title's default is larger."""
    font = QFont()
    font.setPixelSize(size or (12 if bold else 11))
    font.setBold(bold)
    return font
