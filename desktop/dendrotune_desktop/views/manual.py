"""The window in which the manual is read and searched."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QCoreApplication, QSignalBlocker, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QDesktopServices,
    QFont,
    QImage,
    QKeySequence,
    QShortcut,
    QTextBlock,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextFrameFormat,
    QTextTable,
)
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QTextBrowser, QTextEdit, QWidget

import dendrotune_resources
from dendrotune_desktop.state.services import Services
from dendrotune_desktop.theme import Theme
from dendrotune_desktop.widgets.controls import MUTED, Label, LineEdit, button
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.layout import column, row

RESOURCES = Path(dendrotune_resources.__file__).parent
FIRST_PAGE = "README.md"
_HEADING = re.compile(r"#{1,6} +(.*)")
_LINK = re.compile(r"!?\[([^\]]*)\]\([^)]*\)")
_EXCERPT_LETTERS = 70
PICTURE_WIDTH = 700
_MARGIN = 22


class Section(NamedTuple):
    """The plain text under one heading."""

    page: Path
    heading: str
    text: str


class Page(NamedTuple):
    """One file of the manual, as Markdown and as sections to search."""

    path: Path
    markdown: str
    sections: list[Section]

    @property
    def title(self) -> str:
        return self.sections[0].heading


def folder() -> Path:
    """The manual's folder: inside a wheel, or the repository for an editable install."""
    packed = RESOURCES / "manual"
    return (packed if packed.is_dir() else RESOURCES.parents[1]).resolve()


def read_pages() -> dict[Path, Page]:
    """Reads all pages, in the order of the first page's table of contents."""
    first = folder() / FIRST_PAGE
    listed = re.findall(r"^\| \[[^\]]*\]\((docs/[^)#]*)", first.read_text("utf-8"), re.MULTILINE)
    paths = [first, *(folder() / name for name in listed), *sorted(folder().glob("docs/*.md"))]
    texts = {path: path.read_text("utf-8") for path in paths}
    return {path: Page(path, text, list(_sections(path, text))) for path, text in texts.items()}


