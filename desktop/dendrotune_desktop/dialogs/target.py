"""What the dialogs for a cell, a recording and a table have in common."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPushButton

from dendrotune.experiment import Experiment
from dendrotune_desktop.widgets.controls import main_action_style


class Destination(NamedTuple):
    """Where a new target goes."""

    base: Experiment
    take: Callable[[Experiment, bool], bool]
    """Is also told whether to run it at once, and says whether it took the experiment."""


class OfferButtons(QDialogButtonBox):
    chosen = Signal(bool)
    """Whether to run at once."""

    def __init__(self, dialog: QDialog) -> None:
        super().__init__(QDialogButtonBox.StandardButton.Cancel, dialog)
        self.buttons()[0].setIcon(QIcon())
        self.use = self.addButton("Use as Target", QDialogButtonBox.ButtonRole.AcceptRole)
        self.tune = self.addButton("Tune Now", QDialogButtonBox.ButtonRole.AcceptRole)
        self.tune.setStyleSheet(main_action_style("QPushButton"))
        self.tune.setMinimumHeight(self.use.sizeHint().height())
        # Enter ends an entry in a field, which should not start a run.
        for each in self.findChildren(QPushButton):
            each.setAutoDefault(False)
        self.use.setDefault(True)
        self.clicked.connect(self._answer)
        self.rejected.connect(dialog.reject)
        self.offer(False)

    def offer(self, ready: bool) -> None:
        waiting = "There is no target yet; the dialog says why"
        for each, tip in (
            (self.use, "Make this the experiment, and look it over before it runs"),
            (self.tune, "Make this the experiment, and run it"),
        ):
            each.setEnabled(ready)
            each.setToolTip(tip if ready else waiting)

    def _answer(self, clicked: object) -> None:
        if clicked in (self.use, self.tune):
            self.chosen.emit(clicked is self.tune)
