"""The manual: its Markdown pages, a search of them, and the window that shows them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QSignalBlocker, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QDesktopServices,
    QImage,
    QKeySequence,
    QShortcut,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
)
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QTextBrowser, QTextEdit, QWidget

import dendrotune_resources
from dendrotune_desktop.state.services import Appearance
from dendrotune_desktop.widgets.controls import MUTED, Label, LineEdit, button
from dendrotune_desktop.widgets.icons import icon
from dendrotune_desktop.widgets.layout import column, row

_RESOURCES = Path(dendrotune_resources.__file__).parent
_PICTURE_WIDTH, _SIDE_WIDTH = 700, 270
_MOST_HITS, _MOST_MARKS, _EXCERPT_LETTERS = 40, 200, 70
_URL = Qt.ItemDataRole.UserRole


class Section(NamedTuple):
    """The plain text under one heading of a page."""

    page: Path
    heading: str
    text: str

    @property
    def anchor(self) -> str:
        return _anchor(self.heading)

    def excerpt(self, word: str) -> str:
        start = self.text.rfind(" ", 0, max(0, self.text.lower().find(word) - 12)) + 1
        return "…" * bool(start) + self.text[start : start + _EXCERPT_LETTERS]


def read_pages() -> dict[Path, list[Section]]:
    """The sections of every page, in the order of the README's table of contents."""
    packed = _RESOURCES / "manual"
    folder = (packed if packed.is_dir() else _RESOURCES.parents[1]).resolve()
    readme = folder / "README.md"
    listed = re.findall(r"(?m)^\| \[[^\]]*\]\((docs/[^)#]*)", readme.read_text("utf-8"))
    paths = [readme, *(folder / name for name in listed), *sorted(folder.glob("docs/*/*.md"))]
    return {path: list(_sections(path)) for path in dict.fromkeys(paths)}


def _sections(page: Path) -> Iterator[Section]:
    parts: list[tuple[str, list[str]]] = []
    in_code = False
    for line in page.read_text("utf-8").splitlines():
        if line.startswith("```"):
            in_code = not in_code
        elif not in_code and (found := re.match(r"#{1,6} +(.*)", line)):
            parts.append((found[1].replace("`", ""), []))
        elif parts:
            parts[-1][1].append(line)
    for heading, lines in parts:
        plain = re.sub(r"!?\[([^\]]*)\]\([^)]*\)|[`*|]|---", r"\1", " ".join(lines))
        yield Section(page, heading, " ".join(plain.split()))


def _anchor(heading: str) -> str:
    """A heading's anchor as GitHub makes it, since the pages' links are written for GitHub."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _search(pages: dict[Path, list[Section]], words: list[str]) -> list[Section]:
    """The sections with all the words. Those that have them in their heading come first."""

    def weight(section: Section) -> tuple[int, int]:
        heading, text = section.heading.lower(), section.text.lower()
        return sum(word in heading for word in words), sum(map(text.count, words))

    sections = (section for page in pages.values() for section in page)
    found = [x for x in sections if all(word in f"{x.heading} {x.text}".lower() for word in words)]
    return sorted(found, key=weight, reverse=True)


class _Browser(QTextBrowser):
    """Qt's Markdown browser, with anchors at the headings and pictures that fit the page."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(22)
        self.anchorClicked.connect(self._follow)
        self.sourceChanged.connect(self._format)

    def loadResource(self, kind: int, name: QUrl | str) -> Any:
        content = super().loadResource(kind, name)
        if kind != QTextDocument.ResourceType.ImageResource or not content:
            return content
        image, ratio = QImage.fromData(content), self.devicePixelRatio()
        width = round(min(_PICTURE_WIDTH, image.width()) * ratio)
        image = image.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
        image.setDevicePixelRatio(ratio)
        return image

    def _follow(self, link: QUrl) -> None:
        url = self.source().resolved(link)
        if not url.isLocalFile():
            QDesktopServices.openUrl(url)
        elif url.fileName().endswith(".md"):
            self.setSource(url)
        else:
            QDesktopServices.openUrl(QUrl.fromLocalFile(_RESOURCES / url.fileName()))

    def _format(self, url: QUrl) -> None:
        """Adds what Qt's Markdown lacks: anchors, room above headings, and code that wraps."""
        document = self.document()
        cursor = QTextCursor(document)
        cursor.beginEditBlock()
        for block in map(document.findBlockByNumber, range(document.blockCount())):
            cursor.setPosition(block.position())
            style = block.blockFormat()
            if style.hasProperty(style.Property.BlockCodeFence):
                style.setNonBreakableLines(False)
                style.setBackground(self.palette().window())
            if style.headingLevel():
                style.setTopMargin(20)
                anchor = QTextCharFormat()
                anchor.setAnchor(True)
                anchor.setAnchorNames([_anchor(block.text())])
                cursor.movePosition(cursor.MoveOperation.EndOfBlock, cursor.MoveMode.KeepAnchor)
                cursor.mergeCharFormat(anchor)
            cursor.setBlockFormat(style)
        cursor.endEditBlock()
        self.scrollToAnchor(url.fragment())


