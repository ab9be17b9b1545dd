"""No output replaces an input, or a file of another kind."""

import errno
import itertools
import shutil
from pathlib import Path

import portalocker
import pytest

import dendrotune
from dendrotune import InputError
from dendrotune.errors import StorageError
from dendrotune.files.history import describe
from dendrotune.files.queue import QueueFile
from dendrotune.runs.search import SearchJob
from tests.runs.rigs import VIRTUAL, small

RIG = "def measure(settings, inputs, n_spikes):\n    raise SystemExit('measured')\n"


@pytest.fixture
def writers():
    run, experiment = dendrotune.run(small(), journal="run.jsonl"), small()
    dendrotune.save(run, "s.json")
    results = {
        ".json .csv .py": run,
        ".csv": dendrotune.load_result("s.json"),
        ".csv .json": dendrotune.sweep(experiment, steps=2),
        " .json .csv": dendrotune.measure(experiment),
    }
    return [(".toml", lambda path: dendrotune.write_experiment(experiment, path))] + [
        (suffix, lambda path, result=result: dendrotune.save(result, path))
        for suffixes, result in results.items()
        for suffix in suffixes.split()
    ]


def test_each_kind_replaces_itself_and_nothing_else(writers):
    foreign = [
        RIG,
        "150\n60\n",
        '{"mine": 1}',
        '[project]\nname = "x"\n',
        Path("run.jsonl").read_text(),
    ]
    ours = []
    for number, (suffix, write) in enumerate(writers):
        write(path := Path(f"{number}{suffix}"))
        write(path)
        ours.append(path.read_text("utf-8"))
    for (number, (suffix, write)), text in itertools.product(enumerate(writers), foreign + ours):
        # The two forms of a sweep, or of repeats, are of one kind but never share a suffix.
        if text in ours and (
            text is ours[number] or writers[ours.index(text)][0] != suffix != ".toml"
        ):
            continue
        (path := Path(f"kept{suffix}")).write_text(text, "utf-8")
        with pytest.raises(InputError, match=r"cannot write .* it is "):
            write(path)
        assert path.read_text("utf-8") == text


@pytest.mark.parametrize(
    "command",
    [
        "run length --backend rig:measure --out rig.py",
        "measure s.json --out s.json",
        "run s.json --out ./s.json",
        "run small.toml --start s.json --out link.json",
        "export s.json --out m.csv",
        "traces length --out m.csv",
        "run length --out thesis.pdf",
        "study length --backend rig:measure --out .",
    ],
)
def test_a_command_refuses_before_it_measures(cli, command):
    run = dendrotune.run(small())
    for name in ("s.json", "m.csv"):
        dendrotune.save(run, name)
    shutil.copy("m.csv", "runs.csv")
    dendrotune.write_experiment(small(), "small.toml")
    Path("link.json").symlink_to("s.json")
    Path("rig.py").write_text(RIG)
    Path("thesis.pdf").write_text("%PDF-1.4 mine")
    before = {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()}
    assert "cannot write" in cli(*command.split(), status=2).stderr
    assert {path: path.read_bytes() for path in before} == before


def test_a_plot_replaces_a_plot(cli):
    outs = ("--out", "a.png", "--out", "a.svg", "--out", "a.pdf")
    first = cli("measure", "length", *outs) and Path("a.svg").read_text()
    cli("measure", "length", "--repeats", 5, *outs)
    assert Path("a.svg").read_text() != first


def test_a_journal_appears_whole_or_not_at_all(monkeypatch):
    def killed(_):
        assert not Path("run.jsonl").exists()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("os.fsync", killed)
        dendrotune.run(small(), journal="run.jsonl")
    assert not list(Path().glob("*.jsonl"))
    assert dendrotune.run(small(), journal="run.jsonl").status == "finished"


def test_without_locks_runs_work_and_a_second_writer_is_still_noticed(monkeypatch):
    def no_locks(*_):
        raise portalocker.LockException(OSError(errno.ENOLCK, "No locks available"))

    monkeypatch.setattr(portalocker, "lock", no_locks)
    assert describe(dendrotune.run(small()).journal).status == "finished"
    snapshots = SearchJob(small(), VIRTUAL, "run.jsonl").snapshots()
    next(snapshots)
    finished = dendrotune.resume("run.jsonl")
    with pytest.raises(StorageError, match="another run is writing"):
        list(snapshots)
    assert dendrotune.load_result("run.jsonl").validation == finished.validation


def test_a_queue_that_is_set_aside_replaces_no_earlier_one(tmp_path):
    earlier = tmp_path / "queue.2.unreadable"
    earlier.write_text("earlier")
    (tmp_path / "queue.json").write_text("{")
    assert QueueFile(tmp_path / "queue.json").set_aside().read_text() == "{"
    assert earlier.read_text() == "earlier"


def test_a_private_file_stays_private_when_it_is_written_again():
    experiment, path = dendrotune.Experiment(), Path("mine.toml")
    dendrotune.write_experiment(experiment, path)
    path.chmod(0o600)
    dendrotune.write_experiment(experiment.edited({"name": "Again"}), path)
    assert path.stat().st_mode & 0o777 == 0o600 and "Again" in path.read_text()
