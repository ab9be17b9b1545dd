"""Icons from the Material Design set, in the theme's colours."""

from PySide6.QtGui import QIcon

from dendrotune_desktop.theme import Theme


def icon(name: str, theme: Theme, colour: str | None = None) -> QIcon:
    """`name` is one of qtawesome's, where "mdi6." may be left out: "play", "file-pdf-box"."""
    import qtawesome

    made: QIcon = qtawesome.icon(
        name if "." in name else f"mdi6.{name}",
        color=colour or theme.text,
        color_disabled=theme.faint,
    )
    return made
