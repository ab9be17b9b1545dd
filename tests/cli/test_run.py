import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import dendrotune
from dendrotune_desktop.cli import dendrotune as program
from dendrotune_desktop.cli import main
from tests.jobs.rigs import small


@pytest.fixture
def call(monkeypatch, capsys):
    """The program's entry point in this process, which is quicker than starting another."""

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["dendrotune", *arguments])
        monkeypatch.setattr("sys.path", list(sys.path))
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0, *capsys.readouterr()

    return call


def test_a_seed_gives_the_same_run_as_in_python(cli):
    printed = cli("run", "amplitudes", "--seed", 5, "--chip", 2, "--out", "cli.json").stdout
    run = dendrotune.run(dendrotune.load_experiment("amplitudes"), seed=5, chip=2)
    dendrotune.save(run, "python.json")
    one, other = (json.loads(Path(name).read_text("utf-8")) for name in ("cli.json", "python.json"))
    assert one | {"started": None} == other | {"started": None}
    assert "Virtual chip 2 (simulated)" in printed and run.verdict in printed
    assert " ".join(map(str, one["settings"]["leak"])) in " ".join(printed.split())


@pytest.mark.parametrize("preset", ["length", "length-amplitude"])
def test_the_papers_measured_targets_are_met(call, preset):
    assert call("run", preset, "--seed", "0", "--out", "out.json")[0] == 0
    validation = json.loads(Path("out.json").read_text("utf-8"))["validation"]
    assert validation["verdict"] == "match"
    assert validation["length_constant"] == pytest.approx(1.07, abs=0.03)


