"""The list of past runs. Of each journal, only a few lines are decoded."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.disk import write_whole
from dendrotune.files.journal.reader import parse_header
from dendrotune.files.journal.records import (
    DECODE_ERRORS,
    DECODER,
    SUFFIX,
    End,
    Header,
    Record,
    Revision,
    Step,
)
from dendrotune.files.journal.writer import is_being_written, runs_folder
from dendrotune.report.outcome import Distance, validated_outcome
from dendrotune.results import Status

_NAME = ".name"
_SEARCHED_AT_ONCE = 1 << 18
"""A search holds the GIL, which a window needs back soon."""


@dataclass(frozen=True)
class PastRun:
    path: Path
    name: str
    started: datetime | None = None
    objective: str = ""
    strategy: str = ""
    backend: str = ""
    status: Status | None = None
    """None if the journal cannot be read."""
    verdict: str = ""
    word: str = "Unreadable"
    """The verdict in a word or two."""
    error: Distance | None = None
    is_bound: bool = False
    """Whether no offset shows, so that `error` is its upper bound."""
    measurements: int | None = None
    """Without those of the target and of the validation."""
    hardware_runs: int | None = None
    seed: int | None = None
    compartments: int | None = None


class Watch:
    """Tells what has changed among the journals since it last looked."""

    def __init__(self) -> None:
        self._stamps: dict[str, object] = {}

    def changes(self) -> Iterator[PastRun | Path]:
        """The new and the changed runs, newest first, and the paths of those that are gone."""
        folder, stamps = runs_folder(), {}
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    stamps[entry.name] = ((found := entry.stat()).st_mtime_ns, found.st_size)
        for name in self._stamps.keys() - stamps.keys():
            del self._stamps[name]
            yield folder / name
        for name in sorted((x for x in stamps if x.endswith(SUFFIX)), reverse=True):
            if self._stamps.get(name) != (stamp := (stamps[name], stamps.get(name + _NAME))):
                past = describe(folder / name)
                # A run may be killed without its file changing.
                self._stamps[name] = None if past.status == "running" else stamp
                yield past


def journal_paths() -> list[Path]:
    """Newest first."""
    return sorted(runs_folder().glob(f"*{SUFFIX}"), key=lambda path: path.name, reverse=True)


def describe(path: Path) -> PastRun:
    try:
        is_running = is_being_written(path)
        with path.open("rb") as file:
            header = parse_header(file.readline())
            experiment, end = Experiment.parse(header.experiment), _last(file)
            # Finding it takes most of the file, and only the error needs the measured target.
            is_judged = (
                isinstance(end, End) and end.validation and experiment.target.needs_measuring
            )
            if is_judged and isinstance(revision := _last(file, "revision"), Revision):
                experiment = Experiment.parse(revision.experiment)
            step = _last(file, "step") if header.job == "search" else None
        if not isinstance(end, End):
            end = End("running" if is_running else "interrupted")
        is_over = header.job == "search" and end.status == "finished"
        word = "Not validated" if is_over else end.status.capitalize()
        past = PastRun(
            path=path,
            name=given_name(path) or experiment.name,
            started=header.started,
            objective=experiment.target.objective,
            strategy=experiment.search.strategy if header.job == "search" else header.job,
            backend=header.backend.live().label,
            status=end.status,
            verdict=end.validation.summary if end.validation else word,
            word=word,
            measurements=step.generation.measurements
            if isinstance(step, Step)
            else _planned(header, end),
            hardware_runs=end.hardware_runs,
            seed=experiment.search.seed,
            compartments=experiment.neuron.compartments,
        )
        if end.validation is None:
            return past
        outcome = validated_outcome(experiment, end.validation.live(experiment))
        off, sign = outcome.shown_error
        return replace(past, word=outcome.word, error=off, is_bound=sign == "< ")
    except (OSError, ValueError, KeyError, TypeError, InputError) as error:
        return PastRun(path, path.name, verdict=f"Unreadable: {error}")


def _planned(header: Header, end: End) -> int | None:
    """What a finished sweep or finished repeats have measured."""
    if end.status != "finished" or header.job == "search":
        return None
    repeats = sum(each.repeats for each in header.plan.samples) if header.plan else 0
    return repeats or (header.sweep_steps or 0) ** 2


def _last(file: BinaryIO, record: str = "") -> Record | None:
    """The last line of that kind, or of any. None if it is torn."""
    opening = b'\n{"record":"%s"' % record.encode() if record else b"\n{"
    for end in range(file.seek(0, os.SEEK_END), 0, -_SEARCHED_AT_ONCE):
        start = file.seek(max(0, end - _SEARCHED_AT_ONCE - len(opening)))
        if (found := file.read(end - start).rfind(opening)) >= 0:
            file.seek(start + found + 1)
            with suppress(*DECODE_ERRORS):
                return DECODER.decode(file.readline())
            break
    return None


def name_file(journal: Path) -> Path:
    """A name lives beside its journal, which only a run may write."""
    return journal.with_name(journal.name + _NAME)


def given_name(journal: Path) -> str:
    file = name_file(journal)
    return file.read_text("utf-8", errors="replace")[:200] if file.exists() else ""


def rename(journal: Path, name: str) -> None:
    write_whole(name_file(journal), name)