class ManualWindow(QWidget):
    """The window in which the manual is read and searched."""

    def __init__(self, appearance: Appearance, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self._appearance, self._pages = appearance, read_pages()
        self.setWindowTitle("Dendrotune Manual")
        self.text = _Browser()
        self.text.setAccessibleName("Page")
        self.text.setMinimumWidth(_PICTURE_WIDTH + 70)
        font = self.font()
        font.setPointSizeF(font.pointSizeF() + 1)
        self.text.setFont(font)
        self.search = LineEdit(placeholderText="Search the manual", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the manual")
        self.back = button("Back", self.text.backward, "Back to where you were (Alt+Left)")
        self.back.setShortcut(QKeySequence("Alt+Left"))
        self.count = Label("Contents", MUTED)
        self.contents = QListWidget()
        self.contents.setSpacing(2)
        self.contents.setAccessibleName("Contents")
        self.contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        side = QWidget()
        side.setFixedWidth(_SIDE_WIDTH)
        column(row(self.back, self.search), self.count, self.contents, parent=side)
        column(row(side, self.text), parent=self, margin=10)
        self.resize(_PICTURE_WIDTH + _SIDE_WIDTH + 110, 680)
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self.search.setFocus)
        for key in ("Esc", "Ctrl+W"):
            QShortcut(QKeySequence(key), self).activated.connect(self.close)
        self.search.textChanged.connect(self._list)
        self.search.returnPressed.connect(self._next_hit)
        self.contents.currentItemChanged.connect(self._open)
        self.text.backwardAvailable.connect(self.back.setEnabled)
        self.text.sourceChanged.connect(self._highlight)
        appearance.changed.connect(self._restyle)
        self.text.setSource(QUrl.fromLocalFile(next(iter(self._pages))))
        self._list()
        self.back.setIcon(icon("arrow-left", appearance.theme))
        self.search.setFocus()

    def _restyle(self) -> None:
        self.back.setIcon(icon("arrow-left", self._appearance.theme))
        # Links take their colour when the page is read.
        scrolled = self.text.verticalScrollBar().value()
        self.text.reload()
        self.text.verticalScrollBar().setValue(scrolled)

    def _list(self) -> None:
        """Lists the sections that the search finds, or else the pages."""
        if words := self.search.text().lower().split():
            found = _search(self._pages, words)
            self.count.setText(f"Sections found: {len(found)}" if found else "Nothing was found")
            entries = [(f"{x.heading}\n    {x.excerpt(words[0])}", x) for x in found[:_MOST_HITS]]
        else:
            self.count.setText("Contents")
            entries = [(page[0].heading, page[0]) for page in self._pages.values()]
        with QSignalBlocker(self.contents):
            self.contents.clear()
            for text, section in entries:
                item, url = QListWidgetItem(text, self.contents), QUrl.fromLocalFile(section.page)
                url.setFragment(section.anchor)
                item.setData(_URL, url)
                item.setToolTip(self._pages[section.page][0].heading)
        self._highlight(self.text.source())

    def _next_hit(self) -> None:
        if count := self.contents.count():
            self.contents.setCurrentRow((self.contents.currentRow() + 1) % count)

    def _open(self, item: QListWidgetItem | None) -> None:
        if item is not None:
            self.text.setSource(item.data(_URL))

    def _highlight(self, shown: QUrl) -> None:
        """Highlights the searched words in the page, or else the page in the contents."""
        marks: list[QTextEdit.ExtraSelection] = []
        document, words = self.text.document(), self.search.text().split()
        for word in words:
            found = document.find(word)
            while not found.isNull() and len(marks) < _MOST_MARKS:
                mark = QTextEdit.ExtraSelection()
                marks.append(mark)
                mark.cursor = found
                mark.format.setBackground(QColor(self._appearance.theme.notice))
                found = document.find(word, found)
        self.text.setExtraSelections(marks)
        if not words and (page := Path(shown.toLocalFile())) in self._pages:
            with QSignalBlocker(self.contents):
                self.contents.setCurrentRow(list(self._pages).index(page))
