"""Tells what a file is, before it is opened and before an output replaces it."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.files.disk import check_size, check_writable, read_text, reading

_HEAD_BYTES, _TRAILER_BYTES = 4096, 1024
_TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".atf", ".itx")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (*_TEXT_TABLE_SUFFIXES, *_WORKBOOK_SUFFIXES)
RECORDING_SUFFIXES = (".abf", ".nwb", ".ibw", ".pxp")
CREATOR = "Dendrotune"
"""Every picture that we write has this in its metadata."""
_SECTIONS = ("neuron", "protocol", "target", "search", "cell", "recording")


class Kind(Enum):
    """What a file is. The value names it in messages."""

    EMPTY = "an empty file"
    EXPERIMENT = "an experiment"
    JOURNAL = "a run's journal"
    SOLUTION = "a solution"
    CHIP_MODEL = "a chip model"
    SUMMARY = "the summary of a folder of neurons"
    REDUCTION = "the numbers of a reduced cell"
    SWEEP = "a sweep"
    REPEATS = "a set of repeated measurements"
    PROTOCOL = "a protocol of stimuli"
    RESPONSE = "the response to a protocol"
    MEASUREMENTS = "a table of a search's measurements"
    STEPS = "a table of a search's steps"
    STUDY = "a table of a study's runs"
    PLOT_DATA = "the data of a plot"
    SCRIPT = "an exported PyNN script"
    NEURONS_MODULE = "an exported module of neurons"
    REPORT = "a report on the paper"
    PLOT = "a plot"
    PICTURE = "a picture or a document of another program"
    MORPHOLOGY = "a morphology"
    RECORDING = "a binary recording"
    NEUROML = "a neuron that was exported as NeuroML"
    POINT_NEURON = "a point neuron in NeuroML or PyNN's parameters"
    ALLEN_FIT = "a fit of the Allen Institute"
    OTHER_MORPHOLOGY = "a cell in hoc or NeuroML 1"
    OTHER_RECORDING = "a recording of HEKA, Spike2, AxoGraph or WinWCP"
    OLD_NWB = "a recording in NWB 1"
    HDF5 = "an HDF5 file that holds neither NWB nor a morphology"
    MATLAB = "a MATLAB file"
    NUMPY = "a NumPy file"
    JSON = "JSON of another program"
    TOML = "TOML of another program"
    XML = "XML or HTML of another program"
    ARCHIVE = "a compressed file or an archive"
    WORKBOOK = "a workbook"
    OTHER_WORKBOOK = "a workbook of another format than xlsx"
    PICKLE = "a Python pickle"
    TABLE = "a table"
    BINARY = "a binary file of an unknown kind"
    OTHER = "text of an unknown kind"

    @property
    def is_table(self) -> bool:
        """Whether it is worth trying as a target table."""
        return self in (Kind.TABLE, Kind.WORKBOOK, Kind.OTHER, Kind.PLOT_DATA)


# An editor keeps our name in a picture, but not the metadata that Qt writes around it.
_OWN_PICTURES = (
    rb"\x89PNG.{0,200}tEXtSoftware\0%b" % CREATOR.encode(),
    rb"%%PDF-.*/Creator \(\xfe\xff%b\)\n(/Author \(\)\n)?/Producer \(\xfe\xff\0Q\0t"
    % CREATOR.encode("utf-16-be"),
    rb'<\?xml[^>]*>\s*<svg [^>]*version="1.1">\s*<title>[^<]*</title>\s*<desc>' + CREATOR.encode(),
)
_SIGNATURES = {
    Kind.EMPTY: rb"\s*\Z",
    Kind.JOURNAL: rb'.{0,180}"dendrotune-journal"',
    Kind.SOLUTION: rb'\s*\{.*"format":\s*"dendrotune-solution"',
    Kind.CHIP_MODEL: rb'\s*\{.*"format":\s*"dendrotune-chip-model"',
    Kind.SUMMARY: rb'\s*\{.*"format":\s*"dendrotune-neurons"',
    Kind.REDUCTION: rb'\s*\{.*"format":\s*"dendrotune-reduction"',
    Kind.SWEEP: rb'\s*\{.*"format":\s*"dendrotune-sweep"|leak,coupling,length_constant,',
    Kind.REPEATS: rb'\s*\{.*"format":\s*"dendrotune-measurements"|sample,spikes,length_constant,',
    Kind.RESPONSE: rb'\s*\{.*"format":\s*"dendrotune-response"',
    Kind.MEASUREMENTS: rb"phase,step,row,",
    Kind.STEPS: rb"step,measurements,best,",
    Kind.STUDY: rb"strategy,seed,measurements,",
    Kind.PLOT_DATA: rb"plot,series,x,y,|dac,value,population_10,",
    Kind.SCRIPT: rb'"""A neuron tuned by Dendrotune',
    Kind.NEURONS_MODULE: rb'"""Neurons tuned by Dendrotune',
    Kind.REPORT: rb"# Reproduction of Stock et al",
    Kind.PLOT: b"|".join(_OWN_PICTURES),
    Kind.PICTURE: rb"\x89PNG|%PDF|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|(?=<).*<svg\b",
    Kind.NEUROML: rb"(?=\s*<).{0,600}<neuroml\b[^>]*>\s*<notes>Exported by Dendrotune",
    Kind.OTHER_MORPHOLOGY: rb"(?=\s*<).*(<morphml\b|<neuroml\b[^>]*morphml\.org)",
    Kind.POINT_NEURON: rb'(?=\s*<).*<neuroml\b|(?i:\s*\{[^{\[]*"(tau_m|v_thresh|tau_refrac)"\s*:)',
    Kind.ALLEN_FIT: rb'\s*\{.*"(passive|genome)":\s*\[\s*\{',
    Kind.XML: rb"(?i)\s*<(\?xml|!doctype|html)",
    Kind.JSON: rb'\s*(\[\s*)*\{\s*["}]',
    Kind.OTHER_RECORDING: rb"DAT[12A]\0|..\(C\) CED|AxGr\0|axgx\0|VER=\d[\d.,]*\r?\n",
    Kind.MATLAB: rb"MATLAB \d\.\d MAT-file",
    Kind.NUMPY: rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{1,200}\.npy",
    Kind.ARCHIVE: rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \0]",
    Kind.MORPHOLOGY: (
        rb"(\s*+#[^\n]*+\n)*+\s*+\d+\s+\d+(\s+[-+.\deE]+){4}\s+-1\s"
        rb"|(\s*+;[^\n]*+\n)*+\s*+\(\s*[\"(A-Z].*(CellBody|\(Dendrite\)|\(Color |\(ImageCoords)"
    ),
    Kind.RECORDING: rb"ABF[ 2]",
    Kind.PICKLE: rb"\x80[\x02-\x05]",
    Kind.PROTOCOL: rb"(?i)(\s*+(#|repeats\s*=)[^\n]*+\n)*+\s*+duration_ms\s*=",
    Kind.EXPERIMENT: (
        rb"(?i)(\s*+(#[^\n]*+\n|(version|name)\s*=[^\n]*+\n?))*+"
        rb"\s*(\[?\s*(%b)\s*[\].=]|\Z)" % "|".join(_SECTIONS).encode()
    ),
}
_BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in {
        Kind.EXPERIMENT: (".toml",),
        Kind.JOURNAL: (".jsonl",),
        Kind.JSON: (".json",),
        Kind.MORPHOLOGY: (".swc",),
        Kind.OTHER_MORPHOLOGY: (".hoc",),
        Kind.POINT_NEURON: (".nml",),
        Kind.RECORDING: RECORDING_SUFFIXES,
        Kind.OTHER_RECORDING: (".smr", ".smrx", ".wcp", ".axgd", ".axgx"),
        Kind.MATLAB: (".mat",),
        Kind.ARCHIVE: (".zip",),
        Kind.PICTURE: (".doc", ".docx", ".ppt", ".pptx", ".bmp"),
        Kind.WORKBOOK: _WORKBOOK_SUFFIXES,
        Kind.OTHER_WORKBOOK: (".xls", ".ods", ".numbers"),
        Kind.PICKLE: (".pkl", ".pickle"),
        Kind.TABLE: _TEXT_TABLE_SUFFIXES,
    }.items()
    for suffix in suffixes
}
_TEXT_KINDS = (Kind.TABLE, Kind.EXPERIMENT, Kind.JSON, Kind.MORPHOLOGY)
_AS_CSV = "If it holds traces or amplitudes, save them as CSV, with headings such as 'time (ms)'"
_ADVICE = {
    **dict.fromkeys((Kind.HDF5, Kind.MATLAB, Kind.NUMPY, Kind.JSON, Kind.XML), _AS_CSV),
    Kind.BINARY: "If it is a recording, export it as text from the program that wrote it",
    Kind.OTHER_RECORDING: "Export it as text from that program",
    Kind.OLD_NWB: "Convert it to NWB 2, or export its sweeps as text",
    Kind.OTHER_MORPHOLOGY: (
        "Opening hoc would run it, so convert it to NeuroML 2 first, with pyNeuroML's "
        "`pyneuroml.neuron.export_to_neuroml2` or NEURON's ModelView"
    ),
    Kind.POINT_NEURON: "`dendrotune run` tunes a neuron for it",
    Kind.ALLEN_FIT: "Give it to `dendrotune reduce CELL.swc` with --passive",
    Kind.ARCHIVE: "Unpack it first",
    Kind.EXPERIMENT: "`dendrotune run` tunes a neuron for it",
    **dict.fromkeys((Kind.SOLUTION, Kind.JOURNAL), "`dendrotune report` sums it up"),
    Kind.PROTOCOL: "`dendrotune stimulate` plays it to a solution",
    Kind.TABLE: "Give it to an experiment with --target",
    Kind.WORKBOOK: "Give it to an experiment with --target",
    Kind.CHIP_MODEL: "Give it to a run with --chip-model",
    Kind.SUMMARY: "Each neuron beside it is a solution of its own",
    Kind.OTHER_WORKBOOK: "Save it as .xlsx or .csv first",
    Kind.MORPHOLOGY: "`dendrotune reduce` makes an experiment of it",
    Kind.RECORDING: "Give it to an experiment with --target, or name it under [recording]",
}


