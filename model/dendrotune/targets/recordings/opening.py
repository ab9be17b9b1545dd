"""Opens a recording of any format: one file, or the files that hold its sweeps and channels."""

import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import check_size, reading
from dendrotune.files.kinds import TABLE_SUFFIXES, Kind, identify, refusal
from dendrotune.targets.recordings import table
from dendrotune.targets.recordings.choices import Choices, unit_question, with_unit
from dendrotune.targets.recordings.recording import CellRecording
from dendrotune.targets.recordings.signal import (
    Found,
    Series,
    channels_and_sweeps,
    check_count,
    converted,
)
from dendrotune.text import install_command, listed

Source = Path | str | tuple[Path, ...]
"""A file or a folder, pasted text, or several files."""
_BY_SIGNATURE = {b"ABF ": "ABF", b"ABF2": "ABF", b"\x89HDF": "NWB"}
_LIBRARIES = {"ABF": "neo", "NWB": "h5py", "Igor": "igor2"}
_BY_SUFFIX = {".abf": "ABF", ".nwb": "NWB", ".ibw": "Igor", ".pxp": "Igor"}


def open_recording(source: Source, choices: Choices | None = None) -> CellRecording:
    """Opens a recording. Of the choices, only those about reading it count."""
    choices = choices or Choices()
    path = _place(source)
    with reading(path):
        found = _found(source, choices)
        if current := _file_of_current(found, path, choices):
            found += _paired(found, current, choices)
        found = [with_unit(x, choices) if isinstance(x, Series) else x for x in found]
        recording = CellRecording.of(path.absolute().name, found)
        _ask_for_units(recording, choices, is_joined=path.is_dir())
        return recording


def sweep_files(paths: Sequence[Path]) -> list[Path]:
    """The files that may each hold a part of one recording: Igor waves, or else tables."""
    files = sorted(x for x in paths if not x.name.startswith(".") and x.is_file())
    waves = [each for each in files if each.suffix.lower() == ".ibw"]
    return waves or [each for each in files if each.suffix.lower() in TABLE_SUFFIXES]


def _place(source: Source) -> Path:
    if isinstance(source, tuple):
        return source[0].parent
    return source if isinstance(source, Path) else Path("pasted table")


def _found(source: Source, choices: Choices) -> list[Found]:
    if isinstance(source, tuple):
        return _joined(source, choices)
    if isinstance(source, Path) and source.is_dir():
        if not (files := sweep_files(list(source.iterdir()))):
            raise InputError(
                "is a folder without Igor waves or text files of sweeps. An ABF, NWB or packed "
                "Igor file is a whole recording, so open it by itself"
            )
        return _joined(files, choices)
    return _in_file(source, choices)


def _in_file(source: Path | str, choices: Choices) -> list[Found]:
    if isinstance(source, str) or (kind := identify(source, limits.RECORDING_BYTES)).is_table:
        return list(table.read(source, choices))
    if kind is not Kind.RECORDING:
        raise refusal(source, kind, "a recording")
    if choices.columns or choices.select:
        raise InputError("has channels and sweeps, and no columns or data sets to choose")
    return _binary(source, choices)


def _binary(path: Path, choices: Choices) -> list[Found]:
    with path.open("rb") as file:
        form = _BY_SIGNATURE.get(file.read(4)) or _BY_SUFFIX.get(path.suffix.lower())
    if form is None:
        raise InputError("only ABF, NWB and Igor recordings are read; export this one as text")
    try:
        reader = importlib.import_module(f"{__package__}.{form.lower()}")
    except ModuleNotFoundError as error:
        library = _LIBRARIES[form]
        command = install_command(library)
        raise InputError(f"{form} files need {library}. Install it with: {command}") from error
    try:
        found = list(reader.read(path, choices) if form == "Igor" else reader.read(path))
    except InputError:
        raise
    # The libraries raise errors of every type for a damaged file.
    except Exception as error:
        raise InputError(f"is damaged, or no {form} file ({error!s:.200})") from None
    return found


