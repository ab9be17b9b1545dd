"""A job that writes a journal, and can go on from one."""

from contextlib import ExitStack, closing
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.failures import Failure
from dendrotune.files.disk import check_unprotected, package_versions
from dendrotune.jobs.job import BackendSource, Job, S
from dendrotune.results import BackendInfo, Progress, Run, Status
from dendrotune.storage import stored
from dendrotune.storage.history import given_name
from dendrotune.storage.journal import records
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.journal.writer import (
    JournalWriter,
    check_unused,
    create_journal,
    new_journal_path,
)

JournalChoice = Journal | PathLike[str] | str | bool
"""A journal to go on from, the path of a new one, True for the data folder, or False for none."""


class JournalledJob(Job[S]):
    """A job that writes each measurement to a journal. `past` is the one that it goes on from."""

    def __init__(
        self, experiment: Experiment, backend: BackendSource, journal: JournalChoice
    ) -> None:
        super().__init__(experiment, backend)
        self._journalled = journal is not False
        self.past = journal if isinstance(journal, Journal) else None
        self._path = None if isinstance(journal, Journal | bool) else Path(journal)
        if self.past:
            self._keep_placement(self.past.backend, self.past.placement)
        if self._path:
            check_unused(self._path)

    @property
    def seconds(self) -> float:
        kept = self.past.steps.items() if self.past else ()
        phases = {"search", "sweep", "repeats"}
        if self.target_repeats:
            phases.add("target")
        done = sum(len(step.offsets) for (phase, _), step in kept if phase in phases)
        return super().seconds * max(0, 1 - done / max(1, self.planned))

    def _open(self, held: ExitStack) -> S:
        if self.past:
            self._resume(self.past, held)
            return self.state
        self.state = super()._open(held)
        if self._journalled:
            path = self._path or new_journal_path()
            size = create_journal(path, self._header())
            self.acquisition.journal = held.enter_context(closing(JournalWriter(path)))
            self.acquisition.journal.continue_at(size)
            self._update(journal=path)
        return self.state

    def _header(self) -> records.Header:
        return records.Header(
            format="dendrotune-journal",
            version=records.VERSION,
            started=self.state.started,
            backend=stored.Backend.of(self.backend.info),
            placement=stored.Placement.of(self.backend.placement),
            experiment=self.experiment.model_dump(),
            packages=package_versions(),
        )

    def _resume(self, past: Journal, held: ExitStack) -> None:
        check_unprotected(past.path)
        # The lock comes first, so that a second process never opens the chip.
        writer = held.enter_context(closing(JournalWriter(past.path)))
        past.check_unchanged()
        self.state = super()._open(held)
        check_same_backend(past.backend, self.backend.info)
        if past.damage:
            # The lines behind the damage may yet be mended by hand, so that file stays as it is.
            writer = held.enter_context(closing(JournalWriter(past.recovered())))
        writer.continue_at(past.size)
        self.acquisition.journal = writer
        self.acquisition.past = past
        self.acquisition.failures = past.failures
        self.acquisition.last_failure = last_failure(past)
        self.acquisition.hardware_runs = past.hardware_runs
        self._update(journal=writer.path, started=past.header.started)
        if self.experiment != past.experiment:
            self._revise(self.experiment)

    def _append(self, record: records.Record) -> None:
        if self.acquisition.journal:
            self.acquisition.journal.append([record], sync=self.backend.costly)

    def _revise(self, experiment: Experiment) -> None:
        super()._revise(experiment)
        self._append(records.Revision(experiment.model_dump()))

    def _report(self, progress: Progress, **changes: Any) -> None:
        super()._report(progress, failure_reason=self.acquisition.reason, **changes)

    def _conclude(self, status: Status) -> None:
        super()._conclude(status)
        nothing_new = self.acquisition.journal and not self.acquisition.journal.appended
        if nothing_new and self.past and self.past.status == "finished":
            return
        validation = self.state.validation if isinstance(self.state, Run) else None
        self._append(
            records.End(status, stored.Validation.of(validation), self.acquisition.hardware_runs)
        )


def last_failure(journal: Journal) -> Failure | None:
    """Why the last of a journal's measurements that failed did so."""
    failures = [each.live_failure() for each in journal.measurements()] if journal.failures else []
    return next(filter(None, reversed(failures)), None)


def named_experiment(journal: Journal) -> Experiment:
    """The journal's experiment, under the name that the user has given the run since."""
    name = given_name(journal.path)
    return journal.experiment.edited({"name": name}) if name else journal.experiment


def check_same_backend(then: BackendInfo, now: BackendInfo) -> None:
    """Refuses to resume on another back end, chip, day, calibration or placement."""
    for key, before in asdict(then).items():
        if before != (after := getattr(now, key)):
            what = "back end" if key in ("name", "simulated") else key
            if key == "circuits":
                before, after = (f"from {each.first_circuit} on" for each in (then, now))
                what = "placement"
            elif key == "day":
                before, after = before or 0, after or 0
            raise InputError(
                f"cannot resume: the journal's {what} is {before}, but this one is {after}. "
                "DAC values and scores do not carry over"
            )
