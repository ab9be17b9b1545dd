"""Opens a recording of any format."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import reading
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.files.recordings import table
from dendrotune.files.recordings.recording import CellRecording
from dendrotune.files.tables import Choices
from dendrotune.text import install_command

_BY_SIGNATURE = {b"ABF ": "ABF", b"ABF2": "ABF", b"\x89HDF": "NWB"}
_LIBRARIES = {"ABF": "neo", "NWB": "h5py", "Igor": "igor2"}
_BY_SUFFIX = {".abf": "ABF", ".nwb": "NWB", ".ibw": "Igor", ".pxp": "Igor"}


def open_recording(
    source: Path | str, columns: Sequence[str] = (), select: Sequence[str] = ()
) -> CellRecording:
    """Opens a file, or pasted text. `columns` and `select` apply only to a table."""
    path = source if isinstance(source, Path) else Path("pasted table")
    with reading(path):
        kind = identify(path, limits.RECORDING_BYTES) if isinstance(source, Path) else Kind.TABLE
        if kind.is_table:
            choices = Choices(columns=columns, select=select)
            return CellRecording.of(path.name, list(table.read(source, choices)))
        if kind is not Kind.RECORDING:
            raise refusal(path, kind, "a recording")
        if columns or select:
            raise InputError("has channels and sweeps, and no columns or data sets to choose")
        return _binary(path)


def _binary(path: Path) -> CellRecording:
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
        return CellRecording.of(path.name, list(reader.read(path)))
    except InputError:
        raise
    # The libraries raise errors of every type for a damaged file.
    except Exception as error:
        raise InputError(f"is damaged, or no {form} file ({error!s:.200})") from None
