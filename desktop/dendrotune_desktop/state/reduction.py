"""What the user chooses of a cell, and the reduction that follows it on another thread."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal

from dendrotune.errors import InputError, Question
from dendrotune.neuron.cell import AXON, Cell
from dendrotune.reduction.membrane import Membrane, described
from dendrotune.reduction.reduce import Reduction, Tradeoff
from dendrotune.reduction.sites import with_forks
from dendrotune.storage.reductions import CellKeys
from dendrotune.targets.morphology.sizes import Sizes
from dendrotune_desktop.state.services import failure
from dendrotune_desktop.state.worker import LatestTask, Tasks

_OF_THE_FILES = ("axon", "passive", *Sizes.model_fields)
_OF_THE_MEMBRANE = (*_OF_THE_FILES, "recording", *Membrane.model_fields)


class Sites(NamedTuple):
    """The points of a cell that become compartments, and the forks that they need."""

    cell: Cell
    chosen: tuple[int, ...] = ()
    forks: tuple[int, ...] = ()


class CellChoice(NamedTuple):
    path: Path
    keys: CellKeys = CellKeys()


class _Stage(NamedTuple):
    sites: Sites | None
    reduction: Reduction | None = None
    tradeoffs: tuple[Tradeoff, ...] = ()


class CellReducer(QObject):
    """Holds the choices about a cell, and reduces it in the background after each change."""

    changed = Signal()

    def __init__(self, parent: QObject, tasks: Tasks, choice: CellChoice) -> None:
        super().__init__(parent)
        self.path, self.keys = choice
        self.sites: Sites | None = None
        self.reduction: Reduction | None = None
        """That of an earlier choice, as long as this is not `settled`."""
        self.tradeoffs: tuple[Tradeoff, ...] = ()
        self.settled, self.refusal = False, ""
        self._task = LatestTask(tasks, self._fail)
        self._cells: dict[tuple[str, ...], tuple[list[Any], Cell]] = {}
        self._start()

    @property
    def membrane(self) -> str:
        return described(self.reduction.cell) if self.reduction else ""

    def edit(self, **changes: Any) -> None:
        """Raises an InputError for a value that is not valid."""
        if changes.get("axon") is False and self.keys.points and self.sites:
            cell = self.sites.cell
            kept = (x for x in self.keys.points if cell.types[cell.point_of(x)] != AXON)
            changes["points"] = tuple(kept)
        self.keys = CellKeys.parse(dict(self.keys) | changes)
        self.settled, self.refusal = False, ""
        self._start()
        self.changed.emit()

    def choose_sites(self, chosen: Sequence[int]) -> None:
        if self.sites:
            self.sites = Sites(cell := self.sites.cell, tuple(sorted(chosen, key=cell.path)))
            self.edit(compartments=None, points=cell.ids[list(self.sites.chosen)].tolist())

    def toggle(self, point: int) -> None:
        if self.sites:
            self.choose_sites(list({point} ^ set(self.sites.chosen)))

    def follow_advice(self) -> None:
        if self.reduction and (better := self.reduction.better):
            self.choose_sites(better.sites)

    def _start(self) -> None:
        keys = self.keys
        self._task.stream(partial(self._while_wanted, keys), partial(self._receive, keys))

    def _while_wanted(self, keys: CellKeys) -> Iterator[_Stage]:
        for stage in self._stages(keys):
            yield stage
            if keys is not self.keys:
                return

    def _kept(self, keys: CellKeys, names: tuple[str, ...], make: partial[Cell]) -> Cell:
        """The cell that was made last, unless one of these keys has changed."""
        values = [getattr(keys, name) for name in names]
        if self._cells.get(names, [None])[0] != values:
            self._cells[names] = values, make()
        return self._cells[names][1]

    def _stages(self, keys: CellKeys) -> Iterator[_Stage]:
        try:
            shape = self._kept(keys, _OF_THE_FILES, partial(keys.read, self.path))
        except InputError:
            yield _Stage(None)
            raise
        chosen = self.sites.chosen if self.sites and self.sites.cell is shape else ()
        yield _Stage(Sites(shape, chosen))
        cell = self._kept(keys, _OF_THE_MEMBRANE, partial(keys.with_membrane, shape))
        reduction = keys.reduced(cell)
        chosen = reduction.sites[: len(keys.points or reduction.sites)]
        sites = Sites(shape, chosen, tuple(with_forks(shape, chosen)[len(chosen) :]))
        yield (stage := _Stage(sites, reduction))
        for each in () if keys.firing else reduction.tradeoffs():
            yield (stage := stage._replace(tradeoffs=(*stage.tradeoffs, each)))

    def _receive(self, keys: CellKeys, stage: _Stage) -> None:
        if keys is self.keys:
            self.sites = stage.sites
            if stage.reduction:
                self.reduction, self.settled = stage.reduction, True
                self.tradeoffs = stage.tradeoffs
            self.changed.emit()

    def _fail(self, error: BaseException) -> None:
        self.reduction, self.settled = None, True
        self.refusal = failure(error).text
        if isinstance(error, InputError):
            field = CellKeys.model_fields.get(error.field)
            self.refusal = f"{field.title}: {error.reason}" if field else error.reason
        if isinstance(error, Question):
            self.refusal = error.question
        self.changed.emit()
