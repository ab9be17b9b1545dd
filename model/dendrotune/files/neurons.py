"""A folder of neurons: a solution for each, their module, their journals and a summary."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dendrotune import limits
from dendrotune.chip.placement import Placement
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files import stored
from dendrotune.files.disk import decode_versioned, json_document, read_text, reading, write_whole
from dendrotune.files.kinds import Kind, check_kind, check_replaceable
from dendrotune.files.solution import write_solution
from dendrotune.observe.conversion import Conversion
from dendrotune.results import Neurons

VERSION = 1
SUMMARY = "summary.json"
MODULE = "neurons.py"
JOURNALS = "journals"
LOCK = f"{JOURNALS}/.lock"


class Entry(msgspec.Struct):
    """One neuron. Its miss is in the unit of the fitness."""

    file: str | None
    verdict: Literal["match", "miss", "undecided", "failed"] | None
    summary: str
    miss: float | None
    problem: str | None
    placement: stored.Placement | None


class Summary(msgspec.Struct):
    """How a folder's neurons came out, and all that its job needs to go on."""

    format: Literal["dendrotune-neurons"]
    version: Literal[1]
    status: stored.Status
    copies: int
    matches: int
    hardware_runs: int
    chip_seconds: float
    backend: stored.Backend
    started: datetime
    faults: dict[int, str]
    neurons: Annotated[list[Entry], msgspec.Meta(min_length=1, max_length=limits.COPIES)]
    cadc: stored.Cadc | None
    asked: dict[str, Any]
    experiment: dict[str, Any]
    """As asked, once its target has been measured and its modes chosen."""

    def placements(self, experiment: Experiment) -> tuple[Placement | None, ...]:
        return tuple(x.placement.live(experiment) if x.placement else None for x in self.neurons)


def solution_path(folder: Path, copy: int) -> Path:
    return folder / f"neuron-{copy:02}.json"


def journal_path(folder: Path, copy: int) -> Path:
    return folder / JOURNALS / f"neuron-{copy:02}.jsonl"


def check_unused(folder: Path, copies: int) -> None:
    """Refuses a folder in which a new job would replace a file."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write neurons to {folder}: it is a file, not a folder")
    each = (name(folder, n) for n in range(copies) for name in (solution_path, journal_path))
    with reading(folder):
        taken = next((path for path in (folder / MODULE, *each) if path.exists()), None)
    if taken:
        raise InputError(f"{taken} exists already; choose another folder")


def read_summary(path: Path) -> Summary:
    """Reads a summary, given its file or its folder."""
    path = path / SUMMARY if path.is_dir() else path
    with reading(path):
        check_kind(path, Kind.SUMMARY)
        return decode_versioned(read_text(path), Summary, VERSION, "this summary is damaged")


def write_summary(neurons: Neurons, asked: Experiment, conversion: Conversion | None) -> None:
    assert neurons.folder is not None
    summary = Summary(
        format="dendrotune-neurons",
        version=1,
        status=neurons.status,
        copies=len(neurons.placements),
        matches=neurons.matches,
        hardware_runs=neurons.hardware_runs or 0,
        chip_seconds=neurons.chip_seconds,
        backend=stored.Backend.of(neurons.backend),
        started=neurons.started,
        faults=dict(neurons.faults),
        neurons=[_entry(neurons, copy) for copy in range(len(neurons.placements))],
        cadc=stored.Cadc.of(conversion) if conversion else None,
        asked=asked.model_dump(),
        experiment=neurons.experiment.model_dump(),
    )
    write_whole(neurons.folder / SUMMARY, json_document(msgspec.structs.asdict(summary)))


def write_results(neurons: Neurons, replace: bool) -> None:
    """Writes the solutions and the module; without `replace`, only those that are missing."""
    from dendrotune.files.neurons_module import neurons_module

    assert neurons.folder is not None
    for copy, run in enumerate(neurons.runs):
        path = solution_path(neurons.folder, copy)
        if run.estimate and (replace or not path.exists()):
            check_replaceable(path, Kind.SOLUTION)
            write_solution(run, path)
    is_wanted = replace or not (neurons.folder / MODULE).exists()
    if is_wanted and any(run.estimate for run in neurons.runs):
        check_replaceable(neurons.folder / MODULE, Kind.NEURONS_MODULE)
        write_whole(neurons.folder / MODULE, neurons_module(neurons.runs))


def _entry(neurons: Neurons, copy: int) -> Entry:
    placement = stored.Placement.of(neurons.placements[copy])
    if not neurons.runs:
        return Entry(None, None, "Not begun.", None, None, placement)
    run, problem = neurons.runs[copy], neurons.problems.get(copy)
    is_written = run.estimate and neurons.status == "finished"
    verdict = run.validation.verdict if run.validation else None
    return Entry(
        file=solution_path(Path(), copy).name if is_written else None,
        verdict="failed" if problem else verdict,
        summary=neurons.verdict_of(copy),
        miss=run.validation.miss if run.validation else None,
        problem=problem,
        placement=placement,
    )
