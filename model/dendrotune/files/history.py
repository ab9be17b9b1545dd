"""The list of past runs. Only the first and the last line of each journal are read."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from dendrotune.errors import InputError
from dendrotune.files.disk import write_whole
from dendrotune.files.journal.reader import parse_header
from dendrotune.files.journal.records import DECODE_ERRORS, DECODER, SUFFIX, End
from dendrotune.files.journal.writer import is_being_written, runs_folder
from dendrotune.results import Status

_TAIL_BYTES = (8_000, 1_500_000)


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


def journal_paths() -> list[Path]:
    """Newest first."""
    return sorted(runs_folder().glob(f"*{SUFFIX}"), key=lambda path: path.name, reverse=True)


def describe(path: Path) -> PastRun:
    try:
        with path.open("rb") as file:
            header = parse_header(file.readline())
            for size in _TAIL_BYTES:
                file.seek(max(0, os.fstat(file.fileno()).st_size - size))
                _, newline, last = file.read().rstrip().rpartition(b"\n")
                if newline:
                    break
        end = End("running" if is_being_written(path) else "interrupted")
        with suppress(*DECODE_ERRORS):
            end = record if isinstance(record := DECODER.decode(last), End) else end
        experiment = header.experiment
        is_over = header.job == "search" and end.status == "finished"
        unjudged = "Not validated" if is_over else end.status.capitalize()
        return PastRun(
            path=path,
            name=given_name(path) or str(experiment["name"]),
            started=header.started,
            objective=str(experiment["target"]["objective"]),
            strategy=str(experiment["search"]["strategy"])
            if header.job == "search"
            else header.job,
            backend=header.backend.live().label,
            status=end.status,
            verdict=end.validation.summary if end.validation else unjudged,
        )
    except (OSError, ValueError, KeyError, TypeError, InputError) as error:
        return PastRun(path, path.name, verdict=f"Unreadable: {error}")


def name_file(journal: Path) -> Path:
    """A name lives beside its journal, which only a run may write."""
    return journal.with_name(journal.name + ".name")


def given_name(journal: Path) -> str:
    file = name_file(journal)
    return file.read_text("utf-8", errors="replace")[:200] if file.exists() else ""


def rename(journal: Path, name: str) -> None:
    write_whole(name_file(journal), name)
