"""Leads from a stored result back to the back end that measured it."""

from typing import Any

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.registry import backend_entry
from dendrotune.results import BackendInfo
from dendrotune.storage.workstation import backend_choice


def choice_for(
    info: BackendInfo, name: str | None = None, todays_calibration: bool = False, **overrides: Any
) -> BackendChoice:
    """The back end, chip, calibration and circuits of a result, unless the user names others."""
    if name is None and backend_entry(info.name).users_code:
        raise InputError(
            f"this run used the back end {info.name}. A file never runs code, so name it "
            "yourself: with --backend, or in the window's back-end field"
        )
    own: dict[str, Any] = {"chip": info.chip} if isinstance(info.chip, int) else {}
    if name in (None, info.name):
        place = {"first_circuit": info.first_circuit, "calibration": info.calibration}
        own |= {key: x for key, x in place.items() if key in backend_entry(info.name).settings}
    if todays_calibration:
        own.pop("calibration", None)
    given = {key: value for key, value in overrides.items() if value is not None}
    return backend_choice(name or info.name, **own | given)


def choice_matching(
    info: BackendInfo, current: BackendChoice, todays_calibration: bool = False
) -> BackendChoice:
    """As `choice_for`, in a window. Of the chosen back end, it keeps how that is reached."""
    if current.name != info.name:
        return choice_for(info, None, todays_calibration)
    kept: dict[str, Any] = {"launcher": current.launcher or None, "chip_model": current.chip_model}
    if todays_calibration:
        kept["calibration"] = current.calibration or None
    return choice_for(info, info.name, todays_calibration, timeout=current.timeout, **kept)
