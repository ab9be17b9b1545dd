"""A copy of every calibration that was used, by checksum: the nightly one is gone tomorrow.

A calibration holds for one chip, but does not name it. So a note beside each copy does.
"""

import hashlib
import re
from pathlib import Path

import platformdirs

from dendrotune.errors import InputError, StorageError

NIGHTLY = "nightly"
_SETUP_NAME = re.compile(r"hxcube\d+fpga\d+chip\d+_\d+")
_CHOICES = f"Give --calibration FILE, or --calibration {NIGHTLY} for today's"


def is_checksum(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{64}", text) is not None


def copy_path(checksum: str) -> Path:
    folder = platformdirs.user_data_path("dendrotune", appauthor=False) / "calibrations"
    return folder / f"{checksum}_cocolist.pbin"


def kept(checksum: str) -> bytes | None:
    """The stored copy of a calibration, if it is there and whole."""
    if not is_checksum(checksum):
        return None
    try:
        content = copy_path(checksum).read_bytes()
    except OSError:
        return None
    return content if hashlib.sha256(content).hexdigest() == checksum else None


def keep(checksum: str, content: bytes, chip: str) -> None:
    """Stores a copy of a calibration, and notes the chip on which it has worked."""
    path, chips = copy_path(checksum), _chips(checksum)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if chip not in chips:
            _note_path(checksum).write_text("\n".join([*chips, chip, ""]), encoding="utf-8")
        if kept(checksum) is None:
            path.write_bytes(content)
    except OSError as error:
        raise StorageError(f"cannot keep the calibration as {path}: {error.strerror}") from None


def not_found(checksum: str) -> InputError:
    return InputError(
        f"there is no whole copy at {copy_path(checksum)}, and the nightly one is not that one. "
        f"{_CHOICES}",
        "calibration",
    )


def check_chip(checksum: str, path: str, chip: str) -> None:
    """Refuses a calibration whose path names another setup, or that was used on another."""
    if named := _SETUP_NAME.findall(path):
        owners, evidence = named, "its path"
    else:
        owners, evidence = _chips(checksum), str(_note_path(checksum))
    if owners and chip not in owners:
        raise InputError(
            f"it belongs to the chip {owners[-1]}, according to {evidence}, but this is {chip}. "
            f"{_CHOICES}",
            "calibration",
        )


def _note_path(checksum: str) -> Path:
    return copy_path(checksum).with_name(f"{checksum}_chip.txt")


def _chips(checksum: str) -> list[str]:
    try:
        text = _note_path(checksum).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return []
    return [line for line in text.splitlines() if line]
