import numpy as np
import pytest

from dendrotune import InputError
from dendrotune.neuron.genome import Genome
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree

FORK = Tree((0, 1, 1, 3))


def test_distances_count_couplings():
    assert FORK.distances(0).tolist() == [0, 1, 2, 2, 3]
    assert FORK.distances(2).tolist() == [2, 1, 0, 2, 3]
    assert Tree((2, 0)).distances(0).tolist() == [0, 2, 1]


def test_a_walk_meets_leaks_and_couplings_in_turn():
    assert ParameterSpace(Tree.chain(3)).along == (0, 3, 1, 4, 2)
    assert ParameterSpace(FORK).labels[-2:] == ("coupling 1–3", "coupling 3–4")


def test_settings_are_given_for_all_by_kind_or_one_by_one():
    space = ParameterSpace(Tree.chain(3))
    assert space.settings(7).tolist() == [7] * 5
    assert space.settings([7, 9]).tolist() == [7, 7, 7, 9, 9]
    assert space.settings([1, 2, 3, 4, 5]).tolist() == [1, 2, 3, 4, 5]
    for wrong in (1023, -1, 5.5, [1, 2, 3], []):
        with pytest.raises(InputError):
            space.settings(wrong)


def test_two_genes_or_nine_drive_the_same_chain():
    shared, individual = (Genome(ParameterSpace(Tree.chain(5)), shared) for shared in (True, False))
    assert (len(shared), len(individual)) == (2, 9)
    assert shared.settings(np.array([[3, 8]])).tolist() == [[3] * 5 + [8] * 4]
    assert individual.settings(np.arange(9)).tolist() == list(range(9))


def test_a_locked_dac_has_no_gene_and_a_shared_gene_obeys_every_range():
    ranges = {"leak_0": (5, 5), "leak_1": (100, 800), "leak_2": (200, 900)}
    genome = Genome(ParameterSpace(Tree.chain(3), ranges=ranges), True)
    assert (genome.lower.tolist(), genome.upper.tolist()) == ([200, 0], [800, 1022])
    assert genome.settings(np.array([300, 40])).tolist() == [5, 300, 300, 40, 40]
    assert genome.genes(np.array([0, 0, 0, 10, 20])).tolist() == [200, 15]
    assert genome.at_limit(np.array([5, 798, 798, 511, 511])) == [("leak", 798)]


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"coupling_0": (1, 2)}, "no DAC 'coupling_0'"),
        ({"leak_0": (0, 10), "leak_1": (20, 30)}, "do not overlap"),
        (dict.fromkeys(("leak_0", "leak_1", "coupling_1"), (1, 1)), "nothing to tune"),
    ],
)
def test_impossible_ranges_are_refused(ranges, message):
    with pytest.raises(InputError, match=message):
        Genome(ParameterSpace(Tree.chain(2), ranges=ranges), True)


def test_dac_curves_and_modes():
    found = ParameterSpace(Tree.chain(2)).values(np.array([511, 0, 511]))
    np.testing.assert_allclose(found, [1 / 20, 0.25 / 20, 1 / 10])
    modes = {"leak": "normal", "coupling": "multiplication"}
    found = ParameterSpace(Tree.chain(2), modes=modes).values(np.array([511, 511, 0]))
    np.testing.assert_allclose(found, [8 / 20, 8 / 20, 16 * 0.15 / 10])
