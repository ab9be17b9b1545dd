"""The solver, the virtual chip and the length fit, against Arbor and curve_fit."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from dendrotune import BackendChoice, Experiment, epsp_peaks, length_constant
from dendrotune.backends.base import Request
from dendrotune.backends.select import create_backend
from dendrotune.experiment import Neuron
from dendrotune.features.bins import EDGES
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.kinds import KINDS, SYNAPSE
from dendrotune.simulators import cable
from tests.benchmarks._peers import arbor_bins, arbor_peaks, curve_fit_lengths, lead
from tests.benchmarks.harness import Figure, cpu_seconds

_ARBOR_STEPS = ((0.5, 1), (0.25, 1), (0.25, 0.5), (0.1, 0.5), (0.05, 0.5), (0.025, 0.25))
"""Steps and sampling intervals in µs. Arbor gets the first that is accurate to 1 %."""


def figures():
    with threadpool_limits(1):
        for batch, n in ((50, 5), (500, 5), (50, 16)):
            yield from against_arbor(batch, n)
        for batch in (50, 500):
            yield from bins_against_arbor(batch)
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
    goal = 100 if n == 5 else 2
    yield lead(f"`epsp_peaks` against Arbor: {size}", cpu_seconds(ours, 30), arbor, goal)
    noisy = cpu_seconds(lambda: chip.measure(Request.of(settings, range(n))), 10)
    yield lead(f"Noisy virtual chip against noise-free Arbor: {size}", noisy, arbor, 2)
    # Arbor stops early to save time, and so misses the late peaks of vanishing EPSPs.
    visible = ours() > 0.01 * ours().max()
    difference = 100 * np.abs(theirs() / ours() - 1)[visible].max()
    yield Figure(f"Largest difference from Arbor: {size}", difference, "%", at_most=1.5)


def bins_against_arbor(batch):
    neuron = Neuron(tune=tuple(KINDS))
    space, size = neuron.space, f"{batch} chains of 5 with five kinds"
    # Quicker synapses would force still smaller steps on Arbor.
    upper = np.where([each.kind is SYNAPSE for each in space.parameters], 200, space.upper)
    settings = np.random.default_rng(batch).integers(upper // 8, upper, (batch, len(space)))
    given = space.quantities(settings)

    def ours():
        system = cable.modes(neuron.tree, given["leak"], given["coupling"], given["capacitance"])
        unit = cable.binned_responses(system, range(5), EDGES, 1 / given["synapse"])
        return unit * given["weight"][:, None, :, None]

    highest = ours().max(axis=(1, 3), keepdims=True)
    for step, interval in _ARBOR_STEPS:
        theirs = partial(arbor_bins, given, step, interval)
        off = np.abs(theirs() - ours()) / highest
        if (difference := 100 * np.median(off.max(axis=(1, 3)))) <= 1:
            break
    what = f"Binned traces against Arbor: {size}"
    yield lead(what, cpu_seconds(ours, 30), cpu_seconds(theirs, 3), 100)
    detail = f"steps of {step} µs; worst {100 * off.max():.1f} %"
    yield Figure(f"Usual difference from Arbor: {size}", difference, "%", None, 1, detail)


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
