"""Creates the owners of a window's state, and joins them."""

from PySide6.QtCore import QObject, QSettings

from dendrotune.storage.experiment import preset
from dendrotune.units import natural_system
from dendrotune_desktop.state.backend import ChipModels, ChosenBackend, Costs
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.jobs import ChipJobs, Jobs
from dendrotune_desktop.state.navigation import Navigation
from dendrotune_desktop.state.queue import WindowQueue
from dendrotune_desktop.state.readiness import Obstacles, Readiness
from dendrotune_desktop.state.results import DrawnSettings, ShownChip, ShownResults
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.state.services import Appearance, Messages, Services
from dendrotune_desktop.state.worker import Tasks


class Session:
    """Holds the owners of one window's state. Each is changed only through its own methods."""

    def __init__(self, parent: QObject) -> None:
        self.preferences = QSettings(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, "dendrotune", "window", parent
        )
        self.appearance = Appearance(parent, self.preferences)
        self.messages, self.tasks = Messages(parent), Tasks(parent)
        self.services = Services(self.preferences, self.appearance, self.messages, self.tasks)
        self.tasks.failed.connect(self.messages.report)
        self.document = Document(parent, preset("amplitudes"))
        self.document.changed.connect(self._suggest_units)
        self.backend = ChosenBackend(parent)
        self.results = ShownResults(parent)
        self.runner = Runner(parent)
        # Slots run in the order of their connection, so these are up to date before any widget.
        self.drawn = DrawnSettings(parent, self.document, self.results)
        self.jobs = Jobs(
            parent, self.runner, self.document, self.backend, self.results, self.services
        )
        self.queue = WindowQueue(parent, self.jobs, self.runner, self.backend, self.services)
        self.models = ChipModels(parent, self.backend, self.runner, self.tasks)
        self.chip = ShownChip(parent, self.results, self.models)
        self.chip_jobs = ChipJobs(
            parent, self.jobs, self.document, self.backend, self.results, self.chip, self.services
        )
        self.costs = Costs(self.backend, self.models)
        self.readiness = Readiness(
            parent, self.document, self.backend, self.models, self.costs, self.runner, self.tasks
        )
        self.obstacles = Obstacles(
            self.document, self.backend, self.models, self.chip, self.costs, self.readiness
        )
        self.navigation = Navigation(
            parent,
            self.document,
            self.backend,
            self.readiness,
            self.results,
            self.chip,
            self.models,
            self.messages,
        )

    def _suggest_units(self) -> None:
        self.appearance.suggest_units(natural_system(self.document.experiment))
