"""Keeps apart the times that a folder's study was measured on a back end that can change."""

import itertools
from collections.abc import Callable
from pathlib import Path

from dendrotune.files.disk import writing


class Round:
    """The folder in which the same work was interrupted, or else one that holds none of it."""

    def __init__(self, folder: Path, key: str, holds_runs: Callable[[Path], bool]) -> None:
        """`key` names the work, and `holds_runs` says whether a folder has files of it."""
        folders = itertools.chain([folder], (folder / f"round-{i}" for i in itertools.count(2)))
        self._mark = f"unfinished-{key}"
        with writing(folder):
            self.folder = next(
                each
                for each in folders
                if (each / "runs" / self._mark).exists() or not holds_runs(each)
            )
            (self.folder / "runs").mkdir(parents=True, exist_ok=True)
            (self.folder / "runs" / self._mark).touch()

    def finish(self) -> None:
        with writing(self.folder):
            (self.folder / "runs" / self._mark).unlink(missing_ok=True)
