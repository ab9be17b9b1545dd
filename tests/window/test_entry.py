"""From launch to a tuned neuron, and to the manual."""

import re
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QScrollArea, QTabBar

from dendrotune.registry import PRESETS
from dendrotune.storage.experiment import preset
from dendrotune_desktop.views.manual import ManualWindow, read_pages
from tests.cells import ball_and_stick
from tests.files.test_recordings import step, table

ROOT = Path(__file__).parents[2]


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


OWN_FILES = {
    "A cell…": lambda folder: written(folder, "stick.swc", ball_and_stick()),
    "A recording…": lambda folder: table(folder, step(50)),
    "A table…": lambda folder: written(folder, "epsps.csv", "220\n120\n70\n50\n"),
}


@pytest.mark.parametrize("way", OWN_FILES)
def test_five_clicks_tune_a_neuron_to_ones_own_file(user, tmp_path, way):
    """Two of them pick the file and open it."""
    user.will_name(OWN_FILES[way](tmp_path))
    user.begin(way)
    user.click(QApplication.activeModalWidget().buttons.tune)
    user.wait()
    run = user.session.results.run
    assert (run.experiment.search.strategy, run.validation.verdict) == ("guided", "match")


def test_nothing_in_the_forms_is_cut_off_and_no_two_tabs_share_a_name(user):
    panel = user.window.experiment
    user.begin("A passive model")
    assert user.experiment == preset("traces")
    for name in PRESETS:
        user.session.document.replace(preset(name), None)
        for area in panel.findChildren(QScrollArea):
            assert area.widget().minimumSizeHint().width() <= 284, name
    bars = [bar for bar in user.window.findChildren(QTabBar) if bar.isVisible()]
    titles = [bar.tabText(place) for bar in bars for place in range(bar.count())]
    assert len(titles) == len(set(titles))


def shown_page(manual):
    return Path(manual.text.source().toLocalFile())


def test_the_manual_is_searched_and_its_links_are_followed(user):
    user.keys("F1")
    user.wait()
    manual = user.window.findChild(ManualWindow)
    user.type(manual.search, "the VERDICT")
    user.wait()
    assert shown_page(manual) == ROOT / "docs/reference/methods.md"
    assert manual.text.cursorForPosition(QPoint(30, 8)).block().text() == "The verdict"
    assert manual.text.extraSelections()
    user.click(manual.back)
    assert shown_page(manual) == ROOT / "README.md" and not manual.back.isEnabled()
    manual.text.setFocus()
    for key in (Qt.Key.Key_Tab, Qt.Key.Key_Tab, Qt.Key.Key_Return):
        QTest.keyClick(manual.text, key)
    user.wait()
    assert ROOT / "docs" in shown_page(manual).resolve().parents
    title = shown_page(manual).read_text("utf-8").splitlines()[0]
    assert title == f"# {manual.text.document().firstBlock().text()}"


def test_the_manual_shows_every_heading_and_no_page_is_too_wide(user):
    user.keys("F1")
    manual = user.window.findChild(ManualWindow)
    for page, sections in read_pages().items():
        manual.text.setSource(QUrl.fromLocalFile(page))
        assert {x.heading for x in sections} <= set(manual.text.toPlainText().splitlines())
        overhang = manual.text.document().size().width() - manual.text.viewport().width()
        assert overhang < manual.text.document().documentMargin(), page


def test_the_wheel_has_the_manual_with_all_that_it_links_to(tmp_path):
    wheel = next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))
    packed, read = set(zipfile.ZipFile(wheel).namelist()), read_pages()
    for page in read:
        markdown = page.read_text("utf-8")
        for name, anchor in re.findall(r"\]\((?!https|\.\./\.\./res)([^)#]*)#?([^)]*)\)", markdown):
            path = (page.parent / name).resolve() if name else page
            assert f"dendrotune_resources/manual/{path.relative_to(ROOT)}" in packed
            assert not anchor or anchor in [x.anchor for x in read[path]]


def test_every_preset_is_named_as_it_is_listed():
    assert [preset(name).name for name in PRESETS] == list(PRESETS.values())
