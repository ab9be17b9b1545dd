"""What Dendrotune adds to a measurement on the chip, and NEURON's accuracy and pace."""

import itertools
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import numpy as np

import dendrotune
from dendrotune.backends.base import BackendChoice, Request
from dendrotune.backends.select import create_backend
from dendrotune.experiment import Experiment
from dendrotune.jobs.control import Control
from dendrotune.jobs.spot_checks import ConnectionJob
from tests.benchmarks.harness import Figure
from tests.standin.rig import Rig


def figures():
    yield _overhead()
    yield _stop()
    yield from _neuron()


def _overhead():
    """A journalled search on the stand-in: all the time between its runs is ours."""
    experiment = dendrotune.load_experiment("amplitudes").edited(
        {"target.repeats": 1, "search.strategy": "ga", "search.budget": 50, "search.validations": 0}
    )
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(folder)
        measurements = dendrotune.run(experiment, rig.choice(), seed=1).measurements
        runs = rig.events("run")[-3 * measurements - 1 :]
    gaps = [after["began"] - before["ended"] for before, after in itertools.pairwise(runs)]
    each = 1000 * np.reshape(gaps, (measurements, 3)).sum(axis=1)
    return Figure(
        "Overhead of a nine-gene measurement on BrainScaleS-2",
        np.median(each),
        "ms",
        at_most=30,
        detail=f"median of {measurements} on the stand-in, journalled; mean {each.mean():.1f}",
    )


def _stop():
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        rig, control = Rig(folder), Control()
        rig.fail_next_run("hang")
        working = pool.submit(list, ConnectionJob(Experiment(), rig.choice()).snapshots(control))
        while not (rig.events("fault") or working.done()):
            time.sleep(0.05)
        began = time.perf_counter()
        control.stop()
        working.result()
        waited = time.perf_counter() - began
    return Figure("Stop, with the child hung and deaf to SIGTERM", waited, "s", at_most=2)


def _neuron():
    experiment = Experiment()
    settings = np.random.default_rng(0).integers(0, 1023, (1010, 9))
    seconds, worst = [], 0.0
    with closing(create_backend(experiment, BackendChoice(name="neuron"))) as backend:
        backend.open(Event())
        ideal = create_backend(experiment, BackendChoice(name="ideal"))
        for row in settings:
            request, began = Request.of(row, range(5)), time.perf_counter()
            amplitudes = backend.measure(request)
            seconds.append(time.perf_counter() - began)
            worst = max(worst, np.abs(amplitudes / ideal.measure(request) - 1).max())
    early, late = statistics.median(seconds[:20]), statistics.median(seconds[-20:])
    yield Figure("NEURON against ideal", 100 * worst, "%", at_most=1, detail="worst of 1,010 × 25")
    yield Figure(
        "NEURON's 1,000th measurement against its tenth",
        late / early,
        "×",
        at_most=1.2,
        detail=f"{1000 * late:.0f} and {1000 * early:.0f} ms, each the median of 20",
    )
