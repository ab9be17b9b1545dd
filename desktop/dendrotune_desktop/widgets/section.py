"""What unfolds under a heading, and remembers whether it was open."""

from PySide6.QtCore import QSettings, Signal
from PySide6.QtWidgets import QWidget

from dendrotune_desktop.widgets.controls import MUTED, Label
from dendrotune_desktop.widgets.fold import Fold
from dendrotune_desktop.widgets.layout import Part, column, row


class Section(QWidget):
    """A fold with its contents."""

    opened = Signal()

    def __init__(
        self, title: str, preferences: QSettings, *parts: Part, is_open: bool = False
    ) -> None:
        super().__init__()
        self._preferences, self._key = preferences, f"unfolded/{title}"
        self.title, self._body = Fold(title), QWidget()
        self.remark = Label(tone=MUTED)
        """Stands beside the title, to tell what is inside."""
        heading = row(self.title, self.remark)
        heading.setStretch(0, 1)
        column(*parts, parent=self._body).setContentsMargins(0, 2, 0, 8)
        column(heading, self._body, parent=self).setSpacing(0)
        self.title.setChecked(bool(preferences.value(self._key, is_open, bool)))
        self._body.setVisible(self.is_open)
        self.title.toggled.connect(self._toggle)

    @property
    def is_open(self) -> bool:
        return self.title.isChecked()

    def _toggle(self, is_open: bool) -> None:
        self._preferences.setValue(self._key, is_open)
        self._body.setVisible(is_open)
        if is_open:
            self.opened.emit()
