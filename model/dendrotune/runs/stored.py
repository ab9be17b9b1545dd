"""Past runs: opening them, resuming them, and starting anew from them."""

import math
from pathlib import Path
from typing import Any

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.whole import NO_AMPLITUDES
from dendrotune.files.disk import reading
from dendrotune.files.journal.reader import Journal
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.files.solution import read_solution
from dendrotune.files.workstation import backend_choice
from dendrotune.registry import backend_entry
from dendrotune.results import BackendInfo, Run, Samples, Sweep
from dendrotune.runs.job import Source
from dendrotune.runs.journalled import named_experiment
from dendrotune.runs.repeats import RepeatsJob, stored_samples
from dendrotune.runs.search import SearchJob, provisional_history
from dendrotune.runs.sweep import SweepJob, stored_sweep
from dendrotune.search.base import planned_measurements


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
        "backend": journal.header.backend,
        "status": journal.status,
        "failures": journal.failures,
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


def choice_for(info: BackendInfo, name: str | None = None, **overrides: Any) -> BackendChoice:
    """The back end, chip, calibration and circuits of a result, unless the user names others."""
    if name is None and backend_entry(info.name).users_code:
        raise InputError(
            f"this run used the back end {info.name}. A file never runs code, so name it "
            "yourself: with --backend, or in the window's back-end field"
        )
    own: dict[str, Any] = {"chip": info.chip} if isinstance(info.chip, int) else {}
    if info.circuits and name in (None, info.name):
        own |= {"first_circuit": min(info.circuits), "calibration": info.calibration}
    given = {key: value for key, value in overrides.items() if value is not None}
    return backend_choice(name or info.name, **own | given)


def resume_job(
    journal: Journal, backend: Source, generations: int | None = None, budget: int | None = None
) -> SearchJob | SweepJob | RepeatsJob:
    """`generations` and `budget` are new totals for the whole run."""
    experiment = named_experiment(journal)
    if journal.header.job != "search" and (generations is not None or budget is not None):
        raise InputError("only a search has generations and a budget")
    if steps := journal.header.sweep_steps:
        return SweepJob(experiment, backend, steps, journal)
    if journal.header.plan:
        return RepeatsJob.resuming(experiment, backend, journal)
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


@checked
def starting_from(experiment: Experiment, earlier: Run, population: bool = True) -> Experiment:
    """Begin from an earlier winner and, if wanted, its population. No score is carried over.

    A reference that the earlier run measured keeps its values, so that the target stays the same.
    """
    if earlier.estimate is None:
        raise InputError("the earlier run has no solution to start from")
    if earlier.experiment.neuron.tree != experiment.neuron.tree:
        raise InputError("the earlier run tuned a neuron of another shape")
    winner = earlier.estimate.settings
    others = [tuple(row) for row in earlier.populations[-1].tolist()] if population else []
    if winner in others:
        others.remove(winner)
    changes: dict[str, Any] = {"search.start": (winner, *others)[: limits.POPULATION]}
    measured, is_covered = (
        earlier.experiment,
        set(experiment.inputs) <= set(earlier.experiment.inputs),
    )
    if experiment.target.needs_measuring and is_covered and experiment.asks_the_same(measured):
        keys = (*NO_AMPLITUDES, "target.reference", "target.repeats")
        changes |= {key: measured.value(key) for key in keys}
    return experiment.edited(changes)
