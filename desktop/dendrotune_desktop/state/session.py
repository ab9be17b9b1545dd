"""All that the panels share: the document, the back end, the shown run and the worker."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QSettings, Signal

from dendrotune.arrays import Ints
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.backends.select import create_backend
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.experiment import preset
from dendrotune.files.journal.reader import Journal
from dendrotune.files.workstation import backend_choice
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.observe.objective import check_length_is_defined
from dendrotune.registry import BACKENDS
from dendrotune.results import BackendInfo, Run, Samples, Snapshot, Sweep
from dendrotune.runs.job import Job, S
from dendrotune.runs.loading import load_result
from dendrotune.runs.origin import choice_for
from dendrotune.runs.resume import resume_job
from dendrotune.runs.search import SearchJob
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.notice import Notice, failure, log
from dendrotune_desktop.state.runner import Runner, State
from dendrotune_desktop.state.worker import Tasks
from dendrotune_desktop.theme import LIGHT

_EARLIER_RUNS = 200


class Session(QObject):
    readiness_changed = Signal()
    """The experiment, the back end or the runner's state is new."""
    backend_changed = Signal()
    settings_changed = Signal()
    run_changed = Signal()
    sweep_changed = Signal()
    samples_arrived = Signal(object)
    theme_changed = Signal()
    journal_changed = Signal(object)
    page_wanted = Signal(str)
    noticed = Signal(object)
    """A Notice for the banner, or None to clear it."""
    said = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.preferences = QSettings(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, "dendrotune", "window", self
        )
        self.theme = LIGHT
        self.document = Document(self, preset("amplitudes"))
        self.runner, self.tasks = Runner(self), Tasks(self)
        self.choice = BackendChoice()
        self.reached: BackendInfo | None = None
        """What the chosen back end turned out to be, once a job has connected."""
        self.instant = True
        self.obstacle = ""
        """Why nothing can be measured now, if that is so."""
        self.settings: Ints = self.document.experiment.neuron.tree.settings(DAC_MIDDLE)
        """The DAC values on the drawn neuron: the shown run's best, or the user's."""
        self.run: Run | None = None
        self.step = 0
        self.others: tuple[Run, ...] = ()
        self.repeated: tuple[Run, ...] = ()
        self.earlier: tuple[Run, ...] = ()
        self.sweep: Sweep | None = None
        self.may_discard: Callable[[], bool] = lambda: True
        """Asks the user about unsaved edits, before the document is replaced."""
        self.last_searched: Experiment | None = None
        self._again: Callable[[], None] = lambda: None
        self._journal: Path | None = None
        self._asking = False
        self.runner.state_changed.connect(self._withdraw_question)
        self.document.changed.connect(self._follow_document)
        self.runner.state_changed.connect(self.readiness_changed)
        self.runner.troubled.connect(self._offer_retry)
        self.runner.ended.connect(self._job_ended)
        self.tasks.failed.connect(self.report)

    @property
    def can_start(self) -> bool:
        return not (self.runner.busy or self.obstacle)

    def say(self, text: str) -> None:
        log.info("%s", text)
        self.said.emit(text)

    def report(self, error: BaseException) -> None:
        self.noticed.emit(failure(error))

    def attempt(self, action: Callable[[], object]) -> bool:
        """Bad input goes to the banner."""
        try:
            action()
        except InputError as error:
            self.report(error)
            return False
        return True

    def choose_backend(self, choice: BackendChoice) -> None:
        self.choice, self.reached = choice, None
        self._check_readiness()
        self.backend_changed.emit()

    def set_settings(self, settings: Ints) -> None:
        if not np.array_equal(settings, self.settings):
            self.settings = settings
            self.settings_changed.emit()

    def show_run(self, run: Run | None, others: Sequence[Run] = ()) -> None:
        """A run in progress is followed, unless the user has gone back to an earlier step."""
        before = self.run
        held = (
            before is not None
            and run is not None
            and before.started == run.started
            and self.step < min(len(before.generations), len(run.generations)) - 1
        )
        self.run, self.others = run, tuple(others)
        if run and run.status != "running":
            self.remember([run, *others])
        self.select_step(self.step if held else max(0, len(run.generations) - 1) if run else 0)

    def select_step(self, step: int) -> None:
        self.step = step
        if (best := self._best_of_run()) is not None:
            self.set_settings(best)
        self.run_changed.emit()

    def _best_of_run(self) -> Ints | None:
        run, tree = self.run, self.document.experiment.neuron.tree
        estimate = run.estimate_at(self.step) if run else None
        fits = run is not None and run.experiment.neuron.tree == tree
        return np.array(estimate.settings) if estimate and fits else None

    def remember(self, runs: Sequence[Run]) -> None:
        """Only their ends are kept, for the landscape's markers."""
        ends = (
            Run(
                experiment=r.experiment,
                backend=r.backend,
                generations=r.generations[-1:],
                started=r.started,
            )
            for r in runs
        )
        unique = {run.started: run for run in (*self.earlier, *ends) if run.estimate}
        self.earlier = tuple(unique.values())[-_EARLIER_RUNS:]

    def show_result(self, result: Run | Sweep | Samples) -> None:
        if isinstance(result, Run):
            self.show_run(result)
        elif isinstance(result, Samples):
            self.samples_arrived.emit(result)
        else:
            self.sweep = result
            self.sweep_changed.emit()

    def begin(self, experiment: Experiment, path: Path | None) -> None:
        self.document.replace(experiment, path)
        if not self.runner.busy:
            self.repeated = ()
            self.show_run(None)
            self.noticed.emit(None)

    def restore(self, result: Run | Sweep | Samples, others: Sequence[Run] = ()) -> None:
        """Every panel as it was. A file never moves the window to or from real hardware."""
        self.document.replace(result.experiment, None)
        if self.instant and result.backend.name in ("virtual", "ideal"):
            self.choose_backend(choice_for(result.backend))
        self.repeated = ()
        if isinstance(result, Run):
            self.show_run(result, others)
        else:
            self.show_result(result)
        self.page_wanted.emit(_page_of(result))
        self.noticed.emit(Notice(result.damage) if result.damage else None)

    def start(
        self,
        make_job: Callable[[], Job[S]],
        receive: Callable[[S], None],
        again: Callable[[], None],
    ) -> None:
        """`again` is for Retry, and reads the settings anew: the user may have mended them."""

        def receive_and_list(snapshot: S) -> None:
            receive(snapshot)
            if snapshot.backend != self.reached and self.is_chosen(snapshot.backend):
                self.reached = snapshot.backend
                self.backend_changed.emit()
            if snapshot.journal and snapshot.journal != self._journal:
                self._journal = snapshot.journal
                self.journal_changed.emit(snapshot.journal)

        if not self.runner.busy:
            self._again, self._journal = again, None
            self.noticed.emit(None)
            self.runner.start(make_job, receive_and_list)

    @property
    def search_obstacle(self) -> str:
        """Why a search cannot start, though the neuron may be measured."""
        try:
            check_length_is_defined(self.document.experiment)
        except InputError as error:
            return self.obstacle or error.reason
        return self.obstacle

    def place_of_solution(self, own: bool) -> tuple[BackendChoice, BackendInfo | None]:
        """Where to measure the drawn neuron, and where its values were found.

        They are measured on their `own` circuits and calibration, unless the user wants otherwise.
        """
        if self.run is None or self._best_of_run() is None:
            return self.choice, None
        found_on = self.run.backend
        stays = own and found_on.circuits and found_on.name == self.choice.name
        return choice_matching(found_on, self.choice) if stays else self.choice, found_on

    def search(self) -> None:
        if self.can_start and not self.search_obstacle:
            self.repeated, self.last_searched = (), self.document.experiment
            self.start(
                partial(SearchJob, self.document.experiment, self.choice),
                self.show_result,
                self.search,
            )

    def resume(
        self, journal: Path, generations: int | None = None, budget: int | None = None
    ) -> None:
        current = self.choice

        def make_job() -> Job[Any]:
            past = Journal(journal)
            return resume_job(
                past, choice_matching(past.header.backend, current), generations, budget
            )

        def receive(result: Run | Sweep | Samples) -> None:
            if not self.is_chosen(result.backend):
                self.choose_backend(backend_choice(result.backend.name, chip=_chip_of(result)))
            self.show_result(result)

        self.start(make_job, receive, partial(self.resume, journal, generations, budget))

    def is_chosen(self, backend: BackendInfo) -> bool:
        same_chip = not isinstance(backend.chip, int) or backend.chip == self.choice.chip
        return same_chip and backend.name == self.choice.name

    def _follow_document(self) -> None:
        neuron = self.document.experiment.neuron
        settings = self.settings
        if len(settings) != neuron.tree.dacs:
            best = self._best_of_run()
            settings = neuron.tree.settings(DAC_MIDDLE) if best is None else best
        self.set_settings(neuron.genome().within_ranges(settings))
        self._check_readiness()

    def _check_readiness(self) -> None:
        self.obstacle = ""
        try:
            self.instant = False
            self.instant = create_backend(self.document.experiment, self.choice).instant
            if self.choice.name in BACKENDS and not (found := availability(self.choice)).ready:
                self.obstacle = found.message
        except InputError as error:
            self.obstacle = str(error)
        for key, reason in self.document.problems.items():
            self.obstacle = f"{key.rpartition('.')[2].replace('_', ' ').capitalize()}: {reason}"
        self.readiness_changed.emit()

    def _offer_retry(self, message: str) -> None:
        log.warning("%s", message)
        buttons = {"Retry": self.runner.proceed, "Stop": self.runner.stop}
        text = f"{message.rstrip('.')}. The job is paused, and nothing is lost."
        self.noticed.emit(Notice(text, buttons, message))
        self._asking = True

    def _withdraw_question(self) -> None:
        """The toolbar can answer it too."""
        if self._asking and self.runner.state is not State.PAUSED:
            self._asking = False
            self.noticed.emit(None)

    def _show_unless_busy(self, result: Run | Sweep | Samples) -> None:
        if not self.runner.busy:
            self.show_result(result)

    def _job_ended(self, last: Snapshot | None, error: BaseException | None) -> None:
        journal = last.journal if last else None
        if journal:
            self.journal_changed.emit(journal)
            if isinstance(last, Run) and not last.generations:
                self.tasks.run(partial(load_result, journal), self._show_unless_busy)
        if error:
            kept = "What was measured is kept, and can be exported." if journal else ""
            retry = partial(self.resume, journal) if journal else self._again
            self.noticed.emit(failure(error, kept, {"Retry": retry}))
        elif isinstance(last, Run):
            log.info(
                "Seed %s on %s. %s", last.experiment.search.seed, last.backend.label, last.verdict
            )


def choice_matching(info: BackendInfo, current: BackendChoice) -> BackendChoice:
    """The back end of a stored result; a user's function only if the user has chosen it."""
    if current.name != info.name:
        return choice_for(info)
    return choice_for(info, info.name, launcher=current.launcher or None, timeout=current.timeout)


def _chip_of(result: Snapshot) -> int | None:
    return result.backend.chip if isinstance(result.backend.chip, int) else None


def _page_of(result: Run | Sweep | Samples) -> str:
    if isinstance(result, Samples):
        return "Validation" if result.validates else "Variation"
    return "Search" if isinstance(result, Run) else "Landscape"
