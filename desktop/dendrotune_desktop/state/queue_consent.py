"""Asks before queued jobs hold a real chip for long, and finds cheaper jobs for their places."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec.structs import replace

from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.jobs.costs import LONG_SECONDS, cheaper_way
from dendrotune.jobs.queue import cost_left, planned_job
from dendrotune.jobs.specs import SearchSpec
from dendrotune.registry import backend_entry
from dendrotune.storage.queue import QueuedJob
from dendrotune_desktop.state.consent import Answer, ask_for_chip_time
from dendrotune_desktop.wording.costs import Cost


class ChipPlan(NamedTuple):
    """Jobs on a real chip, each with the cheaper job that could take its place."""

    jobs: list[QueuedJob]
    cheaper: dict[str, QueuedJob]
    name: str


def cost_of(jobs: Collection[QueuedJob]) -> Cost:
    return Cost(*cost_left(jobs))


def is_on_a_chip(job: QueuedJob) -> bool:
    return backend_entry(job.backend.name).real_chip


def chip_plan(jobs: list[QueuedJob], choice_for: Callable[[QueuedJob], BackendChoice]) -> ChipPlan:
    """Picks out the jobs on a real chip, and looks for a cheaper search for each."""
    on_chip = [job for job in jobs if is_on_a_chip(job)]
    cheaper: dict[str, QueuedJob] = {}
    names: set[str] = set()
    for job in on_chip:
        spec, choice = SearchSpec(Experiment.parse(job.experiment)), choice_for(job)
        way = None if job.journal else cheaper_way(spec, choice, job.seconds)
        if way and isinstance(way.spec, SearchSpec):
            cheaper[job.id] = replace(planned_job(way.spec.experiment, choice), id=job.id)
            names.add(way.name)
    return ChipPlan(on_chip, cheaper, names.pop() if len(names) == 1 else "Cheaper searches")


def ask_about(subject: str, plan: ChipPlan, verb: str) -> Answer:
    """Asks the user if the plan takes long. A short one goes ahead as planned."""
    if (cost := cost_of(plan.jobs)).seconds <= LONG_SECONDS:
        return Answer.AS_PLANNED
    less = cost_of([plan.cheaper.get(job.id, job) for job in plan.jobs])
    return ask_for_chip_time(subject, cost, (plan.name, less) if plan.cheaper else None, verb)
