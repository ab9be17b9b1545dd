"""Work on a QThread, with its results delivered in the GUI thread."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QThread, Signal

T = TypeVar("T")


class Worker(QThread):
    """The callbacks go through bound methods: a connected lambda would run in this thread."""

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
    """Short work that cannot be stopped, such as reading a file."""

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
    ) -> None:
        def end(error: BaseException | None) -> None:
            self.pending -= 1
            if error:
                (fail or self.failed.emit)(error)
            if not self.pending:
                self.idle.emit()

        self.pending += 1
        Worker(self, work, receive, end).start()
