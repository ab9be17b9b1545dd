"""Reads a past result from its journal or its solution file."""

from pathlib import Path
from typing import Any

from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.files.disk import reading
from dendrotune.files.journal.reader import Journal
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.files.solution import read_solution
from dendrotune.results import Run, Samples, Sweep
from dendrotune.runs.journalled import named_experiment
from dendrotune.runs.repeats import stored_samples
from dendrotune.runs.search import provisional_history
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
    if not isinstance(result := load_result(path), Run):
        held = "a sweep" if isinstance(result, Sweep) else "repeated measurements"
        raise InputError(f"{path} holds {held}, not a search")
    return result
