"""Finds the manual's pages, and searches them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import dendrotune_resources

RESOURCES = Path(dendrotune_resources.__file__).parent
FIRST_PAGE = "README.md"
_HEADING = re.compile(r"#{1,6} +(.*)")
_LINK = re.compile(r"!?\[([^\]]*)\]\([^)]*\)")
_EXCERPT_LETTERS = 70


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
