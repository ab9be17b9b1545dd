"""Appends to a journal, holding a lock that dies with the process."""

import os
import secrets
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import IO

import platformdirs
import portalocker

from dendrotune.errors import InputError
from dendrotune.files.disk import held, write_whole, writing
from dendrotune.storage.journal.records import ENCODER, SUFFIX, Header, Record


def runs_folder() -> Path:
    return platformdirs.user_data_path("dendrotune", appauthor=False) / "runs"


def new_journal_path() -> Path:
    """A fresh path in the folder of runs. The names sort by their time."""
    return runs_folder() / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}{SUFFIX}"


def check_unused(path: Path) -> None:
    with writing(path):
        used = path.exists() and not (path.is_file() and path.stat().st_size == 0)
    if used:
        raise InputError(f"the journal {path} exists already: resume it, or choose another name")


def create_journal(path: Path, header: Header) -> int:
    """Creates a journal with its whole header, or not at all, and returns its size."""
    line = ENCODER.encode_lines([header])
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    # A lock on the folder keeps two runs from taking one name.
    with writing(path), held(path.parent):
        check_unused(path)
        write_whole(path, line)
    return len(line)


def is_being_written(path: Path) -> bool:
    with path.open("rb") as file:
        return not _may_use(file, portalocker.LOCK_SH)


def _may_use(file: IO[bytes], lock: portalocker.LockFlags) -> bool:
    """Takes the lock if it is free. Some network file systems have none to take."""
    try:
        portalocker.lock(file, lock | portalocker.LOCK_NB)
    except portalocker.LockException as error:
        return not isinstance(error, portalocker.AlreadyLocked)
    return True


def _locked(file: IO[bytes]) -> bool:
    """Takes the writer's lock. It tries a few times, as `is_being_written` holds one briefly."""
    for _ in range(10):
        if _may_use(file, portalocker.LOCK_EX):
            return True
        time.sleep(0.02)
    return False


class JournalWriter:
    """The one writer of a journal, from its creation until `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with writing(path):
            # Unbuffered, so that a killed process has lost nothing.
            self._file = path.open("r+b", buffering=0)
        if not _locked(self._file):
            self._file.close()
            raise InputError(f"another run is writing {path}")
        self._end = 0
        self.appended = False

    def continue_at(self, size: int) -> None:
        """Goes on after `size` bytes, dropping a torn line behind them."""
        with writing(self.path):
            self._file.truncate(size)
            self._file.seek(size - 1)
            if self._file.read(1) != b"\n":
                self._file.write(b"\n")
            self._end = self._file.tell()

    def append(self, records: Iterable[Record], *, sync: bool = False) -> None:
        with writing(self.path):
            if self._file.tell() != self._end:
                raise OSError("an earlier write failed")
            # Where there are no locks, only the size tells of a second writer.
            if os.fstat(self._file.fileno()).st_size != self._end:
                raise OSError("another run is writing it")
            unwritten = memoryview(ENCODER.encode_lines(records))
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            self._end = self._file.tell()
            self.appended = True
            if sync:
                os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
