"""What the dialogs for a cell, a recording and a table have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPushButton, QWidget

from dendrotune.experiment import Experiment
from dendrotune.targets.tables import parse_number
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import (
    BAD,
    Label,
    LineEdit,
    enable_unless,
    main_action_style,
)


class Destination(NamedTuple):
    """The experiment that a new target is added to, and the function that receives the result."""

    base: Experiment
    take: Callable[[Experiment, bool], bool]
    """Is also told whether to run it at once, and says whether it took the experiment."""


class TargetButtons(QDialogButtonBox):
    """Cancel, Use as Target and Tune Now."""

    chosen = Signal(bool)
    """Whether to run at once."""

    def __init__(self, dialog: QDialog) -> None:
        super().__init__(QDialogButtonBox.StandardButton.Cancel, dialog)
        self.button(QDialogButtonBox.StandardButton.Cancel).setIcon(QIcon())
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
        self.set_ready(False)

    def set_ready(self, ready: bool) -> None:
        obstacle = "" if ready else "There is no target yet; the dialog says why"
        enable_unless(
            self.use, obstacle, "Make this the experiment, and look it over before it runs"
        )
        enable_unless(self.tune, obstacle, "Make this the experiment, and run it")

    def _answer(self, clicked: object) -> None:
        if clicked in (self.use, self.tune):
            self.chosen.emit(clicked is self.tune)


class TargetDialog(QDialog):
    """The base of the dialogs that make a target from a file, or from pasted text."""

    def __init__(
        self, services: Services, parent: QWidget | None, kind: str, source: Path | str
    ) -> None:
        super().__init__(parent)
        self._services = services
        name = f": {source.name}" if isinstance(source, Path) else ""
        self.setWindowTitle(f"Target from a {kind}{name}")
        self.problem = Label(tone=BAD, wrap=True)
        self.buttons = TargetButtons(self)
        self.buttons.chosen.connect(self._use)

    def done(self, result: int) -> None:
        """Closes the dialog, and deletes it once no task can call back into it."""
        super().done(result)
        if self._services.tasks.pending:
            self._services.tasks.idle.connect(self.deleteLater)
        else:
            self.deleteLater()

    def _use(self, run: bool) -> None:
        """Hands the target over, and accepts the dialog if it was taken."""
        raise NotImplementedError


def number_field(name: str, placeholder: str = "") -> LineEdit:
    field = LineEdit(placeholderText=placeholder)
    field.setAccessibleName(name)
    field.setMaximumWidth(80)
    return field


def typed_number(field: LineEdit) -> float | None:
    """The number in a field, or None if it is empty. Raises InputError for other text."""
    text = field.text().strip()
    return parse_number(text) if text else None
