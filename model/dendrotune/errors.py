"""Errors whose message is written for the user."""


class DendrotuneError(Exception):
    """A failure with a known cause. Its message is one or two plain lines."""


class InputError(DendrotuneError, ValueError):
    """Bad input. `field` is the experiment's dotted key, where one is to blame."""

    def __init__(self, reason: str, field: str = "") -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.reason = reason
        self.field = field


class BackendError(DendrotuneError):
    """The back end cannot go on, and trying again at once would not help."""


class StorageError(DendrotuneError):
    """A file could not be written."""


class Stopped(Exception):
    """Unwinds a job that was asked to stop."""


class Declined(BackendError):
    """A shared chip will not spend so many runs on the validation of so few neurons."""
