"""Whether a job can start now, and if not, why."""

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.doctor import availability
from dendrotune.backends.select import create_backend
from dendrotune.errors import InputError
from dendrotune.registry import Entry
from dendrotune_desktop.choices import field_title
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.state.costs import Costs
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.wording.costs import Cost

_NAMED_FIELDS = ("search.budget", "search.parallel")
"""Fields whose reasons for a refusal make a sentence only after the field's title."""


class Readiness(QObject):
    """Checks the experiment against the back end whenever either changes."""

    changed = Signal()
    """The experiment, the back end, its chip model or the runner's state is new."""
    checked = Signal()
    """The experiment, the back end or its chip model is new."""

    def __init__(
        self,
        parent: QObject,
        document: Document,
        backend: ChosenBackend,
        models: ChipModels,
        costs: Costs,
        runner: Runner,
    ) -> None:
        super().__init__(parent)
        self._document, self._backend, self._runner = document, backend, runner
        self._costs = costs
        self.instant = True
        """Whether the window may measure without being asked."""
        self.obstacle = ""
        """Why nothing can be measured now, if that is so."""
        self.search_obstacle = ""
        """Why a search cannot start, though the neuron may be measured."""
        self.search_cost: Cost | None = None
        document.changed.connect(self._check)
        models.changed.connect(self._check)
        backend.chosen.connect(self._check)
        runner.state_changed.connect(self.changed)
        self._check()

    @property
    def busy(self) -> bool:
        return self._runner.busy

    @property
    def backend(self) -> Entry:
        return self._backend.entry

    @property
    def can_start(self) -> bool:
        return not (self.busy or self.obstacle)

    def _check(self) -> None:
        self.obstacle = ""
        try:
            self.instant = False
            self.instant = create_backend(self._document.experiment, self._backend.choice).instant
            if not (found := availability(self._backend.choice)).ready:
                self.obstacle = found.message
        except InputError as error:
            self.obstacle = str(error)
        for key, reason in self._document.problems.items():
            self.obstacle = f"{field_title(key)}: {reason}"
        self._check_search()
        self.checked.emit()
        self.changed.emit()

    def _check_search(self) -> None:
        self.search_obstacle, self.search_cost = self.obstacle, None
        try:
            if not self.obstacle:
                self.search_cost = self._costs.search(self._document.experiment)
        except InputError as error:
            self.search_obstacle = error.reason
            if error.field in _NAMED_FIELDS:
                self.search_obstacle = f"{field_title(error.field)} {error.reason}"
