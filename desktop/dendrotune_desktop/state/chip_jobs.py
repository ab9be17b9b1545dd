"""Starts the jobs of the Chip page: a survey, copies of the neuron, and a touch-up."""

from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from dendrotune.experiment import Experiment
from dendrotune.experiment.reshape import suited_to_copies
from dendrotune.jobs.specs import (
    ReplicateSpec,
    ResumeNeuronsSpec,
    SurveySpec,
    TouchUpSpec,
    ValidateNeuronsSpec,
)
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS
from dendrotune.jobs.tuning.keeper import AUTO
from dendrotune.results import Neurons, Run, Snapshot, Survey
from dendrotune.storage.journal.writer import runs_folder
from dendrotune.storage.neurons import SUMMARY
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip import ShownChip
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.jobs import Jobs
from dendrotune_desktop.state.notice import Notice
from dendrotune_desktop.state.results import ShownResults
from dendrotune_desktop.state.services import Services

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
        """The experiment for so many copies. If that differs, the form follows."""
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
            text = "A touch-up is a run of its own. The map and the folder keep the old neuron."
            self._messages.show(Notice(text))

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
