"""The chip as a whole: its map, its neurons and its circuits' curves."""

from PySide6.QtWidgets import QWidget

from dendrotune_desktop.pages.chip.actions import ChipActions, FolderRow
from dendrotune_desktop.pages.chip.circuit import CircuitPane
from dendrotune_desktop.pages.chip.map import ChipMap, NeuronList
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.layout import column, splitter


class ChipPage(QWidget):
    """Lays out the parts of the Chip tab."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.jobs = ChipActions(session)
        self.start_button = self.jobs.survey
        self.map = ChipMap(session.chip, session.services)
        self.neurons = NeuronList(session.chip)
        self.circuit = CircuitPane(session.chip, session.services)
        self.folder = FolderRow(session)
        below = splitter({self.neurons: 1000, self.circuit: 1000})
        both = splitter({self.map: 960, below: 1040}, vertical=True)
        column(self.jobs, both, self.folder, parent=self, margin=6).setStretch(1, 1)
