"""The same work done with other tools, each set up as well as we know how, on one thread."""

import random

import arbor
import numpy as np
from arbor import units
from deap import algorithms, base, tools
from scipy.optimize import curve_fit

from dendrotune.experiment import Neuron
from dendrotune.features.bins import EDGES, binned
from dendrotune.neuron import circuit
from tests.benchmarks.harness import Figure

_RADIUS_UM, _LENGTH_UM, _FARAD_PER_M2 = 1.0, 10.0, 0.01
_QUICKEST_GROUP = 128
_NANOFARAD = 2 * np.pi * _RADIUS_UM * _LENGTH_UM * _FARAD_PER_M2 * 1e-3


def lead(what, ours, theirs, goal):
    detail = f"{1000 * ours:,.2f} ms against {1000 * theirs:,.2f} ms"
    return Figure(what, theirs / ours, "× faster", at_least=goal, detail=detail)


class _Chains(arbor.recipe):
    """One cell for each chain and input, with a control volume for each compartment.

    One millisecond stands for a microsecond of the chip.
    """

    def __init__(self, leak, coupling, inputs, capacitance=None, synapse=None, weight=None):
        super().__init__()
        self.capacitance, self.rates, self.weight = capacitance, synapse, weight
        self.leak, self.coupling, self.inputs, self.n = leak, coupling, inputs, leak.shape[1]
        tree, parent = arbor.segment_tree(), arbor.mnpos
        for half in range(2 * self.n):
            ends = (arbor.mpoint(_LENGTH_UM * x / 2, 0, 0, _RADIUS_UM) for x in (half, half + 1))
            parent = tree.append(parent, *ends, tag=1)
        self.morphology = arbor.morphology(tree)
        self.policy = arbor.cv_policy_fixed_per_branch(self.n)
        self.properties = arbor.neuron_cable_properties()
        self.properties.set_property(Vm=0 * units.mV, cm=_FARAD_PER_M2 * units.F / units.m2)
        for ion in ("na", "k", "ca"):
            self.properties.unset_ion(ion)
        # With a distant reversal potential, a conductance synapse is a current source.
        self.synapse = arbor.synapse("expsyn", tau=circuit.TAU_SYN, e=1e9)
        self.spike = arbor.explicit_schedule([0 * units.ms])

    def num_cells(self):
        return len(self.leak) * len(self.inputs)

    def cell_kind(self, gid):
        return arbor.cell_kind.cable

    def global_properties(self, kind):
        return self.properties

    def cell_description(self, gid):
        chain, column = divmod(gid, len(self.inputs))
        decor, n = arbor.decor(), self.n
        for i, leak in enumerate(self.leak[chain]):
            density = arbor.density("pas/e=0", g=leak * _FARAD_PER_M2 / 10)
            decor.paint(f"(cable 0 {i / n} {(i + 1) / n})", density)
        for i, coupling in enumerate(self.coupling[chain]):
            ohm_cm = 100 * np.pi * _RADIUS_UM**2 / (_LENGTH_UM * coupling * _NANOFARAD)
            link = f"(cable 0 {(i + 0.5) / n} {(i + 1.5) / n})"
            decor.paint(link, rL=ohm_cm * units.Ohm * units.cm)
        for i, capacitance in enumerate(
            () if self.capacitance is None else self.capacitance[chain]
        ):
            cm = capacitance * _FARAD_PER_M2 * units.F / units.m2
            decor.paint(f"(cable 0 {i / n} {(i + 1) / n})", cm=cm)
        site, synapse = self.inputs[column], self.synapse
        if self.rates is not None:
            synapse = arbor.synapse("expsyn", tau=1 / self.rates[chain, site], e=1e9)
        decor.place(f"(location 0 {(site + 0.5) / n})", synapse, "input")
        return arbor.cable_cell(self.morphology, decor, discretization=self.policy)

    def event_generators(self, gid):
        chain, column = divmod(gid, len(self.inputs))
        weight = 1 if self.weight is None else self.weight[chain, self.inputs[column]]
        return [arbor.event_generator("input", weight * _NANOFARAD / 1e9, self.spike)]

    def probes(self, gid):
        return [arbor.cable_probe_membrane_voltage_cell("voltage")]


