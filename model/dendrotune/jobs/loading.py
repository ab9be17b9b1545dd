"""Loads a past result from its journal or solution, and finds the back end that measured it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dendrotune.arguments import checked
from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.disk import reading
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.hardware.placement import Placement, spans_in_words
from dendrotune.jobs.journalled import last_failure, named_experiment
from dendrotune.jobs.repeats import stored_samples
from dendrotune.jobs.sweep import stored_sweep
from dendrotune.jobs.tuning.generations import provisional_history
from dendrotune.registry import backend_entry
from dendrotune.results import BackendInfo, Neurons, Run, Samples, Sweep
from dendrotune.storage import neurons
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.solution import read_solution
from dendrotune.storage.workstation import backend_choice


def choice_for(
    info: BackendInfo, name: str | None = None, todays_calibration: bool = False, **overrides: Any
) -> BackendChoice:
    """The back end, chip, day, calibration and circuits of a result, unless others are named."""
    if name is None and backend_entry(info.name).users_code:
        raise InputError(
            f"this run used the back end {info.name}. A file never runs code, so name it "
            "yourself: with --backend, or in the window's back-end field"
        )
    own: dict[str, Any] = {"chip": info.chip} if isinstance(info.chip, int) else {}
    if name in (None, info.name):
        place = {"first_circuit": info.first_circuit, "calibration": info.calibration}
        own |= {key: x for key, x in place.items() if key in backend_entry(info.name).settings}
        own["day"] = info.day
    if todays_calibration:
        own.pop("calibration", None)
    given = {key: value for key, value in overrides.items() if value is not None}
    return backend_choice(name or info.name, **own | given)


def choice_matching(
    info: BackendInfo, current: BackendChoice, todays_calibration: bool = False
) -> BackendChoice:
    """As `choice_for`, in a window. Of the chosen back end, it keeps how that is reached."""
    if current.name != info.name:
        return choice_for(info, None, todays_calibration)
    kept: dict[str, Any] = {"launcher": current.launcher or None, "chip_model": current.chip_model}
    if todays_calibration:
        kept["calibration"] = current.calibration or None
        kept["day"] = current.day if current.chip == info.chip else None
    return choice_for(info, info.name, todays_calibration, timeout=current.timeout, **kept)


@checked
def load_result(path: str | Path) -> Run | Sweep | Samples:
    """Reads the result in a journal, finished or not, or the search in a solution.

    Parameters
    ----------
    path : path

    Examples
    --------
    >>> dendrotune.load_result(dendrotune.run("length").journal)
    """
    path = Path(path)
    with reading(path):
        if (kind := identify(path)) not in (Kind.JOURNAL, Kind.SOLUTION, Kind.OTHER):
            raise refusal(path, kind, "a solution or a journal")
    if kind is not Kind.JOURNAL:
        return read_solution(path)
    journal = Journal(path)
    common: dict[str, Any] = {
        "experiment": named_experiment(journal),
        "backend": journal.backend,
        "placement": journal.placement,
        "status": journal.status,
        "failures": journal.failures,
        "failure_reason": str(last_failure(journal) or ""),
        "hardware_runs": journal.hardware_runs if journal.header.version > 1 else None,
        "journal": path,
        "damage": journal.damage,
        "started": journal.header.started,
    }
    if steps := journal.header.sweep_steps:
        return Sweep(**common | stored_sweep(journal, steps))
    if plan := journal.header.plan:
        return Samples(**common | stored_samples(journal, plan))
    return Run(**common | provisional_history(journal), validation=journal.validation)


def load_run(path: str | Path) -> Run:
    """Loads a search. It refuses any other kind of result."""
    if not isinstance(result := load_result(path), Run):
        held = "a sweep" if isinstance(result, Sweep) else "repeated measurements"
        raise InputError(f"{path} holds {held}, not a search")
    return result


def load_copy(
    path: Path, copy: int, experiment: Experiment, first: BackendInfo, placement: Placement | None
) -> Run:
    """A copy's solution or journal. It refuses one that is not that of the folder's neuron."""
    mend = "Put the right file back, or remove this one"
    try:
        run = load_run(path)
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. {mend}") from None
    if replace(run.backend, circuits=None) != replace(first, circuits=None):
        cause = f"it was tuned on {run.backend.origin}"
    elif not run.experiment.asks_the_same(experiment):
        cause = "it was tuned for another neuron or target"
    elif run.placement and placement and run.placement.circuits != placement.circuits:
        cause = f"it lies on circuits {spans_in_words(run.placement.circuits, ' to ')}"
    else:
        return run
    raise InputError(f"{path} is not neuron {copy} of its folder: {cause}. {mend}")


@checked
def load_neurons(folder: str | Path) -> Neurons:
    """Reads the copies that `replicate` wrote, finished or not.

    Parameters
    ----------
    folder : path
        Their folder, or its summary.

    Examples
    --------
    >>> dendrotune.replicate("traces", 2, out="neurons")
    >>> dendrotune.load_neurons("neurons").runs
    """
    summary = neurons.read_summary(Path(folder))
    folder = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    with reading(folder / neurons.SUMMARY):
        experiment, backend = Experiment.parse(summary.experiment), summary.backend.live()
        placements = summary.placements(experiment)

    def run_of(copy: int) -> Run:
        paths = neurons.solution_path(folder, copy), neurons.journal_path(folder, copy)
        path = next((each for each in paths if each.exists()), None)
        if path:
            return load_copy(path, copy, experiment, backend, placements[copy])
        return Run(experiment=experiment, backend=backend, status="interrupted")

    runs = tuple(map(run_of, range(len(placements))))
    problems = {
        copy: entry.problem or f"{entry.file} is missing, and so is its journal"
        for copy, (entry, run) in enumerate(zip(summary.neurons, runs, strict=True))
        if entry.problem or (entry.file and not run.estimate)
    }
    return Neurons(
        experiment=experiment,
        backend=backend,
        placement=placements[0],
        placements=placements,
        status="interrupted" if summary.status == "running" else summary.status,
        hardware_runs=summary.hardware_runs,
        chip_seconds=summary.chip_seconds,
        cadc_gain=summary.cadc.gain if summary.cadc else None,
        started=summary.started,
        faults=summary.live_faults(),
        runs=runs,
        problems=problems,
        folder=folder,
    )
