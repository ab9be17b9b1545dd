"""The Experiment dock: a choice of presets over the experiment's three forms."""

from collections.abc import Callable

from PySide6.QtWidgets import QTabWidget, QWidget

from dendrotune.registry import PRESETS
from dendrotune.storage.experiment import preset
from dendrotune_desktop.panels.experiment.hardware import HardwareForm
from dendrotune_desktop.panels.experiment.search import SearchForm
from dendrotune_desktop.panels.experiment.target import TargetForm
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.controls import ComboBox
from dendrotune_desktop.widgets.layout import column, row, scrolling


class ExperimentPanel(QWidget):
    """Holds the Target, Strategy and Hardware forms as tabs."""

    def __init__(self, session: Session, may_discard: Callable[[], bool]) -> None:
        super().__init__()
        self._document, self._navigation = session.document, session.navigation
        self._may_discard = may_discard
        self._presets = {name: preset(name) for name in PRESETS}
        self.presets = ComboBox("Start from", {label: name for name, label in PRESETS.items()})
        self.presets.setPlaceholderText("Your own experiment")
        self.presets.let_shrink(10)
        self.target = TargetForm(session.document, session.messages)
        self.search = SearchForm(session.document, session.costs, session.readiness)
        self.hardware = HardwareForm(session)

        self.tabs = QTabWidget(documentMode=True)
        self.tabs.setAccessibleName("Parts of the experiment")
        self.tabs.tabBar().setExpanding(True)
        self.tabs.addTab(scrolling(self.target), "Target")
        self.tabs.addTab(scrolling(self.search), "Strategy")
        self.tabs.addTab(scrolling(self.hardware), "Hardware")
        top = row("Start from", self.presets)
        top.setStretch(1, 1)
        top.setContentsMargins(10, 6, 10, 2)
        column(top, self.tabs, parent=self)

        self.presets.activated.connect(self._load_preset)
        session.document.changed.connect(self._show_preset)
        self._show_preset()

    def _show_preset(self) -> None:
        edited = self._document.experiment
        alike = (name for name, experiment in self._presets.items() if experiment == edited)
        self.presets.select(next(alike, None))

    def _load_preset(self) -> None:
        chosen = self._presets[self.presets.currentData()]
        if chosen != self._document.experiment and self._may_discard():
            self._navigation.begin(chosen, None)
        self._show_preset()
