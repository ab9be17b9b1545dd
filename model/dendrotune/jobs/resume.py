"""Goes on with the job in a journal, or extends its search."""

import math

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs.job import BackendSource
from dendrotune.jobs.journalled import named_experiment
from dendrotune.jobs.repeats import RepeatsJob
from dendrotune.jobs.sweep import SweepJob
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.search.base import planned_measurements
from dendrotune.storage import neurons
from dendrotune.storage.journal.reader import Journal


def resume_job(
    journal: Journal,
    backend: BackendSource,
    generations: int | None = None,
    budget: int | None = None,
) -> SearchJob | SweepJob | RepeatsJob:
    """The job that goes on from a journal. `generations` and `budget` are new totals."""
    experiment = named_experiment(journal)
    if journal.header.job != "search" and (generations is not None or budget is not None):
        raise InputError("only a search has generations and a budget")
    if steps := journal.header.sweep_steps:
        return SweepJob(experiment, backend, steps, journal)
    if journal.header.plan:
        return RepeatsJob.resuming(experiment, backend, journal)
    _check_is_no_copy(journal)
    if budget is not None:
        experiment = _with_budget(experiment, journal, budget)
        if generations is None:
            generations = _generations_to_spend(experiment, journal, budget)
    if generations is not None:
        experiment = _with_generations(experiment, journal, generations)
    return SearchJob(experiment, backend, journal)


def _check_is_no_copy(journal: Journal) -> None:
    """Refuses a copy's journal if the CADC may have read it.

    Alone, the CADC's repeats would pass for the fast ADC's, and widen the tolerance.
    """
    journals = journal.path.resolve().parent
    summary = journals.parent / neurons.SUMMARY
    is_in_a_folder = journals.name == neurons.JOURNALS and summary.is_file()
    if is_in_a_folder and neurons.read_summary(summary).cadc:
        raise InputError(
            f"{journal.path.name} is a copy that was measured together with others, and goes on "
            f"only with them: resume {journals.parent}"
        )


def _progress(journal: Journal) -> tuple[int, int]:
    """The generations that the search has had, and the measurements that it has spent."""
    spent = journal.generations[-1].measurements if journal.generations else 0
    return len(journal.generations) - 1, spent


def _with_budget(experiment: Experiment, journal: Journal, budget: int) -> Experiment:
    _, spent = _progress(journal)
    if budget < spent:
        raise InputError(f"is a total, and the run has spent {spent} already", "budget")
    return experiment.edited({"search.budget": budget})


def _generations_to_spend(experiment: Experiment, journal: Journal, budget: int) -> int | None:
    """The new total for a GA that has had all its generations, and now has a larger budget."""
    search = experiment.search
    done, spent = _progress(journal)
    if not (search.reads("generations") and planned_measurements(search) <= spent < budget):
        return None
    each = search.offspring if search.reads("offspring") else search.population
    return done + math.ceil((budget - spent) / each)


def _with_generations(experiment: Experiment, journal: Journal, generations: int) -> Experiment:
    search = experiment.search
    done, spent = _progress(journal)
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
    return experiment.edited({"search.generations": generations})
