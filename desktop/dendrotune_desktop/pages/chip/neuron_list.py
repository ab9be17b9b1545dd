"""The neurons on the map as a list, which a click on a heading sorts."""

import math

from PySide6.QtCore import QItemSelection, Qt
from PySide6.QtGui import QShowEvent

from dendrotune.hardware.placement import spans_in_words
from dendrotune.report.standings import Standing
from dendrotune_desktop.state.chip import ShownChip
from dendrotune_desktop.widgets.text_table import TextTable

_WIDEST = {"No.": "No.00", "Circuits": "000–000", "Verdict": "undecided", "Error": "≈ 0.00 %"}


class NeuronList(TextTable):
    """Lists each neuron's verdict and error, and mirrors the map's selection."""

    def __init__(self, chip: ShownChip) -> None:
        super().__init__("Neurons")
        self._chip = chip
        self.placeholder = "The neurons on the map will be listed here."
        self._order: list[int] = []
        self._mirroring = False
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        header = self.horizontalHeader()
        header.setSortIndicatorShown(True)
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        header.sectionPressed.disconnect()
        header.sortIndicatorChanged.connect(self._refresh)
        self.selectionModel().selectionChanged.connect(self._select)
        chip.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        standings, header = self._chip.standings, self.horizontalHeader()
        self._order = sorted(
            range(len(standings)),
            key=lambda number: _sort_keys(number, standings[number])[header.sortIndicatorSection()],
            reverse=header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder,
        )
        self._mirroring = True
        unit = next((each.unit for each in standings if each.unit), "")
        titles = [*_WIDEST, unit] if unit not in ("", "%") else list(_WIDEST)
        self.show_rows(titles, [_cells(n, standings[n])[: len(titles)] for n in self._order])
        for place, widest in enumerate(_WIDEST.values()):
            self.setColumnWidth(place, self.fontMetrics().horizontalAdvance(widest) + 10)
        if self._chip.selected is None:
            self.clearSelection()
        elif not self.selectionModel().isRowSelected(row := self._order.index(self._chip.selected)):
            self.selectRow(row)
        self._mirroring = False

    def _select(self, selected: QItemSelection) -> None:
        if not self._mirroring and selected.indexes():
            self._chip.select(self._order[selected.indexes()[0].row()])


def _cells(number: int, standing: Standing) -> list[str]:
    where = spans_in_words(standing.circuits)
    return [str(number), where, standing.state, standing.share, standing.amount]


def _sort_keys(number: int, standing: Standing) -> list[float | str]:
    """A neuron's key for each column. Neurons are numbered in the order of their circuits."""
    error = math.inf if standing.percent is None else standing.percent
    return [number, number, standing.state, error, error]
