"""Runs the manual's examples: each page from top to bottom, in an empty folder."""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import pytest

import dendrotune
from dendrotune_desktop.views.manual import read_pages
from tests import api_page
from tests.cells import ball_and_stick, step_response_csv
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*/*.md"))]


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def is_runnable(page):
    return any(kind in ("sh", "python") for kind, _, _ in blocks(page))


@pytest.mark.parametrize("page", list(filter(is_runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, cli, python):
    for kind, name, text in blocks(page):
        if name:
            Path(name).write_text(text, encoding="utf-8")
        elif kind == "python":
            done = python("-c", text)
            assert done.returncode == 0, done.stderr
        elif kind == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "dendrotune"
                cli(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    anchors = {
        path: {section.anchor for section in sections} for path, sections in read_pages().items()
    }
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, heading = link.partition("#")
        path = (page.parent / name if name else page).resolve()
        if not path.exists() or (heading and heading not in anchors[path]):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    rows = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert sorted(ROOT / name for name in rows) == PAGES[1:]


def test_the_python_reference_is_made_from_every_public_docstring():
    assert {name.partition(".")[0] for name in api_page.NAMES} == set(dendrotune.__all__)
    assert api_page.PAGE.read_text("utf-8") == api_page.page(), "run python -m tests.api_page"


@pytest.mark.parametrize("name", api_page.NAMES)
def test_a_docstring_names_every_parameter_and_its_example_runs(name):
    Path("cell.swc").write_text(ball_and_stick())
    Path("epsps.csv").write_text("compartment,amplitude\n0,150\n1,60\n2,25\n3,12\n4,8\n")
    Path("steps.csv").write_text(step_response_csv())
    text = inspect.getdoc(public := api_page.public(name))
    if not inspect.isclass(public):
        listed = re.findall(r"(?m)^\**([\w, ]+?)(?: : .*)?$", text)
        assert inspect.signature(public).parameters.keys() - {"self"} <= {
            each for line in listed for each in line.split(", ")
        }
    examples = doctest.DocTestParser().get_examples(text)
    assert examples
    exec("".join(each.source for each in examples), {"dendrotune": dendrotune})


def test_one_command_rehearses_on_the_stand_in(python, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
    search = "run", "length", "--strategy", "guided", "--budget", "2", "--out", "s.json"
    done = python("-m", "tests.standin", *search)
    assert done.returncode == 0, done.stderr
    backend = dendrotune.load_result("s.json").backend
    assert (backend.name, backend.simulated) == ("bss2", True)
