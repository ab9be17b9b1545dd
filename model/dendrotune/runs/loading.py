"""Reads a past result from its journal or its solution file."""

from pathlib import Path
from typing import Any

from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files import neurons
from dendrotune.files.disk import reading
from dendrotune.files.journal.reader import Journal
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.files.solution import read_solution
from dendrotune.results import Neurons, Run, Samples, Sweep
from dendrotune.runs.generations import provisional_history
from dendrotune.runs.journalled import failure_reason, named_experiment
from dendrotune.runs.repeats import stored_samples
from dendrotune.runs.sweep import stored_sweep


@checked
def load_result(path: str | Path) -> Run | Sweep | Samples:
    """What a journal holds, finished or not, or the search in a solution file."""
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
        "failure_reason": failure_reason(journal),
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
    """As `load_result`, but it refuses all that is no search."""
    if not isinstance(result := load_result(path), Run):
        held = "a sweep" if isinstance(result, Sweep) else "repeated measurements"
        raise InputError(f"{path} holds {held}, not a search")
    return result


@checked
def load_neurons(folder: str | Path) -> Neurons:
    """What `replicate` has left in a folder, finished or not. Its summary names it too."""
    summary = neurons.read_summary(Path(folder))
    folder = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    with reading(folder / neurons.SUMMARY):
        experiment, backend = Experiment.parse(summary.experiment), summary.backend.live()
        placements = summary.placements(experiment)

    def run_of(copy: int) -> Run:
        paths = neurons.solution_path(folder, copy), neurons.journal_path(folder, copy)
        path = next((each for each in paths if each.exists()), None)
        if path:
            return load_run(path)
        return Run(experiment=experiment, backend=backend, status="interrupted")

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
        faults=summary.faults,
        runs=tuple(map(run_of, range(len(placements)))),
        problems={n: x.problem for n, x in enumerate(summary.neurons) if x.problem},
        folder=folder,
    )