def _series(found: Sequence[Found]) -> list[Series]:
    return [each for each in found if isinstance(each, Series)]


def _joined(files: Sequence[Path], choices: Choices) -> list[Found]:
    """The series of files whose names tell the channel and the sweep. Notes are passed over."""
    check_count(len(files))
    check_size(sum(each.stat().st_size for each in files), limits.IGOR_BYTES)
    contents, notes = {}, []
    for file in files:
        with reading(Path(file.name)):
            if table.is_note(file):
                notes.append(repr(file.name))
            else:
                contents[file] = _in_file(file, choices)
    if not contents:
        raise InputError("no file holds a trace over time")
    parts = channels_and_sweeps([file.stem for file in contents])
    is_one_kind = len({stem for stem, _ in parts}) == 1
    joined: list[Found] = [f"Passed over {listed(notes, 4)}."] if notes else []
    for (stem, key), found in zip(parts, contents.values(), strict=True):
        series = _series(found)
        joined += [each for each in found if isinstance(each, str)]
        is_one_channel = len({each.channel for each in series}) == 1
        for each in series:
            if is_one_channel:
                name = stem or "voltage"
            else:
                name = each.channel if is_one_kind else f"{stem} {each.channel}".strip()
            joined.append(each._replace(channel=name, sweep=key + each.sweep))
    return joined


def _file_of_current(found: Sequence[Found], path: Path, choices: Choices) -> Path | None:
    """The file or folder that `current` names in place of a channel, here or beside `path`."""
    typed = (choices.current or "").strip()
    names = {"", "none", *(each.channel.casefold() for each in _series(found))}
    if typed.casefold() in names or typed.isdecimal():
        return None
    # os.path's functions never raise, whatever the name.
    return next(filter(os.path.exists, [Path(typed), path.parent / typed]), None)


def _paired(found: Sequence[Found], file: Path, choices: Choices) -> list[Series]:
    """Reads the current from another file, and pairs its sweeps with these in order."""
    with reading(Path(file.name)):
        series = _series(_found(file, choices.changed(columns=(), select=())))
        currents = [x for x in series if converted(x.stated_unit)[0] == "pA"] or [
            x for x in series if not x.stated_unit
        ]
        if (count := len({each.channel for each in currents})) != 1:
            raise InputError(f"must hold one channel of current, and has {count}")
        sweeps = {each.sweep: each.signal for each in _series(found)}
        if len(currents) != len(sweeps):
            raise InputError(f"its sweeps number {len(currents)}, and the voltage's {len(sweeps)}")
        paired = []
        for each, sweep in zip(
            sorted(currents, key=lambda x: x.sweep), sorted(sweeps), strict=True
        ):
            own, other = (x.length * x.step_ms for x in (each.signal, sweeps[sweep]))
            if abs(own - other) > 0.05 * other:
                raise InputError(f"lasts {own:g} ms, and the voltage {other:g} ms")
            paired.append(each._replace(channel=file.name, sweep=sweep))
        return paired


def _ask_for_units(recording: CellRecording, choices: Choices, is_joined: bool) -> None:
    """Asks for the unit of a channel that is chosen, or may be the lacking voltage or current."""
    channels = recording.channels
    unitless = [x for x in channels if not (x.stated_unit or choices.unit_of(x.name))]
    kinds = {each.kind for each in channels}
    named = {Path(x).name.casefold() for x in (*choices.channels, choices.current or "")}
    lacks_current = "current" not in kinds and choices.current is None
    for channel in unitless:
        could_be_current = lacks_current and (is_joined or table.CURRENT.search(channel.name))
        if "voltage" not in kinds or could_be_current or channel.name.casefold() in named:
            is_current = "voltage" in kinds or table.CURRENT.search(channel.name)
            raise unit_question(channel.name, "pA" if is_current else "mV")
