"""Starts the window's jobs on the chosen back end, and offers Retry when one fails."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.experiment.reshape import suited_to_copies
from dendrotune.jobs.costs import Cost
from dendrotune.jobs.job import S
from dendrotune.jobs.loading import load_result
from dendrotune.jobs.specs import (
    JobSpec,
    ReplicateSpec,
    ResumeNeuronsSpec,
    ResumeSpec,
    SearchSpec,
    SurveySpec,
    TouchUpSpec,
    ValidateNeuronsSpec,
)
from dendrotune.jobs.suiting import changes_in_words
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS
from dendrotune.jobs.tuning.keeper import AUTO
from dendrotune.results import Neurons, Run, Samples, Snapshot, Survey, Sweep
from dendrotune.storage.journal.writer import runs_folder
from dendrotune.storage.neurons import SUMMARY
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.results import ShownChip, ShownResults
from dendrotune_desktop.state.runner import (
    Answer,
    NeedsConsent,
    Runner,
    State,
    UnconfirmedSpec,
    ask_for_chip_time,
)
from dendrotune_desktop.state.services import Notice, Services, failure, log


class Jobs(QObject):
    """Starts jobs on the runner, asks for consent where needed, and reports how they end."""

    journal_changed = Signal(object)
    succeeded = Signal(object)
    """The last snapshot of a job that has finished or was stopped, with no error."""

    def __init__(
        self,
        parent: QObject,
        runner: Runner,
        document: Document,
        backend: ChosenBackend,
        results: ShownResults,
        services: Services,
    ) -> None:
        super().__init__(parent)
        self._runner, self._backend, self._results = runner, backend, results
        self._messages, self._tasks = services.messages, services.tasks
        self._kept: Experiment | None = None
        """The experiment that a journal, a folder of neurons or the queue got last."""
        self._to_keep: Experiment | None = None
        self._journal: Path | None = None
        self._document = document
        self._again: Callable[[], None] | None = None
        """None for a job of the queue."""
        self._asked: tuple[JobSpec[Any], Callable[[Any], None]]
        self._asking = False
        runner.state_changed.connect(self._withdraw_question)
        runner.backend_failing.connect(self._offer_retry)
        runner.consent_needed.connect(self._ask_for_consent)
        runner.ended.connect(self._job_ended)

    @property
    def busy(self) -> bool:
        return self._runner.busy

    @property
    def document_is_recoverable(self) -> bool:
        """Whether the experiment has no file of its own, but a job has stored it."""
        return self._document.path is None and self._document.experiment == self._kept

    def note_stored(self, experiment: Experiment) -> None:
        self._kept = experiment

    def start(
        self,
        spec: JobSpec[S],
        receive: Callable[[S], None],
        again: Callable[[], None],
        keeps: Experiment | None = None,
    ) -> None:
        """Starts a job, and asks first if it would hold a real chip for long.

        `again` is for Retry. It reads the settings anew, since the user may have mended them.
        `keeps` is the edited experiment, if the job will store that.
        """
        if not self.busy:
            self._again = again
            self._asked = spec, receive
            self._to_keep = keeps
            self._launch(UnconfirmedSpec(spec), self._backend.choice, receive)

    def start_queued(self, spec: JobSpec[Run], choice: BackendChoice) -> None:
        """Starts a queued job. The queue has asked for consent, and reports failures itself."""
        self._again = self._to_keep = None
        self._results.forget_repeated()
        self._launch(spec, choice, self._results.show)

    def adopt_shown_run(self) -> None:
        """Loads the last queued run's experiment into the form, unless that would lose an edit."""
        document, run = self._document, self._results.run
        if (
            run
            and self.document_is_recoverable
            and not run.experiment.asks_the_same(document.experiment)
        ):
            document.replace(run.experiment, None)

    def _launch(
        self, spec: JobSpec[S], choice: BackendChoice, receive: Callable[[S], None]
    ) -> None:
        def receive_and_list(snapshot: S) -> None:
            if self._to_keep and isinstance(snapshot, Run):
                self._follow_adjustment(self._to_keep, snapshot.experiment)
            receive(snapshot)
            self._backend.note_reached(snapshot.backend)
            if self._to_keep and (snapshot.journal or isinstance(snapshot, Neurons)):
                self._kept, self._to_keep = self._to_keep, None
            if snapshot.journal and snapshot.journal != self._journal:
                self._journal = snapshot.journal
                self.journal_changed.emit(snapshot.journal)

        self._journal = None
        self._messages.show(None)
        self._runner.start(spec, choice, receive_and_list)

    def _follow_adjustment(self, asked: Experiment, run: Experiment) -> None:
        """Copies into the form the changes that a job made to fit the back end."""
        if (words := changes_in_words(asked, run)) and self._document.experiment == asked:
            self._to_keep = suited = run.edited({"search.seed": asked.search.seed})
            self._document.apply(lambda _: suited, "Suit the back end")
            self._messages.show(Notice(words))

    def _ask_for_consent(self, need: NeedsConsent) -> None:
        spec, receive = self._asked
        way = need.cheaper
        answer = ask_for_chip_time("This job", need.cost, way and (way.name, Cost.of(way.job)))
        if answer is Answer.CANCEL or self.busy:
            return
        if way and answer is Answer.CHEAPER:
            if isinstance(way.spec, SearchSpec) and spec == SearchSpec(self._document.experiment):
                self._to_keep = cheaper = way.spec.experiment
                self._document.apply(lambda _: cheaper, way.name)
            spec = way.spec
        self._launch(spec, self._runner.choice, receive)

    def search(self, experiment: Experiment, again: Callable[[], None]) -> None:
        if not self.busy:
            self._results.forget_repeated()
            self.start(SearchSpec(experiment), self._results.show, again, keeps=experiment)

    def resume(
        self, journal: Path, generations: int | None = None, budget: int | None = None
    ) -> None:
        spec = ResumeSpec(journal, generations, budget, in_place=True)
        self.start(spec, self._show_resumed, partial(self.resume, journal, generations, budget))

    def _show_resumed(self, result: Run | Sweep | Samples) -> None:
        self._backend.follow(result.backend)
        self._results.show(result)

    def _offer_retry(self, message: str) -> None:
        log.warning("%s", message)
        buttons = {"Retry": self._runner.proceed, "Stop": self._runner.stop}
        text = f"{message.rstrip('.')}. The job is paused, and nothing is lost."
        self._messages.show(Notice(text, buttons, message))
        self._asking = True

    def _withdraw_question(self) -> None:
        """Removes Retry and Stop from the banner once the user has used the toolbar instead."""
        if self._asking and self._runner.state is not State.PAUSED:
            self._asking = False
            self._messages.show(None)

    def _show_unless_busy(self, result: Run | Sweep | Samples) -> None:
        if not self.busy:
            self._results.show(result)

    def _job_ended(self, last: Snapshot | None, error: BaseException | None) -> None:
        journal = last.journal if last else None
        if journal:
            self.journal_changed.emit(journal)
            if isinstance(last, Run) and not last.generations:
                self._tasks.run(partial(load_result, journal), self._show_unless_busy)
        if error and self._again is None:
            log.error("A job of the queue failed: %s", error)
        elif error and self._again:
            kept = "What was measured is kept, and can be exported." if journal else ""
            retry = partial(self.resume, journal) if journal else self._again
            self._messages.show(failure(error, kept, {"Retry": retry}))
        elif last:
            self.succeeded.emit(last)
        if isinstance(last, Run) and not error:
            log.info(
                "Seed %s on %s. %s", last.experiment.search.seed, last.backend.label, last.verdict
            )


