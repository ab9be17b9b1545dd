"""Work on a QThread, with its results delivered in the GUI thread."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QThread, Signal

T = TypeVar("T")


class Worker(QThread):
    """Runs `work` on a thread of its own, and hands each result to the GUI thread.

    The callbacks go through bound methods, since a connected lambda would run in this thread.
    """

    _produced = Signal(object)

    def __init__(
        self,
        parent: QObject,
        work: Callable[[], Iterable[Any]],
        receive: Callable[[Any], None],
        end: Callable[[BaseException | None], None],
    ) -> None:
        super().__init__(parent)
        self._work, self._receive, self._end = work, receive, end
        self._error: BaseException | None = None
        self._produced.connect(self._deliver)
        self.finished.connect(self._finish)

    def run(self) -> None:
        try:
            for result in self._work():
                self._produced.emit(result)
        except BaseException as error:
            self._error = error

    def _deliver(self, result: object) -> None:
        self._receive(result)

    def _finish(self) -> None:
        self.wait()
        self.deleteLater()
        self._end(self._error)


class Tasks(QObject):
    """Runs short work that cannot be stopped, such as reading a file, off the GUI thread."""

    failed = Signal(object)
    idle = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.pending = 0

    def run(
        self,
        work: Callable[[], T],
        receive: Callable[[T], object] | None = None,
        fail: Callable[[BaseException], None] | None = None,
    ) -> None:
        self.stream(lambda: [work()], receive or (lambda _: None), fail)

    def stream(
        self,
        work: Callable[[], Iterable[T]],
        receive: Callable[[T], Any],
        fail: Callable[[BaseException], None] | None = None,
        finish: Callable[[], None] | None = None,
    ) -> None:
        """Receives each result that the work yields. `finish` comes last, after a failure too."""

        def end(error: BaseException | None) -> None:
            self.pending -= 1
            if error:
                (fail or self.failed.emit)(error)
            if finish:
                finish()
            if not self.pending:
                self.idle.emit()

        self.pending += 1
        Worker(self, work, receive, end).start()


class LatestTask:
    """Runs one task at a time. Of the tasks submitted meanwhile, only the latest is run."""

    def __init__(self, tasks: Tasks, fail: Callable[[BaseException], None]) -> None:
        """`fail` hears nothing of a task that a later one replaces."""
        self._tasks = tasks
        self._fail = fail
        self._waiting: Callable[[], None] | None = None
        self.is_running = False

    def run(self, work: Callable[[], T], receive: Callable[[T], object]) -> None:
        self.stream(lambda: [work()], receive)

    def stream(self, work: Callable[[], Iterable[T]], receive: Callable[[T], object]) -> None:
        self._waiting = partial(self._tasks.stream, work, receive, self._report, self._start_next)
        if not self.is_running:
            self._start_next()

    def _report(self, error: BaseException) -> None:
        if self._waiting is None:
            self._fail(error)

    def _start_next(self) -> None:
        start, self._waiting = self._waiting, None
        self.is_running = start is not None
        if start:
            start()


class OrderedTasks:
    """Runs every task, one at a time and in the order in which they were asked for."""

    def __init__(self, tasks: Tasks, fail: Callable[[BaseException], None]) -> None:
        self._tasks = tasks
        self._fail = fail
        self._starts: deque[Callable[[], None]] = deque()

    @property
    def is_running(self) -> bool:
        return bool(self._starts)

    def run(self, work: Callable[[], T], receive: Callable[[T], object]) -> None:
        start = partial(self._tasks.stream, lambda: [work()], receive, self._fail, self._start_next)
        self._starts.append(start)
        if len(self._starts) == 1:
            self._starts[0]()

    def _start_next(self) -> None:
        self._starts.popleft()
        if self._starts:
            self._starts[0]()
