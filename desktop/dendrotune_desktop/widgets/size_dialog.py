"""Asks at which size a figure is exported, and remembers the answer for that figure."""

from contextlib import suppress
from functools import partial
from typing import Any

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QWidget

from dendrotune_desktop.plots.figure import Figure
from dendrotune_desktop.plots.print_size import PrintSize
from dendrotune_desktop.widgets.controls import BAD, MUTED, Label, SpinBox, button, dialog_buttons
from dendrotune_desktop.widgets.layout import column, row

_MILLIMETRES, _DPI = (40, 600), (72, 1200)
_MOST_PIXELS = 40_000_000
_COLUMNS_MM = {"One Column": 85, "Two Columns": 180}


class SizeDialog(QDialog):
    """Asks for a figure's width, height and resolution."""

    def __init__(
        self, parent: QWidget, preferences: QSettings, kind: type[Figure[Any]], has_pixels: bool
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Export {kind.name}")
        self._preferences = preferences
        self._key = f"sizes/{kind.name}"
        self._has_pixels = has_pixels
        size = PrintSize.of(kind.print_size)
        with suppress(TypeError, ValueError):
            width, height, dpi = map(int, str(preferences.value(self._key)).split())
            size = PrintSize(width, height, dpi)
        self.width_mm = _box("Width", " mm", _MILLIMETRES, size.width_mm)
        self.height_mm = _box("Height", " mm", _MILLIMETRES, size.height_mm)
        self.dpi = _box("Resolution", " dpi", _DPI, size.dpi)
        self.dpi.setEnabled(has_pixels)
        self.outcome = Label(wrap=True)
        self.columns = [
            button(name, partial(self.width_mm.setValue, mm), f"{mm} mm, as in most journals")
            for name, mm in _COLUMNS_MM.items()
        ]
        buttons = dialog_buttons(QDialogButtonBox.StandardButton.Cancel)
        self.export = buttons.addButton("Export", QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout()
        form.addRow("Width", row(self.width_mm, *self.columns))
        form.addRow("Height", row(self.height_mm, None))
        form.addRow("Resolution", row(self.dpi, None))
        column(form, self.outcome, buttons, parent=self, margin=12).setSpacing(10)
        for box in (self.width_mm, self.height_mm, self.dpi):
            box.setFixedWidth(self.dpi.sizeHint().width())
            box.valueChanged.connect(self._describe)
        self.export.setDefault(True)
        self.width_mm.setFocus()
        self._describe()

    @property
    def chosen(self) -> PrintSize:
        return PrintSize(self.width_mm.value(), self.height_mm.value(), self.dpi.value())

    def accept(self) -> None:
        if self.export.isEnabled():
            self._preferences.setValue(self._key, " ".join(map(str, self.chosen)))
            super().accept()

    def _describe(self) -> None:
        width, height = self.chosen.pixels.width(), self.chosen.pixels.height()
        is_too_large = self._has_pixels and width * height > _MOST_PIXELS
        text = (
            f"{width} × {height} pixels." if self._has_pixels else "A drawing needs no resolution."
        )
        advice = (
            "That is too many: lower the resolution." if is_too_large else "Text stays at 8 pt."
        )
        self.outcome.tell(f"{text} {advice}", BAD if is_too_large else MUTED)
        self.export.setEnabled(not is_too_large)


def _box(name: str, unit: str, limits: tuple[int, int], value: float) -> SpinBox:
    box = SpinBox(name, *limits, round(min(max(value, limits[0]), limits[1])))
    box.setSuffix(unit)
    return box
