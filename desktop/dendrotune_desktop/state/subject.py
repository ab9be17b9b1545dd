"""Says what the window shows, and where its parts differ from that."""

from typing import NamedTuple

from dendrotune.experiment import Experiment
from dendrotune.hardware.placement import spans_in_words
from dendrotune.registry import backend_entry
from dendrotune.results import Neurons, Run, Snapshot, Sweep
from dendrotune.text import counted
from dendrotune_desktop.state.backend import ChosenBackend
from dendrotune_desktop.state.chip import ShownChip
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.drawn import DrawnSettings
from dendrotune_desktop.state.results import ShownResults

_NAME_LETTERS = 36
_NO_CALIBRATION = "no calibration file"


class Subject(NamedTuple):
    """What the window shows, where that is measured, and how the window's parts differ from it."""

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
    return f"{result.started.astimezone():%Y-%m-%d %H:%M:%S}"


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
    """The parts of the experiment that the next run would have otherwise than this one."""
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
