"""Appends to a journal, holding a lock that dies with the process."""

import os
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO

import platformdirs
import portalocker

from dendrotune.errors import InputError
from dendrotune.files.disk import writing
from dendrotune.files.journal.records import ENCODER, SUFFIX, Record


def runs_folder() -> Path:
    return platformdirs.user_data_path("dendrotune", appauthor=False) / "runs"


def new_journal_path() -> Path:
    """Names sort by their time."""
    return runs_folder() / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}{SUFFIX}"


def check_unused(path: Path) -> None:
    with writing(path):
        used = path.exists()
    if used:
        raise InputError(f"the journal {path} exists already: resume it, or choose another name")


def is_being_written(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
    except portalocker.LockException:
        return True
    return False


def _locked(file: IO[bytes]) -> bool:
    """Tries a few times, because `is_being_written` holds a lock for a moment too."""
    for _ in range(10):
        with suppress(portalocker.LockException):
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
            return True
        time.sleep(0.02)
    return False


class JournalWriter:
    def __init__(self, path: Path, *, new: bool) -> None:
        self.path = path
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unbuffered, so that a killed process has lost nothing.
            self._file = path.open("xb" if new else "r+b", buffering=0)
        if not _locked(self._file):
            self._file.close()
            raise InputError(f"another run is writing {path}")
        self._end = 0
        self.appended = False

    def continue_at(self, size: int) -> None:
        """Go on after `size` bytes, dropping a torn line behind them."""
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
            unwritten = memoryview(ENCODER.encode_lines(records))
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            self._end = self._file.tell()
            self.appended = True
            if sync:
                os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
