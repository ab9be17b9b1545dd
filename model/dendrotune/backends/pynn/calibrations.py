"""A copy of every calibration that was used, by checksum: the nightly one is gone tomorrow."""

import hashlib
import re
from pathlib import Path

import platformdirs

from dendrotune.errors import StorageError


def is_checksum(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{64}", text) is not None


def copy_path(checksum: str) -> Path:
    folder = platformdirs.user_data_path("dendrotune", appauthor=False) / "calibrations"
    return folder / f"{checksum}_cocolist.pbin"


def kept(checksum: str) -> bytes | None:
    """The copy, if it is there and whole."""
    if not is_checksum(checksum):
        return None
    try:
        content = copy_path(checksum).read_bytes()
    except OSError:
        return None
    return content if hashlib.sha256(content).hexdigest() == checksum else None


def keep(checksum: str, content: bytes) -> None:
    if kept(checksum) is None:
        path = copy_path(checksum)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise StorageError(f"cannot keep the calibration as {path}: {error.strerror}") from None
