"""The centre of the window: the banner, and the pages in their four places."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication, QPalette
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton, QTabWidget, QWidget

from dendrotune_desktop.state.services import Notice
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.views.pages.chip import ChipPage
from dendrotune_desktop.views.pages.measuring import (
    LandscapePage,
    StudyPage,
    ValidationPage,
    VariationPage,
)
from dendrotune_desktop.views.pages.play import PlayPage
from dendrotune_desktop.views.pages.result import ResultPage
from dendrotune_desktop.views.pages.traces import TracesPage
from dendrotune_desktop.widgets.controls import Label, button
from dendrotune_desktop.widgets.layout import column
from dendrotune_desktop.widgets.plot_view import PlotView

_PLACES: dict[str, dict[str, Callable[[Session], QWidget]]] = {
    "Result": {"Result": ResultPage},
    "Stimuli": {"Play": PlayPage, "Traces": TracesPage},
    "Chip": {"Chip": ChipPage},
    "The paper": {
        "Variation": VariationPage,
        "Landscape": LandscapePage,
        "Repeated runs": StudyPage,
        "Validation": ValidationPage,
    },
}
PAGES = {name: make for pages in _PLACES.values() for name, make in pages.items()}
WITH_STEPS = ("Result", "Landscape")
_NOT_FOR_FIRING = {
    "Traces": "It shows single EPSPs. Play shows the voltage of a neuron that fires.",
    "Variation": "It repeats single EPSPs. The Result tab has the repeats of a neuron that fires.",
    "Landscape": "It varies leak and coupling alone, and firing depends on many more parameters.",
    "Validation": "It compares single EPSPs. The Result tab has the validation of firing.",
}


class Banner(QFrame):
    """Shows one notice at a time, with its buttons."""

    def __init__(self) -> None:
        super().__init__()
        self.setBackgroundRole(QPalette.ColorRole.ToolTipBase)
        self.setAutoFillBackground(True)
        self.setAccessibleName("Message")
        self.text = Label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons: dict[str, QPushButton] = {}
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(10, 5, 6, 5)
        self._row.addWidget(self.text, 1)
        self.hide()

    def show_notice(self, notice: Notice | None) -> None:
        for old in self.buttons.values():
            old.hide()
            old.deleteLater()
        self.buttons = {}
        if notice:
            self.text.setText(notice.text)
            for text, action in notice.buttons.items():
                self.buttons[text] = button(text, partial(self._close_and, action))
            if notice.details:
                copy = partial(QGuiApplication.clipboard().setText, notice.details)
                self.buttons["Copy Details"] = button("Copy Details", copy)
            self.buttons["Dismiss"] = button("Dismiss", partial(self._close_and, notice.dismissed))
            for new in self.buttons.values():
                self._row.addWidget(new)
        self.setVisible(notice is not None)

    def _close_and(self, action: Callable[[], object] | None) -> None:
        self.show_notice(None)
        if action:
            action()


class Centre(QWidget):
    """Holds the pages under the banner. A place with several pages has tabs of its own."""

    page_changed = Signal()

    def __init__(self, session: Session, subject: QWidget) -> None:
        super().__init__()
        self._document, self._messages = session.document, session.messages
        self.banner = Banner()
        # The pages that do not apply are left before they can follow the new experiment.
        session.document.changed.connect(self._enable_pages)
        self.pages = {name: make(session) for name, make in PAGES.items()}
        result = self.pages["Result"]
        assert isinstance(result, ResultPage)
        self.result = result
        self.tabs = QTabWidget(documentMode=True)
        self._places: dict[str, QTabWidget] = {}
        for title, names in _PLACES.items():
            place = QTabWidget(documentMode=True, tabBarAutoHide=True)
            if len(names) == 1:
                place.tabBar().setFocusPolicy(Qt.FocusPolicy.NoFocus)
                place.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self.tabs.addTab(place, title)
            for name in names:
                place.addTab(self.pages[name], name)
                self._places[name] = place
            place.currentChanged.connect(self.page_changed)
        self.tabs.setCornerWidget(subject)
        self.tabs.currentChanged.connect(self.page_changed)
        column(self.banner, self.tabs, parent=self).setStretch(1, 1)
        session.messages.noticed.connect(self.banner.show_notice)
        session.navigation.page_wanted.connect(self.show_page)

    @property
    def page_name(self) -> str:
        place = self.tabs.currentWidget()
        assert isinstance(place, QTabWidget)
        return next(name for name, page in self.pages.items() if page is place.currentWidget())

    def show_page(self, name: str) -> None:
        if obstacle := self._obstacle(name):
            self._messages.say(obstacle)
        else:
            self._places[name].setCurrentWidget(self.pages[name])
            self.tabs.setCurrentWidget(self._places[name])

    def _obstacle(self, name: str) -> str:
        return _NOT_FOR_FIRING.get(name, "") if self._document.experiment.target.aim.fires else ""

    def _enable_pages(self) -> None:
        if self._obstacle(self.page_name):
            self.show_page("Result")
        for name, place in self._places.items():
            place.setTabEnabled(at := place.indexOf(self.pages[name]), not self._obstacle(name))
            place.setTabToolTip(at, self._obstacle(name))

    def plots(self) -> list[PlotView[Any]]:
        """The plots that are in sight."""
        return [
            view for view in self.pages[self.page_name].findChildren(PlotView) if view.isVisible()
        ]
