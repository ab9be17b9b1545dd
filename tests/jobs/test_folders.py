"""A folder of neurons says what was measured, keeps to its cost, and takes further verdicts."""

import json
import runpy
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import dendrotune
from dendrotune import BackendChoice, Experiment, InputError
from dendrotune.arrays import to_cube, to_table
from dendrotune.backends.virtual import VirtualChip
from dendrotune.backends.virtual_cadc import VirtualHost
from dendrotune.jobs.costs import most_hardware_runs
from dendrotune.jobs.sharing.replicate import ReplicateJob, touch_up_job
from dendrotune.jobs.specs import ResumeNeuronsSpec
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.storage.journal.reader import Journal
from tests.jobs.test_replicate import COPIES, PAIR

VIRTUAL = BackendChoice()
HASTY = PAIR.edited({"search.validations": 1})
"""One repeat leaves every copy undecided."""


class Counting(VirtualHost):
    """Counts hardware runs by itself: a pair of sites takes one, and the CADC one for each EPSP."""

    runs = 0

    def observe(self, requests):
        Counting.runs += len(requests)
        return super().observe(requests)

    def sample(self, requests):
        first = next(iter(requests.values()))
        Counting.runs += first.spikes * len(first.inputs)
        return super().sample(requests)


class Noisy(VirtualChip):
    """Its validations are just within the tolerance, and so noisy that none is ever decided."""

    host = f"{__name__}:Counting"

    def observe(self, request):
        found = super().observe(request)
        if request.trial.stream != 2:
            return found
        signs = (-1) ** np.add.outer(range(2), request.rows)
        return found.map(lambda x: (x.T * (1.045 + 0.08 * signs)).T)


class WithoutCadc(Counting):
    has_cadc = False


class OldSoftware(VirtualChip):
    host = f"{__name__}:WithoutCadc"


def verdicts(folder):
    """As the summary and the solutions have them."""
    summary = json.loads(Path(folder, "summary.json").read_text())
    own = [dendrotune.load_result(Path(folder, x["file"])).validation for x in summary["neurons"]]
    assert [x["verdict"] for x in summary["neurons"]] == [x.verdict for x in own]
    assert summary["matches"] == sum(x.verdict == "match" for x in own)
    return [x.verdict for x in own]


def proven(folder):
    neurons = runpy.run_path(f"{folder}/neurons.py")["NEURONS"]
    return [number for number, each in neurons.items() if each["is_proven_match"]]


def test_a_finished_folder_never_passes_for_a_measurement_of_something_else():
    for name, seed in (("netA", 1), ("netB", 2)):
        dendrotune.replicate(PAIR, 2, seed=seed, out=name)
    today = dendrotune.touch_up_neurons("netA", out="today")
    before = Path("today/summary.json").read_bytes()
    for other, cause in (
        (lambda: dendrotune.touch_up_neurons("netB", out="today"), "another job"),
        (lambda: dendrotune.touch_up_neurons("netA", out="today"), "which is finished"),
        (lambda: dendrotune.touch_up_neurons("netA", out="netB"), "another job"),
        (lambda: dendrotune.replicate(today.experiment, 2, out="today"), "another job"),
    ):
        with pytest.raises(InputError, match=cause):
            other()
    assert Path("today/summary.json").read_bytes() == before


@pytest.mark.parametrize("activity", ["Starting", "Checking the neurons"])
def test_a_stopped_touch_up_goes_on_only_as_that_touch_up_and_keeps_what_matches(activity):
    first, other = (dendrotune.replicate(PAIR, 2, seed=n, out=f"net{n}") for n in (1, 2))
    with closing(touch_up_job(first, VIRTUAL, "today", {}).snapshots()) as states:
        next(x for x in states if x.progress.activity == activity)
    with pytest.raises(InputError, match="another job"):
        touch_up_job(other, VIRTUAL, "today", {})
    with pytest.raises(InputError, match="give the touch-up again"):
        ResumeNeuronsSpec(Path("today")).on().result()
    done = dendrotune.touch_up_neurons("net1", out="today")
    assert [x.estimate.settings for x in done.runs] == [x.estimate.settings for x in first.runs]
    assert verdicts("today") == ["match"] * 2


