"""How a test steers and watches the stand-in: through files in the folder $STANDIN_BENCH."""

import json
import os
from pathlib import Path


def folder():
    return Path(os.environ["STANDIN_BENCH"])


def setting(name):
    return json.loads((folder() / "settings.json").read_text())[name]


def is_new_api():
    """From mid 2026. "old" is the one before, and "february" is that with the CADC of 2026."""
    return setting("api") in ("june", "new")


def reloads_calibration():
    """From 12 June to 6 July 2026, each run undid what had been set."""
    return setting("api") == "june"


def has_cadc():
    return setting("api") != "old"


def spoiled(how):
    """The circuits that have this lasting fault."""
    return {int(number) for number, each in setting("spoiled").items() if each == how}


def take_fault():
    """A fault strikes once."""
    path = folder() / "fault"
    if not path.exists():
        return None
    fault = path.read_text()
    path.unlink()
    return fault


def log(event, **facts):
    with (folder() / "events.jsonl").open("a") as file:
        print(json.dumps({"event": event, "pid": os.getpid(), **facts}), file=file)
