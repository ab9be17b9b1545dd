"""The toolbar, with the commands that are used most."""

from collections.abc import Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QToolBar

from dendrotune_desktop.state.appearance import Appearance
from dendrotune_desktop.widgets.controls import main_action_style
from dendrotune_desktop.widgets.icons import icon

_GROUPS = (
    {"New": "file-plus-outline", "Open": "folder-open-outline"},
    {"Run": "play", "Pause": "pause", "Stop": "stop", "Add to Queue": "playlist-plus"},
    {"Export": "export-variant", "Report": "file-chart-outline"},
    {"Cell Units": "ruler", "Cell's Sites": "family-tree"},
    {"Manual": "help-circle-outline"},
)
"""The commands, with their icons."""
_MAIN = "Run"


class Toolbar(QToolBar):
    """Shows some of the menus' actions as buttons, with icons in the theme's colours."""

    def __init__(self, commands: Mapping[str, QAction], appearance: Appearance) -> None:
        super().__init__("Toolbar", movable=False)
        self._commands, self._appearance = commands, appearance
        self.setObjectName("toolbar")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setIconSize(QSize(18, 18))
        self.toggleViewAction().setVisible(False)
        for group in _GROUPS:
            if self.actions():
                self.addSeparator()
            for name in group:
                self._add(name)
        if layout := self.layout():
            layout.setSpacing(4)
        appearance.changed.connect(self._draw_icons)
        self._draw_icons()

    def _add(self, name: str) -> None:
        action = self._commands[name]
        action.setIconVisibleInMenu(False)
        self.addAction(action)
        if button := self.widgetForAction(action):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setAccessibleName(name)
            if name == _MAIN:
                button.setStyleSheet(main_action_style("QToolButton"))

    def _draw_icons(self) -> None:
        for group in _GROUPS:
            for name, picture in group.items():
                colour = "white" if name == _MAIN else None
                self._commands[name].setIcon(icon(picture, self._appearance.theme, colour))
