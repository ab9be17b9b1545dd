import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dendrotune
from dendrotune import InputError, SearchJob, load_result
from dendrotune.jobs.resume import resume_job
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.journal.writer import runs_folder
from tests.jobs.rigs import VIRTUAL, Rig, outcome, small, stop_after


@pytest.fixture
def run():
    return dendrotune.run(small())


def test_it_is_json_lines_and_names_experiment_seed_and_chip():
    run = dendrotune.run(small(), rig := Rig(small()))
    header, *lines = map(json.loads, run.journal.read_text().splitlines())
    assert run.journal.parent == runs_folder()
    assert (header["format"], header["version"]) == ("dendrotune-journal", 3)
    assert header["backend"].items() >= {"name": "virtual", "simulated": True, "chip": 0}.items()
    assert dendrotune.Experiment.parse(header["experiment"]) == small()
    assert [line["settings"] for line in lines if line["record"] == "measurement"] == rig.measured


@pytest.mark.parametrize(
    "spoil",
    [
        lambda line: line[:40],
        lambda line: b"\0" * len(line),
        lambda line: line.replace(b"search", b"se\xffrch"),
        lambda line: line.replace(b'"settings":[', b'"settings":[1,'),
        lambda line: line.replace(b'"amplitudes":[[', b'"amplitudes":[[1,'),
        lambda line: line.replace(b'"row":', b'"row":-1'),
        lambda line: b'{"record":"end","x":' + b"[" * 100_000,
    ],
    ids=["torn", "zeros", "not text", "settings", "amplitudes", "row", "nested"],
)
def test_damage_is_named_and_what_came_before_goes_on_in_a_copy(run, spoil):
    lines = run.journal.read_bytes().split(b"\n")
    lines[22] = spoil(lines[22])
    run.journal.write_bytes(damaged := b"\n".join(lines))
    opened = load_result(run.journal)
    assert opened.damage.startswith("Line 23 of")
    assert (opened.status, opened.generations) == ("interrupted", run.generations[:2])
    with pytest.raises(InputError, match="cannot resume"):
        dendrotune.resume(run.journal, "ideal")
    assert list(runs_folder().iterdir()) == [run.journal]
    resumed = dendrotune.resume(run.journal)
    assert outcome(resumed) == outcome(load_result(resumed.journal)) == outcome(run)
    assert run.journal.read_bytes() == damaged


def test_any_edit_gives_a_result_or_a_plain_error(run):
    lines, path = run.journal.read_bytes().splitlines(keepends=True), Path("edited.jsonl")
    line_numbers = st.integers(0, len(lines) - 1)

    @given(
        line_numbers,
        line_numbers,
        st.integers(0, 300),
        st.sampled_from([b"", *map(str.encode, '09-,"]}e')]),
    )
    def check(number, source, column, byte):
        edited, line = list(lines), lines[source if column % 2 else number]
        edited[number] = line if column % 2 else line[:column] + byte + line[column + 1 :]
        path.write_bytes(b"".join(edited))
        with suppress(InputError):
            dendrotune.save(load_result(path), "measurements.csv")
            assert dendrotune.resume(path).status == "finished"

    check()


def test_line_ends_and_marks_of_another_editor_are_forgiven(run):
    run.journal.write_bytes(b"\xef\xbb\xbf" + run.journal.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert outcome(load_result(run.journal)) == outcome(run)
    longer = dendrotune.run(small(generations=6))
    assert outcome(dendrotune.resume(run.journal, generations=6)) == outcome(longer)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "this is an empty file"),
        (b'{"record":"header","format":"dendrotune-jou', "line 1 is not the header"),
        (b'{"format":"dendrotune-journal","version":99}\n', "newer Dendrotune"),
    ],
)
def test_a_file_without_a_known_header_is_refused(content, message):
    Path("other.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_result("other.jsonl")


def test_a_new_run_never_overwrites_a_journal():
    late = SearchJob(small(), VIRTUAL, Path("run.jsonl"))
    content = dendrotune.run(small(), journal="run.jsonl").journal.read_bytes()
    for attempt in (late.result, lambda: dendrotune.run(small(), journal="run.jsonl")):
        with pytest.raises(InputError, match="exists already"):
            attempt()
    assert Path("run.jsonl").read_bytes() == content


def test_a_journal_has_one_writer():
    snapshots = SearchJob(small(), VIRTUAL).snapshots()
    with pytest.raises(InputError, match="another run is writing"):
        dendrotune.resume(next(snapshots).journal)
    *_, run = snapshots
    assert outcome(load_result(run.journal)) == outcome(run)


def test_a_stale_reading_cannot_cut_off_newer_measurements():
    journal = stop_after(SearchJob(small(), VIRTUAL), 12).journal
    stale = resume_job(Journal(journal), VIRTUAL)
    run = dendrotune.resume(journal)
    with pytest.raises(InputError, match="has changed since it was read"):
        stale.result()
    assert outcome(load_result(journal)) == outcome(run)


@pytest.mark.parametrize("path", ["x" * 300, "file/run.jsonl"], ids=["too long", "under a file"])
def test_an_impossible_path_is_refused_before_measuring(path):
    Path("file").touch()
    with pytest.raises(dendrotune.DendrotuneError, match="cannot write"):
        dendrotune.run(small(), rig := Rig(small()), journal=path)
    assert not rig.measured
