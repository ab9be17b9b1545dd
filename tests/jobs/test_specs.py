from dataclasses import FrozenInstanceError, fields
from pathlib import Path

import pytest

import dendrotune
from dendrotune import BackendChoice
from dendrotune.jobs import specs
from dendrotune.jobs.specs import Point
from dendrotune.jobs.study import StudySpec
from dendrotune.results import BackendInfo, Snapshot
from tests.jobs.rigs import VIRTUAL, outcome, small


@pytest.fixture
def run():
    return dendrotune.run(small(), chip=3)


def one_of_each(run):
    point = Point(run.estimate.settings, run)
    return [
        specs.SearchSpec(small(), Path("true")),
        specs.ResumeSpec(run.journal, generations=6, in_place=True),
        specs.SweepSpec(small(), 3, journal=False),
        specs.RecordSpec(small(), point),
        specs.MeasureSpec(small(), point, 2),
        specs.VariationSpec(small(), point, 2),
        specs.ValidationSpec((run,), 3),
        StudySpec(small(), ("ga", "random:10"), seeds=1, folder=Path("study")),
        specs.ConnectionSpec(small()),
        specs.CrossCheckSpec(run),
    ]


def test_every_kind_is_immutable(run):
    for spec in one_of_each(run):
        with pytest.raises(FrozenInstanceError):
            setattr(spec, fields(spec)[0].name, None)


def test_every_kind_that_measures_runs_to_its_end(run):
    for spec in one_of_each(run)[:-1]:
        assert spec.build(VIRTUAL).result().status == "finished"


def test_one_spec_builds_its_job_on_any_back_end(run):
    spec = specs.SearchSpec(small())
    assert spec.build(BackendChoice(name="ideal")).result().backend.name == "ideal"
    assert outcome(spec.build(BackendChoice(chip=3)).result()) == outcome(run)


def test_a_solution_is_measured_on_its_own_chip_only_on_request(run):
    for in_place, chip in ((True, 3), (False, 0)):
        spec = specs.ValidationSpec((run,), 3, in_place=in_place)
        assert spec.build(VIRTUAL).result().backend.chip == chip


def test_a_point_keeps_its_circuits_and_takes_the_launcher_of_the_day():
    found_on = Snapshot(
        experiment=small(), backend=BackendInfo("bss2", False, "W1F0", "abc", (8, 9))
    )
    chosen = BackendChoice(name="bss2", launcher="mended python", first_circuit=40)
    place = Point((511,), found_on, in_place=True).place(chosen)
    assert (place.first_circuit, place.calibration, place.launcher) == (8, "abc", "mended python")
    assert Point((511,), found_on).place(chosen) == chosen
