"""Asks before a job holds a real chip for long."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from dendrotune.backends.base import BackendChoice
from dendrotune.jobs.costs import Cheaper, cheaper_way, is_long_on_a_chip
from dendrotune.jobs.job import Job, S
from dendrotune.jobs.specs import JobSpec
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
        if is_long_on_a_chip(job := self.spec.build(choice)):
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
