"""The Help menu's two boxes."""

import html
import platform
from importlib.metadata import version

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMessageBox, QWidget

_LIBRARIES = ("numpy", "scipy", "deap", "cma", "PySide6-Essentials", "pyqtgraph")
_CITATION = (
    "R. Stock, J. Kaiser, E. Müller et al., <i>Parametrizing analog multi-compartment neurons "
    "with genetic algorithms</i>, Open Research Europe 3:144, doi:10.12688/openreseurope.15775.2"
)


def show_about(window: QWidget) -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    QMessageBox.about(
        window,
        "About Dendrotune",
        f"<h3>Dendrotune {version('dendrotune')}</h3>"
        "<p>Tunes multi-compartment neurons on BrainScaleS-2, or on a simulated chip. "
        "Its BrainScaleS-2 back end has not yet met a real chip.</p>"
        f"<p>The genetic algorithm and the experiments are those of {_CITATION}.</p>"
        f"<p>Python {platform.python_version()}, {libraries}</p>",
    )


def show_shortcuts(window: QWidget, groups: dict[str, dict[str, QAction]]) -> None:
    def table(title: str, actions: dict[str, QAction]) -> str:
        rows = "".join(
            f"<tr><td><nobr>{html.escape(name)}</nobr>&nbsp;&nbsp;</td>"
            f"<td>{action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)}</td></tr>"
            for name, action in actions.items()
            if not action.shortcut().isEmpty()
        )
        return f"<p><b>{title}</b></p><table>{rows}</table>"

    first, *others = (table(title, actions) for title, actions in groups.items())
    both = f"<td>{first}</td><td>{''.join(others)}</td>"
    QMessageBox.about(
        window, "Keyboard Shortcuts", f"<table cellspacing=12><tr>{both}</tr></table>"
    )
