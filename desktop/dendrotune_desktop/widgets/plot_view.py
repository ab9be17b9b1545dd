"""A figure in the window, with its export dialog. It is built and drawn only once it is visible."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic

from PySide6.QtCore import QSettings, Qt, Signal
from PySide6.QtGui import QGuiApplication, QPalette, QShowEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QSizePolicy, QWidget

from dendrotune.errors import InputError
from dendrotune_desktop.plots.export import NARROW_MM, PrintSize, export_steps
from dendrotune_desktop.plots.figure import D, Figure
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import (
    BAD,
    MUTED,
    Label,
    SpinBox,
    add_command,
    button,
    dialog_buttons,
)
from dendrotune_desktop.widgets.file_dialogs import ask_to_save
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.text_table import spreadsheet_text
from dendrotune_desktop.widgets.turns import PAUSE_MS, NextTurn, write_in_turns

_MILLIMETRES, _DPI = (40, 600), (72, 1200)
_MOST_PIXELS = 40_000_000
_COLUMNS_MM = {"One Column": 85, "Two Columns": 180}
_KINDS = {"PNG image": ".png", "SVG drawing": ".svg", "PDF": ".pdf", "Its data as CSV": ".csv"}


class SizeDialog(QDialog):
    """Asks for a figure's width, height and resolution."""

    def __init__(
        self, parent: QWidget, preferences: QSettings, figure: Figure[Any], has_pixels: bool
    ) -> None:
        super().__init__(parent)
        self._figure, kind = figure, type(figure)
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
            button(name, partial(self._take_width, mm), f"{mm} mm, as in most journals")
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

    def _take_width(self, mm: int) -> None:
        stacked = 25 + 40 * len(self._figure.panels)
        usual = round(PrintSize.of(self._figure.print_size).height_mm)
        self.width_mm.setValue(mm)
        self.height_mm.setValue(stacked if mm < NARROW_MM else usual)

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


class PlotView(QWidget, Generic[D]):
    """Holds one figure and its data, with the commands to export, copy and fit it."""

    built = Signal()
    _rested_at: ClassVar[float] = 0.0
    """When the next view may take its turn, so that input gets through between any two."""

    def __init__(self, services: Services, kind: type[Figure[D]], caption: bool = True) -> None:
        super().__init__()
        self.kind = kind
        self.figure: Figure[D] | None = None
        self.data: D | None = None
        self._services, self._caption = services, caption
        self._stale = True
        self._discarded: Figure[D] | None = None
        self._layout = column(parent=self)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setMinimumSize(180, 110)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setAutoFillBackground(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        add_command(self, "Export Plot…", self.export)
        add_command(self, "Copy Data", self.copy)
        add_command(self, "Fit", self.fit)
        # Building and drawing get a turn of the event loop each, so that no turn is long.
        self._next_turn = NextTurn(self, self._take_turn)
        self._services.appearance.changed.connect(self._discard)

    def show_data(self, data: D | None) -> None:
        self.data, self._stale = data, True
        if self.figure:
            self._catch_up()

    def show_in_turn(self, data: D | None) -> None:
        """Draws it in a turn of its own, so that several plots do not make one long frame."""
        self.data, self._stale = data, True
        self._next_turn.start()

    def showEvent(self, event: QShowEvent) -> None:
        self._next_turn.start()

    def fit(self) -> None:
        if self.figure:
            self.figure.fit()

    def copy(self) -> None:
        if self.figure:
            rows = self.figure.rows()
            self._services.tasks.run(lambda: spreadsheet_text(rows), self._to_clipboard)

    def export(self) -> None:
        name, preferences = self.kind.name.lower().replace(" ", "-"), self._services.preferences
        if self.data is None or self.figure is None:
            self._services.messages.report(
                InputError("This plot is empty, so there is nothing to export")
            )
        elif path := ask_to_save(self, preferences, f"Export {self.kind.name}", name, _KINDS):
            self._export_at_chosen_size(path)

    def _export_at_chosen_size(self, path: Path) -> None:
        if (suffix := path.suffix.lower()) == ".csv":
            self.export_to(path)
            return
        assert self.figure is not None
        dialog = SizeDialog(self, self._services.preferences, self.figure, suffix == ".png")
        if dialog.exec():
            self.export_to(path, dialog.chosen)
        dialog.deleteLater()

    def export_to(self, path: Path, size: PrintSize | None = None) -> None:
        steps = export_steps(self.kind, self.data, [path], self._services.appearance.units, size)
        write_in_turns(self, self._services, steps, path)

    def _to_clipboard(self, text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        self._services.messages.say(f"Copied the data of {self.kind.name}")

    def _take_turn(self) -> None:
        if time.monotonic() < PlotView._rested_at:
            self._next_turn.start()
            return
        if self._discarded:
            self._discarded.widget.deleteLater()
            self._discarded = None
            self._next_turn.start()
        else:
            self._catch_up()
        PlotView._rested_at = time.monotonic() + PAUSE_MS / 1000

    def _catch_up(self) -> None:
        if not self.isVisible():
            return
        if self.figure is None:
            look = self._services.appearance
            self.figure = self.kind(look.theme, system=look.units)
            self.figure.widget.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
            self._layout.addWidget(self.figure.widget)
            self._stale = True
            self._next_turn.start()
            self.built.emit()
        elif self._stale:
            self._stale = False
            self.figure.show(self.data, self._caption)

    def _discard(self) -> None:
        if self.figure:
            self.figure.widget.hide()
            self._discarded, self.figure = self.figure, None
            self._next_turn.start()
