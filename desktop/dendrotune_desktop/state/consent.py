"""Asks before a job holds a real chip for long."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.jobs.costs import LONG_SECONDS, Cheaper, cheaper_way, is_long_on_a_chip
from dendrotune.jobs.job import Job, S
from dendrotune.jobs.queue import cost_left, planned_job
from dendrotune.jobs.specs import JobSpec, SearchSpec
from dendrotune.registry import backend_entry
from dendrotune.storage.queue import QueuedJob
from dendrotune_desktop.wording.costs import Cost, duration


class Answer(Enum):
    """What the user says to a job that would hold the chip for long."""

    CANCEL = auto()
    AS_PLANNED = auto()
    CHEAPER = auto()


class NeedsConsent(Exception):
    """Ends a job before it has connected, so that the user can be asked first."""

    def __init__(self, cost: Cost, cheaper: Cheaper | None) -> None:
        super().__init__()
        self.cost, self.cheaper = cost, cheaper


@dataclass(frozen=True)
class Unconfirmed(JobSpec[S], Generic[S]):
    """Builds a job, and raises NeedsConsent if it would hold a real chip for long.

    This happens in the worker, since only the built job knows its cost, and building it may
    read a long journal.
    """

    spec: JobSpec[S]

    def build(self, choice: BackendChoice) -> Job[S]:
        if is_long_on_a_chip(job := self.spec.on(choice)):
            raise NeedsConsent(Cost.of(job), cheaper_way(self.spec, choice, job.seconds))
        return job


def ask_for_chip_time(
    subject: str, cost: Cost, cheaper: tuple[str, Cost] | None, verb: str = "Run"
) -> Answer:
    """Asks whether to spend that time. Enter takes the cheaper way, or cancels if there is none."""
    box = QMessageBox(QApplication.activeWindow())
    box.setWindowTitle("Chip Time")
    box.setIcon(QMessageBox.Icon.Question)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{subject} would hold the chip for about {duration(cost.seconds)}.")
    details = f"As planned: {cost.counts}."
    roles = QMessageBox.ButtonRole
    default = box.addButton(QMessageBox.StandardButton.Cancel)
    box.setEscapeButton(default)
    planned = box.addButton(f"{verb} as planned ({duration(cost.seconds)})", roles.AcceptRole)
    answers: dict[object, Answer] = {planned: Answer.AS_PLANNED}
    if cheaper:
        name, less = cheaper
        details += f"\n{name}: {less.counts}."
        default = box.addButton(f"{name} ({duration(less.seconds)})", roles.AcceptRole)
        answers[default] = Answer.CHEAPER
    box.setInformativeText(f"{details}\n\nYou can stop at any time, and keep what was measured.")
    box.setDefaultButton(default)
    box.exec()
    box.deleteLater()
    return answers.get(box.clickedButton(), Answer.CANCEL)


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
