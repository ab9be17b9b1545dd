"""Tells what a file is from its first bytes, so that no output replaces a file of another kind."""

import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from dendrotune.errors import InputError
from dendrotune.files.disk import check_writable, reading

_HEAD_BYTES = 4096


class Kind(Enum):
    EMPTY = "an empty file"
    EXPERIMENT = "an experiment"
    JOURNAL = "a run's journal"
    SOLUTION = "a solution"
    SWEEP = "a sweep"
    REPEATS = "a set of repeated measurements"
    MEASUREMENTS = "a table of a search's measurements"
    STEPS = "a table of a search's steps"
    STUDY = "a table of a study's runs"
    PLOT_DATA = "the data of a plot"
    SCRIPT = "an exported PyNN script"
    REPORT = "a report on the paper"
    PICTURE = "a picture"
    OTHER = "a file that Dendrotune did not write"


_SIGNATURES = {
    Kind.EMPTY: rb"\s*\Z",
    Kind.JOURNAL: rb'.{0,180}"dendrotune-journal"',
    Kind.SOLUTION: rb'\s*\{.*"format":\s*"dendrotune-solution"',
    Kind.SWEEP: rb'\s*\{.*"format":\s*"dendrotune-sweep"|leak,coupling,length_constant,',
    Kind.REPEATS: rb'\s*\{.*"format":\s*"dendrotune-measurements"|sample,spikes,length_constant,',
    Kind.MEASUREMENTS: rb"phase,step,row,",
    Kind.STEPS: rb"step,measurements,best,",
    Kind.STUDY: rb"strategy,seed,measurements,",
    Kind.PLOT_DATA: rb"plot,series,x,y,|dac,value,population_10,",
    Kind.SCRIPT: rb'"""A neuron tuned by Dendrotune',
    Kind.REPORT: rb"# Reproduction of Stock et al",
    Kind.PICTURE: rb"\x89PNG|%PDF|(<\?xml[^>]*>\s*)?(<!DOCTYPE[^>]*>\s*)?<svg",
    Kind.EXPERIMENT: (
        rb"(?i)(\s*+(#[^\n]*+\n|(version|name)\s*=[^\n]*+\n?))*+"
        rb"\s*(\[?\s*(neuron|protocol|target|search)\s*[\].=]|\Z)"
    ),
}


def kind_of(path: Path) -> Kind:
    with reading(path), path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    found = _kind_of_head(head)
    # Comments alone, or a bare name, could begin many kinds of file.
    is_unsure = found is Kind.EXPERIMENT and path.suffix.lower() != ".toml" and b"[" not in head
    return Kind.OTHER if is_unsure else found


def table_kind(headings: Sequence[object]) -> Kind:
    return _kind_of_head(",".join(map(str, headings)).encode())


def _kind_of_head(head: bytes) -> Kind:
    known = (kind for kind, mark in _SIGNATURES.items() if re.match(mark, head, re.DOTALL))
    return next(known, Kind.OTHER)


def check_replaceable(path: Path, kind: Kind) -> None:
    """Refuse to write `kind` over a file that is something else."""
    check_writable(path)
    if path.is_file() and (present := kind_of(path)) not in (kind, Kind.EMPTY):
        raise InputError(
            f"cannot write {kind.value} to {path}: it is {present.value}. "
            "Choose another name, or delete it first"
        )
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is a device or a pipe, not a file")
