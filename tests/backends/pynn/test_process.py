"""Crashes, hangs, stops and launchers."""

import ast
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Timer

import numpy as np
import psutil
import pytest

from dendrotune.backends.base import Request
from dendrotune.backends.pynn.process import (
    SHIPPED,
    ChildFailed,
    Launch,
    await_release,
    source_of,
    with_remote_watch,
)
from dendrotune.errors import BackendError, InputError, Stopped
from dendrotune.experiment import Experiment
from dendrotune.jobs.repeats import Condition, RepeatsJob
from tests.standin.rig import wait_until

PAIR = {"compartments": 2}
REQUEST = Request.of(np.full(3, 511), [0], spikes=1)


def processes_of(rig):
    """Launchers name the rig's folder in their command, and the rest inherit it."""
    found = psutil.process_iter(["environ", "cmdline"])
    return [
        p
        for p in found
        if str(rig.folder) in f"{p.info['environ']} {p.info['cmdline']}"
        and p.pid != psutil.Process().pid
    ]


def like_ssh(rig):
    """Prints a banner, lets a shell split the words again, and keeps our signals from the child."""
    Path("remote.py").write_text(
        "import subprocess, sys\n"
        "print('Welcome to the cluster', end='', flush=True)\n"
        "sys.exit(subprocess.call(' '.join(sys.argv[1:]), shell=True, start_new_session=True))\n"
    )
    return shlex.join([sys.executable, "remote.py", rig.launcher])


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("crash", "ended with status -9.*terminate called"),
        ("hang", "no answer in 2 s"),
        ("lost", "playback program"),
        ("empty", "compartment 0 is empty"),
        ("short", "compartment 0 is short"),
        ("gap", "gap of 40 µs"),
        ("clipped", "compartment 0 is clipped"),
    ],
)
def test_a_fault_costs_one_measurement(rig, connect, fault, reason):
    backend = connect(rig.choice(timeout=2 if fault == "hang" else 60), neuron=PAIR)
    before = backend.measure(REQUEST)
    rig.fail_next_run(fault)
    with pytest.raises(ChildFailed, match=reason):
        backend.measure(REQUEST)
    np.testing.assert_allclose(backend.measure(REQUEST), before, atol=2)
    starts = len(rig.events("setup"))
    assert starts == (1 if fault == "clipped" else 2)
    backend.close()
    assert len(rig.events("end")) == starts - (fault in ("crash", "hang"))
    wait_until(lambda: not processes_of(rig))


def test_a_job_counts_a_crash_as_a_failure_and_goes_on(rig):
    condition = Condition("repeats", REQUEST.settings[0], repeats=3, spikes=1)
    job = RepeatsJob(Experiment.parse({"neuron": PAIR}), rig.choice(), [condition])
    snapshots = job.snapshots()
    next(snapshots)
    rig.fail_next_run("crash")
    *_, last = snapshots
    assert (last.status, last.failures, len(last.samples[0].lengths)) == ("finished", 1, 3)


def stop_while_hung(rig, backend):
    rig.fail_next_run("hang")
    with ThreadPoolExecutor() as pool:
        measuring = pool.submit(backend.measure, REQUEST)
        wait_until(lambda: rig.events("fault"))
        backend.stop.set()
        assert isinstance(measuring.exception(timeout=10), Stopped)


def test_stop_ends_a_hung_child_on_another_machine(rig, connect):
    backend = connect(rig.choice(launcher=like_ssh(rig)), neuron=PAIR)
    stop_while_hung(rig, backend)
    wait_until(lambda: not processes_of(rig))


@pytest.mark.parametrize("stuck", ["in the queue", "in native code"])
def test_no_child_outlives_a_killed_program(rig, stuck):
    queue = rig.launcher.replace(shlex.quote(sys.executable), "sh -c 'touch queued; sleep 100'")
    launcher = queue if stuck == "in the queue" else rig.launcher
    rig.fail_next_run("hang")
    command = ["-m", "dendrotune_desktop", "doctor", "--backend", "bss2", "--launcher", launcher]
    with subprocess.Popen([sys.executable, *command]) as program:
        try:
            wait_until(lambda: rig.events("fault") or Path("queued").exists())
            assert len(processes_of(rig)) > 1
        finally:
            program.kill()
    wait_until(lambda: not processes_of(rig))


