import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import search_path


def rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_measure_gives_the_papers_figures_without_importing_qt(cli):
    arguments = [
        "measure",
        "length",
        "--settings",
        "511,511",
        "--repeats",
        "1000",
        "--seed",
        "1",
        "--out",
        "m.json",
    ]
    done = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "PySide6" not in done.stderr
    written = json.loads(Path("m.json").read_text())
    amplitudes = np.array(written["amplitudes"])
    assert amplitudes.shape == (1000, 5, 5)
    assert amplitudes[:, 0, 0].mean() == pytest.approx(147, abs=1)
    assert np.mean(written["length_constants"]) == pytest.approx(1.07, abs=0.01)
    assert written["backend"]["simulated"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("measure length --settings 511,2000", "2000"),
        ("measure length --settings 1,2,3", "3 DAC values"),
        ("measure length --settings 51.1", "whole numbers"),
        ("measure length --repeats 0", "repeats"),
        ("sweep length --steps 5000", "steps"),
        ("sweep length --out map.docx", ".csv"),
        ("study length --strategies ga,nope --out s", "nope"),
        ("open absent.toml", "absent.toml"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(cli, arguments, cause):
    assert cause in cli(*arguments.split(), status=2).stderr
    assert not [path for path in Path().iterdir() if not path.name.startswith(".")]


def test_a_solution_is_measured_and_validated_on_its_own_chip(cli):
    cli("run", "amplitudes", "--strategy", "guided", "--chip", 4, "--out", "s.json")
    settings = json.loads(Path("s.json").read_text())["settings"]
    cli("measure", "s.json", "--out", "m.json")
    measured = json.loads(Path("m.json").read_text())
    assert (measured["settings"], measured["backend"]["chip"]) == (settings, 4)
    cli("validate", "s.json", "--repeats", 20, "--out", "v.csv", "--out", "v.pdf")
    assert [row["sample"] for row in rows("v.csv")] == ["target"] * 20 + ["solution 1"] * 20
    own = " ".join(cli("validate", "s.json").stdout.split())
    other = " ".join(cli("validate", "s.json", "--chip", 5).stdout.split())
    assert "Target 25 peaks" in own and "Verdict Matches" in own
    assert "found on Virtual chip 4 (simulated), but are measured on Virtual chip 5" in other
    assert "Verdict Misses" in other and "found on" not in own


def test_sweep_traces_and_variation_write_data_and_pictures(cli):
    cli("sweep", "length", "--steps", 3, "--backend", "ideal", "--out", "g.csv", "--out", "g.png")
    centre = rows("g.csv")[4]
    assert (centre["leak"], centre["coupling"]) == ("511", "511")
    assert float(centre["length_constant"]) == pytest.approx(1.07, abs=0.01)
    assert Path("g.png").read_bytes().startswith(b"\x89PNG")
    cli("traces", "length", "--input", 3, "--out", "t.csv")
    assert (
        max(rows("t.csv"), key=lambda row: float(row["y"]) * (row["plot"] == "EPSPs"))["series"]
        == "compartment 3"
    )
    cli("variation", "length", "--repeats", 30, "--out", "v.csv")
    assert [row["spikes"] for row in rows("v.csv")] == ["1"] * 30 + ["10"] * 30


def test_ctrl_c_keeps_what_was_measured():
    Path("slow.py").write_text(
        "import pathlib, time, numpy\n"
        "def measure(settings, inputs, n_spikes):\n"
        "    pathlib.Path('began').touch()\n"
        "    time.sleep(0.2)\n"
        "    return numpy.full((len(settings), 5, len(inputs)), 50.0)\n"
    )
    arguments = [
        "measure",
        "length",
        "--backend",
        "slow:measure",
        "--repeats",
        "500",
        "--out",
        "m.json",
    ]
    child = subprocess.Popen([sys.executable, "-m", "dendrotune_desktop", *arguments])
    while not Path("began").exists() and child.poll() is None:
        time.sleep(0.01)
    child.send_signal(signal.SIGINT)
    assert child.wait(30) == 1
    written = json.loads(Path("m.json").read_text())
    assert written["status"] == "stopped"
    assert 1 <= len(written["amplitudes"]) < 500


def test_a_study_compares_strategies_and_does_not_repeat_finished_runs(cli):
    arguments = [
        "study",
        "amplitudes",
        "--strategies",
        "guided:8,random",
        "--seeds",
        "2",
        "--budget",
        "10",
        "--out",
        "s",
    ]
    cli(*arguments)
    errors = {
        (row["strategy"], row["seed"]): float(list(row.values())[3]) for row in rows("s/runs.csv")
    }
    assert [row["measurements"] for row in rows("s/runs.csv")] == ["8", "10"] * 2
    assert errors["guided", "0"] < 1 < errors["random", "0"]
    written = {path: path.stat().st_mtime_ns for path in Path("s/runs").iterdir()}
    assert "simulated" in cli(*arguments).stdout
    assert {path: path.stat().st_mtime_ns for path in Path("s/runs").iterdir()} == written
    assert Path("s/error.svg").stat().st_size > 5000


def test_reproduce_needs_no_display_and_runs_the_paper_at_full_size(cli):
    bare = {
        key: value for key, value in os.environ.items() if key not in ("DISPLAY", "QT_QPA_PLATFORM")
    }
    cli("reproduce", "--out", "paper", env=bare)
    for figure in (2, 3, 4, 5, 7, 8, 9, 10):
        for suffix in ("png", "svg", "pdf", "csv"):
            assert Path(f"paper/figure-{figure}.{suffix}").stat().st_size > 1000
    assert [len(rows(f"paper/figure-{figure}.csv")) for figure in (3, 5, 10)] == [
        2000,
        102 * 102,
        2000,
    ]
    assert sum(row["point"] != "grid" for row in rows("paper/figure-8.csv")) == 20
    assert len(list(Path("paper/runs").glob("*.json"))) == 30
    report = Path("paper/report.md").read_text(encoding="utf-8")
    assert "(simulated)" in report and "## Fitted" in report and "## Predicted" in report
    assert "not met" not in report


def test_reproduce_refuses_to_replace_another_picture_before_it_measures(cli):
    Path("paper").mkdir()
    Path("paper/figure-9.png").write_text("mine")
    assert "figure-9.png" in cli("reproduce", "--out", "paper", status=2).stderr
    assert [path.read_text() for path in Path("paper").iterdir()] == ["mine"]


def test_a_stopped_reproduction_leaves_no_figures_and_no_process():
    Path("drafts").mkdir()
    command = [sys.executable, "-m", "dendrotune_desktop", "reproduce", "--out", "paper"]
    environment = os.environ | {"TMPDIR": str(Path("drafts").resolve())}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment, text=True) as child:
        while not list(Path().glob("paper/runs/sweep-*")) and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(signal.SIGINT)
        # The pipe closes only once the process that draws has ended too.
        said = child.communicate(timeout=60)[1]
    assert child.returncode == 1 and "Traceback" not in said
    assert [path.name for path in Path("paper").iterdir()] == ["runs"]
    assert not any(Path("drafts").iterdir())


def test_reproduce_says_why_qt_cannot_start_before_a_rig_measures(cli):
    Path("broken/PySide6").mkdir(parents=True)
    Path("broken/PySide6/__init__.py").write_text("raise ImportError('libEGL.so.1: not found')")
    Path("rig.py").write_text("def measure(settings, inputs, n_spikes):\n    raise SystemExit(9)")
    environment = os.environ | {"PYTHONPATH": search_path(Path("broken").resolve())}
    done = cli("reproduce", "--backend", "rig:measure", "--out", "paper", status=1, env=environment)
    assert "libegl1" in done.stderr and not Path("paper").exists()


def test_the_report_can_fail(cli):
    """The ideal cable has no noise, so it cannot show the paper's spread."""
    cli("reproduce", "--backend", "ideal", "--out", "paper")
    lines = Path("paper/report.md").read_text(encoding="utf-8").splitlines()
    assert "not met" in next(line for line in lines if "h_00 = 147" in line)
    assert "| met |" in next(line for line in lines if "λ falls with leak" in line)


def test_a_run_writes_several_files_but_never_over_its_table(cli):
    Path("cell.csv").write_text("150\n60\n25\n")
    run = ("run", "length", "--target", "cell.csv", "--budget", 20, "--chip", 5, "--seed", 1)
    assert "itself reads" in cli(*run, "--out", "cell.csv", status=2).stderr
    assert Path("cell.csv").read_text() == "150\n60\n25\n"
    cli(*run, "--out", "s.json", "--out", "all.csv", "--out", "fitness.png")
    assert len(rows("all.csv")) == 30 and Path("fitness.png").exists()
    cli("run", "s.json", "--out", "again.json")
    first, again = (json.loads(Path(name).read_text()) for name in ("s.json", "again.json"))
    assert (again["backend"], again["history"]) == (first["backend"], first["history"])


def test_a_table_without_the_input_sites_amplitude_is_refused(cli):
    Path("cell.csv").write_text(",66.2,43.2\n70,109.9,64\n43.5,64,142\n")
    assert "input site" in cli("run", "length", "--target", "cell.csv", status=2).stderr


def test_a_run_that_ended_in_its_first_generation_exports_its_best_so_far(cli):
    cli("run", "length", "--seed", 1, "--budget", 18, "--journal", "j.jsonl", "--out", "whole.json")
    Path("cut.jsonl").write_bytes(b"".join(Path("j.jsonl").read_bytes().splitlines(True)[:19]))
    cli("export", "cut.jsonl", "--out", "cut.json")
    whole, cut = (json.loads(Path(name).read_text()) for name in ("whole.json", "cut.json"))
    assert (cut["settings"], cut["measurements"]) == (whole["settings"], 18)
    assert cut["status"] == "interrupted"


def test_validating_a_copy_or_its_folder_reaches_the_folder(cli):
    def verdicts():
        return [x["verdict"] for x in json.loads(Path("net/summary.json").read_text())["neurons"]]

    Path("pair.toml").write_text(
        'neuron = {compartments = 2, genes = "individual"}\n'
        'target = {objective = "amplitudes", reference = 500}'
    )
    first = cli(
        "replicate", "pair.toml", "--copies", 2, "--validate", 1, "--seed", 1, "--out", "net"
    )
    assert "2 neurons undecided: dendrotune validate net" in first.stdout
    cli("validate", "net/neuron-01.json", "--repeats", 20, "--chip", 3)
    assert verdicts() == ["undecided"] * 2
    assert "1 of 2 neurons match" in cli("validate", "net/neuron-01.json", "--repeats", 20).stdout
    assert verdicts() == ["undecided", "match"]
    assert "2 of 2 neurons match" in cli("validate", "net").stdout and verdicts() == ["match"] * 2