def test_further_validation_reaches_the_solutions_the_summary_and_the_module():
    first = dendrotune.replicate(HASTY, 3, out="net")
    assert first.undecided == [0, 1, 2]
    one = dendrotune.validate_neurons("net", copies=[1])
    assert verdicts("net") == ["undecided", "match", "undecided"] and proven("net") == [1]
    done = dendrotune.validate_neurons("net")
    assert verdicts("net") == ["match"] * 3 and done.runs[1].validation == one.runs[1].validation
    assert done.hardware_runs > one.hardware_runs > first.hardware_runs
    assert proven("net") == [0, 1, 2]

    Path("net/neuron-02.json").unlink()
    assert dendrotune.replicate(HASTY, 3, out="net").matches == 3
    assert verdicts("net") == ["match"] * 3
    for asked, cause in (({}, "no neuron of net is undecided"), ({"copies": [3]}, "neuron 3")):
        with pytest.raises(InputError, match=cause):
            dendrotune.validate_neurons("net", **asked)
    with pytest.raises(InputError, match="chip is 0, but this one is 4"):
        dendrotune.validate_neurons("net", BackendChoice(chip=4), copies=[0])


def test_a_file_that_is_not_the_folders_own_is_named():
    dendrotune.replicate(PAIR, 2, out="net")
    for name, experiment, chip in (("shape", Experiment(), 0), ("chip", PAIR, 1)):
        brief = experiment.edited({"search.strategy": "guided", "search.budget": 1})
        dendrotune.save(dendrotune.run(brief, chip=chip, journal=False), f"{name}.json")
    Path("torn.json").write_text(Path("net/neuron-01.json").read_text()[:900])
    Path("empty.json").touch()
    for foreign, cause in (
        ("shape.json", "another neuron or target"),
        ("chip.json", "tuned on Virtual chip 1"),
        ("net/neuron-00.json", "lies on circuits 0 to 3"),
        ("net/summary.json", "remove this one"),
        ("torn.json", "remove this one"),
        ("empty.json", "remove this one"),
    ):
        shutil.copy(foreign, "net/neuron-01.json")
        for use in (dendrotune.load_neurons, lambda x: dendrotune.replicate(PAIR, 2, out=x)):
            with pytest.raises(InputError, match=f"neuron-01.json.*{cause}"):
                use("net")
    Path("net/neuron-01.json").unlink()
    assert dendrotune.load_neurons("net").matches == 2
    Path("net/journals/neuron-01.jsonl").unlink()
    assert "neuron-01.json is missing" in dendrotune.load_neurons("net").verdict_of(1)
    with pytest.raises(InputError, match="is missing"):
        dendrotune.validate_neurons("net", copies=[0])


@pytest.mark.parametrize(("chip", "copies"), [(Noisy, 3), (OldSoftware, COPIES)])
def test_copies_use_their_announced_limit_to_be_decided_and_never_exceed_it(chip, copies):
    Counting.runs = 0
    job = ReplicateJob(PAIR.edited({"search.budget": 2}), chip(PAIR, VIRTUAL), copies)
    most, done = job.most_hardware_runs, job.result()
    assert Counting.runs == done.hardware_runs <= most and not done.problems
    assert Counting.runs > 0.9 * most if chip is Noisy else all(x.validation for x in done.runs)


def test_a_single_search_keeps_to_its_announced_limit():
    job = SearchJob(PAIR.edited({"search.precision": 0.6}), Noisy(PAIR, VIRTUAL))
    most, run = most_hardware_runs(job), job.result()
    assert job.planned_hardware_runs < len(list(Journal(run.journal).measurements())) <= most


def test_copies_with_a_faint_trace_are_all_decided_at_about_the_usual_cost():
    faint = dendrotune.load_experiment("traces").edited({"search.seed": 0})
    job = ReplicateJob(faint, VIRTUAL, 9)
    planned, done = job.planned_hardware_runs, job.result()
    assert done.matches == 9 and planned / 2 < done.hardware_runs < 1.2 * planned
    first = np.array([run.populations[0][0] for run in done.runs])[:, :9]
    assert max(max(Counter(codes).values()) for codes in first.T) <= 4
    assert np.ptp(first, axis=0).max() <= 10


def test_copies_of_a_recording_share_one_voltage_scale():
    model = dendrotune.load_experiment("traces")
    wanted = {
        "amplitudes": to_table(model.wanted.amplitudes),
        "traces": to_cube(model.wanted.traces),
    }
    keys = wanted | {"shape_only": True, "speed_up": 1000.0}
    recording = model.retargeted({f"target.{key}": x for key, x in keys.items()})
    done = dendrotune.replicate(
        recording.edited({"search.validations": 0, "search.budget": 1}), 2, seed=1
    )
    (scale,) = {run.experiment.target.mv_per_step for run in done.runs}
    first_epsp = done.runs[0].generations[0].estimate.amplitudes[0][0]
    assert scale * first_epsp == pytest.approx(model.wanted.amplitudes[0, 0], rel=0.5)
