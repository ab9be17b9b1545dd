"""Shows the manual, with its contents, a search and a way back."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QSignalBlocker, Qt, QUrl
from PySide6.QtGui import QColor, QDesktopServices, QKeySequence, QShortcut, QTextDocument
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QTextBrowser, QTextEdit, QWidget

from dendrotune_desktop.manual import pages
from dendrotune_desktop.manual.pages import PICTURE_WIDTH, blocks, typeset
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.widgets.controls import MUTED, Label, LineEdit, button
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.layout import column, row

_SIDE_WIDTH, _MOST_HITS, _MOST_MARKS = 270, 40, 200


class Place(NamedTuple):
    """A page, and the heading or the scroll position in it."""

    page: Path
    anchor: str = ""
    scrolled: int = 0


class ManualWindow(QWidget):
    """The window in which the manual is read and searched."""

    def __init__(self, services: Services, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self._services = services
        self._pages: dict[Path, pages.Page] = {}
        self._listed: list[Place] = []
        self._history: list[Place] = []
        self.place = Place(pages.folder() / pages.FIRST_PAGE)
        self.setWindowTitle("Dendrotune Manual")
        self.search = LineEdit(placeholderText="Search the manual", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the manual")
        self.back = button("Back", self._go_back, "Back to where you were (Alt+Left)")
        self.back.setShortcut(QKeySequence("Alt+Left"))
        self.count = Label("Contents", MUTED)
        self.contents = QListWidget()
        self.contents.setSpacing(2)
        self.contents.setAccessibleName("Contents")
        self.contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text = QTextBrowser(openLinks=False)
        self.text.setAccessibleName("Page")
        self.text.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text.setMinimumWidth(PICTURE_WIDTH + 70)
        side = QWidget()
        side.setFixedWidth(_SIDE_WIDTH)
        column(row(self.back, self.search), self.count, self.contents, parent=side)
        column(row(side, self.text), parent=self, margin=10)
        self.resize(PICTURE_WIDTH + _SIDE_WIDTH + 110, 680)
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self.search.setFocus)
        for key in ("Esc", "Ctrl+W"):
            QShortcut(QKeySequence(key), self).activated.connect(self.close)
        self.search.textChanged.connect(self._list)
        self.search.returnPressed.connect(self._next_hit)
        self.contents.currentRowChanged.connect(self._pick)
        self.text.anchorClicked.connect(self._follow)
        services.appearance.changed.connect(self._restyle)
        services.tasks.run(pages.read_pages, self._begin)
        self.search.setFocus()

    @property
    def _words(self) -> list[str]:
        return self.search.text().lower().split()

    @property
    def _here(self) -> Place:
        return Place(self.place.page, scrolled=self.text.verticalScrollBar().value())

    def _begin(self, read: dict[Path, pages.Page]) -> None:
        self._pages = read
        self._list()
        self._restyle()

    def _restyle(self) -> None:
        self.back.setIcon(icon("arrow-left", self._services.appearance.theme))
        if self._pages:
            self._turn_to(self._here)

    def _list(self) -> None:
        if words := self._words:
            found = pages.search(self._pages, words)
            self.count.setText(f"Sections found: {len(found)}" if found else "Nothing was found")
            entries = [
                (f"{x.heading}\n    {pages.excerpt(x, words[0])}", x.page, pages.anchor(x.heading))
                for x in found[:_MOST_HITS]
            ]
        else:
            self.count.setText("Contents")
            entries = [(page.title, path, "") for path, page in self._pages.items()]
        self._listed = [Place(page, anchor) for _, page, anchor in entries]
        with QSignalBlocker(self.contents):
            self.contents.clear()
            for text, page, _ in entries:
                QListWidgetItem(text, self.contents).setToolTip(self._pages[page].title)
        self._mark()

    def _next_hit(self) -> None:
        if count := self.contents.count():
            self.contents.setCurrentRow((self.contents.currentRow() + 1) % count)

    def _pick(self, line: int) -> None:
        if line >= 0:
            self._go(self._listed[line])

    def _follow(self, url: QUrl) -> None:
        page = (self.place.page.parent / url.path()).resolve() if url.path() else self.place.page
        if url.scheme():
            QDesktopServices.openUrl(url)
        elif page in self._pages:
            self._go(Place(page, url.fragment()))
        else:
            QDesktopServices.openUrl(QUrl.fromLocalFile(pages.RESOURCES / page.name))

    def _go(self, place: Place) -> None:
        self._history.append(self._here)
        self._turn_to(place)

    def _go_back(self) -> None:
        self._turn_to(self._history.pop())

    def _turn_to(self, place: Place) -> None:
        self.place = place
        font = self.font()
        self.back.setEnabled(bool(self._history))
        font.setPointSizeF(font.pointSizeF() + 1)
        theme, ratio = self._services.appearance.theme, self.devicePixelRatio()
        work = partial(typeset, self._pages[place.page], theme, font, ratio)
        self._services.tasks.run(work, partial(self._show, place))

    def _show(self, place: Place, document: QTextDocument) -> None:
        if place is not self.place:
            return
        # The browser deletes only the document that it began with.
        if (old := self.text.document()).parent() is self.text:
            old.deleteLater()
        document.setParent(self.text)
        self.text.setDocument(document)
        layout, top = document.documentLayout(), place.scrolled
        for block in blocks(document) if place.anchor else ():
            if block.blockFormat().headingLevel() and pages.anchor(block.text()) == place.anchor:
                top = round(layout.blockBoundingRect(block).top()) - 10
                break
        bar = self.text.verticalScrollBar()
        if top:
            # The rest of a long page is laid out only later.
            bar.setMaximum(max(bar.maximum(), top))
        bar.setValue(top)
        self._mark()

    def _mark(self) -> None:
        """Marks the searched words in the page, or else the page in the contents."""
        marks: list[QTextEdit.ExtraSelection] = []
        document = self.text.document()
        for word in self._words:
            found = document.find(word)
            while not found.isNull() and len(marks) < _MOST_MARKS:
                mark = QTextEdit.ExtraSelection()
                marks.append(mark)
                mark.cursor = found
                mark.format.setBackground(QColor(self._services.appearance.theme.notice))
                found = document.find(word, found)
        self.text.setExtraSelections(marks)
        if not self._words and self._pages:
            with QSignalBlocker(self.contents):
                self.contents.setCurrentRow(list(self._pages).index(self.place.page))
