"""What the banner shows."""

import logging
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dendrotune.errors import DendrotuneError

log = logging.getLogger("dendrotune")


@dataclass(frozen=True)
class Notice:
    """A text for the banner, with its buttons and the details that can be copied."""

    text: str
    buttons: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    details: str = ""
    dismissed: Callable[[], object] | None = None


def failure(
    error: BaseException, kept: str = "", buttons: Mapping[str, Callable[[], object]] | None = None
) -> Notice:
    """Logs an error, and makes the notice that tells the user of it."""
    known = isinstance(error, DendrotuneError)
    text = str(error) if known else f"Unexpected {type(error).__name__}: {error}"
    log.error("%s", text, exc_info=None if known else error)
    details = "".join(traceback.format_exception(error))
    return Notice(f"{text.rstrip('.')}. {kept}".strip(), buttons or {}, details)
