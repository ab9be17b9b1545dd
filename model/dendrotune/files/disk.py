"""Reading with plain errors, and writing a file whole or not at all."""

import csv
import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from dendrotune import limits
from dendrotune.errors import InputError, StorageError

T = TypeVar("T")
NEWER_VERSION = "written by a newer Dendrotune; upgrade to open it"
_PROTECTED = "it is write-protected"
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong inside into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it again as UTF-8") from None
    except InputError as error:
        # The error is changed in place, since callers tell its subclasses apart.
        error.reason = f"{path}: {error}"
        error.args = (error.reason,)
        error.field = ""
        raise


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write into a StorageError that names the file."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from None


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise InputError(f"larger than the limit of {most_bytes / 1e6:g} MB")


def read_text(path: Path) -> str:
    """Reads a file of one of our own formats. Call it within `reading`."""
    check_size(path.stat().st_size, limits.FILE_BYTES)
    return path.read_text(encoding="utf-8-sig")


def decoded(content: bytes) -> str:
    """The text in another program's file, which may be UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Its ranking takes UTF-8 with a few symbols such as λ or − for cp1252.
    best = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    if best is None or "\0" in (text := str(best)):
        raise InputError("is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    return text


class _Versioned(msgspec.Struct):
    version: int


def decode_versioned(content: str | bytes, stored_type: type[T], newest: int, damaged: str) -> T:
    """Decodes JSON of a version up to `newest`. `damaged` begins the message for any other flaw."""
    try:
        if msgspec.json.decode(content, type=_Versioned).version > newest:
            raise InputError(NEWER_VERSION)
        return msgspec.json.decode(content, type=stored_type)
    except DECODE_ERRORS as error:
        raise InputError(f"{damaged}: {error}") from None


def _is_protected(path: Path) -> bool:
    """Looks at the permission bits too, since they stop neither root nor a rename."""
    return path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK))


def check_unprotected(path: Path) -> None:
    with writing(path):
        if _is_protected(path):
            raise InputError(f"cannot write {path}: {_PROTECTED}")


def check_writable(path: Path) -> None:
    """Refuses a result's path before chip time is spent on the result."""
    with writing(path):
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        folder = (Path(os.path.realpath(path)) if path.is_symlink() else path).parent
        if not folder.is_dir():
            raise InputError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")
    check_unprotected(path)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and synced.

    It never takes that of a write-protected file.
    """
    final = path.resolve()
    draft = final.with_name(f".{secrets.token_hex(6)}.part")
    with writing(path):
        try:
            # Many small writes would hand the GIL back too briefly for a window to take it.
            with draft.open("xb", buffering=1 << 20) as file:
                if final.exists():
                    shutil.copymode(final, draft)  # A private file stays private.
                yield file
                file.flush()
                os.fsync(file.fileno())
            if _is_protected(final):
                raise PermissionError(_PROTECTED)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def held(folder: Path, wait: bool = True) -> Iterator[None]:
    """A lock on the folder, which dies with the process. Some file systems have none to take."""
    import portalocker

    with ExitStack() as stack:
        with suppress(OSError, portalocker.LockException):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                flags = portalocker.LOCK_EX if wait else portalocker.LOCK_EX | portalocker.LOCK_NB
                portalocker.lock(descriptor, flags)
            except portalocker.AlreadyLocked:
                raise InputError(f"another job is writing {folder}") from None
        yield


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def json_document(fields: dict[str, object]) -> str:
    """JSON with a line for each key and for each entry of a list, and null for NaN."""

    def line(value: object) -> str:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()

    def lines(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n    " + ",\n    ".join(map(line, value)) + "\n  ]"
        return line(value)

    return "{\n" + ",\n".join(f'  "{key}": {lines(x)}' for key, x in fields.items()) + "\n}\n"


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        csv.writer(text).writerows(map(spreadsheet_row, rows))
        text.detach()


def spreadsheet_row(row: Sequence[object]) -> list[object]:
    """The cells to write: NaN becomes empty, and text that a spreadsheet would run stays text."""
    return [_inert(x) if isinstance(x, str) else x if x == x else None for x in row]


def _inert(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


@cache
def package_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {name: version(name) for name in ("dendrotune", "numpy", "scipy", "deap", "cma")}
