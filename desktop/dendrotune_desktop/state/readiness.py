"""Whether a job can start now, and if not, why."""

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.doctor import availability
from dendrotune.backends.select import create_backend
from dendrotune.errors import InputError
from dendrotune.observe.goal import check_length_is_defined
from dendrotune.search.base import strategy_class
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.runner import Runner


class Readiness(QObject):
    changed = Signal()
    """The experiment, the back end or the runner's state is new."""

    def __init__(
        self, parent: QObject, document: Document, backend: ChosenBackend, runner: Runner
    ) -> None:
        super().__init__(parent)
        self._document, self._backend, self._runner = document, backend, runner
        self.instant = True
        """Whether the window may measure without being asked."""
        self.obstacle = ""
        """Why nothing can be measured now, if that is so."""
        document.changed.connect(self._check)
        backend.chosen.connect(self._check)
        runner.state_changed.connect(self.changed)

    @property
    def busy(self) -> bool:
        return self._runner.busy

    @property
    def can_start(self) -> bool:
        return not (self.busy or self.obstacle)

    @property
    def search_obstacle(self) -> str:
        """Why a search cannot start, though the neuron may be measured."""
        experiment = self._document.experiment
        try:
            strategy_class(experiment.search.strategy).check(experiment)
            check_length_is_defined(experiment)
        except InputError as error:
            return self.obstacle or error.reason
        return self.obstacle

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
            self.obstacle = f"{key.rpartition('.')[2].replace('_', ' ').capitalize()}: {reason}"
        self.changed.emit()
