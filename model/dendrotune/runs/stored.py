"""Past runs: opening them, resuming them, and starting anew from them."""

import math
from pathlib import Path
from typing import Any

from dendrotune import limits
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.pynn.calibrations import kept
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.journal.reader import Journal, is_journal
from dendrotune.files.solution import read_solution
from dendrotune.files.workstation import backend_choice
from dendrotune.registry import BACKENDS
from dendrotune.results import BackendInfo, Run, Sweep
from dendrotune.runs.job import Source
from dendrotune.runs.journalled import named_experiment
from dendrotune.runs.search import SearchJob, provisional_history
from dendrotune.runs.sweep import SweepJob, stored_sweep
from dendrotune.search.base import planned_measurements


def load_result(path: str | Path) -> Run | Sweep:
    """The search or sweep in a journal, finished or not, or the search in a solution file."""
    path = Path(path)
    if path.suffix.lower() != ".jsonl" and not is_journal(path):
        return read_solution(path)
    journal = Journal(path)
    common: dict[str, Any] = {
        "experiment": named_experiment(journal),
        "backend": journal.header.backend,
        "status": journal.status,
        "failures": journal.failures,
        "journal": path,
        "damage": journal.damage,
        "started": journal.header.started,
    }
    if steps := journal.header.sweep_steps:
        return Sweep(**common | stored_sweep(journal, steps))
    return Run(**common | provisional_history(journal), validation=journal.validation)


def load_run(path: str | Path) -> Run:
    if isinstance(result := load_result(path), Sweep):
        raise InputError(f"{path} holds a sweep, not a search")
    return result


def choice_for(info: BackendInfo, name: str | None = None, **overrides: Any) -> BackendChoice:
    """The back end on which a result was made, unless the user names another."""
    if name is None and info.name not in BACKENDS:
        raise InputError(
            f"this run used the back end {info.name}. A file never runs code, so name it "
            "yourself: with --backend, or in the window's back-end field"
        )
    if overrides.get("chip") is None and isinstance(info.chip, int):
        overrides["chip"] = info.chip
    if info.circuits and overrides.get("first_circuit") is None:
        overrides["first_circuit"] = min(info.circuits)
    if overrides.get("calibration") is None and kept(info.calibration or ""):
        overrides["calibration"] = info.calibration
    return backend_choice(name or info.name, **overrides)


def resume_job(
    journal: Journal, backend: Source, generations: int | None = None, budget: int | None = None
) -> SearchJob | SweepJob:
    """`generations` and `budget` are new totals for the whole run."""
    experiment = named_experiment(journal)
    if steps := journal.header.sweep_steps:
        if generations is not None or budget is not None:
            raise InputError("a sweep has no generations and no budget")
        return SweepJob(experiment, backend, steps, journal)
    done = len(journal.generations) - 1
    spent = journal.generations[-1].measurements if journal.generations else 0
    if budget is not None:
        if budget < spent:
            raise InputError(f"is a total, and the run has spent {spent} already", "budget")
        experiment = experiment.edited({"search.budget": budget})
        search = experiment.search
        # A GA that has had all its generations needs more of them to spend a larger budget.
        used_up = search.reads("generations") and planned_measurements(search) <= spent < budget
        if used_up and generations is None:
            each = search.offspring if search.reads("offspring") else search.population
            generations = done + math.ceil((budget - spent) / each)
    if generations is not None:
        search = experiment.search
        if not search.reads("generations"):
            raise InputError(f"{search.strategy} has none; raise the budget", "generations")
        if generations < done or (generations == done and journal.status == "finished"):
            raise InputError(
                f"is a total, and the run has {done} already: for {generations} more, "
                f"give {done + generations}",
                "generations",
            )
        if generations > done and spent >= (search.budget or limits.MEASUREMENTS):
            raise InputError(f"the {spent} measurements are spent; raise it too", "budget")
        experiment = experiment.edited({"search.generations": generations})
    return SearchJob(experiment, backend, journal)


def starting_from(experiment: Experiment, earlier: Run, population: bool = True) -> Experiment:
    """Begin from an earlier winner and, if wanted, its population. No score is carried over."""
    if earlier.estimate is None:
        raise InputError("the earlier run has no solution to start from")
    if earlier.experiment.neuron.tree != experiment.neuron.tree:
        raise InputError("the earlier run tuned a neuron of another shape")
    winner = earlier.estimate.settings
    others = [tuple(row) for row in earlier.populations[-1].tolist()] if population else []
    if winner in others:
        others.remove(winner)
    return experiment.edited({"search.start": (winner, *others)[: limits.POPULATION]})
