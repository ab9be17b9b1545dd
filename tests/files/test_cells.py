"""Reconstructions as they really come. The right sizes follow from their geometry."""

from pathlib import Path

import numpy as np
import pytest

from dendrotune import InputError
from dendrotune.targets.morphology.reader import read_cell
from tests.cells import ball_and_stick

DENDRITE = "10 3 10 0 0 1 1\n11 3 60 0 0 1 10\n12 3 110 0 0 1 11\n"
CLEAN = "1 1 0 0 0 10 -1\n" + DENDRITE
SPHERE = 400 * np.pi
RING = [(10 * np.cos(x), 10 * np.sin(x)) for x in np.linspace(0, 2 * np.pi, 40, endpoint=False)]
RING_SWC = "".join(
    f"{100 + i} 1 {x} {y} 0 0.2 {99 + i if i else -1}\n" for i, (x, y) in enumerate(RING)
)
ASC = f"""; V3 text file
("CellBody" (Color Red) (CellBody) {" ".join(f"({x:.3f} {y:.3f} 0 0.1)" for x, y in RING)})
((Color Blue) (Axon) (0 -10 0 1) (0 -300 0 1))
((Color Green) (Dendrite) (10 0 0 2) (60 0 0 2) (110 0 0 2))
"""


def read(text, name="cell.swc", encoding="utf-8", **options):
    Path(name).write_text(text, encoding=encoding)
    return read_cell(name, **options)


@pytest.mark.parametrize(
    ("text", "repair"),
    [
        (CLEAN, ""),
        ("1 1 0 0 0 10 -1\n2 1 0 10 0 10 1\n3 1 0 -10 0 10 1\n" + DENDRITE, ""),
        ("1 1 0 -10 0 10 -1\n2 1 0 0 0 10 1\n3 1 0 5 0 10 2\n4 1 0 10 0 10 3\n" + DENDRITE, ""),
        (RING_SWC + DENDRITE.replace(" 1 1\n", " 1 100\n", 1), ""),
        ("".join(reversed(CLEAN.splitlines(keepends=True))), ""),
        ("My cell\nid,type,x,y,z,r,parent\n\n" + CLEAN.replace(" ", ","), ""),
        (CLEAN.replace(" ", ";").replace(";60;", ";60,0;").replace("\n", "\r\n"), ""),
        (CLEAN + "20 2 0 -10 0 1 1\n21 2 0 -400 0 1 20\n", ""),
        ("12 3 110 0 0 1 -1\n11 3 60 0 0 1 12\n10 3 10 0 0 1 11\n1 1 0 0 0 10 10\n", ""),
        (CLEAN.replace("11 3", "11 88"), "type 88"),
        (CLEAN.replace("60 0 0 1", "60 0 0 0"), "1 points without a radius"),
        (CLEAN.replace("1 1 0 0 0", "1 3 0 0 0"), "no soma"),
        (CLEAN + "30 3 500 0 0 1 -1\n", "1 points that are not joined"),
        (
            "1 1 0 0 0 1e4 -1\n10 3 1e4 0 0 1e3 1\n11 3 6e4 0 0 1e3 10\n12 3 11e4 0 0 1e3 11\n",
            "as nm",
        ),
    ],
)
def test_each_spelling_gives_the_same_cell_and_states_its_repair(text, repair):
    cell = read(text)
    assert cell.soma_area == pytest.approx(SPHERE, rel=0.015)
    assert cell.areas[1:].sum() == pytest.approx(200 * np.pi)
    assert cell.distances[cell.point_of(12)] == pytest.approx(100)
    assert [repair in each for each in cell.repairs] == [True] * bool(repair)


def test_neurolucida_has_a_contour_and_an_axon_on_request():
    cell = read(ASC + "; 5 µm\n", "cell.asc", "cp1252")
    assert (cell.soma_area, cell.lengths.sum()) == pytest.approx((SPHERE, 100), rel=0.015)
    assert read(ASC, "cell.asc", axon=True).lengths.sum() == pytest.approx(390)


def test_a_long_branch_needs_no_recursion():
    assert read(ball_and_stick(20_000)).distances.max() == pytest.approx(500, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (CLEAN.replace(" 0 0 1 ", " 0 0 0 "), "a.swc", "only a skeleton"),
        (CLEAN.replace("0 1 11", "0 1 99"), "a.swc", "parent 99, which is missing"),
        (CLEAN + "11 3 0 0 9 1 10\n", "a.swc", "id 11 is given twice"),
        (CLEAN.replace("10 -1", "10 12"), "a.swc", "in a circle"),
        (CLEAN + "13 3 1 2\n", "a.swc", "line 5 is not seven numbers"),
        (CLEAN.replace(" 3 ", " 2 "), "a.swc", "no dendrite, and its axon is left out"),
        ("1 1 0 0 0 10 -1\n", "a.swc", "no dendrite"),
        (CLEAN.replace("110", "9e4"), "a.swc", "What is its scale"),
        (ASC[:-30], "a.asc", "cannot be read as ASC"),
        (ASC.replace(ASC.splitlines()[1], ""), "a.asc", "has no soma. What is the soma's diameter"),
        ("a,b\n1,2\n", "a.csv", "this is a table"),
        ("", "a.swc", "empty"),
    ],
)
def test_what_cannot_be_repaired_is_refused_with_its_cause(text, name, cause):
    with pytest.raises(InputError, match=cause):
        read(text, name)