def identify(path: Path, most_bytes: int | None = None) -> Kind:
    """Tells a file's kind by its content or, where that says nothing, by its suffix."""
    if most_bytes is not None:
        check_size(path.stat().st_size, most_bytes)
    kind = _kind_of_file(path)
    # A tool that sorts keys moves the one that names our format out of the head.
    if kind is Kind.JSON and path.stat().st_size <= limits.FILE_BYTES:
        mark = re.search(rb'"format":\s*"dendrotune-[a-z-]+"', path.read_bytes())
        if mark:
            return _kind_of_head(b"{" + mark[0])
    if kind in (Kind.NEUROML, Kind.POINT_NEURON):
        check_size(path.stat().st_size, limits.CELL_BYTES)
        has_shape = re.search(rb"<(cell|morphology)\s", path.read_bytes())
        return Kind.MORPHOLOGY if has_shape else Kind.POINT_NEURON
    if kind is Kind.JSON and path.suffix.lower() == ".jsonl":
        return Kind.JOURNAL  # Its reader tells a damaged header from a foreign one.
    if kind not in (Kind.OTHER, Kind.BINARY):
        return kind
    named = _BY_SUFFIX.get(path.suffix.lower(), kind)
    if kind is Kind.BINARY and named in _TEXT_KINDS:
        return kind
    return Kind.TOML if named is Kind.EXPERIMENT and _is_foreign_toml(path) else named


