import random
import sys

import numpy as np
import pytest
from deap import algorithms, base, tools
from scipy import stats

import dendrotune
from dendrotune import BackendChoice, Experiment, length_constant
from dendrotune.backends.select import create_backend
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import Observation
from dendrotune.search.base import Evaluations
from dendrotune.search.ga import GeneticAlgorithm


class Fitness(base.Fitness):
    weights = (-1.0,)


class Individual(list):
    def __init__(self, genes):
        super().__init__(genes)
        self.fitness = Fitness()


def distance(genes):
    return np.linalg.norm(np.array(genes) - np.sqrt(np.arange(2, 2 + len(genes[0]))) * 200, axis=1)


def bit_flip(individual, indpb):
    steps = [sign * 2**power for power in range(10) for sign in (-1, 1)]
    for gene, value in enumerate(individual):
        if random.random() < indpb:
            individual[gene] = random.choice([value + s for s in steps if 0 <= value + s <= 1022])
    return (individual,)


def plain_deap(search, genes):
    """Everything that a textbook DEAP script measures, one generation after another."""
    random.seed(search.seed)
    toolbox, generations = base.Toolbox(), []
    toolbox.mate = tools.cxOnePoint if search.crossover == "one-point" else tools.cxTwoPoint
    toolbox.register("mutate", bit_flip, indpb=search.gene_probability)
    if search.mutation == "uniform":
        toolbox.register("mutate", tools.mutUniformInt, low=0, up=1022, indpb=0.5)

    def measured(individuals):
        generations.append([list(individual) for individual in individuals])
        for individual, score in zip(individuals, distance(individuals), strict=True):
            individual.fitness.values = (score,)
        return individuals

    size, chances = search.population, (search.crossover_probability, search.mutation_probability)
    first = [Individual(random.randint(0, 1022) for _ in range(genes)) for _ in range(size)]
    population = measured(first)
    for _ in range(search.generations):
        if search.scheme == "elitist":
            chosen = tools.selTournament(population, size - search.elites, search.tournament)
            elites = tools.selBest(population, search.elites)
            population = measured(elites + algorithms.varAnd(chosen, toolbox, *chances))
        else:
            children = measured(algorithms.varOr(population, toolbox, search.offspring, *chances))
            population = tools.selTournament(children + population, size, search.tournament)
    return generations


def algorithm(neuron=None, **search):
    experiment = Experiment.parse({"neuron": neuron or {}, "search": {"seed": 7, **search}})
    return GeneticAlgorithm(experiment, Objective(experiment))


def scored(genes, fitness):
    observed = Observation.of_peaks([0], np.ones((len(genes), 5, 1)))
    return Evaluations(genes, observed, fitness[:, None], {"all": np.array([0])})


def evolve(ga, score=distance):
    while (genes := ga.ask()) is not None:
        yield genes, ga.update(scored(genes, score(genes)))


@pytest.mark.parametrize("genes", ["shared", "individual"])
@pytest.mark.parametrize(
    "search",
    [
        {},
        {"crossover": "two-point"},
        {"mutation": "uniform"},
        {"elites": 0},
        {"scheme": "mu-plus-lambda", "offspring": 30},
        {"population": 21, "elites": 2, "tournament": 5, "gene_probability": 0.9},
        {"crossover_probability": 0.9, "mutation_probability": 0.6},
    ],
    ids=str,
)
def test_it_measures_what_a_plain_deap_loop_would(search, genes):
    ga = algorithm({"genes": genes}, generations=12, **search)
    asked = [genes.tolist() for genes, _ in evolve(ga)]
    assert asked == plain_deap(ga.search, len(ga.genome))
    assert sum(map(len, asked)) == ga.planned(ga.search)


def test_a_mutation_is_a_power_of_two_drawn_again_when_out_of_range():
    always = {"crossover_probability": 0, "mutation_probability": 1, "gene_probability": 1}
    ga = algorithm(population=3000, elites=0, generations=1, start=[[3] * 9] * 3000, **always)
    _, (children, _) = evolve(ga)
    steps, counts = np.unique(children - 3, return_counts=True)
    assert steps.tolist() == [-2, -1, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("mutation", ["bit-flip", "uniform"])
def test_a_single_gene_stays_in_its_range(mutation):
    neuron = {"compartments": 2, "ranges": {"leak_0": [10, 11], "coupling_1": 400}}
    ga = algorithm(neuron, mutation=mutation, mutation_probability=1, generations=3)
    assert {value for genes, _ in evolve(ga) for value in genes.ravel().tolist()} == {10, 11}


def test_a_failed_individual_never_wins():
    def score(genes):
        return np.where(genes[:, 0] < 600, np.nan, distance(genes))

    assert all(estimate.settings[0] >= 600 for _, estimate in evolve(algorithm(), score))
    nothing = evolve(algorithm(generations=1), lambda genes: np.full(len(genes), np.nan))
    assert [estimate for _, estimate in nothing] == [None, None]


def test_the_global_random_generator_is_left_alone():
    before = random.getstate()
    list(evolve(algorithm(generations=2)))
    assert random.getstate() == before


def test_draws_from_the_global_generator_in_the_midst_of_an_operator_change_nothing():
    def asked():
        return [genes.tolist() for genes, _ in evolve(algorithm(generations=2))]

    alone = asked()
    # Another thread may get its turn at any call.
    sys.setprofile(lambda *_: random.random())
    try:
        disturbed = asked()
    finally:
        sys.setprofile(None)
    assert disturbed == alone


def test_the_papers_run_finds_the_length_constant_for_most_seeds():
    experiment = dendrotune.load_experiment("length")
    runs = [dendrotune.run(experiment, seed=seed, journal=False) for seed in range(10)]
    assert {run.measurements for run in runs} == {1550}
    winners = np.array([run.estimate.settings for run in runs])
    true = create_backend(experiment, BackendChoice()).noise_free(winners, [0])[:, :, 0]
    assert (np.abs(length_constant(true) - 1.07) <= 0.02).sum() >= 8
