"""The program's icon."""

from importlib.resources import files

from PySide6.QtGui import QIcon


def program_icon() -> QIcon:
    return QIcon(str(files("dendrotune_resources") / "dendrotune.svg"))