def slow_to_release(rig):
    """Like srun: it holds one allocation, and takes its time to give it back after SIGTERM."""
    Path("allocate.py").write_text(
        "import os, signal, subprocess, sys, time\n"
        "os.mkdir('allocation')\n"
        "def give_back(*_):\n"
        "    time.sleep(1.5), os.rmdir('allocation'), os._exit(0)\n"
        "signal.signal(signal.SIGTERM, give_back)\n"
        "if subprocess.call(sys.argv[1:], start_new_session=True):\n"
        "    signal.pause()\n"
        "os.rmdir('allocation')\n"
    )
    return f"{shlex.quote(sys.executable)} allocate.py {rig.launcher}"


def test_stop_returns_before_the_release_and_a_restart_waits_for_it(rig, connect):
    backend = connect(rig.choice(launcher=slow_to_release(rig), timeout=1), neuron=PAIR)
    stop_while_hung(rig, backend)
    assert Path("allocation").exists()
    backend.stop.clear()
    assert backend.measure(REQUEST)[0, 0, 0] > 50


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells zombies apart")
def test_a_zombie_does_not_hold_up_the_release():
    leave_zombie = (
        "import os, time\n"
        "if os.fork() == 0 and os.fork():\n"
        "    os.setpgid(0, 0), print(os.getpid(), flush=True), time.sleep(60)\n"
    )
    command, impatient = [sys.executable, "-c", leave_zombie], Event()
    launch, timer = Launch(command), Timer(20, impatient.set)
    with launch.process:
        its_parent = psutil.Process(int(launch.process.stdout.readline()))
    timer.start()
    try:
        launch.release()
        await_release(command, impatient)
        assert [child.status() for child in its_parent.children()] == ["zombie"]
    finally:
        timer.cancel()
        its_parent.kill()


@pytest.mark.parametrize(
    ("near", "far"),
    [
        ("ssh host", "python"),
        ("env A=1 /usr/bin/ssh -T -o BatchMode=yes -p22 -Ji u@host", "srun -l -p cube python"),
        ("ssh -4vl me host -i key --", "'cd lab && ./chip-python'"),
    ],
)
def test_the_remote_watch_goes_between_ssh_and_its_command(near, far):
    near, far = shlex.split(near), shlex.split(far)
    watched = with_remote_watch([*near, *far])
    assert watched.pop(len(near)).startswith("sh -c")
    assert watched == [*near, *far]


def test_long_answers_survive_a_launcher_that_labels_lines(rig, connect):
    """As `srun --label` does, with pieces of 1,024 bytes."""
    Path("label.py").write_text(
        "import subprocess, sys\n"
        "output = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout\n"
        "while piece := output.readline(1024):\n"
        "    print('0:', piece.rstrip('\\n'), flush=True)\n"
    )
    labelled = f"{shlex.quote(sys.executable)} label.py {rig.launcher}"
    plain, through = (
        connect(rig.choice(launcher=x), neuron=PAIR) for x in (rig.launcher, labelled)
    )
    np.testing.assert_array_equal(through.record(REQUEST).trials, plain.record(REQUEST).trials)


@pytest.mark.parametrize(
    ("launcher", "error", "cause"),
    [
        ("no-such-srun python", InputError, "launcher: there is no program 'no-such-srun'"),
        ("srun 'python", InputError, "launcher: .*no closing quotation"),
        ("sh -c 'echo Invalid partition >&2; exit 3'", BackendError, "status 3.*Invalid partition"),
        (shlex.quote(sys.executable), BackendError, "No module named 'pynn_brainscales'"),
        ("", BackendError, "not installed here.*launcher"),
    ],
)
def test_a_bad_launcher_is_named(rig, connect, launcher, error, cause):
    with pytest.raises(error, match=cause):
        connect(rig.choice(launcher=launcher))


def test_files_in_the_working_folder_are_not_imported(rig, connect):
    for name in ("numpy", "json", "inspect"):
        Path(f"{name}.py").write_text("open('imported', 'w')")
    connect(rig.choice(), neuron=PAIR)
    assert not Path("imported").exists()


@pytest.mark.parametrize("module", SHIPPED)
def test_the_child_needs_only_python_3_10_and_numpy(module):
    nodes = list(ast.walk(ast.parse(source_of(module), feature_version=(3, 10))))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    allowed = {*sys.stdlib_module_names, "numpy", "pyNN", "neuroml"}
    assert {name for name in imported if name.split(".")[0] not in allowed} <= {
        *SHIPPED,
        "dendrotune.backends.pynn.child",
        "dendrotune.hardware",
    }
