"""The solver, the virtual chip and the length fit, against Arbor and curve_fit."""

import numpy as np
from threadpoolctl import threadpool_limits

from dendrotune import BackendChoice, Experiment, epsp_peaks, length_constant
from dendrotune.backends.base import Request
from dendrotune.backends.select import create_backend
from dendrotune.experiment import Neuron
from dendrotune.neuron.circuit import TAU_SYN
from tests.benchmarks._peers import arbor_peaks, curve_fit_lengths, lead
from tests.benchmarks.harness import Figure, cpu_seconds


def figures():
    with threadpool_limits(1):
        for batch, n in ((50, 5), (500, 5), (50, 16)):
            yield from against_arbor(batch, n)
        for rows in (1_000, 10_000):
            yield from against_curve_fit(rows)


def chip_and_settings(batch, n):
    chip = create_backend(Experiment.parse({"neuron": {"compartments": n}}), BackendChoice())
    return chip, np.random.default_rng(batch).integers(0, 1023, (batch, 2 * n - 1))


def against_arbor(batch, n):
    chip, settings = chip_and_settings(batch, n)
    leak, coupling = Neuron(compartments=n).space.quantities(settings).values()
    size = f"{batch} chains of {n}, all {n * n} peaks"

    def ours():
        return epsp_peaks(range(n - 1), leak, coupling, TAU_SYN)

    def theirs():
        return arbor_peaks(leak, coupling, range(n))

    arbor = cpu_seconds(theirs)
    goal = 50 if n == 5 else 2
    yield lead(f"`epsp_peaks` against Arbor: {size}", cpu_seconds(ours, 30), arbor, goal)
    noisy = cpu_seconds(lambda: chip.measure(Request.of(settings, range(n))), 10)
    yield lead(f"Noisy virtual chip against noise-free Arbor: {size}", noisy, arbor, 2)
    # Arbor stops early to save time, and so misses the late peaks of vanishing EPSPs.
    visible = ours() > 0.01 * ours().max()
    difference = 100 * np.abs(theirs() / ours() - 1)[visible].max()
    yield Figure(f"Largest difference from Arbor: {size}", difference, "%", at_most=1.5)


def against_curve_fit(rows):
    chip, settings = chip_and_settings(rows, 5)
    heights, theirs = chip.measure(Request.of(settings, [0]))[:, :, 0], []
    loop = cpu_seconds(lambda: theirs.append(curve_fit_lengths(heights)), 1)
    ours = cpu_seconds(lambda: length_constant(heights), 20)
    yield lead(f"`length_constant` against a `curve_fit` loop: {rows:,} rows", ours, loop, 100)
    difference = 100 * np.abs(length_constant(heights) / theirs[0] - 1).max()
    yield Figure(
        f"Largest difference from `curve_fit`: {rows:,} rows", difference, "%", at_most=0.2
    )
