"""Starts the window's jobs on the chosen back end, and offers Retry when they fail."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.jobs.job import S
from dendrotune.jobs.loading import load_result
from dendrotune.jobs.specs import JobSpec, ResumeSpec, SearchSpec
from dendrotune.jobs.suiting import changes_in_words
from dendrotune.results import Neurons, Run, Samples, Snapshot, Sweep
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.consent import Answer, NeedsConsent, Unconfirmed, ask_for_chip_time
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.notice import Notice, failure, log
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.runner import Runner, State
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.wording.costs import Cost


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
        runner.troubled.connect(self._offer_retry)
        runner.withheld.connect(self._ask_for_consent)
        runner.ended.connect(self._job_ended)

    @property
    def busy(self) -> bool:
        return self._runner.busy

    @property
    def document_is_kept(self) -> bool:
        """Whether the experiment has no file, but can be had again from a job that stored it."""
        return self._document.path is None and self._document.experiment == self._kept

    def note_kept(self, experiment: Experiment) -> None:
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
            self._launch(Unconfirmed(spec), self._backend.choice, receive)

    def start_queued(self, spec: JobSpec[Run], choice: BackendChoice) -> None:
        """Starts a job of the queue, which has asked already and reports failures itself."""
        self._again = self._to_keep = None
        self._results.forget_repeated()
        self._launch(spec, choice, self._results.show)

    def adopt_shown_run(self) -> None:
        """After a queue, the form turns to the last run, unless that would lose an edit."""
        document, run = self._document, self._results.run
        if run and self.document_is_kept and not run.experiment.asks_the_same(document.experiment):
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
        """Shows in the form how the experiment was suited to the back end."""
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
        """Takes Retry and Stop off the banner once the toolbar has answered instead."""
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