def _is_foreign_toml(path: Path) -> bool:
    """Whether none of its tables is ours, even misspelt. A flaw is left to the reader to name."""
    from difflib import get_close_matches

    from dendrotune.files.toml import parse_toml

    with suppress(InputError, UnicodeDecodeError):
        data = parse_toml(read_text(path))
        tables = [key.lower() for key, x in data.items() if isinstance(x, dict)]
        return bool(tables) and not any(get_close_matches(key, _SECTIONS) for key in tables)
    return False


def check_kind(path: Path, wanted: Kind) -> None:
    if (kind := identify(path)) is not wanted:
        raise refusal(path, kind, wanted.value)


def refusal(path: Path, kind: Kind, wanted: str) -> InputError:
    """Says what a file is, where something else was wanted."""
    advice = _ADVICE.get(kind, "")
    if kind is Kind.PICKLE:
        script = "import pandas, sys; pandas.read_pickle(sys.argv[1]).to_csv(sys.argv[2])"
        command = shlex.join(["python", "-c", script, str(path), str(path.with_suffix(".csv"))])
        advice = f"It can run code, so it is never loaded. If you trust it, convert it:\n{command}"
    finding = f"this is {kind.value}, not {wanted}"
    return InputError(f"{finding}. {advice}" if advice else finding)


