"""Finds, searches and typesets the manual's pages. This may run in any thread."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QCoreApplication, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QFont,
    QImage,
    QTextBlock,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextFrameFormat,
    QTextTable,
)

import dendrotune_resources
from dendrotune_desktop.theme import Theme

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
