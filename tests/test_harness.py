"""What the other tests rely on: repeatable seeds, and forks that act as new processes."""

import os
from pathlib import Path

from dendrotune import Experiment

DRAW = "import dendrotune; print(dendrotune.Experiment().seeded().search.seed)"


def test_drawn_seeds_are_one_fixed_series_across_processes(python):
    here = Experiment().seeded().search.seed
    forked, started = (int(python("-c", DRAW, **how).stdout) for how in ({}, {"env": os.environ}))
    assert (here, forked, started) == (140891, 905035, 249523)


def test_a_fork_cannot_be_told_from_a_new_process(python, monkeypatch):
    monkeypatch.setenv("GREETING", "grüß dich")
    Path("program.py").write_text(
        "import atexit, os, sys, dendrotune\n"
        "atexit.register(print, 'at exit')\n"
        "print(__name__, sys.argv, os.getcwd(), os.environ['GREETING'], hasattr(dendrotune, 'x'))\n"
        "dendrotune.x = os.write(2, b'unbuffered')\n"
        "sys.exit(3)\n"
    )
    first, second, started = (
        vars(python("-m", "program", "a b", **how)) for how in ({}, {}, {"env": os.environ})
    )
    assert first == second == started and first["returncode"] == 3


def test_a_crash_in_a_fork_shows_its_traceback(python):
    done = python("-c", "1 / 0")
    assert done.returncode == 1 and "Traceback" in done.stderr
