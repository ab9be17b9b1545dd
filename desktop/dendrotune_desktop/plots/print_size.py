"""The size of a figure on paper."""

from typing import NamedTuple, Self

from PySide6.QtCore import QSize, QSizeF

SCREEN_DPI = 96
_MM_PER_INCH = 25.4


class PrintSize(NamedTuple):
    width_mm: float
    height_mm: float
    dpi: int = 300
    """Of an image. A drawing has none."""

    @classmethod
    def of(cls, layout: tuple[int, int]) -> Self:
        width, height = (each * _MM_PER_INCH / SCREEN_DPI for each in layout)
        return cls(width, height)

    @property
    def millimetres(self) -> QSizeF:
        return QSizeF(self.width_mm, self.height_mm)

    @property
    def layout(self) -> QSize:
        """The size in a screen's pixels, so that text has the same size on any paper."""
        return (self.millimetres * (SCREEN_DPI / _MM_PER_INCH)).toSize()

    @property
    def pixels(self) -> QSize:
        return (self.millimetres * (self.dpi / _MM_PER_INCH)).toSize()