def test_run_resume_export_and_start(call):
    dendrotune.write_experiment(small(), Path("small.toml"))
    call("run", "small.toml", "--budget", "8", "--validate", "0", "--journal", "run.log")
    assert "8 measurements" in call("export", "run.log")[1]
    assert "42 measurements" in call("resume", "run.log", "--budget=99", "--generations=6")[1]
    assert call("export", "run.log", "--out", "first.json")[0] == 0
    assert call("run", "small.toml", "--start", "first.json", "--out", "second.json")[0] == 0
    first, second = map(dendrotune.load_result, ("first.json", "second.json"))
    assert second.experiment.search.start[0] == first.estimate.settings


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("[search]\nelites = 60", "run in.toml", "search.elites: must be fewer"),
        ("[search]\npopulaton = 60", "run in.toml", "did you mean 'population'"),
        (
            "[target]\nlength_constant = -1",
            "run in.toml",
            "target.length_constant: must be greater",
        ),
        ("[target]\nlength_constant = nan", "run in.toml", "target.length_constant"),
        (
            "[target]\namplitudes = [[1, 2], [3]]",
            "run in.toml",
            "target.amplitudes: must be square",
        ),
        ("[neuron]\nparents = [2, 1]", "run in.toml", "neuron.parents: the cycle"),
        ("[neuron", "run in.toml", "not valid TOML"),
        ("", "run lenght", "neither a file nor a preset"),
        ("", "run .", "cannot read"),
        ("", "run " + "x" * 300, "cannot read"),
        ("", "run length --budget 0", "search.budget"),
        ("", "run length --seed -1", "search.seed"),
        ("", "run length --chip -1", "chip"),
        ("", "run length --strategy annealing", "--strategy"),
        ("", "run length --backend chip", "unknown back end 'chip'"),
        ("", "run length --backend absent:measure", "cannot load the back end"),
        ("", "run length --backend flat_rig:measure", "returned the shape (1, 9)"),
        ("[search]", "run length --journal in.toml", "exists already"),
        ("", "run length --journal out.json", "this job itself reads or writes"),
        ("", "run length --first-circuit 4", "add --backend virtual or bss2"),
        ("", "run length --calibration nightly", "add --backend bss2"),
        ("", "run length --launcher python", "add --backend neuron or bss2"),
        ("a." * 30_000 + "b = 1", "run in.toml", "line 1 has a key of more than 16 dotted parts"),
        ("[" + '"a,b" . ' * 9_000 + "b]", "run in.toml", "more than 16 dotted parts"),
        ("".join(f"[k{i}.a]\n" for i in range(10_001)), "run in.toml", "limit of 10,000 keys"),
        (
            "[neuron]\ncompartments = 2\n[target]\nshape_only = true\namplitudes = [[1.1], [4.2]]",
            "run in.toml",
            "no length constant: the fit ends at a bound",
        ),
        ("", "run length --out nowhere/out.json", "does not exist"),
        ("", "run length --out out.txt", "must end in .json"),
        ("", "run length --start in.toml", "an empty file, not a solution"),
        ("", "resume in.toml", "an empty file, not a journal"),
        ("", "touch-up . --journal j.jsonl", "omit --journal"),
        ("", "export absent.jsonl", "cannot read absent.jsonl"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_gets_status_2_a_short_reason_and_no_file(call, text, arguments, message):
    Path("in.toml").write_text(text)
    Path("flat_rig.py").write_text("def measure(settings, inputs, n_spikes):\n    return settings")
    command, *rest = arguments.split()
    status, printed, error = call(command, "--out", "out.json", *rest)
    assert (status, printed) == (2, "")
    assert message in error and len(error.splitlines()) <= 2
    assert not Path("out.json").exists() and not list(Path().glob("*.part"))


def test_commands_without_a_window_never_import_qt(cli):
    def imported(*arguments):
        listing = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return {line.split("|")[-1].strip().partition(".")[0] for line in listing.splitlines()}

    assert not imported("--help") & {"numpy", "pydantic", "PySide6"}
    for line in ("run length --journal j", "resume j --generations 31", "export j --out s.json"):
        modules = imported(*line.split())
        assert "numpy" in modules and not modules & {"PySide6", "shiboken6", "pyqtgraph"}


@pytest.mark.parametrize(
    ("line", "saved"),
    [
        ("run length --out out.json", "out.json"),
        ("traces length --out out.csv", "out.csv"),
        ("study length --seeds 1 --budget 60 --out study", "study/fitness.pdf"),
    ],
)
def test_a_closed_pipe_does_not_cost_the_result(line, saved):
    command = [sys.executable, "-m", "dendrotune_desktop", *line.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert Path(saved).stat().st_size > 1000
    assert saved != "out.json" or dendrotune.load_result(saved).status == "finished"


def test_help_and_summaries_use_words_for_the_papers_symbols(call):
    listing = call("--help")[1]
    printed = [call(name, "--help")[1] for name in program.commands]
    assert all(f"\n  {name} " in listing for name in program.commands)
    for line in ("run length-amplitude --budget 60", "measure length", "sweep length --steps 3"):
        printed.append(call(*line.split())[1])
        assert "Length constant" in printed[-1] and "EPSP at the input" in printed[-1]
    assert not [text for text in (listing, *printed) if "λ" in text or "h_00" in text]


def test_five_kinds_are_tuned_measured_and_shown_as_a_cell(call):
    kinds = "leak,coupling,capacitance,synapse,weight"
    arguments = ("--tune", kinds, "--budget", "60", "--units", "cell", "--out", "five.json")
    status, printed, _ = call("run", "length", *arguments)
    solution = json.loads(Path("five.json").read_text("utf-8"))
    assert status == 0 and list(solution["settings"]) == kinds.split(",")
    for words in ("in nS", "in pF", "nominal curves", "Half-width", "1 µs = 1 ms (assumed)"):
        assert words in printed
    assert f"the chip would take {solution['hardware_runs']:,} hardware runs" in printed
    printed = call("measure", "five.json", "--settings", "500,400,70,90,30", "--out", "m.json")[1]
    assert "Synapse 90 90" in " ".join(printed.split())
    assert json.loads(Path("m.json").read_text("utf-8"))["hardware_runs"] == 3
    assert call("run", "length", "--tune", "colour")[0] == 2


def test_a_dendrite_is_judged_in_its_own_micrometres(call):
    printed = call("run", "berger", "--budget", "50", "--seed", "1")[1]
    assert "µm" in printed.partition("Verdict")[2] and " compartments" not in printed


def test_a_run_that_falls_short_says_how_to_refine_it(cli):
    typed = "run", "amplitudes", "--seed", 3
    advice = next(
        x for x in cli(*typed, "--budget", 100).stdout.splitlines() if x.startswith("Next")
    )
    refined = cli(*typed, *shlex.split(advice.partition("again with")[2])).stdout
    assert "Matches" in refined and "Next" not in refined
