"""Draws the paper's figures in a second process, while the first goes on measuring."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from dendrotune.errors import DendrotuneError
from dendrotune.jobs.study import local_processes
from dendrotune_desktop.cli.outputs import figure_files, start_drawing
from dendrotune_desktop.plots.paper import FIGURES, save_paper_figure

if TYPE_CHECKING:
    from dendrotune.results import Snapshot


class FigureProcess:
    """Draws each figure as soon as its results are in.

    The files wait in `drafts`, so that a stopped reproduction never leaves its figures beside
    the report of an earlier one.
    """

    def __init__(self, process: Executor, drafts: Path) -> None:
        self.process, self._drafts = process, drafts
        self._started = process.submit(_start)
        self._results: dict[str, bytes] = {}
        self._figures: dict[str, Future[None]] = {}

    def check(self) -> None:
        """Waits until Qt has started, and raises the reason if it cannot."""
        self._started.result()

    def add(self, job: str, result: Snapshot) -> None:
        # The pool would pickle it on a thread, while this one still fills its cached properties.
        self._results[job] = pickle.dumps(result)
        for figure, jobs in FIGURES.items():
            if job in jobs and all(each in self._results for each in jobs):
                shown = [self._results[each] for each in jobs]
                paths = figure_files(self._drafts, figure)
                self._figures[figure] = self.process.submit(_draw, shown, paths)

    def deliver(self, folder: Path) -> None:
        """Writes each figure's files into the folder, once they are drawn."""
        from dendrotune.files.disk import write_whole
        from dendrotune.files.kinds import check_replaceable, identify

        self.check()
        for figure, drawing in self._figures.items():
            drawing.result()
            for draft in figure_files(self._drafts, figure):
                check_replaceable(folder / draft.name, identify(draft))
                write_whole(folder / draft.name, draft.read_bytes())


@contextmanager
def start_figure_process() -> Iterator[FigureProcess]:
    with TemporaryDirectory(prefix="dendrotune-") as drafts, local_processes(1) as process:
        try:
            yield FigureProcess(process, Path(drafts))
        except BrokenExecutor:
            raise DendrotuneError(
                "the process that draws the figures was lost. Give the same command again"
            ) from None


def _start() -> None:
    start_drawing()
    import dendrotune_desktop.plots.export  # noqa: F401 - loaded while there is nothing to draw


def _draw(results: list[bytes], paths: list[Path]) -> None:
    save_paper_figure([pickle.loads(each) for each in results], *paths)
