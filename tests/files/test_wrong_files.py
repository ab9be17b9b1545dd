"""A file or a table of the wrong kind is called what it is."""

import gzip
import io
import json
import sys

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import dendrotune
from dendrotune.api import load
from dendrotune.errors import InputError, Question
from dendrotune.files.kinds import Kind, check_replaceable, identify
from dendrotune.targets.tables.reader import parse_table


def written(save, *args):
    save(buffer := io.BytesIO(), *args)
    return buffer.getvalue()


def hdf5(file, *names):
    with h5py.File(file, "w") as opened:
        for name in names:
            opened[name] = [0]


FILES = {
    "a.json": (b'{"dt": 0.001, "voltage": [0, 0.4]}', "JSON of another program"),
    "list.json": (b"[1, 2]", "JSON of another program"),
    "a.toml": (b'[project]\nname = "x"\n', "TOML of another program"),
    "heka.dat": (b"DAT2\0\0\0\0v2x90" + bytes(99), "HEKA.*Export it as text"),
    "noise.dat": (b"\x01\x02" + bytes(99), "binary file of an unknown kind"),
    "a.smr": (b"\x06\0(C) CED 87" + bytes(99), "Spike2"),
    "a.mat": (written(savemat, {"v": [1.0]}), "MATLAB"),
    "a.npy": (written(np.save, [1.0]), "NumPy"),
    "a.npz": (written(np.savez, [1.0]), "NumPy"),
    "plain.h5": (written(hdf5, "v"), "neither NWB nor a morphology"),
    "old.nwb": (written(hdf5, "nwb_version", "acquisition/timeseries/a"), "NWB 1"),
    "cell.xml": (b'<?xml version="1.0"?>\n<neuroml id="a"/>', "no LIF or AdEx cell|in NeuroML"),
    "a.xml": (b'<?xml version="1.0"?>\n<a/>', "XML"),
    "a.csv.gz": (gzip.compress(b"1,2\n"), "Unpack it"),
    "a.tif": (b"II*\0" + bytes(9), "a picture"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_foreign_file_is_named_and_never_replaced(tmp_path, name):
    content, words = FILES[name]
    (path := tmp_path / name).write_bytes(content)
    for read in (load, dendrotune.read_table, dendrotune.load_result):
        with pytest.raises(InputError, match=words):
            read(path)
    for kind in (Kind.SOLUTION, Kind.EXPERIMENT, Kind.PLOT):
        with pytest.raises(InputError, match="cannot write"):
            check_replaceable(path, kind)


def test_a_morphology_in_hdf5_is_known_with_and_without_h5py(tmp_path, monkeypatch):
    for name in ("cell.h5", "cell.bin"):
        hdf5(tmp_path / name, "points", "structure")
    assert identify(tmp_path / "cell.bin") is Kind.MORPHOLOGY
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert identify(tmp_path / "cell.h5") is Kind.MORPHOLOGY


def test_a_solution_whose_keys_were_sorted_is_still_one(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"a": [0] * 5000, "format": "dendrotune-solution"}))
    assert identify(path) is Kind.SOLUTION


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("distance (um),half-width (ms)", "no column holds amplitudes"),
        ("distance (um),Rin (MOhm)", "no column holds amplitudes"),
        ("distance (um),peak frequency (Hz)", "no column holds amplitudes"),
        ("current (pA),amplitude (mV)", "need a column of distances"),
        ("time (ms),rate (Hz)", "no column of voltages"),
    ],
)
def test_no_hint_contradicts_a_heading(header, words):
    with pytest.raises(InputError, match=words) as caught:
        parse_table(f"{header}\n50,9\n100,6\n150,4\n200,3\n")
    assert not isinstance(caught.value, Question)
