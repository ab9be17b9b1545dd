"""Whether a back end is installed, judged without importing it or starting anything."""

from importlib.util import find_spec
from typing import NamedTuple

from dendrotune.backends.base import BackendChoice
from dendrotune.registry import backend_entry


class Availability(NamedTuple):
    """Whether a back end is installed."""

    ready: bool
    message: str
    """How to get the back end, if it is missing."""


def availability(choice: BackendChoice) -> Availability:
    """Whether a back end can be tried.

    What is behind a launcher counts as ready: only a connection test can tell.
    """
    entry = backend_entry(choice.name)
    if choice.launcher.strip() or all(map(find_spec, entry.modules)):
        return Availability(True, "")
    return Availability(False, entry.installation)
