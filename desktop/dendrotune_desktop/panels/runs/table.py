"""The table of past runs: its columns, its filter, and its rows as data."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QTreeWidgetItem

from dendrotune.sentences import in_plain_words
from dendrotune.storage.history import PastRun
from dendrotune_desktop.state.appearance import Appearance
from dendrotune_desktop.widgets.controls import plain_tip
from dendrotune_desktop.widgets.listing import KEY, RIGHT, Listing, strategy_label

_OBJECTIVES = {"length": "Length constant", "length-amplitude": "Length and amplitude"}


class _Column(NamedTuple):
    digits: int
    read: Callable[[PastRun], str | float | None]
    is_number: bool = False
    tip: str = ""


def date_of(past: PastRun) -> str:
    return f"{past.started.astimezone():%Y-%m-%d %H:%M:%S}" if past.started else ""


_FRESH = "From fresh measurements"
COLUMNS = {
    "Name": _Column(15, lambda x: x.name),
    "Date": _Column(17, date_of),
    "Verdict": _Column(10, lambda x: x.word),
    "Bound": _Column(
        1, lambda x: "<" if x.is_bound else "", tip="Marks an error that is an upper bound"
    ),
    "Error, %": _Column(5, lambda x: x.error and x.error.percent, True, _FRESH),
    "Error": _Column(6, lambda x: x.error and x.error.amount, True, _FRESH),
    "Unit": _Column(13, lambda x: x.error.unit_text if x.error else ""),
    "Compartments": _Column(3, lambda x: x.compartments, True),
    "Strategy": _Column(15, lambda x: strategy_label(x.strategy)),
    "Measurements": _Column(
        7, lambda x: x.measurements, True, "Without those of the target and of the validation"
    ),
    "Hardware runs": _Column(
        7, lambda x: x.hardware_runs, True, "In all, as the chip takes them or would take them"
    ),
    "Back end": _Column(22, lambda x: x.backend),
    "Seed": _Column(7, lambda x: x.seed, True),
    "Objective": _Column(18, lambda x: _OBJECTIVES.get(x.objective, x.objective.capitalize())),
}
_DATE, _VERDICT = 1, 2


class RunsTable(Listing):
    """Lists the past runs, sorted by any column and filtered by words."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__(
            "Past runs", {name: each.digits for name, each in COLUMNS.items()}, appearance
        )
        self.runs: dict[Path, PastRun] = {}
        self._items: dict[Path, QTreeWidgetItem] = {}
        self._paths: dict[str, Path] = {}
        """By key, since a new path is slow to make and to hash."""
        self._words: dict[Path, str] = {}
        self._wanted: list[str] = []
        self._hidden: set[Path] = set()
        self._newest = ""
        for place, each in enumerate(COLUMNS.values()):
            self.headerItem().setToolTip(place, each.tip)
        self.header().setSectionsClickable(True)
        self.header().setSortIndicatorShown(True)
        self.header().setSortIndicator(_DATE, Qt.SortOrder.DescendingOrder)
        self.header().sortIndicatorChanged.connect(self._sort)
        self._show_hint()

    @property
    def shown_count(self) -> int:
        return len(self.runs) - len(self._hidden)

    def selected(self) -> list[Path]:
        return [self._paths[item.data(0, KEY)] for item in self.selectedItems()]

    def select(self, paths: list[Path]) -> None:
        """Selects the rows of runs that the window shows already, and so sends no signal."""
        items = [self._items[path] for path in paths if path in self._items]
        if {*self.selected()} == {path for path in paths if path in self._items}:
            return
        with QSignalBlocker(self):
            self.clearSelection()
            if items:
                sideways = self.horizontalScrollBar().value()
                self.setCurrentItem(items[0])
                self.horizontalScrollBar().setValue(sideways)
            for item in items:
                item.setSelected(True)

    def put(self, runs: list[PastRun]) -> None:
        """Adds or renews the rows of these runs."""
        with QSignalBlocker(self):
            for past in runs:
                self._fill(past)
        self._sort()
        self._show_hint()

    def drop(self, path: Path) -> None:
        if item := self._items.pop(path, None):
            del self.runs[path], self._words[path]
            self._hidden.discard(path)
            with QSignalBlocker(self):
                self.takeTopLevelItem(self.indexOfTopLevelItem(item))
        self._show_hint()

    def filter(self, text: str) -> None:
        """Hides the rows that lack any word of the text."""
        self._wanted = text.casefold().split()
        with QSignalBlocker(self):
            for path in self._items:
                self._apply_filter(path)
        self._show_hint()

    def shown_runs(self) -> list[PastRun]:
        """The runs that the filter leaves, in the table's order."""
        by_key = {str(path): x for path, x in self.runs.items() if path not in self._hidden}
        items = map(self.topLevelItem, range(self.topLevelItemCount()))
        return [by_key[key] for item in items if item and (key := item.data(0, KEY)) in by_key]

    def _fill(self, past: PastRun) -> None:
        item = self._items.get(past.path) or QTreeWidgetItem()
        values = [each.read(past) for each in COLUMNS.values()]
        for place, (value, each) in enumerate(zip(values, COLUMNS.values(), strict=True)):
            shown = float(f"{value:.2g}") if isinstance(value, float) else value
            item.setData(place, Qt.ItemDataRole.DisplayRole, shown)
            if each.is_number:
                item.setTextAlignment(place, RIGHT)
        item.setToolTip(0, plain_tip(past.name))
        item.setToolTip(_VERDICT, plain_tip(in_plain_words(past.verdict)))
        if past.path not in self._items:
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            key = str(past.path)
            item.setData(0, KEY, key)
            self._paths[key] = past.path
            is_newest = past.path.name > self._newest
            self.insertTopLevelItem(0 if is_newest else len(self._items), item)
            self._newest = max(self._newest, past.path.name)
        self._items[past.path], self.runs[past.path] = item, past
        texts = (str(x) for x in values if isinstance(x, str | int))
        self._words[past.path] = " ".join(texts).casefold()
        self._apply_filter(past.path)

    def _apply_filter(self, path: Path) -> None:
        hides = not all(word in self._words[path] for word in self._wanted)
        if hides != (path in self._hidden):
            self._hidden ^= {path}
            self._items[path].setHidden(hides)

    def _sort(self) -> None:
        """Sorts the rows. The sort is stable, so the runs of one second stay newest first."""
        self.model().sort(self.sortColumn(), self.header().sortIndicatorOrder())

    def _show_hint(self) -> None:
        hint = "No run holds these words." if self.runs else "Every run is kept, and listed here."
        self.show_hint("" if self.shown_count else hint)


def csv_rows(runs: list[PastRun]) -> list[list[object]]:
    """The table as data: unrounded, and with the journal that each row comes from."""
    rows = ([*(each.read(past) for each in COLUMNS.values()), str(past.path)] for past in runs)
    return [[*COLUMNS, "Journal"], *map(list[object], rows)]
