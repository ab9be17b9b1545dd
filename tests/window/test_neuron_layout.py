from hypothesis import given
from hypothesis import strategies as st

from dendrotune.neuron.tree import Tree
from dendrotune_desktop.panels.neuron_layout import grid_places


@given(st.lists(st.integers(0, 62), min_size=1, max_size=63), st.integers(2, 8))
def test_no_two_compartments_share_a_place(draws, columns):
    tree = Tree(tuple(draw % child for child, draw in enumerate(draws, start=1)))
    places = grid_places(tree, columns)
    assert len(set(places)) == tree.size
    assert all(places[child][1] >= places[parent][1] for child, parent in tree.links)
