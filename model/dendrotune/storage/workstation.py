"""How this workstation reaches each back end. No opened file can change it."""

from pathlib import Path
from typing import Any

import platformdirs
import tomli_w

from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.files.disk import read_text, reading, write_whole, writing
from dendrotune.files.toml import parse_toml


def settings_file() -> Path:
    return platformdirs.user_config_path("dendrotune", appauthor=False) / "backends.toml"


def backend_choice(name: str | None, **overrides: Any) -> BackendChoice:
    """The stored settings of that back end, under the overrides that are not None."""
    given = {key: value for key, value in overrides.items() if value is not None}
    name = BackendChoice.parse(given).name if name is None else name
    return BackendChoice.parse({**_stored().get(name, {}), **given, "name": name})


def remember(choice: BackendChoice) -> None:
    """Stores how this workstation reaches a back end."""
    path = settings_file()
    own = choice.model_dump(exclude={"name", "chip", "day"}, exclude_defaults=True)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, tomli_w.dumps(_stored() | {choice.name: own}))


def _stored() -> dict[str, dict[str, Any]]:
    path = settings_file()
    with reading(path):
        stored = parse_toml(read_text(path)) if path.exists() else {}
    if loose := [key for key, value in stored.items() if not isinstance(value, dict)]:
        raise InputError(f"{path}: put '{loose[0]}' under a back end's heading, such as [bss2]")
    return stored
