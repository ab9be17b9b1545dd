"""Makes a page of Markdown pleasant to read. It may run in any thread."""

from collections.abc import Iterator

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

from dendrotune_desktop.manual.pages import Page
from dendrotune_desktop.theme import Theme

PICTURE_WIDTH = 700
_MARGIN = 22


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
