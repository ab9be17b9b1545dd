"""Real processes that are killed, lose their back end, or cannot write."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import dendrotune
from dendrotune import load_result
from dendrotune.storage.journal.reader import Journal
from tests.jobs.rigs import outcome, small
from tests.journals import journal_paths

resource = pytest.importorskip("resource")

RIG = """
import pathlib, time
from dendrotune import epsp_peaks

def measure(settings, inputs, n_spikes):
    with open("calls.txt", "a") as calls:
        calls.write("x" * len(settings))
    if pathlib.Path("calls.txt").stat().st_size > 12:
        if pathlib.Path("broken").exists():
            raise ConnectionError("no route to the chip")
        while pathlib.Path("hold").exists():
            pathlib.Path("waiting").touch()
            time.sleep(0.01)
    g = 0.01 + settings / 5000
    return 45 * epsp_peaks([0, 1], g[:, :3], g[:, 3:], 10)[:, :, inputs]
"""
LONG = small(generations=600)
ON_RIG = ("run", "small.toml", "--backend", "held_rig:measure", "--journal", "my run.jsonl")


@pytest.fixture(autouse=True)
def files(own_folders, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("held_rig.py").write_text(RIG)
    dendrotune.write_experiment(small(), Path("small.toml"))


@pytest.fixture
def start():
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "dendrotune_desktop", *arguments]
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def uninterrupted():
    return outcome(dendrotune.run(LONG, journal=False))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_killed_run_resumes_to_the_uninterrupted_result(start, uninterrupted, name):
    journal = Path("run.jsonl")
    dendrotune.write_experiment(LONG, Path("long.toml"))
    process = start("run", "long.toml", "--journal", "run.jsonl", "--out", "out.json")
    wait_until(lambda: journal.exists() and journal.stat().st_size > 20_000)
    process.send_signal(getattr(signal, name))
    error = process.communicate()[1]
    if name == "SIGKILL":
        assert load_result(journal).status == "interrupted"
    else:
        assert (process.returncode, load_result(journal).status) == (1, "stopped")
        assert error.splitlines()[-1] == "To go on: dendrotune resume run.jsonl --out out.json"
    assert not Path("out.json").exists()
    assert outcome(dendrotune.resume(journal)) == uninterrupted


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_at_most_the_batch_in_flight_is_measured_again(start, name):
    """A stop waits only briefly for a held batch, so nothing slow may happen while it is held."""
    Path("hold").touch()
    process = start(*ON_RIG)
    wait_until(Path("waiting").exists)
    asked, kept = (
        len(Path("calls.txt").read_text()),
        len(list(Journal(Path(ON_RIG[-1])).measurements())),
    )
    process.send_signal(getattr(signal, name))
    if name == "SIGKILL":
        process.wait()
    Path("hold").unlink()
    process.wait()
    assert dendrotune.resume(ON_RIG[-1], "held_rig:measure").status == "finished"
    in_flight = asked - kept if name == "SIGKILL" else 0
    assert len(Path("calls.txt").read_text()) == 37 + in_flight <= 37 + 6


def test_a_journal_in_use_is_refused_and_left_whole(start, cli):
    Path("hold").touch()
    process = start(*ON_RIG)
    wait_until(Path("waiting").exists)
    second = cli("resume", ON_RIG[-1], "--backend", "held_rig:measure", status=2)
    assert "another run is writing" in second.stderr
    Path("hold").unlink()
    assert process.wait() == 0
    assert load_result(ON_RIG[-1]).status == "finished"
    assert len(Path("calls.txt").read_text()) == 37


def test_a_second_ctrl_c_does_not_wait_for_a_hung_back_end(start):
    Path("hold").touch()
    process = start(*ON_RIG)
    wait_until(Path("waiting").exists)
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
    assert "To go on" in process.communicate(timeout=30)[1]
    assert load_result(ON_RIG[-1]).status == "stopped"


def test_persistent_failure_prints_the_command_that_resumes(cli):
    Path("broken").touch()
    *_, reason, hint = cli(*ON_RIG, "--out", "out.json", status=1).stderr.splitlines()
    assert "ConnectionError: no route to the chip" in reason
    Path("broken").unlink()
    cli(*shlex.split(hint.removeprefix("To go on: dendrotune")))
    assert load_result("out.json").status == "finished"


def disk_of(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_stops_the_run_and_leaves_it_exportable(cli):
    arguments = ("run", "small.toml", "--journal", "run.jsonl")
    error = cli(*arguments, status=1, preexec_fn=disk_of(300)).stderr
    assert error == "Error: cannot write run.jsonl: File too large\n"
    error = cli(*arguments, status=1, preexec_fn=disk_of(11_000)).stderr
    assert error.splitlines() == [
        "Error: cannot write run.jsonl: File too large",
        "To go on: dendrotune resume run.jsonl",
    ]
    done = cli("export", "run.jsonl", "--out", "out.json", status=1, preexec_fn=disk_of(300))
    assert "Leak" in done.stdout and not list(Path().glob("*.json")) + list(Path().glob(".*.part"))
    dendrotune.save(load_result("run.jsonl"), "out.json")
    assert outcome(dendrotune.resume("run.jsonl")) == outcome(dendrotune.run(small()))


def obey_permissions():
    """Root may write anywhere, so the child gives up that capability."""
    drop_from_bounding_set, override_permissions = 24, 1
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)


def test_a_read_only_folder_is_refused_before_anything_is_measured(cli):
    Path("locked").mkdir(mode=0o555)
    if not subprocess.run(["touch", "locked/x"], preexec_fn=obey_permissions).returncode:
        pytest.skip("this user can write to read-only folders")
    for option, status in (("--journal=locked/run.jsonl", 1), ("--out=locked/out.json", 2)):
        error = cli(*ON_RIG[:4], option, status=status, preexec_fn=obey_permissions).stderr
        assert "cannot write locked/" in error
    assert not Path("calls.txt").exists()


@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
@pytest.mark.parametrize("command", ["measure", "variation", "validate"])
def test_repeats_survive_any_kill(start, name, command):
    dendrotune.save(dendrotune.run(small()), "s.json")
    Path("hold").touch()
    process = start(command, "s.json", "--backend", "held_rig:measure", "--repeats", "3000")
    wait_until(Path("waiting").exists)
    process.send_signal(getattr(signal, name))
    Path("hold").unlink()
    said = process.communicate()[1]
    (journal,) = [path for path in journal_paths() if Journal(path).header.plan]
    assert ("To go on: dendrotune resume" in said) == (name == "SIGHUP")
    kept, calls = len(load_result(journal).samples[0].lengths), Path("calls.txt").stat().st_size
    assert 0 < kept < 3000
    resumed = dendrotune.resume(journal, "held_rig:measure")
    total = 6000 if command == "variation" else 3000
    assert sum(len(sample.lengths) for sample in resumed.samples) == total
    assert Path("calls.txt").stat().st_size - calls == total - kept
    assert (resumed.samples[-1].validation is not None) == (command == "validate")


def test_a_function_that_hangs_ends_the_run_at_its_timeout(cli):
    Path("hold").touch()
    said = cli(*ON_RIG, "--timeout", 1, status=1).stderr
    assert "gave no answer in 1 s, its timeout" in said and "To go on" in said
    Path("hold").unlink()
    assert dendrotune.resume("my run.jsonl", "held_rig:measure").status == "finished"
