from itertools import combinations
from math import dist

from hypothesis import given, settings
from hypothesis import strategies as st

from dendrotune.neuron.tree import Tree
from dendrotune_desktop.plots.neuron_picture import fitted

TREES = st.one_of(
    st.lists(st.integers(0, 62), min_size=1, max_size=63).map(
        lambda draws: Tree(tuple(draw % child for child, draw in enumerate(draws, start=1)))
    ),
    st.integers(1, 63).map(lambda couplings: Tree(tuple(range(couplings)))),
)


@settings(max_examples=60, deadline=None)
@given(TREES, st.integers(200, 900), st.integers(90, 600), st.booleans())
def test_every_neuron_fits_its_room_and_no_compartments_touch(tree, width, height, named):
    drawing = fitted(tree, width, height, named)
    radius = drawing.radius
    assert len(drawing.centres) == tree.size and radius > 0
    assert all(radius <= x <= width - radius for x, _ in drawing.centres)
    assert all(radius <= y <= height - radius for _, y in drawing.centres)
    assert all(dist(*pair) > 2 * radius for pair in combinations(drawing.centres, 2))
    assert all(0 <= x <= width and 0 <= y <= height for way in drawing.couplings for x, y in way)
