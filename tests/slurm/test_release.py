"""However a job ends, Slurm gets the chip back. The stand-in plays the chip."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import numpy as np
import pytest

from dendrotune.backends.base import Request
from dendrotune.backends.pynn.process import ChildFailed
from dendrotune.backends.select import create_backend
from dendrotune.errors import BackendError, Stopped
from dendrotune.experiment import Experiment
from tests.standin.rig import true_amplitudes, wait_until

PLACES = ["queued", "starting", "measuring", "hung"]
PAIR = Experiment.parse({"neuron": {"compartments": 2}})
REQUEST = Request.of(np.full(3, 511), [0])
EXPECTED = true_amplitudes(PAIR.neuron, REQUEST.settings[0], [0, 2], [2])[:, 0]


def backend_on(rig, launcher, **settings):
    return closing(create_backend(PAIR, rig.choice(launcher=launcher, **settings)))


def assert_released(cluster, others=0):
    """The stand-in's hang and the other user's job both last longer than this waits."""
    began = time.monotonic()
    wait_until(lambda: cluster.jobs() == ["RUNNING"] * others, 45)
    print(f"released after {time.monotonic() - began:.1f} s")


@contextmanager
def stuck(where, cluster, rig):
    """Yields a wait for the job to be stuck there, and then expects it to be released."""
    if where == "queued":
        with cluster.taken_by_somebody_else():
            yield lambda: wait_until(lambda: cluster.jobs() == ["RUNNING", "PENDING"])
            assert_released(cluster, others=1)
        return
    if where == "starting":
        (rig.folder / "slow-start").touch()
        yield lambda: wait_until(lambda: cluster.jobs() == ["RUNNING"])
    elif where == "hung":
        rig.fail_next_run("hang")
        yield lambda: wait_until(lambda: rig.events("fault"))
    else:
        rig.configure(seconds_per_ms=2)
        yield lambda: wait_until(lambda: rig.events("map"))
    assert_released(cluster)
    assert len(rig.events("end")) == (where == "measuring")


@pytest.mark.parametrize("where", PLACES)
def test_stop(cluster, rig, launcher, where):
    stop = Event()
    with (
        stuck(where, cluster, rig) as wait,
        backend_on(rig, launcher) as backend,
        ThreadPoolExecutor() as pool,
    ):
        opening = pool.submit(backend.open, stop)
        try:
            wait()
        finally:
            began = time.monotonic()
            stop.set()
        assert isinstance(opening.exception(), Stopped)
        print(f"stopped after {time.monotonic() - began:.2f} s")


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("name", ["SIGKILL", "SIGHUP", "SIGINT"])
def test_the_end_of_the_program(cluster, rig, launcher, where, name):
    command = ["-m", "dendrotune_desktop", "doctor", "--backend", "bss2", "--launcher", launcher]
    with (
        stuck(where, cluster, rig) as wait,
        subprocess.Popen([sys.executable, *command]) as program,
    ):
        try:
            wait()
        finally:
            program.send_signal(signal.Signals[name])


def test_a_timeout_in_the_queue(cluster, rig, launcher):
    with (
        stuck("queued", cluster, rig),
        backend_on(rig, launcher, timeout=3) as backend,
        pytest.raises(BackendError, match=r"no answer in 3 s.*queued and waiting"),
    ):
        backend.open(Event())


@pytest.mark.parametrize(("fault", "reason"), [("hang", "no answer"), ("crash", "ended with")])
def test_a_restart_gets_the_chip_again(cluster, rig, launcher, fault, reason):
    with backend_on(rig, launcher, timeout=4) as backend:
        backend.open(Event())
        rig.fail_next_run(fault)
        with pytest.raises(ChildFailed, match=reason):
            backend.measure(REQUEST)
        began = time.monotonic()
        np.testing.assert_allclose(backend.measure(REQUEST)[0, :, 0], EXPECTED, atol=2)
        print(f"measuring again after {time.monotonic() - began:.1f} s")
        assert cluster.jobs() == ["RUNNING"]
    assert_released(cluster)


def test_waiting_behind_our_own_job_is_no_hang(cluster, rig, launcher):
    with backend_on(rig, launcher, timeout=4) as backend:
        backend.open(Event())
        cluster.clean_up_for(8)
        rig.fail_next_run("crash")
        with pytest.raises(ChildFailed):
            backend.measure(REQUEST)
        np.testing.assert_allclose(backend.measure(REQUEST)[0, :, 0], EXPECTED, atol=2)
        cluster.clean_up_for(0)


@pytest.mark.parametrize("option", ["--label", "--unbuffered"])
def test_traces_pass_through_srun(cluster, rig, option):
    with backend_on(rig, f"srun {option} {rig.launcher}") as backend:
        backend.open(Event())
        np.testing.assert_allclose(backend.record(REQUEST).amplitudes, EXPECTED, atol=2)
    assert_released(cluster)
