"""The files that were opened or saved last."""

from pathlib import Path

from PySide6.QtCore import QSettings

_MOST = 8


def recent_files(preferences: QSettings) -> list[str]:
    return str(preferences.value("recent", "")).splitlines()


def add_recent_file(preferences: QSettings, path: Path) -> None:
    recent = list(dict.fromkeys([str(path.resolve()), *recent_files(preferences)]))
    preferences.setValue("recent", "\n".join(recent[:_MOST]))
