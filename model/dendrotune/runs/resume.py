"""Goes on with the job in a journal, or extends its search."""

import math

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.journal.reader import Journal
from dendrotune.runs.job import BackendSource
from dendrotune.runs.journalled import named_experiment
from dendrotune.runs.repeats import RepeatsJob
from dendrotune.runs.search import SearchJob
from dendrotune.runs.sweep import SweepJob
from dendrotune.search.base import planned_measurements


def resume_job(
    journal: Journal,
    backend: BackendSource,
    generations: int | None = None,
    budget: int | None = None,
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
