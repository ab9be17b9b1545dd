import json
from pathlib import Path

import click
import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, InputError, load_result
from dendrotune.backends.virtual import VirtualChip
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import Observation
from dendrotune.search.base import Evaluations
from dendrotune.search.nsga2 import Nsga2
from dendrotune.storage.journal.reader import Journal
from dendrotune_desktop.cli.summary import conclude
from tests import scoring
from tests.benchmarks.pareto import hypervolume
from tests.jobs.rigs import Rig, small, stop_after


def conflicting(**search):
    """The chip cannot give so high an EPSP at this length constant."""
    search = {"strategy": "nsga-ii", "seed": 2, "population": 20, "generations": 5} | search
    changes = {f"search.{key}": value for key, value in search.items()}
    return dendrotune.load_experiment("length-amplitude").edited(
        changes | {"target.amplitude": 300}
    )


@pytest.mark.parametrize(
    ("changes", "sizes"),
    [
        ({"target.objective": "length"}, {"length constant": 1}),
        ({"target.objective": "length-amplitude"}, {"length constant": 1, "EPSP at the input": 1}),
        ({"target.amplitudes": [[90, 30], [40, None]]}, {"input 0": 2, "input 1": 1}),
        ({"target.amplitudes": [[90], [40]]}, {"compartment 0": 1, "compartment 1": 1}),
    ],
)
def test_the_groups_are_the_terms_or_the_parts_of_a_lone_table(changes, sizes):
    base = {"neuron.compartments": 2 if "target.amplitudes" in changes else 5}
    experiment = Experiment().edited(base | {"target.objective": "amplitudes"} | changes)
    assert {name: len(at) for name, at in Objective(experiment).groups.items()} == sizes


def test_a_groups_error_is_a_share_of_what_it_wants():
    table = {"neuron.compartments": 2, "target.amplitudes": [[80, 30], [60, 40]]}
    objective = Objective(Experiment().edited(table | {"target.objective": "amplitudes"}))
    residuals = scoring.residuals(objective, np.array([[[83, 30], [64, 50]]]))
    assert objective.group_errors(residuals)[0] == pytest.approx([5, 20])


def test_the_hypervolume_of_a_staircase():
    assert hypervolume(np.array([[1, 3], [3, 1], [3, 3], [9, 0]]), np.array([4, 4])) == 5


def test_lucky_measurements_do_not_crowd_a_known_front():
    """The errors are the distances from two points, so the front is the line between them."""
    experiment = conflicting(population=40, generations=25)
    objective, noise = Objective(experiment), np.random.default_rng(0)
    ends = np.array([[300, 400], [700, 600]])

    def errors(genes):
        return np.linalg.norm(genes[:, None] - ends, axis=2) / 10

    search = Nsga2(experiment, objective)
    while (genes := search.ask()) is not None:
        measured = errors(genes) + noise.normal(0, 2, (len(genes), 2))
        peaks = Observation.of_peaks([0], np.ones((len(genes), 5, 1)))
        search.update(Evaluations(genes, peaks, measured / 100, objective.groups))
    true = errors(search.genome.genes(np.array([each.settings for each in search.front])))
    stated = np.array([list(each.errors.values()) for each in search.front])
    length = np.linalg.norm(ends[0] - ends[1]) / 10
    assert hypervolume(true, np.full(2, length)) > 0.9 * length**2 / 2
    # The luckiest of single measurements would flatter by more than their SD of 2.
    assert (true - stated).mean() < 0.7
    assert min(each.measurements for each in search.front) >= 2


def test_without_noise_the_front_is_undominated_and_the_least_total_error_wins():
    run = dendrotune.run(conflicting(), "ideal", journal=False)
    errors = np.array([list(each.errors.values()) for each in run.front])
    assert len(errors) > 3
    assert (np.diff(errors[:, 0]) > 0).all() and (np.diff(errors[:, 1]) < 0).all()
    assert run.chosen == np.hypot(*errors.T).argmin()
    height = dendrotune.measure(run.experiment, run.front[0].settings, "ideal").samples[0]
    assert errors[0, 1] == pytest.approx(abs(height.amplitudes[0, 0, 0] - 300) / 3)


def test_the_front_is_stored_resumed_and_extended():
    whole = dendrotune.run(conflicting())
    dendrotune.save(whole, "solution.json")
    assert load_result("solution.json").front == load_result(whole.journal).front == whole.front
    first = dendrotune.run(conflicting(generations=2))
    assert dendrotune.resume(first.journal).front == first.front != whole.front
    assert dendrotune.resume(first.journal, generations=5).front == whole.front


def test_a_chosen_member_is_validated_kept_and_never_judged_by_anothers_repeats():
    run = dendrotune.run(conflicting(generations=12), chip=3)
    worst = int(np.argmax([each.fitness for each in run.front]))
    settings, chip = run.front[worst].settings, VirtualChip(run.experiment, BackendChoice(chip=3))
    height = chip.noise_free(np.array([settings]), [0])[0, 0, 0]
    assert abs(run.validation.amplitudes[0][0] - height) > 15
    dendrotune.save(run, "solution.json")
    chosen = dendrotune.choose_member(run, worst)
    from_file = dendrotune.choose_member("solution.json", worst)
    for each in (chosen, from_file, load_result(run.journal), dendrotune.resume(run.journal)):
        assert (each.chosen, each.estimate.settings, each.front) == (worst, settings, run.front)
        assert each.validation.amplitudes[0][0] == pytest.approx(height, abs=4)
    assert dendrotune.choose_member(run, run.chosen).chosen == load_result(run.journal).chosen


def test_a_member_of_an_outdated_front_leaves_the_journal_alone():
    run = dendrotune.run(conflicting(generations=2))
    dendrotune.resume(run.journal, generations=4)
    before = run.journal.read_bytes()
    assert dendrotune.choose_member(run, 0).journal is None
    assert run.journal.read_bytes() == before


def test_what_cannot_be_chosen_is_refused():
    run = dendrotune.run(conflicting(), journal=False)
    stopped = stop_after(dendrotune.SearchJob(conflicting(), Rig(conflicting())), 50)
    for arguments, message in [
        ((run, len(run.front)), "member: must be from 0 to"),
        ((run, 0, "ideal"), "back end is virtual"),
        ((stopped, 0), "resume it first"),
        ((dendrotune.run(small(), journal=False), 0), "no Pareto front"),
    ]:
        with pytest.raises(InputError, match=message):
            dendrotune.choose_member(*arguments)
    assert Journal(stopped.journal).status == "stopped"


def test_a_front_that_does_not_fit_is_refused():
    dendrotune.save(dendrotune.run(conflicting(), journal=False), path := Path("solution.json"))
    solution = json.loads(path.read_text("utf-8"))
    solution["front"][1]["settings"].pop()
    path.write_text(json.dumps(solution))
    with pytest.raises(InputError, match="member 1 of the front"):
        load_result(path)


def test_the_summary_shows_a_few_members(capsys):
    run = dendrotune.run(conflicting(generations=12), "ideal", journal=False)
    with click.Context(click.Command("run")):
        conclude(run, [])
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if "  member" in line]
    errors = [f"{each:.2f}" for each in run.front[run.chosen].errors.values()]
    assert ["member", str(run.chosen), *errors, "chosen"] in lines
    assert len(lines) <= 6 < len(run.front)
