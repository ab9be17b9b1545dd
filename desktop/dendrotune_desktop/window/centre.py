"""The centre of the window: the banner, the pages, and the slider over a run's steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt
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
from dendrotune_desktop.views.pages.result import ResultPage
from dendrotune_desktop.views.pages.traces import TracesPage
from dendrotune_desktop.widgets.controls import Label, Slider, button
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.widgets.plot_view import PlotView
from dendrotune_desktop.wording import step_name, step_number

PAGES: dict[str, Callable[[Session], QWidget]] = {
    "Result": ResultPage,
    "Traces": TracesPage,
    "Variation": VariationPage,
    "Landscape": LandscapePage,
    "Repeated runs": StudyPage,
    "Validation": ValidationPage,
    "Chip": ChipPage,
}
WITH_STEPS = ("Result", "Landscape")
_NOT_FOR_FIRING = {
    "Traces": "It shows single EPSPs. The Result tab has the voltage of a neuron that fires.",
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
    """Holds the pages as tabs, between the banner and the slider."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._results, self._document = session.results, session.document
        self._messages = session.messages
        self.banner = Banner()
        # The pages that do not apply are left before they can follow the new experiment.
        session.document.changed.connect(self._enable_pages)
        self.pages = {name: make(session) for name, make in PAGES.items()}
        result = self.pages["Result"]
        assert isinstance(result, ResultPage)
        self.result = result
        self.tabs = QTabWidget(documentMode=True)
        for name, page in self.pages.items():
            self.tabs.addTab(page, name)
        self.slider, self.step = Slider("Generation"), Label()
        self.step.setMinimumWidth(self.fontMetrics().horizontalAdvance("Generation 000 of 000"))
        self._steps = QWidget()
        column(
            row(self.step, self.slider, result.close_up, result.lower_plots),
            parent=self._steps,
            margin=2,
        )
        column(self.banner, self.tabs, self._steps, parent=self).setStretch(1, 1)
        self.slider.valueChanged.connect(session.results.select_step)
        self.tabs.currentChanged.connect(self._refresh)
        session.results.run_changed.connect(self._refresh)
        session.messages.noticed.connect(self.banner.show_notice)
        session.navigation.page_wanted.connect(self.show_page)
        self._refresh()

    @property
    def page_name(self) -> str:
        return list(self.pages)[self.tabs.currentIndex()]

    def show_page(self, name: str) -> None:
        if obstacle := self._obstacle(name):
            self._messages.say(obstacle)
        else:
            self.tabs.setCurrentWidget(self.pages[name])

    def _obstacle(self, name: str) -> str:
        return _NOT_FOR_FIRING.get(name, "") if self._document.experiment.target.aim.fires else ""

    def _enable_pages(self) -> None:
        if self._obstacle(self.page_name):
            self.show_page("Result")
        for place, name in enumerate(self.pages):
            self.tabs.setTabEnabled(place, not self._obstacle(name))
            self.tabs.setTabToolTip(place, self._obstacle(name))

    def plots(self) -> list[PlotView[Any]]:
        """The plots that are in sight."""
        return [
            view for view in self.pages[self.page_name].findChildren(PlotView) if view.isVisible()
        ]

    def _refresh(self) -> None:
        run, step = self._results.run, self._results.step
        last = len(run.generations) - 1 if run else -1
        self._steps.setVisible(self.page_name in WITH_STEPS)
        self.result.close_up.setVisible(self.tabs.currentWidget() is self.result)
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(max(last, 0))
            self.slider.setValue(step)
        self.slider.setEnabled(last > 0)
        self.step.setText(
            f"{step_name(run)} {step_number(run, step)} of {step_number(run, last)}"
            if run and last >= 0
            else "Generation"
        )
