"""The centre of the window: the banner, the pages, and the slider over a run's steps."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QTabWidget, QWidget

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
from dendrotune_desktop.widgets.banner import Banner
from dendrotune_desktop.widgets.controls import Label, Slider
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


class Centre(QWidget):
    """Holds the pages as tabs, between the banner and the slider."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._results = session.results
        self.banner = Banner()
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
        column(row(self.step, self.slider, result.close_up), parent=self._steps, margin=2)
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
        self.tabs.setCurrentWidget(self.pages[name])

    def plots(self) -> list[PlotView[Any]]:
        """The plots that are in sight."""
        return [
            view for view in self.pages[self.page_name].findChildren(PlotView) if view.isVisible()
        ]

    def _refresh(self) -> None:
        run, step = self._results.run, self._results.step
        last = len(run.generations) - 1 if run else -1
        self._steps.setVisible(self.page_name in WITH_STEPS)
        self.result.close_up.setVisible(self.page_name == "Result")
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(max(last, 0))
            self.slider.setValue(step)
        self.slider.setEnabled(last > 0)
        self.step.setText(
            f"{step_name(run)} {step_number(run, step)} of {step_number(run, last)}"
            if run and last >= 0
            else "Generation"
        )
