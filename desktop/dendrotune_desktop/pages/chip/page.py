"""The chip as a whole: its map, its neurons and its circuits' curves."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from dendrotune_desktop.pages.chip.actions import ChipActions
from dendrotune_desktop.pages.chip.circuit import CircuitPane
from dendrotune_desktop.pages.chip.folder import FolderRow
from dendrotune_desktop.pages.chip.map import ChipMap
from dendrotune_desktop.pages.chip.neuron_list import NeuronList
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import column


class ChipPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.jobs = ChipActions(session)
        self.start_button = self.jobs.survey
        self.map = ChipMap(session.chip, session.services)
        self.neurons = NeuronList(session.chip)
        self.circuit = CircuitPane(session.chip, session.services)
        self.folder = FolderRow(session)
        below, both = QSplitter(), QSplitter(Qt.Orientation.Vertical)
        for splitter, parts, sizes in (
            (below, (self.neurons, self.circuit), [1000, 1000]),
            (both, (self.map, below), [960, 1040]),
        ):
            for part in parts:
                splitter.addWidget(part)
            splitter.setSizes(sizes)
            splitter.setChildrenCollapsible(False)
        column(self.jobs, both, self.folder, parent=self, margin=6).setStretch(1, 1)
