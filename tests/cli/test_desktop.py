import configparser
import os
import shlex
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QImage

from tests.conftest import ROOT, search_path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="displays and menus of Linux")


def without_display(**added):
    places = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return {key: value for key, value in os.environ.items() if key not in places} | added


def test_without_a_display_it_says_what_to_use_instead(cli):
    assert "dendrotune run length" in cli(status=1, env=without_display()).stderr


def test_where_qt_would_abort_it_says_what_to_install(cli):
    assert "apt install" in cli(status=1, env=without_display(QT_QPA_PLATFORM="absent")).stderr


def test_without_qts_libraries_it_says_what_to_install(cli):
    Path("broken/PySide6").mkdir(parents=True)
    Path("broken/PySide6/__init__.py").write_text("raise ImportError('libEGL.so.1: not found')")
    message = cli(status=1, env=os.environ | {"PYTHONPATH": "broken"}).stderr
    assert "libEGL.so.1" in message and "libegl1" in message


def test_version_and_completion(cli):
    assert cli("--version").stdout.strip() == f"dendrotune {version('dendrotune')}"
    assert "_DENDROTUNE_COMPLETE" in cli("completion", "bash").stdout
    typed = {
        "_DENDROTUNE_COMPLETE": "bash_complete",
        "COMP_WORDS": "dendrotune run amp",
        "COMP_CWORD": "2",
    }
    assert cli(env=os.environ | typed).stdout.strip() == "plain,amplitudes"


def test_the_menu_entry_starts_the_program(cli):
    cli("add-to-menu")
    path, entry = Path(".data/applications/dendrotune.desktop"), configparser.RawConfigParser()
    entry.read(path)
    assert Path(entry["Desktop Entry"]["Icon"]).is_file()
    command = [*shlex.split(entry["Desktop Entry"]["Exec"]), "--version"]
    assert subprocess.check_output(command).startswith(b"dendrotune")
    cli("add-to-menu", "--remove")
    assert not path.exists()


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield f":{int(server.stdout.readline())}"
        server.terminate()


@pytest.fixture
def installed(tmp_path):
    """The program from a built wheel, with this environment's libraries."""
    target = tmp_path / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-index", "--target", target, ROOT], check=True)
    return target


def curve_pixels(environment):
    """Of the mean fitness, the only vermilion in that part of the screen."""
    grab = (
        "from PySide6.QtGui import QGuiApplication as A; a = A([]);"
        "a.primaryScreen().grabWindow(0, 340, 620, 330, 100).save('screen.png')"
    )
    subprocess.run([sys.executable, "-c", grab], env=environment, check=True)
    image = QImage("screen.png").convertToFormat(QImage.Format.Format_RGB32)
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(-1, 4)[:, :3].astype(int)
    return int((np.abs(pixels - (0x00, 0x5E, 0xD5)).sum(axis=1) < 60).sum())


def test_the_installed_program_draws_a_run_on_a_real_display_and_exits_cleanly(display, installed):
    Path("model.py").write_text("raise SystemExit('the user’s own model.py was imported')")
    environment = without_display(DISPLAY=display, PYTHONPATH=search_path(installed))

    def xdotool(*arguments):
        subprocess.run(["xdotool", *arguments], env=environment, check=True, timeout=60)

    def finished():
        journals = Path(".data/dendrotune/runs").glob("*.jsonl")
        return any(b'"finished"' in journal.read_bytes()[-5000:] for journal in journals)

    program = subprocess.Popen([installed / "bin" / "dendrotune"], env=environment)
    try:
        xdotool(
            "search", "--sync", "--onlyvisible", "--name", "– Dendrotune$", "windowfocus", "--sync"
        )
        assert curve_pixels(environment) == 0
        xdotool("mousemove", "200", "36", "click", "1")
        deadline = time.monotonic() + 60
        while not finished() and time.monotonic() < deadline:
            time.sleep(0.1)
        while (drawn := curve_pixels(environment)) <= 100 and time.monotonic() < deadline:
            time.sleep(0.1)
        assert drawn > 100
        xdotool("key", "ctrl+q")
        assert program.wait(30) == 0
    finally:
        program.kill()