def anchor(heading: str) -> str:
    """A heading's anchor as GitHub makes it, since the pages' links are written for GitHub."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def search(pages: dict[Path, Page], words: list[str]) -> list[Section]:
    """The sections with all the words. Those that have them in their heading come first."""

    def weight(section: Section) -> tuple[int, int]:
        heading, text = section.heading.lower(), section.text.lower()
        return sum(word in heading for word in words), sum(map(text.count, words))

    sections = (section for page in pages.values() for section in page.sections)
    found = [x for x in sections if all(word in f"{x.heading} {x.text}".lower() for word in words)]
    return sorted(found, key=weight, reverse=True)


def excerpt(section: Section, word: str) -> str:
    start = section.text.rfind(" ", 0, max(0, section.text.lower().find(word) - 12)) + 1
    text = section.text[start : start + _EXCERPT_LETTERS]
    return f"…{text}" if start else text


def _sections(page: Path, markdown: str) -> Iterator[Section]:
    parts: list[tuple[str, list[str]]] = []
    in_code = False
    for line in markdown.splitlines():
        if line.startswith("```"):
            in_code = not in_code
        elif not in_code and (found := _HEADING.match(line)):
            parts.append((found[1].replace("`", ""), []))
        elif parts:
            parts[-1][1].append(line)
    for heading, lines in parts:
        plain = re.sub(r"[`*|]|---", "", _LINK.sub(r"\1", " ".join(lines)))
        yield Section(page, heading, " ".join(plain.split()))


def typeset(page: Page, theme: Theme, font: QFont, pixel_ratio: float) -> QTextDocument:
    """Makes a page's document, and hands it over to the application's thread."""
    document = QTextDocument()
    document.setUndoRedoEnabled(False)
    document.setDefaultFont(font)
    features = QTextDocument.MarkdownFeature
    document.setMarkdown(page.markdown, features.MarkdownDialectGitHub | features.MarkdownNoHTML)
    document.setDocumentMargin(_MARGIN)
    for block in blocks(document):
        _space_out(block, theme)
        _dress_text(block, page, theme, pixel_ratio)
    for frame in document.rootFrame().childFrames():
        if isinstance(frame, QTextTable):
            _rule(frame, theme)
    if application := QCoreApplication.instance():
        document.moveToThread(application.thread())
    return document


def blocks(document: QTextDocument) -> Iterator[QTextBlock]:
    return (document.findBlockByNumber(number) for number in range(document.blockCount()))


def _is_code(block: QTextBlock) -> bool:
    return block.isValid() and block.blockFormat().hasProperty(QTextFormat.Property.BlockCodeFence)


def _space_out(block: QTextBlock, theme: Theme) -> None:
    cursor, style = QTextCursor(block), block.blockFormat()
    style.setNonBreakableLines(False)
    if style.headingLevel():
        style.setTopMargin(20)
        style.setBottomMargin(8)
    elif _is_code(block):
        style.setBackground(QColor(theme.window))
        style.setTopMargin(0 if _is_code(block.previous()) else 8)
        style.setBottomMargin(0 if _is_code(block.next()) else 8)
    elif not cursor.currentTable():
        style.setTopMargin(4 if block.textList() else 9)
        style.setBottomMargin(4 if block.textList() else 9)
    cursor.setBlockFormat(style)


def _dress_text(block: QTextBlock, page: Page, theme: Theme, pixel_ratio: float) -> None:
    cursor = QTextCursor(block)
    for span in block.textFormats():
        style = span.format
        if style.isImageFormat():
            style = picture = style.toImageFormat()
            image = QImage(str(page.path.parent / picture.name()))
            width = min(PICTURE_WIDTH, image.width())
            image = image.scaledToWidth(
                round(width * pixel_ratio), Qt.TransformationMode.SmoothTransformation
            )
            kind = QTextDocument.ResourceType.ImageResource
            cursor.document().addResource(kind, QUrl(picture.name()), image)
            picture.setWidth(width)
        elif style.isAnchor():
            style.setForeground(QColor(theme.blue))
        else:
            continue
        cursor.setPosition(block.position() + span.start)
        cursor.setPosition(cursor.position() + span.length, QTextCursor.MoveMode.KeepAnchor)
        cursor.setCharFormat(style)


def _rule(table: QTextTable, theme: Theme) -> None:
    style = table.format()
    style.setBorder(1)
    style.setBorderCollapse(True)
    style.setBorderStyle(QTextFrameFormat.BorderStyle.BorderStyle_Solid)
    style.setBorderBrush(QColor(theme.faint))
    style.setCellSpacing(0)
    style.setCellPadding(5)
    style.setTopMargin(8)
    style.setBottomMargin(8)
    table.setFormat(style)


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
        self._pages: dict[Path, Page] = {}
        self._listed: list[Place] = []
        self._history: list[Place] = []
        self.place = Place(folder() / FIRST_PAGE)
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
        services.tasks.run(read_pages, self._begin)
        self.search.setFocus()

    @property
    def _words(self) -> list[str]:
        return self.search.text().lower().split()

    @property
    def _here(self) -> Place:
        return Place(self.place.page, scrolled=self.text.verticalScrollBar().value())

    def _begin(self, read: dict[Path, Page]) -> None:
        self._pages = read
        self._list()
        self._restyle()

    def _restyle(self) -> None:
        self.back.setIcon(icon("arrow-left", self._services.appearance.theme))
        if self._pages:
            self._turn_to(self._here)

    def _list(self) -> None:
        if words := self._words:
            found = search(self._pages, words)
            self.count.setText(f"Sections found: {len(found)}" if found else "Nothing was found")
            entries = [
                (f"{x.heading}\n    {excerpt(x, words[0])}", x.page, anchor(x.heading))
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
            QDesktopServices.openUrl(QUrl.fromLocalFile(RESOURCES / page.name))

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
            if block.blockFormat().headingLevel() and anchor(block.text()) == place.anchor:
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
