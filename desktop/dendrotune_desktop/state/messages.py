"""What the window tells the user, in the banner and in the status bar."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from dendrotune.errors import InputError
from dendrotune_desktop.state.notice import Notice, failure, log


class Messages(QObject):
    """Carries notices to the banner, and passing remarks to the status bar."""

    noticed = Signal(object)
    """A Notice for the banner, or None to clear it."""
    said = Signal(str)

    def show(self, notice: Notice | None) -> None:
        self.noticed.emit(notice)

    def say(self, text: str) -> None:
        log.info("%s", text)
        self.said.emit(text)

    def report(self, error: BaseException) -> None:
        self.show(failure(error))

    def attempt(self, action: Callable[[], object]) -> bool:
        """Does something, shows an InputError in the banner, and says whether it succeeded."""
        try:
            action()
        except InputError as error:
            self.report(error)
            return False
        return True
