"""Switches the window to another experiment, result or page, and describes what it shows."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.select import backend_class
from dendrotune.chip_model import KeptModel
from dendrotune.experiment import Experiment
from dendrotune.hardware.placement import spans_in_words
from dendrotune.jobs.loading import choice_for
from dendrotune.registry import backend_entry
from dendrotune.results import BackendInfo, Neurons, Run, Samples, Snapshot, Sweep
from dendrotune.text import counted
from dendrotune_desktop.state.backend import ChipModels, ChosenBackend
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.state.results import DrawnSettings, ShownChip, ShownResults
from dendrotune_desktop.state.services import Messages, Notice


class Navigation(QObject):
    """Switches the document, the results and the page together, so that they always agree."""

    page_wanted = Signal(str)

    def __init__(
        self,
        parent: QObject,
        document: Document,
        backend: ChosenBackend,
        readiness: Readiness,
        results: ShownResults,
        chip: ShownChip,
        models: ChipModels,
        messages: Messages,
    ) -> None:
        super().__init__(parent)
        self._document, self._backend, self._readiness = document, backend, readiness
        self._results, self._messages = results, messages
        self._chip, self._models = chip, models
        document.changed.connect(self._follow_shape)

    def show_page(self, name: str) -> None:
        self.page_wanted.emit(name)

    def begin(self, experiment: Experiment, path: Path | None) -> None:
        """Opens another experiment, and closes the shown run unless a job is running."""
        self._document.replace(experiment, path)
        if not self._readiness.busy:
            self.close_run()
            self._messages.show(None)

    def restore(self, result: Run | Sweep | Samples, others: Sequence[Run] = ()) -> None:
        """Shows a stored result in every panel."""
        self._adopt(result.experiment, result.backend)
        if isinstance(result, Run):
            self._results.show_run(result, others)
        else:
            self._results.show_opened(result)
        self.show_page(_page_of(result))
        self._messages.show(Notice(result.damage) if result.damage else None)

    def restore_neurons(self, neurons: Neurons, asked: Experiment) -> None:
        self._adopt(asked, neurons.backend)
        self._chip.show(None)
        self._chip.show(neurons)
        self.show_page("Chip")
        self._messages.show(None)

    def show_model(self, model: KeptModel, path: Path) -> None:
        """Shows a chip model on the Chip page. Jobs use it only once the user says so."""
        if (shown := self._chip.together) and shown.backend.identity != model.chip:
            self._chip.show(None)
        self._models.show_opened(model)
        self.show_page("Chip")
        use = partial(self._messages.attempt, partial(self._backend.choose_model, str(path)))
        text = f"This shows {path.name}, a model of {model.chip}. Runs do not use it."
        fits = self._backend.identity in (None, model.chip)
        is_chosen = path == self._backend.model_path
        self._messages.show(None if is_chosen else Notice(text, {"Use It": use} if fits else {}))

    def close_run(self) -> None:
        """Leaves only the edited experiment in view. The run stays in the history."""
        self._results.forget_repeated()
        self._chip.show(None)
        self._results.show_run(None)

    def _follow_shape(self) -> None:
        """Hides the run while the neuron has another shape, and shows it again on Undo."""
        results, space = self._results, self._document.experiment.neuron.space
        if self._readiness.busy:
            return
        if results.run and not results.run.experiment.neuron.space.has_rows_of(space):
            results.set_aside()
        elif results.aside and results.aside[0].experiment.neuron.space.has_rows_of(space):
            results.show_run(results.aside[0], results.aside[1:])

    def _adopt(self, experiment: Experiment, backend: BackendInfo) -> None:
        """Adopts a result's experiment and back end, but never moves to or from real hardware."""
        self._document.replace(experiment, None)
        if self._readiness.instant and backend_class(backend.name).instant:
            self._backend.choose(choice_for(backend))
        self._results.forget_repeated()


def _page_of(result: Run | Sweep | Samples) -> str:
    if isinstance(result, Samples):
        return "Validation" if result.validates else "Variation"
    return "Result" if isinstance(result, Run) else "Landscape"


_NAME_LETTERS = 36
_NO_CALIBRATION = "no calibration file"


class Subject(NamedTuple):
    """The texts that say what is shown, where it was measured, and what has changed since."""

    what: str
    where: str
    remark: str = ""


