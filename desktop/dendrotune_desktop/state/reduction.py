"""What the user chooses of a cell, and the reduction that follows it on another thread."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from dendrotune.errors import InputError, Question
from dendrotune.neuron.cell import Cell
from dendrotune.reduction.detailed import Membrane, Spread, proposed, with_forks
from dendrotune.reduction.reduce import Reduction, reduce
from dendrotune.storage.reductions import USUAL_COMPARTMENTS
from dendrotune.targets.morphology.reader import read_cell
from dendrotune.targets.morphology.sizes import Sizes
from dendrotune_desktop.state.services import failure
from dendrotune_desktop.state.worker import LatestTask, Tasks


class Sites(NamedTuple):
    """The points of a cell that become compartments, and the forks that they need."""

    cell: Cell
    chosen: tuple[int, ...] = ()
    forks: tuple[int, ...] = ()

    def found_on(self, cell: Cell) -> tuple[int, ...]:
        """The same sites in the cell as read again, where including the axon renumbers points."""
        if cell is self.cell:
            return self.chosen
        ids = self.cell.ids[list(self.chosen)]
        return tuple(cell.point_of(each) for each in ids.tolist() if each in cell.ids)


class CellChoice(NamedTuple):
    """All that the user decides about the reduction of a cell."""

    path: Path
    axon: bool = False
    membrane: Membrane = Membrane()
    compartments: int = USUAL_COMPARTMENTS
    along: Spread = "dendrite"
    own: Sites | None = None
    """Instead of the proposed sites."""
    sizes: Sizes = Sizes()
    fires: bool = False


class _Stage(NamedTuple):
    sites: Sites | None
    reduction: Reduction | None = None
    advice: str = ""


class CellReducer(QObject):
    """Holds the choices about a cell, and reduces it in the background after each change."""

    changed = Signal()

    def __init__(
        self, parent: QObject, tasks: Tasks, choice: CellChoice, cell: Cell | None = None
    ) -> None:
        """`cell` is the chosen file, if it has been read."""
        super().__init__(parent)
        self.choice = choice
        self.sites: Sites | None = None
        self.reduction: Reduction | None = None
        """That of an earlier choice, as long as this is not `settled`."""
        self.settled = False
        self.advice = self.refusal = ""
        self._task = LatestTask(tasks, self._fail)
        self._cells = {(choice.axon, choice.sizes): cell} if cell else {}
        self._start()

    def choose(self, choice: CellChoice) -> None:
        self.choice, self.settled = choice, False
        self.advice = self.refusal = ""
        self._start()
        self.changed.emit()

    def choose_sites(self, chosen: Sequence[int]) -> None:
        if self.sites:
            self.sites = Sites(self.sites.cell, tuple(chosen))
            self.choose(self.choice._replace(own=self.sites))

    def toggle(self, point: int) -> None:
        if self.sites:
            self.choose_sites(sorted({point} ^ set(self.sites.chosen), key=self.sites.cell.path))

    def follow_advice(self) -> None:
        if self.advice and self.reduction and (better := self.reduction.better):
            self.choose_sites(sorted(better.sites, key=better.cell.path))

    def _start(self) -> None:
        choice = self.choice
        self._task.stream(partial(self._while_wanted, choice), partial(self._receive, choice))

    def _while_wanted(self, choice: CellChoice) -> Iterator[_Stage]:
        for stage in self._stages(choice):
            yield stage
            if choice is not self.choice:
                return

    def _stages(self, choice: CellChoice) -> Iterator[_Stage]:
        if (reading := (choice.axon, choice.sizes)) not in self._cells:
            self._cells = {key: x for key, x in self._cells.items() if key[1] == choice.sizes}
            try:
                self._cells[reading] = read_cell(choice.path, *reading)
            except InputError:
                yield _Stage(None)
                raise
        cell = self._cells[reading]
        if choice.own:
            chosen = choice.own.found_on(cell)
        else:
            try:
                chosen = tuple(proposed(cell, choice.compartments, choice.along))
            except InputError:
                yield _Stage(Sites(cell))
                raise
        sites = Sites(cell, chosen, tuple(with_forks(cell, chosen)[len(chosen) :]))
        yield _Stage(sites)
        reduction = reduce(cell, choice.membrane, chosen)
        yield _Stage(sites, reduction)
        yield _Stage(sites, reduction, reduction.advice)

    def _receive(self, choice: CellChoice, stage: _Stage) -> None:
        if choice is self.choice:
            self.sites, self.advice = stage.sites, stage.advice
            if stage.reduction:
                self.reduction, self.settled = stage.reduction, True
            self.changed.emit()

    def _fail(self, error: BaseException) -> None:
        self.reduction, self.settled = None, True
        self.refusal = error.reason if isinstance(error, InputError) else failure(error).text
        if isinstance(error, Question):
            self.refusal = error.question
        self.changed.emit()
