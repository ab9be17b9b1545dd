"""Starts Qt, or says what is missing where Qt would abort."""

import os
import sys
from typing import TYPE_CHECKING

from dendrotune.errors import DendrotuneError

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

_LIBRARIES = (
    "On Debian or Ubuntu: sudo apt install libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 "
    "libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 "
    "libxcb-randr0 libxcb-xfixes0 libxcb-sync1 fonts-dejavu-core"
)
_WITHOUT_A_WINDOW = (
    "Commands such as 'dendrotune run length' need no window; see dendrotune --help."
)


def application(offscreen: bool = False) -> "QApplication":
    places = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not offscreen and not any(map(os.environ.get, places)):
        raise DendrotuneError(f"there is no display (over ssh, try ssh -X).\n{_WITHOUT_A_WINDOW}")
    try:
        from PySide6.QtCore import QMessageLogContext, QtMsgType, qInstallMessageHandler
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise DendrotuneError(f"Qt cannot load: {error}\n{_LIBRARIES}") from None
    if isinstance(running := QApplication.instance(), QApplication):
        return running
    said: list[str] = []

    def exit_instead_of_aborting(kind: QtMsgType, _context: QMessageLogContext, text: str) -> None:
        said.append(text.partition("\n")[0])
        if kind == QtMsgType.QtFatalMsg:
            no_server = any("could not connect" in line for line in said)
            advice = _WITHOUT_A_WINDOW if no_server else _LIBRARIES
            print(
                f"Error: Qt cannot open a window: {said[0]}\n{advice}", file=sys.stderr, flush=True
            )
            os._exit(1)

    qInstallMessageHandler(exit_instead_of_aborting)
    app = QApplication(["dendrotune", *(["-platform", "offscreen"] if offscreen else [])])
    qInstallMessageHandler(None)
    app.setStyle("Fusion")
    app.setDesktopFileName("dendrotune")
    return app
