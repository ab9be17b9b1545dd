import json
import signal
from pathlib import Path

import pytest

import dendrotune
from dendrotune_desktop.cli import main
from tests.jobs.rigs import small
from tests.journals import journal_paths
from tests.window import rig

STATE = {}


def measure(settings, inputs, n_spikes):
    STATE["calls"] += 1
    if settings.shape[1] == STATE.get("broken_size"):
        raise OSError("no such neuron")
    if STATE["calls"] == STATE.get("interrupted_at"):
        signal.raise_signal(signal.SIGINT)
    return rig.measure(settings, inputs, n_spikes)


@pytest.fixture
def queue(monkeypatch, capsys):
    STATE.clear()
    STATE["calls"] = 0
    rig.state.update(broken=False, seconds=0.0, measured=0)
    dendrotune.write_experiment(small().edited({"neuron.compartments": 4}), "a.toml")
    dendrotune.write_experiment(small(), "b.toml")

    def call(*more):
        words = ["queue", "a.toml", "b.toml", "--out", "out", "--backend", f"{__name__}:measure"]
        monkeypatch.setattr("sys.argv", ["dendrotune", *words, *more])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, "".join(capsys.readouterr())

    return call


def test_it_goes_on_past_a_failure_and_tries_that_again(queue):
    STATE["broken_size"] = 7
    status, text = queue()
    assert status == 1 and "a: Failed" in text and "1 of 2 failed" in text
    assert dendrotune.load_result("out/b.json").status == "finished"
    del STATE["broken_size"]
    status, text = queue()
    assert status == 0 and "Running b" not in text and Path("out/a.json").exists()
    assert queue("--seed", "5")[0] == 2


def test_the_same_command_goes_on_after_an_interruption(queue):
    STATE["interrupted_at"] = 5
    status, text = queue()
    assert status == 1 and "a: Interrupted" in text and "b: Waiting" in text
    assert queue()[0] == 0 and len(journal_paths()) == 2
    assert (
        rig.state["measured"]
        == 2 * dendrotune.SearchJob(small(), dendrotune.BackendChoice()).planned
    )


def test_nothing_runs_if_one_experiment_is_refused(queue):
    Path("b.toml").write_text("search.population = 0")
    assert queue()[0] == 2 and not STATE["calls"]


def test_a_job_is_known_again_in_an_earlier_version_of_its_experiment(cli):
    cli("queue", "length", "--budget", 60, "--out", "done")
    stored = json.loads(Path("done/queue.json").read_text("utf-8"))
    earlier = stored["jobs"][0]["experiment"]
    earlier["version"] = 2
    del earlier["target"]["error_limit"], earlier["target"]["readout"]
    Path("done/queue.json").write_text(json.dumps(stored), "utf-8")
    solution = Path("done/length.json").read_text("utf-8")
    cli("queue", "length", "--budget", 60, "--out", "done")
    assert Path("done/length.json").read_text("utf-8") == solution
