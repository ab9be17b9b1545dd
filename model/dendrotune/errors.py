"""Errors whose message is written for the user."""


class DendrotuneError(Exception):
    """A failure with a known cause. Its message is one or two plain lines.

    Examples
    --------
    >>> issubclass(dendrotune.InputError, dendrotune.DendrotuneError)
    """


class InputError(DendrotuneError, ValueError):
    """Bad input.

    Parameters
    ----------
    reason : str
    field : str
        The experiment's dotted key, where one is to blame.

    Examples
    --------
    >>> dendrotune.InputError("must be even", "search.population").field
    """

    def __init__(self, reason: str, field: str = "") -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.reason = reason
        self.field = field


class Question(InputError):
    """Asks for something that neither a file nor the user has said.

    `typed` is an example of an answer on the command line, and `written` the same as a key.
    """

    def __init__(self, question: str, typed: str, written: str) -> None:
        super().__init__(
            f"{question} To answer, add for example {typed} (in TOML or Python, {written})"
        )
        self.question = question


class BackendError(DendrotuneError):
    """The back end cannot go on, and trying again at once would not help."""


class NoEpspError(BackendError):
    """A job's first measurements show nothing but noise."""


class StorageError(DendrotuneError):
    """A file could not be written."""


class Stopped(Exception):
    """Unwinds a job that was asked to stop."""


class Declined(BackendError):
    """A shared chip will not take a measurement, since that would cost too many hardware runs."""
