"""Icons from the Material Design set, in the theme's colours."""

from importlib.resources import files

from PySide6.QtGui import QIcon

from dendrotune_desktop.theme import Theme


def icon(name: str, theme: Theme, colour: str | None = None) -> QIcon:
    """Makes one of qtawesome's icons. "mdi6." may be left out of its name, as in "play"."""
    import qtawesome

    made: QIcon = qtawesome.icon(
        name if "." in name else f"mdi6.{name}",
        color=colour or theme.text,
        color_disabled=theme.faint,
    )
    return made


def program_icon() -> QIcon:
    return QIcon(str(files("dendrotune_resources") / "dendrotune.svg"))
