"""The ways to begin an experiment, each with a line on what it is."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QCommandLinkButton,
    QDialog,
    QDialogButtonBox,
    QGridLayout,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from dendrotune.registry import DENDRITES, EXAMPLES, PRESETS
from dendrotune_desktop.theme import Theme
from dendrotune_desktop.widgets.controls import MUTED, Label, button, dialog_buttons
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.window.files import Files

_WAY_WIDTH = 380
_CARDS = """
    QCommandLinkButton {{
        background: {theme.base}; border: 1px solid {theme.faint}; border-radius: 5px;
    }}
    QCommandLinkButton:hover, QCommandLinkButton:focus {{ border: 2px solid {theme.blue}; }}
"""


class _Way(NamedTuple):
    title: str
    icon: str
    line: str
    begin: Callable[[], object]


def _ways(files: Files) -> dict[str, list[_Way]]:
    def example(name: str, picture: str, line: str) -> _Way:
        return _Way(PRESETS[name], picture, line, partial(files.begin, name))

    return {
        "From your own data": [
            _Way(
                "A cell…",
                "family-tree",
                "A morphology in SWC, ASC or H5 format, reduced to a few compartments.",
                files.targets.ask_for_cell,
            ),
            _Way(
                "A recording…",
                "pulse",
                "A cell's spikes, or its answers to pulses or synapses, in ABF, NWB, Igor or CSV.",
                partial(files.targets.ask_for_recording, afresh=True),
            ),
            _Way(
                "A table…",
                "table-large",
                "EPSP peaks, traces, attenuation or an f-I curve, in CSV or Excel.",
                partial(files.targets.ask_for_table, afresh=True),
            ),
            example(
                "traces",
                "resistor-nodes",
                "Type each compartment's capacitance, leak and coupling in pF and nS.",
            ),
        ],
        "The paper's experiments (Stock et al. 2023)": [
            example(
                "length",
                "chart-bell-curve-cumulative",
                "One leak and one coupling for a chain of five, so that EPSPs fade as wanted.",
            ),
            example(
                "length-amplitude",
                "arrow-expand-vertical",
                "The same two values, which must also give the wanted EPSP at the input.",
            ),
            example(
                "amplitudes",
                "chart-bar",
                "Five leaks and four couplings, each on its own, to match 25 EPSP peaks.",
            ),
        ],
        "Examples": [
            example(
                "firing",
                "flash-outline",
                "An adapting soma with a dendrite, which must fire as its model does.",
            ),
            example(
                "cell",
                "source-branch",
                "A morphology of our own making, already reduced to five compartments.",
            ),
            example(
                "berger",
                "book-open-variant",
                "How EPSPs fade in a pyramidal cell, as Berger et al. measured in 2001.",
            ),
        ],
    }


class NewDialog(QDialog):
    """Shows a button for each way to begin."""

    def __init__(self, files: Files, theme: Theme, parent: QWidget) -> None:
        super().__init__(parent)
        self._theme = theme
        self.ways: dict[str, QPushButton] = {}
        self.setWindowTitle("New Experiment")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setStyleSheet(_CARDS.format(theme=theme))
        own, paper, examples = (self._group(*each) for each in _ways(files).items())
        titles = {x: x.removeprefix("naud-").replace("-", " ").capitalize() for x in EXAMPLES}
        patterns = self._buttons("Firing patterns (Naud et al. 2008)", titles, 2, files)
        dendrites = self._buttons("Dendrites that compute", DENDRITES, 3, files)
        sides = row(column(own, patterns, dendrites, None), column(paper, examples, None))
        sides.setSpacing(24)
        buttons = dialog_buttons(QDialogButtonBox.StandardButton.Cancel)
        buttons.rejected.connect(self.reject)
        hint = Label(
            "You can also drop a file or a folder of sweeps on the window, or paste a table.", MUTED
        )
        column(sides, row(hint, None, buttons), parent=self, margin=16)
        next(iter(self.ways.values())).setFocus()

    def _group(self, heading: str, ways: list[_Way]) -> QVBoxLayout:
        label = Label(heading, MUTED).bold()
        label.setContentsMargins(0, 4, 0, 2)
        group = column(label)
        for way in ways:
            made = self.ways[way.title] = QCommandLinkButton(way.title, way.line)
            made.setIcon(icon(way.icon, self._theme, self._theme.blue))
            made.setIconSize(QSize(28, 28))
            made.setFixedSize(_WAY_WIDTH, made.heightForWidth(_WAY_WIDTH))
            made.setAutoDefault(True)
            made.clicked.connect(partial(self._begin, way.begin))
            group.addWidget(made)
        return group

    def _buttons(
        self, heading: str, titles: dict[str, str], across: int, files: Files
    ) -> QVBoxLayout:
        group, grid = self._group(heading, []), QGridLayout()
        for place, (name, title) in enumerate(titles.items()):
            self.ways[title] = button(title, partial(self._begin, partial(files.begin, name)))
            grid.addWidget(self.ways[title], *divmod(place, across))
        group.addLayout(grid)
        return group

    def _begin(self, begin: Callable[[], object]) -> None:
        self.accept()
        begin()
