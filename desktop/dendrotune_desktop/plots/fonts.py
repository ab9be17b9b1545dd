"""The font of everything that is drawn."""

from PySide6.QtGui import QFont


def plot_font(bold: bool = False, size: int = 0) -> QFont:
    """`size` is in pixels. Without one, it is that of a label, or if bold of a title."""
    font = QFont()
    font.setPixelSize(size or (12 if bold else 11))
    font.setBold(bold)
    return font
