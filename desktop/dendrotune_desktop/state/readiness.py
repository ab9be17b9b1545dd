"""Whether a job can start or a run can be followed up now, and the reason if not."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.doctor import availability
from dendrotune.backends.select import create_backend
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs.costs import Cost
from dendrotune.jobs.spot_checks import checking_choice
from dendrotune.jobs.tuning.touch_up import following
from dendrotune.registry import Entry, backend_entry
from dendrotune.report.outcome import NextStep
from dendrotune.results import Run
from dendrotune.storage.workstation import settings_file
from dendrotune_desktop.state.backend import ChipModels, ChosenBackend, Costs, stamp_of
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.results import ShownChip
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.state.worker import LatestTask, Tasks
from dendrotune_desktop.wording import field_title

_NAMED_FIELDS = ("search.budget", "search.parallel")
"""Fields whose reasons for a refusal make a sentence only after the field's title."""


class Readiness(QObject):
    """Checks the experiment against the back end whenever either changes.

    The job for a neuron that fires is built on a thread, since that loads and runs the solver.
    Until then it may be started, and would itself refuse what is wrong.
    """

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
        tasks: Tasks,
    ) -> None:
        super().__init__(parent)
        self._document, self._backend, self._runner = document, backend, runner
        self._costs = costs
        self._building = LatestTask(tasks, tasks.failed.emit)
        self._checks = 0
        self.is_building = False
        """Whether a thread is working out the search's cost."""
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
        self._checks += 1
        experiment = self._document.experiment
        self.is_building = experiment.target.aim.fires and not self.obstacle
        if self.is_building:
            receive = partial(self._take_built, self._checks)
            self._building.run(partial(self._cost_or_obstacle, experiment), receive)
        elif not self.obstacle:
            self.search_cost, self.search_obstacle = self._cost_or_obstacle(experiment)

    def _cost_or_obstacle(self, experiment: Experiment) -> tuple[Cost | None, str]:
        try:
            return self._costs.search(experiment), ""
        except InputError as error:
            title = f"{field_title(error.field)} " if error.field in _NAMED_FIELDS else ""
            return None, title + error.reason

    def _take_built(self, check: int, found: tuple[Cost | None, str]) -> None:
        if check == self._checks:
            self.is_building = False
            self.search_cost, self.search_obstacle = found
            self.changed.emit()


BUSY = "Another job is running."
_NO_SOLUTION = "There is no solution yet."


class Obstacles:
    """Says why each action on a run is disabled. An empty text means that it is enabled."""

    def __init__(
        self,
        document: Document,
        backend: ChosenBackend,
        models: ChipModels,
        chip: ShownChip,
        costs: Costs,
        readiness: Readiness,
    ) -> None:
        self._document, self._backend, self._models = document, backend, models
        self._chip, self._costs, self._readiness = chip, costs, readiness
        self._answers: dict[object, tuple[object, str]] = {}

    def export(self, run: Run | None) -> str:
        return "" if run and (run.estimate or run.journal) else _NO_SOLUTION

    def report(self, run: Run | None) -> str:
        if run and run.status == "running":
            return "The run is not over yet."
        return "" if run and run.estimate else _NO_SOLUTION

    def start_from(self, run: Run | None) -> str:
        if self._readiness.busy:
            return BUSY
        return "" if run and run.estimate else _NO_SOLUTION

    def resume(self, run: Run | None) -> str:
        if self._readiness.busy or run is None:
            return self.start_from(run)
        if run is self._chip.selected_copy:
            # Its folder would no longer describe it.
            return "A copy cannot go on alone. Check and Touch Up searches again from its settings."
        return "" if run.journal else "Only a run with a journal can go on."

    def extend(self, run: Run | None) -> str:
        if obstacle := self.resume(run):
            return obstacle
        return "" if run and run.status == "finished" else "Resume the run first."

    def measure(self, run: Run | None) -> str:
        if (obstacle := self.touch_up(run)) or run is None or self._backend.matches(run.backend):
            return obstacle
        return f"The solution is for day {run.backend.day or 0}. Touch it up, or choose that day."

    def touch_up(self, run: Run | None) -> str:
        if (obstacle := self.start_from(run)) or run is None:
            return obstacle
        if not self._backend.is_same_chip(run.backend):
            return f"The solution is for {run.backend.identity}. Choose that under Hardware."
        return self._readiness.obstacle

    def check_in_neuron(self, run: Run | None) -> str:
        if (obstacle := self.start_from(run)) or run is None:
            return obstacle
        if not run.backend.simulated or backend_entry(run.backend.name).users_code:
            return "NEURON can check only what Dendrotune has simulated."
        return self._cached("NEURON", stamp_of(settings_file()), _why_neuron_is_missing)

    def take(self, run: Run, step: NextStep) -> str:
        if run is self._chip.selected_copy and step.action in ("resume", "validate"):
            return self._continue_copy(run, step)
        if step.action == "resume":
            return self.resume(run)
        if step.action == "validate":
            return self.resume(run) or self.measure(run)
        if obstacle := self.measure(run):
            return obstacle
        if not run.experiment.asks_the_same(self._document.experiment):
            return "The experiment has been edited since this run. Undo that first."
        inputs = step, run.experiment, self._backend.choice, self._models.problem
        return self._cached((step.action, *step.changes), inputs, partial(self._refusal, run, step))

    def _continue_copy(self, copy: Run, step: NextStep) -> str:
        if self._readiness.busy:
            return BUSY
        if self._chip.neurons and self._chip.neurons.status != "finished":
            return "" if step.action == "resume" else "Resume the neurons first, on the Chip tab."
        if step.action == "resume":
            return "The other neurons are finished. Check and Touch Up tunes this one again."
        return self.measure(copy)

    def _refusal(self, run: Run, step: NextStep) -> str:
        try:
            self._costs.search(following(run, step, self._document.experiment.search.seed))
        except InputError as error:
            return error.reason
        return ""

    def _cached(self, question: object, inputs: object, answer: Callable[[], str]) -> str:
        """Caches an answer that needs a file read or a job built, until its inputs change."""
        if question not in self._answers or self._answers[question][0] != inputs:
            self._answers[question] = inputs, answer()
        return self._answers[question][1]


def _why_neuron_is_missing() -> str:
    try:
        return availability(checking_choice()).message
    except InputError as error:
        return str(error)
