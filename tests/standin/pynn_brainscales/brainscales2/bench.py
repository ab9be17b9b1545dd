"""How a test steers and watches the stand-in: through files in the folder $STANDIN_BENCH."""

import json
import os
from pathlib import Path


def folder():
    return Path(os.environ["STANDIN_BENCH"])


def setting(name):
    return json.loads((folder() / "settings.json").read_text())[name]


def is_new_api():
    """From mid 2026; the older one is that of March 2024 to May 2026."""
    return setting("api") == "new"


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
