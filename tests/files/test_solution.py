import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

import dendrotune
from dendrotune import InputError, SearchJob, load_result, save
from dendrotune.files.disk import replacing
from dendrotune.registry import STRATEGIES
from tests.jobs.rigs import Rig, one_in_twenty, small, stop_after


def saved(run):
    save(run, "solution.json")
    return json.loads(Path("solution.json").read_text("utf-8"), parse_constant=pytest.fail)


def table(name):
    return list(csv.DictReader(Path(name).read_text("utf-8").splitlines()))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_solution_stands_alone_and_repeats_its_run(strategy):
    run = dendrotune.run(small(strategy), chip=2)
    stored = saved(run)
    run.journal.unlink()
    assert (*stored["settings"]["leak"], *stored["settings"]["coupling"]) == run.estimate.settings
    assert (stored["backend"]["simulated"], stored["measurements"]) == (True, run.measurements)
    opened = load_result("solution.json")
    assert (opened.generations, opened.validation) == (run.generations, run.validation)
    assert saved(opened) == stored
    again = dendrotune.run(dendrotune.load_experiment("solution.json"), chip=2)
    assert (again.generations, again.validation) == (run.generations, run.validation)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s.update(version=99), "newer Dendrotune"),
        (lambda s: s.update(version="one"), "not a Dendrotune solution: version"),
        (lambda s: s["validation"].update(miss=float("nan")), "validation.miss"),
        (lambda s: s.pop("settings"), "settings"),
        (lambda s: s["settings"].update(leak=[1, 2, 3]), "was the file edited"),
        (lambda s: s["settings"].update(leak=[1, 2, 3000]), "settings.leak"),
        (lambda s: s.update(population=[[1]]), "population"),
        (lambda s: s["history"][1].update(settings_spread=[[1], [2]]), "generation 1"),
        (lambda s: s["validation"].update(amplitudes=[]), "validation does not fit"),
        (lambda s: s["experiment"]["search"].update(elites=99), "search.elites"),
    ],
)
def test_an_edited_solution_is_refused_with_the_field(edit, message):
    edit(stored := saved(dendrotune.run(small())))
    Path("solution.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=message):
        load_result("solution.json")


def test_the_table_holds_every_attempt_and_keeps_names_as_text():
    experiment = small().edited({"name": "=1+1"})
    run = dendrotune.run(experiment, rig := Rig(experiment, one_in_twenty()))
    save(run, "all.csv")
    rows, names = table("all.csv"), experiment.neuron.space.names
    assert [[int(row[name]) for name in names] for row in rows] == rig.measured
    assert [row["h_0_0"] for row in rows if row["failure"]] == [""]
    assert {row["name"] for row in rows} == {"'=1+1"}
    fresh = [float(row["h_2_1"]) for row in rows if row["phase"] == "validation"]
    assert sum(fresh) / 3 == pytest.approx(run.validation.amplitudes[2][1])
    save(replace(run, journal=None), "best.csv")
    assert [float(row["best"]) for row in table("best.csv")] == [g.best for g in run.generations]


def test_an_unfinished_run_can_be_exported():
    early = load_result(stop_after(SearchJob(small(), Rig(small())), 6).journal)
    save(early, "early.csv")
    assert len(table("early.csv")) == 6
    assert saved(early)["measurements"] == 2
    with pytest.raises(InputError, match="no solution yet"):
        saved(load_result(stop_after(SearchJob(small(), Rig(small())), 2).journal))
    stored = saved(load_result(stop_after(SearchJob(small(), Rig(small())), 12).journal))
    assert (stored["status"], stored["validation"], stored["measurements"]) == ("stopped", None, 6)


def test_a_result_never_takes_the_place_of_a_journal():
    first, second = (dendrotune.run(small(), journal=name) for name in ("a.json", "b.json"))
    for run in (first, second):
        with pytest.raises(InputError, match=r"journal|itself reads or writes"):
            save(run, "a.json")
    assert load_result("a.json").journal == first.journal


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    (path := Path("result.json")).write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(Path().iterdir()) == [path] and path.read_text() == "old"