def subject_of(
    document: Document,
    backend: ChosenBackend,
    results: ShownResults,
    chip: ShownChip,
    drawn: DrawnSettings,
) -> Subject:
    edited, run, opened = document.experiment, results.run, results.opened
    if run is None:
        if opened and opened.experiment.asks_the_same(edited) and backend.matches(opened.backend):
            kind = "Landscape" if isinstance(opened, Sweep) else "Repeats"
            return Subject(f"{kind} {_name(opened.experiment)}, {_when(opened)}", _place(opened))
        state = "" if document.path and document.history.isClean() else ", unsaved"
        remark = "The run had another neuron. Undo brings it back." if results.aside else ""
        return Subject(f"Experiment {_name(edited)}{state}", _chosen_place(backend), remark)
    what = f"Run {_name(run.experiment)}, {_when(run)}"
    if isinstance(together := chip.together, Neurons) and chip.selected_copy:
        folder = f" in {together.folder.name}" if together.folder else ""
        what = f"Neuron {chip.selected} of {len(together.runs)} {_name(run.experiment)}{folder}"
    if run.status != "finished":
        what += f", {run.status}"
    if results.others:
        what += f", with {counted(len(results.others), 'other')}"
    if chip.selected_copy:
        # Copies are searched in a way of their own, whatever the form says.
        edited = edited.model_copy(update={"search": run.experiment.search})
    return Subject(what, _place(run), " ".join(_remarks(run, edited, backend, results, drawn)))


def _name(experiment: Experiment) -> str:
    name = " ".join(experiment.name.split()) or "Untitled"
    return f"“{name if len(name) <= _NAME_LETTERS else name[: _NAME_LETTERS - 1] + '…'}”"


def _when(result: Snapshot) -> str:
    started = result.started.astimezone()
    is_today = started.date() == datetime.now().astimezone().date()
    return f"{started:%H:%M:%S}" if is_today else f"{started:%Y-%m-%d %H:%M}"


def _place(result: Snapshot) -> str:
    info = result.backend
    parts = [info.label]
    if circuits := (result.placement.circuits if result.placement else info.circuits):
        parts.append(f"circuits {spans_in_words(circuits, ' to ')}")
    if circuits or info.calibration:
        parts.append(
            f"calibration {info.calibration[:12]}" if info.calibration else _NO_CALIBRATION
        )
    return " · ".join(parts)


def _chosen_place(backend: ChosenBackend) -> str:
    entry, choice = backend.entry, backend.choice
    if backend.reached:
        parts = [backend.reached.label]
    elif entry.users_code:
        parts = [f"{entry.label or 'No function yet'} (your back end)"]
    else:
        chip = f" {choice.chip}" if entry.numbered_chips else ""
        chip += f" on day {choice.day}" if choice.day else ""
        parts = [f"{entry.label}{chip} ({'not connected yet' if entry.real_chip else 'simulated'})"]
    if "first_circuit" in entry.settings:
        parts.append(f"from circuit {choice.first_circuit}")
        if "calibration" not in entry.settings:
            parts.append(_NO_CALIBRATION)
        else:
            named = choice.calibration.rpartition("/")[2][:_NAME_LETTERS]
            parts.append(f"calibration {named}" if named else "today's calibration")
    return " · ".join(parts)


def _remarks(
    run: Run,
    edited: Experiment,
    backend: ChosenBackend,
    results: ShownResults,
    drawn: DrawnSettings,
) -> list[str]:
    remarks = []
    if not run.experiment.neuron.space.has_rows_of(edited.neuron.space):
        remarks.append("The neuron and the form show the experiment that you are editing.")
    else:
        if changes := _changes(run, edited, backend):
            remarks.append(f"Changed for the next run: {', '.join(changes)}.")
        best = run.estimate_at(results.step)
        if best and tuple(drawn.settings.tolist()) != best.settings:
            remarks.append("The neuron's values are edited.")
    if any(other.backend != run.backend for other in results.others):
        remarks.append("The others were measured elsewhere.")
    if results.repeated:
        remarks.append(f"Validation checks the {len(results.repeated)} repeated runs.")
    return remarks


def _changes(run: Run, edited: Experiment, backend: ChosenBackend) -> list[str]:
    """The parts of the experiment that were edited since this run."""
    ran, choice = run.experiment, backend.choice
    same_neuron = ran.asks_the_same(edited, with_target=False)
    # A run fills in its seed, and a touch-up its miss.
    filled = {"earlier_miss", "seed"} if edited.search.seed is None else {"earlier_miss"}
    moved = (
        "first_circuit" in backend_entry(run.backend.name).settings
        and not choice.chip_model
        and run.found_on is None
        and choice.first_circuit != min(run.backend.circuits or [0])
    )
    differs = {
        "neuron": not same_neuron
        or (ran.neuron.genes, ran.neuron.ranges) != (edited.neuron.genes, edited.neuron.ranges),
        "target": (same_neuron and not ran.asks_the_same(edited))
        or ran.target.objective != edited.target.objective,
        "strategy": any(x != getattr(edited.search, k) for k, x in ran.search if k not in filled),
        "hardware": moved or not backend.matches(run.backend),
    }
    return [name for name, is_different in differs.items() if is_different]
