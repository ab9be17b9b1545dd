"""Short ways to lay widgets out."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QSizePolicy,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from dendrotune_desktop.widgets.controls import Label

Part = QWidget | QLayout | str | None


def row(*parts: Part) -> QHBoxLayout:
    """Lays parts out from left to right. A text becomes a label, and None a stretch."""
    layout = QHBoxLayout()
    _fill(layout, parts)
    return layout


def column(*parts: Part, parent: QWidget | None = None, margin: int = 0) -> QVBoxLayout:
    """Lays parts out from top to bottom, as `row` does, and fills `parent` with them."""
    layout = QVBoxLayout(parent) if parent else QVBoxLayout()
    layout.setContentsMargins(margin, margin, margin, margin)
    _fill(layout, parts)
    return layout


def _fill(layout: QBoxLayout, parts: tuple[Part, ...]) -> None:
    layout.setSpacing(5)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(Label(part) if isinstance(part, str) else part)


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
    return area


def splitter(sizes: Mapping[QWidget, int], vertical: bool = False) -> QSplitter:
    """Puts widgets side by side, or above each other, in the proportion of their sizes."""
    made = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    for part in sizes:
        made.addWidget(part)
    made.setSizes(list(sizes.values()))
    made.setChildrenCollapsible(False)
    return made
