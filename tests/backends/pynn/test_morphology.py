"""The tree as PyNN holds it. These tests need no compiler."""

import math

import pytest

from dendrotune.backends.pynn.child import cell


def test_pynn_holds_each_coupling_as_a_neck_of_one_microsiemens():
    parents = [3, 0, 0, 1]
    morphology = cell.morphology(parents)
    places = morphology.labels()
    assert len(morphology) == 5 + 4
    assert morphology.segments[places["c0"]].parent is None
    for child, parent in enumerate(parents, start=1):
        compartment = morphology.segments[places[f"c{child}"]]
        neck = compartment.parent
        assert neck.parent.name == f"c{parent}"
        assert compartment.surface_area * 1e-8 == pytest.approx(cell.AREA)
        cross_section_cm2 = math.pi * (morphology.get_diameter(places[neck.name]) * 1e-4 / 2) ** 2
        siemens = cross_section_cm2 / (cell.RESISTIVITY * neck.length * 1e-4)
        assert siemens == pytest.approx(1e-6)
