"""A folder of neurons: a solution for each, their module, their journals and a summary."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.failures import CircuitFault
from dendrotune.files.disk import (
    decode_versioned,
    held,
    json_document,
    read_text,
    reading,
    write_whole,
    writing,
)
from dendrotune.files.kinds import Kind, check_kind, check_replaceable, identify
from dendrotune.hardware.placement import Placement
from dendrotune.observe.cadc import Conversion
from dendrotune.results import Neurons
from dendrotune.storage import stored, version1
from dendrotune.storage.solution import write_solution

VERSION = 2
SUMMARY = "summary.json"
MODULE = "neurons.py"
JOURNALS = "journals"
_LOCK = f"{JOURNALS}/.lock"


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
    version: Literal[1, 2]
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
    touches_up: str | None = None
    """In a touch-up, the fingerprint of the earlier neurons."""
    uses_cadc: bool = True
    """Whether its job may use the CADC, as any job of version 1 could."""
    fault_reasons: dict[int, CircuitFault] = {}
    """As data, what `faults` has in words. Version 1 has only the words."""

    def live_faults(self) -> dict[int, CircuitFault]:
        return version1.circuit_faults(self.faults, self.fault_reasons)

    def placements(self, experiment: Experiment) -> tuple[Placement | None, ...]:
        return tuple(x.placement.live(experiment) if x.placement else None for x in self.neurons)


def solution_path(folder: Path, copy: int) -> Path:
    return folder / f"neuron-{copy:02}.json"


def journal_path(folder: Path, copy: int) -> Path:
    return folder / JOURNALS / f"neuron-{copy:02}.jsonl"


def copy_in_its_folder(solution: Path) -> int | None:
    """The number of the copy whose solution this is, if it lies in a finished folder of neurons."""
    path = solution.resolve()
    summary = path.with_name(SUMMARY)
    if not (summary.is_file() and identify(summary) is Kind.SUMMARY):
        return None
    names = [entry.file for entry in read_summary(summary).neurons]
    return names.index(path.name) if path.name in names else None


def fingerprint(neurons: Neurons) -> str:
    """An identifier of these neurons that does not depend on where their folder is."""
    settings = [run.estimate and run.estimate.settings for run in neurons.runs]
    return hashlib.sha256(msgspec.json.encode([neurons.started, settings])).hexdigest()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Refuses a folder that another job is writing, and keeps others out of it."""
    with writing(folder):
        (folder / _LOCK).mkdir(parents=True, exist_ok=True)
    # Not on a folder in which a journal or a chip model has to be locked.
    with held(folder / _LOCK, wait=False):
        yield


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


def write_summary(
    neurons: Neurons,
    asked: Experiment,
    conversion: Conversion | None,
    touches_up: str | None,
    uses_cadc: bool,
) -> None:
    assert neurons.folder is not None
    summary = Summary(
        format="dendrotune-neurons",
        version=2,
        status=neurons.status,
        copies=len(neurons.placements),
        matches=neurons.matches,
        hardware_runs=neurons.hardware_runs or 0,
        chip_seconds=neurons.chip_seconds,
        backend=stored.Backend.of(neurons.backend),
        started=neurons.started,
        faults={at: str(fault) for at, fault in neurons.faults.items()},
        fault_reasons=dict(neurons.faults),
        neurons=[_entry(neurons, copy) for copy in range(len(neurons.placements))],
        cadc=stored.Cadc.of(conversion) if conversion else None,
        asked=asked.model_dump(),
        experiment=neurons.experiment.model_dump(),
        touches_up=touches_up,
        uses_cadc=uses_cadc,
    )
    write_whole(neurons.folder / SUMMARY, json_document(msgspec.structs.asdict(summary)))


def write_results(neurons: Neurons, replace: bool) -> None:
    """Writes the solutions and the module; without `replace`, only those that are missing."""
    from dendrotune.storage.scripts import neurons_module

    assert neurons.folder is not None
    for copy, run in enumerate(neurons.runs):
        path = solution_path(neurons.folder, copy)
        if run.estimate and (replace or not path.exists()):
            check_replaceable(path, Kind.SOLUTION)
            write_solution(run, path)
    is_wanted = replace or not (neurons.folder / MODULE).exists()
    if is_wanted and any(run.estimate for run in neurons.runs):
        check_replaceable(neurons.folder / MODULE, Kind.NEURONS_MODULE)
        write_whole(neurons.folder / MODULE, neurons_module(neurons.runs, neurons.problems))


def check_updatable(neurons: Neurons, copies: Collection[int]) -> None:
    """Refuses a finished folder whose files could not follow a change of these copies."""
    folder = neurons.folder
    assert folder is not None
    for copy, entry in enumerate(read_summary(folder).neurons):
        if entry.file and not neurons.runs[copy].estimate:
            raise InputError(f"{solution_path(folder, copy)} is missing, and so is its journal")
    for copy in copies:
        check_replaceable(solution_path(folder, copy), Kind.SOLUTION)
    check_replaceable(folder / MODULE, Kind.NEURONS_MODULE)
    check_replaceable(folder / SUMMARY, Kind.SUMMARY)


def update(neurons: Neurons, copies: Collection[int]) -> None:
    """Writes these copies of a finished folder anew, and with them its module and its summary."""
    from dendrotune.storage.scripts import neurons_module

    folder = neurons.folder
    assert folder is not None
    check_updatable(neurons, copies)
    past = read_summary(folder)
    for copy in copies:
        write_solution(neurons.runs[copy], solution_path(folder, copy))
    write_whole(folder / MODULE, neurons_module(neurons.runs, neurons.problems))
    conversion = past.cadc.live() if past.cadc else None
    asked = Experiment.parse(past.asked)
    write_summary(neurons, asked, conversion, past.touches_up, past.uses_cadc)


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
