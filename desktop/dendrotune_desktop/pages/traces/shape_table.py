"""Each compartment's peak, rise time, half-width and delay, beside the target's."""

import math

from PySide6.QtCore import QItemSelection
from PySide6.QtGui import QColor, QPalette

from dendrotune.report.responses import READINGS, Shapes
from dendrotune_desktop.pages.traces.probes import NAMES, Probes
from dendrotune_desktop.state.appearance import Appearance
from dendrotune_desktop.widgets.text_table import TextTable
from dendrotune_desktop.wording.names import numbered_name
from dendrotune_desktop.wording.quantities import number

_MEANINGS = (
    "Select a compartment to mark these on its trace",
    "The highest voltage above rest. The target's is in brackets",
    "From 10 to 90 % of the peak. The target's is in brackets",
    "The time above half of the peak. The target's is in brackets",
    "How much later than at the input the peak comes. The target's is in brackets",
)


class ShapeTable(TextTable):
    """Lists the shape of each compartment's EPSP, and mirrors the selected trace."""

    def __init__(self, probes: Probes, appearance: Appearance) -> None:
        super().__init__("Shapes of the EPSPs")
        self._probes, self._appearance = probes, appearance
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.horizontalHeader().sectionPressed.disconnect()
        self.content.title_tips = _MEANINGS
        self.selectionModel().selectionChanged.connect(self._select)
        self.placeholder = "The shape of each EPSP will be listed here."
        appearance.changed.connect(self._follow_theme)
        self._follow_theme()
        probes.measured.connect(self._refresh)
        probes.selection_changed.connect(self._mirror_selection)
        self._refresh()

    def _refresh(self) -> None:
        shapes, units = self._probes.shapes, self._probes.units
        chosen = [units.voltage if each == "peak" else units.time for each in READINGS]
        beside = " (target)" if shapes and shapes.has_target else ""
        titles = [
            f"{NAMES[each]}\n{unit.name.removeprefix('ADC ')}{beside}"
            for each, unit in zip(READINGS, chosen, strict=True)
        ]
        rows = _rows(shapes, [unit.factor for unit in chosen]) if shapes else []
        self.show_rows(["Compartment\n", *titles], rows)
        self._mirror_selection()

    def _follow_theme(self) -> None:
        """Makes the selection grey, since its usual blue would swallow the first swatch."""
        palette, theme = QPalette(), self._appearance.theme
        palette.setColor(QPalette.ColorRole.Highlight, QColor(theme.faint))
        palette.setColor(QPalette.ColorRole.HighlightedText, QColor(theme.text))
        self.setPalette(palette)
        self.content.swatch = theme.series

    def _mirror_selection(self) -> None:
        if self.content.rows and not self.selectionModel().isRowSelected(self._probes.selected):
            self.selectRow(self._probes.selected)

    def _select(self, selected: QItemSelection) -> None:
        if selected.indexes():
            self._probes.select(selected.indexes()[0].row())


def _rows(shapes: Shapes, factors: list[float]) -> list[list[str]]:
    neuron = shapes.recording.experiment.neuron
    rows = [[numbered_name(neuron, each)] for each in range(neuron.compartments)]
    for reading, factor in zip(READINGS, factors, strict=True):
        found, wanted = ((x[reading] * factor).tolist() for x in (shapes.found, shapes.wanted))
        for row, ours, theirs in zip(rows, found, wanted, strict=True):
            beside = f" ({number(theirs)})" if math.isfinite(theirs) else ""
            row.append(number(ours) + beside)
    return rows