def _simulated(recipe, step, interval, until):
    """For each cell, its samples as (time, time and compartments). Arbor gets the whole batch."""
    context = arbor.context(threads=1)
    hints = {arbor.cell_kind.cable: arbor.partition_hint(cpu_group_size=_QUICKEST_GROUP)}
    groups = arbor.partition_load_balance(recipe, context, hints)
    simulation = arbor.simulation(recipe, context, groups)
    schedule = arbor.regular_schedule(interval * units.ms)
    handles = [simulation.sample((gid, "voltage"), schedule) for gid in range(recipe.num_cells())]
    simulation.run(until * units.ms, step * units.ms)
    return np.array([simulation.samples(handle)[0][0] for handle in handles])


def arbor_peaks(leak, coupling, inputs):
    """With the coarsest steps that stay within about 1 %."""
    samples = _simulated(_Chains(leak, coupling, inputs), step=0.2, interval=1, until=70)
    return samples[:, :, 1:].max(axis=1).reshape(len(leak), len(inputs), -1).swapaxes(1, 2)


def arbor_bins(quantities, step, interval):
    """As (chain, compartment, input, bin), for chains with all five kinds of parameter."""
    batch, n = quantities["leak"].shape
    recipe = _Chains(inputs=range(n), **quantities)
    samples = _simulated(recipe, step, interval, until=EDGES[-1] + interval)
    bins = binned(samples[0, :, 0], samples[:, :, 1:].swapaxes(1, 2))
    return bins.reshape(batch, n, n, -1).swapaxes(1, 2)


def arbor_chip(settings, inputs):
    leak, coupling = (
        Neuron(compartments=(settings.shape[-1] + 1) // 2).space.quantities(settings).values()
    )
    return 45 * arbor_peaks(leak, coupling, inputs)


def curve_fit_lengths(rows):
    """With the paper's bounds, a good first guess and the exact Jacobian."""

    def decay(x, length, scale, offset):
        return scale * np.exp(-x / length) + offset

    def slopes(x, length, scale, offset):
        fall = np.exp(-x / length)
        return np.column_stack([scale * fall * x / length**2, fall, np.ones_like(x)])

    x, bounds = np.arange(rows.shape[1], dtype=float), ([0, 0, -10], [20, 1022, 10])
    guesses = ([np.clip(1 / np.log(h[0] / h[1]), 0.1, 19), h[0], 0] for h in rows)
    return np.array(
        [
            curve_fit(decay, x, heights, guess, bounds=bounds, jac=slopes)[0][0]
            for heights, guess in zip(rows, guesses, strict=True)
        ]
    )


class _Fitness(base.Fitness):
    weights = (-1.0,)


class _Individual(list):
    def __init__(self, genes):
        super().__init__(genes)
        self.fitness = _Fitness()


def deap_search(evaluate, genes, size=50):
    """The paper's GA as a plain DEAP loop. `evaluate` scores a whole generation at once."""

    def mutate(individual):
        for gene, value in enumerate(individual):
            if random.random() < 0.5:
                individual[gene] = -1
                while not 0 <= individual[gene] <= 1022:
                    individual[gene] = value + random.choice((-1, 1)) * 2 ** random.randrange(10)
        return (individual,)

    random.seed(0)
    toolbox = base.Toolbox()
    toolbox.mate, toolbox.mutate = tools.cxOnePoint, mutate
    population = [_Individual(random.randint(0, 1022) for _ in range(genes)) for _ in range(size)]
    for generation in range(31):
        if generation:
            chosen = tools.selTournament(population, size - 5, 3)
            population = tools.selBest(population, 5) + algorithms.varAnd(chosen, toolbox, 0.5, 0.1)
        for individual, score in zip(population, evaluate(np.array(population)), strict=True):
            individual.fitness.values = (score,)
    return tools.selBest(population, 1)[0]
