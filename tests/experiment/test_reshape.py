import pytest
from hypothesis import given
from hypothesis import strategies as st

from dendrotune import Experiment, InputError
from dendrotune.experiment import reshape
from dendrotune.features.bins import BINS

TABLE = [[100, 40, 10], [41, 90, 42], [11, 43, 110]]


def three(**changes):
    ranges = {"leak_2": 300, "coupling_2": [10, 20]}
    neuron = {"compartments": 3, "genes": "individual", "input_site": 2, "ranges": ranges}
    return Experiment.parse({"neuron": neuron, **changes})


def test_locks_input_and_table_follow_their_compartment():
    table = three(target={"objective": "amplitudes", "amplitudes": TABLE})
    grown = reshape.with_compartment_after(table, 0)
    assert (grown.neuron.parents, grown.neuron.input_site) == (None, 3)
    assert grown.neuron.ranges == {"leak_3": (300, 300), "coupling_3": (10, 20)}
    assert grown.target.amplitudes[2] == (41, None, 90, 42)
    assert grown.target.amplitudes[1] == (None,) * 4
    assert reshape.without_compartment(grown, 1) == table


def test_a_reference_for_each_dac_follows_too():
    branched = reshape.with_branch(three(target={"reference": [1, 2, 3, 4, 5]}), 1)
    assert branched.neuron.parents == (0, 1, 1)
    assert branched.target.reference == (1, 2, 3, 511, 4, 5, 511)


def test_the_first_child_of_a_removed_root_takes_its_place():
    star = Experiment.parse({"neuron": {"parents": [0, 0, 2, 0]}})
    assert reshape.without_compartment(star, 0).neuron.parents == (0, 1, 0)


@pytest.mark.parametrize("size", [0, 65])
def test_the_limits_are_named(size):
    with pytest.raises(InputError, match="1 to 64"):
        reshape.with_size(Experiment(), size)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2]), st.integers(0, 63)), max_size=25))
def test_any_edits_leave_one_connected_tree(edits):
    experiment, size = Experiment(), 5
    for kind, at in edits:
        if kind < 2 or size > 2:
            edit = (
                reshape.with_compartment_after,
                reshape.with_branch,
                reshape.without_compartment,
            )
            experiment = edit[kind](experiment, at % size)
            size += 1 if kind < 2 else -1
    assert len(experiment.neuron.tree.distances(0)) == size


def test_a_touch_up_can_be_reshaped():
    touch_up = three(search={"strategy": "guided", "start": [[1, 2, 3, 4, 5]], "earlier_miss": 2})
    search = reshape.with_branch(touch_up, 1).search
    assert (search.start, search.earlier_miss) == ((), None)


def test_small_traces_keep_their_digits():
    traces = [[[0.0123456 / (1 + i + k) for k in range(BINS)]] for i in range(3)]
    target = {"objective": "traces", "traces": traces, "shape_only": True}
    before = Experiment.parse({"neuron": {"compartments": 3}, "target": target})
    after = reshape.with_branch(before, 1)
    assert [list(row[0]) for row in after.target.traces[:3]] == [row[0] for row in traces]