def _kind_of_file(path: Path) -> Kind:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    if head.startswith(b"\x89HDF"):
        return _kind_of_hdf5(path)
    found = _kind_of_head(head)
    if found is Kind.OTHER and b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return Kind.BINARY
    # Comments alone, or a bare name, could begin many kinds of file.
    is_unsure = found is Kind.EXPERIMENT and path.suffix.lower() != ".toml" and b"[" not in head
    return Kind.OTHER if is_unsure else found


def _kind_of_hdf5(path: Path) -> Kind:
    """Looks only at the names at the top, so the size of the file costs nothing."""
    is_named_nwb = path.suffix.lower() == ".nwb"
    try:
        import h5py

        with h5py.File(path, "r") as file:
            if "points" in file and "structure" in file:
                return Kind.MORPHOLOGY
            if "acquisition/timeseries" in file and "nwb_version" in file:
                return Kind.OLD_NWB
            return Kind.RECORDING if "acquisition" in file or is_named_nwb else Kind.HDF5
    except (ImportError, OSError):
        # The reader that the suffix suggests says what is missing or damaged.
        return Kind.MORPHOLOGY if path.suffix.lower() == ".h5" else Kind.RECORDING


def table_kind(headings: Sequence[object]) -> Kind:
    """The kind of a CSV file that begins with these headings."""
    return _kind_of_head(",".join(map(str, headings)).encode())


def _kind_of_head(head: bytes) -> Kind:
    known = (kind for kind, mark in _SIGNATURES.items() if re.match(mark, head, re.DOTALL))
    return next(known, Kind.OTHER)


def _kind_to_replace(path: Path) -> Kind:
    """As `_kind_of_file`, but a file that only begins like one of ours is not taken for one."""
    kind = _kind_of_file(path)
    if kind is Kind.EXPERIMENT:
        return kind if _has_keys_of_an_experiment(path) else Kind.OTHER
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TRAILER_BYTES))
        tail = file.read()
    # A viewer appends its annotations, with a trailer that points to the previous one.
    if kind is Kind.PLOT and head.startswith(b"%PDF") and b"/Prev" in tail:
        return Kind.PICTURE
    before, mark, _ = head.partition(b'"format"')
    is_nested = mark and before.count(b"{") - before.count(b"}") > 1
    return Kind.OTHER if is_nested else kind


def _has_keys_of_an_experiment(path: Path) -> bool:
    """Other programs' TOML has tables such as [target] too, but with other keys."""
    from dendrotune.experiment import Experiment, Target
    from dendrotune.experiment.target import SOURCES
    from dendrotune.files.toml import parse_toml

    tables = [each for each in Experiment().model_dump().values() if isinstance(each, dict)]
    known = {"file", *Target.file_keys, *SOURCES}.union(*tables)
    with suppress(InputError, UnicodeDecodeError):
        data = {key.lower(): x for key, x in parse_toml(read_text(path)).items()}
        keys = [set(map(str.lower, x)) for x in data.values() if isinstance(x, dict) and x]
        is_ours = data.keys() <= {"cell", "recording", *Experiment.model_fields}
        has_our_version = isinstance(data.get("version", 0), int)
        return bool(data) and is_ours and has_our_version and all(each & known for each in keys)
    return False


def check_replaceable(path: Path, kind: Kind) -> None:
    """Refuses to write `kind` over a file that is something else, or is write-protected."""
    check_writable(path)
    with reading(path):
        present = _kind_to_replace(path) if path.is_file() else Kind.EMPTY
    is_unknown = present in (Kind.OTHER, Kind.BINARY)
    if is_unknown or present not in (kind, Kind.EMPTY):
        what = "a file of another kind" if is_unknown else present.value
        raise InputError(
            f"cannot write {kind.value} to {path}: it is {what}. "
            "Choose another name, or delete it first"
        )
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is a device or a pipe, not a file")
