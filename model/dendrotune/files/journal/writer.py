"""Appends to a journal, holding a lock that dies with the process."""

import os
import secrets
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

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
    if path.exists():
        raise InputError(f"the journal {path} exists already: resume it, or choose another name")


def is_being_written(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
    except portalocker.LockException:
        return True
    return False


class JournalWriter:
    def __init__(self, path: Path, *, new: bool) -> None:
        self.path = path
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unbuffered, so that a killed process has lost nothing.
            self._file = path.open("xb" if new else "r+b", buffering=0)
        try:
            portalocker.lock(self._file, portalocker.LOCK_EX | (0 if new else portalocker.LOCK_NB))
        except portalocker.LockException:
            self._file.close()
            raise InputError(f"another run is writing {path}") from None
        self._end = 0

    def continue_at(self, size: int) -> None:
        """Go on after `size` bytes, dropping a torn line behind them."""
        with writing(self.path):
            self._file.truncate(size)
            self._file.seek(size - 1)
            if self._file.read(1) != b"\n":
                self._file.write(b"\n")
            self._end = self._file.tell()

    def append(self, records: Sequence[Record], *, sync: bool = False) -> None:
        with writing(self.path):
            if self._file.tell() != self._end:
                raise OSError("an earlier write failed")
            unwritten = memoryview(ENCODER.encode_lines(records))
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            self._end = self._file.tell()
            if sync:
                os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
