"""A job that writes a journal, and can go on from one."""

import secrets
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.disk import package_versions, replacing
from dendrotune.files.history import given_name
from dendrotune.files.journal import records
from dendrotune.files.journal.reader import Journal
from dendrotune.files.journal.writer import JournalWriter, check_unused, new_journal_path
from dendrotune.results import BackendInfo, Run, Status
from dendrotune.runs.job import Job, S, Source

JournalChoice = Journal | Path | bool
"""A journal to go on from, the path of a new one, True for the data folder, or False for none."""


class JournalledJob(Job[S]):
    sweep_steps: int | None = None

    def __init__(self, experiment: Experiment, backend: Source, journal: JournalChoice) -> None:
        super().__init__(experiment, backend)
        self._journal = journal
        self.past = journal if isinstance(journal, Journal) else None
        if isinstance(journal, Path):
            check_unused(journal)

    @property
    def seconds(self) -> float:
        kept = self.past.steps.items() if self.past else ()
        phases = ("search", "sweep", "target") if self._target_repeats else ("search", "sweep")
        done = sum(len(step.offsets) for (phase, _), step in kept if phase in phases)
        return super().seconds * max(0, 1 - done / self.planned)

    def _open(self, held: ExitStack) -> S:
        if self.past is None:
            self.state = super()._open(held)
            if self._journal:
                self._begin(new_journal_path() if self._journal is True else self._journal, held)
            return self.state
        writer = self._take_over(self.past, held)
        self.state = super()._open(held)
        check_same_backend(self.past.header.backend, self.backend.info)
        writer.continue_at(self.past.size)
        self.meter.journal, self.meter.past = writer, self.past
        self.meter.failures = self.past.failures
        self._update(journal=writer.path, started=self.past.header.started)
        if self.experiment != self.past.experiment:
            self._revise(self.experiment)
        return self.state

    def _begin(self, path: JournalChoice, held: ExitStack) -> None:
        assert isinstance(path, Path)
        check_unused(path)
        self.meter.journal = JournalWriter(path, new=True)
        held.callback(self.meter.journal.close)
        self._append(
            records.Header(
                format="dendrotune-journal",
                version=records.VERSION,
                started=self.state.started,
                backend=self.backend.info,
                experiment=self.experiment.model_dump(),
                packages=package_versions(),
                sweep_steps=self.sweep_steps,
            )
        )
        self._update(journal=path)

    def _take_over(self, past: Journal, held: ExitStack) -> JournalWriter:
        writer = JournalWriter(past.path, new=False)
        held.callback(writer.close)
        with past.path.open("rb") as file:
            file.seek(past.size)
            if not past.damage:
                if b"\n" in file.read() or past.path.stat().st_size < past.size:
                    raise InputError(f"{past.path} has changed since it was read; open it again")
                return writer
            # The lines behind the damage may yet be mended by hand, so that file stays as it is.
            copy = past.path.with_stem(f"{past.path.stem}-recovered-{secrets.token_hex(2)}")
            file.seek(0)
            with replacing(copy) as recovered:
                recovered.write(file.read(past.size))
        writer = JournalWriter(copy, new=False)
        held.callback(writer.close)
        return writer

    def _append(self, record: records.Record) -> None:
        if self.meter.journal:
            self.meter.journal.append([record], sync=not self.backend.instant)

    def _revise(self, experiment: Experiment) -> None:
        super()._revise(experiment)
        self._append(records.Revision(experiment.model_dump()))

    def _conclude(self, status: Status) -> None:
        super()._conclude(status)
        validation = self.state.validation if isinstance(self.state, Run) else None
        self._append(records.End(status, validation))


def named_experiment(journal: Journal) -> Experiment:
    name = given_name(journal.path)
    return journal.experiment.edited({"name": name}) if name else journal.experiment


def check_same_backend(then: BackendInfo, now: BackendInfo) -> None:
    for key, before in asdict(then).items():
        if before != (after := getattr(now, key)):
            what = "back end" if key in ("name", "simulated") else key
            raise InputError(
                f"cannot resume: the journal's {what} is {before}, but this one is {after}. "
                "DAC values and scores do not carry over"
            )
