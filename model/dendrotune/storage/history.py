"""The list of past runs. Of each journal, only a few lines are decoded."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from dendrotune.experiment import Experiment
from dendrotune.files.disk import DECODE_ERRORS, write_whole
from dendrotune.report.outcome import Distance, validated_outcome
from dendrotune.results import Status
from dendrotune.storage.journal.reader import parse_header
from dendrotune.storage.journal.records import (
    DECODER,
    SUFFIX,
    End,
    Header,
    Record,
    Revision,
    Step,
)
from dendrotune.storage.journal.writer import is_being_written, runs_folder

_NAME = ".name"
_SEARCHED_AT_ONCE = 1 << 18
"""A search holds the GIL, which a window needs back soon."""


@dataclass(frozen=True)
class PastRun:
    """One line of the list of past runs."""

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
        folder = runs_folder()
        stamps = _stamps_in(folder)
        for name in self._stamps.keys() - stamps.keys():
            del self._stamps[name]
            yield folder / name
        for name in sorted((x for x in stamps if x.endswith(SUFFIX)), reverse=True):
            stamp = stamps[name], stamps.get(name + _NAME)
            if self._stamps.get(name) != stamp:
                past = describe(folder / name)
                # A run may be killed without its file changing.
                self._stamps[name] = None if past.status == "running" else stamp
                yield past


def _stamps_in(folder: Path) -> dict[str, tuple[int, int]]:
    """The time of the last change and the size of each file, by its name."""
    stamps = {}
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                status = entry.stat()
                stamps[entry.name] = status.st_mtime_ns, status.st_size
    return stamps


def describe(path: Path) -> PastRun:
    """Sums up a journal. One that cannot be read is listed too, with the cause."""
    try:
        return _summed_up(path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        return PastRun(path, path.name, verdict=f"Unreadable: {error}")


def _summed_up(path: Path) -> PastRun:
    is_running = is_being_written(path)
    with path.open("rb") as file:
        header = parse_header(file.readline())
        experiment = Experiment.parse(header.experiment)
        is_search = header.job == "search"
        end = _last(file)
        if not isinstance(end, End):
            end = End("running" if is_running else "interrupted")
        # Finding a revision takes most of the file, and only the error needs the measured target.
        if end.validation and experiment.target.needs_measuring:
            revision = _last(file, "revision")
            if isinstance(revision, Revision):
                experiment = Experiment.parse(revision.experiment)
        step = _last(file, "step") if is_search else None
    measurements = step.generation.measurements if isinstance(step, Step) else _planned(header, end)
    word = "Not validated" if is_search and end.status == "finished" else end.status.capitalize()
    past = PastRun(
        path=path,
        name=given_name(path) or experiment.name,
        started=header.started,
        objective=experiment.target.objective,
        strategy=experiment.search.strategy if is_search else header.job,
        backend=header.backend.live().label,
        status=end.status,
        verdict=end.validation.summary if end.validation else word,
        word=word,
        measurements=measurements,
        hardware_runs=end.hardware_runs,
        seed=experiment.search.seed,
        compartments=experiment.neuron.compartments,
    )
    if end.validation is None:
        return past
    outcome = validated_outcome(experiment, end.validation.live(experiment))
    off, _ = outcome.shown_error
    return replace(past, word=outcome.word, error=off, is_bound=outcome.shows_bound)


def _planned(header: Header, end: End) -> int | None:
    """What a finished sweep or finished repeats have measured."""
    if end.status != "finished" or header.job == "search":
        return None
    repeats = sum(each.repeats for each in header.plan.samples) if header.plan else 0
    return repeats or (header.sweep_steps or 0) ** 2


def _last(file: BinaryIO, record: str = "") -> Record | None:
    """Decodes the last line of that kind of record, or of any. A torn one gives None."""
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
    """The file that holds a run's name. It lies beside the journal, which only a run writes."""
    return journal.with_name(journal.name + _NAME)


def given_name(journal: Path) -> str:
    """The name that the user gave a run afterwards, or an empty string."""
    file = name_file(journal)
    return file.read_text("utf-8", errors="replace")[:200] if file.exists() else ""


def rename(journal: Path, name: str) -> None:
    write_whole(name_file(journal), name)