_UNFINISHED = "unfinished_neurons"


class ChipJobs(QObject):
    """Starts the Chip page's jobs, and keeps track of the folders that they write."""

    destination_changed = Signal()

    def __init__(
        self,
        parent: QObject,
        jobs: Jobs,
        document: Document,
        backend: ChosenBackend,
        results: ShownResults,
        chip: ShownChip,
        services: Services,
    ) -> None:
        super().__init__(parent)
        self._jobs, self._document, self._backend = jobs, document, backend
        self._results, self._chip = results, chip
        self._messages, self._preferences = services.messages, services.preferences
        self._usual_folder = runs_folder().with_name("neurons")
        self.destination = self._usual_folder
        """Replicate makes a new folder in it, unless the user has chosen one that is empty."""
        jobs.succeeded.connect(self._conclude)

    @property
    def unfinished(self) -> Path | None:
        """The folder of the latest job, if that was stopped or killed."""
        folder = str(self._preferences.value(_UNFINISHED, ""))
        return Path(folder) if folder and Path(folder, SUMMARY).exists() else None

    def forget_unfinished(self) -> None:
        self._preferences.remove(_UNFINISHED)

    def choose_destination(self, folder: Path) -> None:
        self.destination = folder
        self.destination_changed.emit()

    def survey(self, copies: int) -> None:
        spec = SurveySpec(self._suited_to(copies), copies=copies)
        self._jobs.start(spec, self._chip.show, partial(self.survey, copies))

    def replicate(self, copies: int) -> None:
        folder = self._new_folder()
        experiment = self._suited_to(copies)

        def again() -> None:
            if (folder / SUMMARY).exists():
                self.resume(folder)
            else:
                self.replicate(copies)

        self._results.forget_repeated()
        spec = ReplicateSpec(experiment, copies, folder)
        self._jobs.start(spec, self._show_neurons, again, keeps=experiment)

    def _suited_to(self, copies: int) -> Experiment:
        """The experiment adjusted for that many copies. Any change is made in the form too."""
        self._document.apply(partial(suited_to_copies, copies=copies), "Tune all kinds")
        return self._document.experiment

    def resume(self, folder: Path) -> None:
        spec = ResumeNeuronsSpec(folder, in_place=True)
        self._jobs.start(spec, self._show_neurons, partial(self.resume, folder))

    def validate(
        self, neurons: Neurons, copies: tuple[int, ...] | None = None, repeats: int = MOST_REPEATS
    ) -> None:
        """Measures some copies further, or else all that are undecided."""
        again = partial(self.validate, neurons, copies, repeats)
        spec = ValidateNeuronsSpec(neurons, copies, repeats, in_place=True)
        self._jobs.start(spec, self._chip.show, again)

    def touch_up(self, solution: Run) -> None:
        self._results.forget_repeated()
        again = partial(self.touch_up, solution)
        is_copy = solution is self._chip.selected_copy
        self._jobs.start(TouchUpSpec(solution, in_place=True), self._results.show, again)
        if is_copy:
            text = "The map and the folder keep the old neuron. Touch Up All corrects the set."
            self._messages.show(Notice(text))

    def touch_up_all(self, neurons: Neurons, folder: Path | None = None) -> None:
        """Corrects the neurons in a new folder, or goes on with that in `folder`."""
        folder = folder or self._new_folder()
        self._results.forget_repeated()
        spec = TouchUpSpec(neurons, folder=folder, in_place=True)
        self._jobs.start(spec, self._show_neurons, partial(self.touch_up_all, neurons, folder))

    def _new_folder(self) -> Path:
        parent = self.destination
        if parent != self._usual_folder and not any(parent.glob("*")):
            return parent
        name = f"{datetime.now().astimezone():%Y%m%d-%H%M%S}"
        alike = len(list(parent.glob(f"{name}*")))
        return parent / (f"{name}-{alike + 1}" if alike else name)

    def _show_neurons(self, neurons: Neurons) -> None:
        self._backend.follow(neurons.backend)
        self._chip.show(neurons)
        if neurons.status == "finished":
            self.forget_unfinished()
        elif self._preferences.value(_UNFINISHED) != str(neurons.folder):
            self._preferences.setValue(_UNFINISHED, str(neurons.folder))

    def _conclude(self, last: Snapshot) -> None:
        if isinstance(last, Neurons) and last.status == "finished":
            count = f"{last.matches} of {len(last.placements)} neurons match"
            self._messages.say(f"{count}. Saved in {last.folder}")
            if last.advice:
                self._messages.show(Notice(last.advice))
        elif isinstance(last, Survey) and last.learnt and not self._backend.choice.chip_model:
            self._messages.show(
                Notice(
                    "The survey is in this workstation's model of the chip. The setting "
                    "‘Chip model’ was None and is now ‘Remembered’, so that the next runs use it."
                )
            )
            self._messages.attempt(partial(self._backend.choose_model, AUTO))
