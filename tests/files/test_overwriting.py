"""No output replaces an input, or a file of another kind."""

import errno
import itertools
import json
import shutil
from pathlib import Path

import portalocker
import pytest
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

import dendrotune
from dendrotune import InputError
from dendrotune.errors import StorageError
from dendrotune.files.disk import write_whole
from dendrotune.jobs.tuning.search import SearchJob
from dendrotune.storage.history import describe
from dendrotune.storage.journal.writer import runs_folder
from dendrotune.storage.queue import QueueFile
from dendrotune_desktop.cli.outputs import start_drawing
from tests.jobs.rigs import VIRTUAL, small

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


def draw_as_another_program(path):
    """With the library, the resolution and the layout that we use too."""
    start_drawing()
    if path.suffix == ".png":
        image = QImage(40, 30, QImage.Format.Format_RGB32)
        image.setDotsPerMeterX(11811)
        image.setDotsPerMeterY(11811)
        image.save(str(path))
        return
    if path.suffix == ".svg":
        device = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
        device.setFileName(str(path))
        device.setSize(QSize(40, 30))
        device.setDescription("On Dendrotune")
    else:
        device = QPdfWriter(str(path))
    device.setTitle("My thesis")
    with QPainter(device) as painter:
        painter.drawLine(0, 0, 9, 9)


@pytest.mark.parametrize("name", ["theirs.png", "theirs.svg", "theirs.pdf"])
def test_a_picture_of_another_program_is_kept(cli, name):
    draw_as_another_program(path := Path(name))
    before = path.read_bytes()
    assert "of another program" in cli("run", "length", "--out", name, status=2).stderr
    assert path.read_bytes() == before and not runs_folder().exists()


@pytest.mark.parametrize("name", ["unsigned.svg", "unsigned.pdf"])
def test_a_picture_is_not_ours_by_its_title_alone(cli, name):
    before = (Path(__file__).parent / "samples" / "pictures" / name).read_bytes()
    Path(name).write_bytes(before)
    assert "delete it first" in cli("measure", "length", "--out", name, status=2).stderr
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("version", [1, 2])
def test_sweeps_and_repeats_of_each_version_are_ours_and_keep_their_keys(version):
    results = {
        "sweep": dendrotune.sweep(small(), steps=2),
        "measurements": dendrotune.measure(small()),
    }
    for name, result in results.items():
        sample = Path(__file__).parent / "samples" / f"{name}-{version}.json"
        dendrotune.save(result, path := Path(shutil.copy(sample, ".")))
        assert json.loads(sample.read_bytes()).keys() <= json.loads(path.read_bytes()).keys()


def test_a_report_replaces_itself_until_it_is_annotated(cli):
    dendrotune.save(dendrotune.run(small()), "s.json")
    for _ in range(2):
        cli("report", "s.json", "--out", "r.pdf")
    with Path("r.pdf").open("ab") as file:
        file.write(b"99 0 obj\n<< /Type /Annot >>\nendobj\ntrailer\n<< /Prev 1234 >>\n%%EOF\n")
    assert "another program" in cli("report", "s.json", "--out", "r.pdf", status=2).stderr


@pytest.mark.parametrize(
    "text",
    ["# To do\n", 'name = "app"\nversion = "1.0"\n', '[target.wasm32]\nrunner = "node"\n'],
)
def test_toml_that_only_begins_like_an_experiment_is_kept(text):
    Path("config.toml").write_text(text)
    with pytest.raises(InputError, match="another kind"):
        dendrotune.write_experiment(small(), "config.toml")


def test_a_collection_of_solutions_is_not_a_solution():
    dendrotune.save(run := dendrotune.run(small()), "s.json")
    Path("all.json").write_text(f'{{"monday": {Path("s.json").read_text()}}}')
    with pytest.raises(InputError, match="another kind"):
        dendrotune.save(run, "all.json")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("study length", "fitness.csv"),
        ("reproduce", "figure-5.csv"),
        ("reproduce", "runs/validation.csv"),
    ],
)
def test_a_folder_is_checked_whole_before_anything_is_measured(cli, command, name):
    Path("out/runs").mkdir(parents=True)
    Path("out", name).write_text("mouse,weight\n1,20\n")
    assert name in cli(*command.split(), "--out", "out", status=2).stderr
    assert [path for path in Path("out").rglob("*") if path.is_file()] == [Path("out", name)]


def test_no_writer_replaces_a_write_protected_file(writers):
    for number, (suffix, write) in enumerate(writers):
        write(path := Path(f"{number}{suffix}"))
        path.chmod(0o444)
        (link := Path(f"link-{path}")).symlink_to(path)
        before = path.stat().st_ino
        for each in (path, link):
            with pytest.raises(InputError, match="write-protected"):
                write(each)
        with pytest.raises(StorageError, match="write-protected"):
            write_whole(path, "past the check")
        assert path.stat().st_ino == before
    Path("run.jsonl").chmod(0o444)
    with pytest.raises(InputError, match="write-protected"):
        dendrotune.resume("run.jsonl", generations=40)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_write_protected_chip_model_is_read_but_never_added_to(cli, is_named):
    dendrotune.write_experiment(experiment := small("guided"), "small.toml")
    path = dendrotune.survey(experiment, budget=2, copies=2).chip_model
    path.chmod(0o444)
    before, model = path.read_bytes(), ("--chip-model", path if is_named else "auto")
    copies = ("replicate", "small.toml", "--copies", 2, "--out", "net")
    for command in (("run", "small.toml"), ("survey", "small.toml"), copies):
        assert "write-protected" in cli(*command, *model, status=2).stderr
    assert not list(runs_folder().glob("*"))
    cli("run", "small.toml", "--budget", 0, *model)
    cli(*copies, "--budget", 0, *model)
    assert path.read_bytes() == before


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
