"""Tables that could give a wrong result without a word. The control's λ is 200 µm."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from dendrotune import InputError, read_table
from dendrotune.targets.tables import Question

D = "Distance (um)"
X = np.arange(0, 500, 100)
CONTROL, DRUG = np.exp(-X / 200), np.exp(-X / 400)
LOCAL = np.arange(4.0, 9)
MIXED = [2, 0, 4, 1, 3]


def rows(*columns, separator=","):
    columns = (each if np.ndim(each) else [each] * len(X) for each in columns)
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def read(content, **choices):
    Path("t.csv").write_text(content, encoding="utf-8")
    return read_table("t.csv", **choices)


def length(content, **choices):
    return approx(read(content, **choices).length_constant_um, rel=1e-4)


def advice(content, cause, **choices):
    """The keywords for the options that the question gives."""
    with pytest.raises(Question, match=cause) as caught:
        read(content, **choices)
    words = shlex.split(str(caught.value).partition("for example ")[2].partition(" (in TOML")[0])
    return {"columns": words[1::2]} if words[0] == "--column" else {words[0][2:]: words[1]}


@pytest.mark.parametrize("shift", [0, 7], ids=["the same distances", "other distances"])
@pytest.mark.parametrize(
    ("heading", "control", "drug"),
    [
        ("drug", "", "ZD"),
        ("ZD7288", "", "x"),
        ("ZD7288 (uM)", "0", "50"),
        ("Vhold (mV)", "-70", "-50"),
        ("Notes", "control", "ZD"),
        ("site", "soma", "dendrite"),
        ("compartment", "soma", "dendrite"),
        ("time", "before", "after"),
    ],
)
def test_any_column_that_parts_the_rows_is_a_group(heading, control, drug, shift):
    lines = rows(X, CONTROL, control) + rows(X + shift, np.exp(-(X + shift) / 400), drug)
    for body in (lines, "".join(sorted(lines.splitlines(keepends=True)))):
        content = f"{D},ratio,{heading}\n{body}"
        advice(content, "2 groups")
        assert length(content, select=control or "unlabelled") == 200
        assert length(content, select=drug) == 400
        assert len(read(content, select="all").values) == 10


def test_a_group_is_also_found_among_compartments():
    content = "compartment,peak,notes\n0,9,ctl\n1,4,ctl\n0,8,ZD\n1,6,ZD\n"
    assert read(content, **advice(content, "2 groups")).amplitudes.tolist() == [[9], [4]]


@pytest.mark.parametrize(
    "content",
    [
        f"{D},ratio,notes\n" + rows(X, CONTROL, ["", "leaky", "", "leaky", ""]),
        f"{D},ratio,n\n" + rows(X, CONTROL, [6, 5, 6, 5, 6]),
        f"{D},ratio,site\n" + rows(X, CONTROL, ["soma", *["dendrite"] * 4]),
        f"{D},ratio,trial\n" + rows(X, CONTROL, 1) + rows(X, CONTROL * 1.00001, 2),
        f"{D},ratio\n{rows(X[3:], CONTROL[3:])}\n{rows(X[:3], CONTROL[:3])}",
        f"{D},EPSP (mV),Vrest (mV)\n" + rows(X, CONTROL, -60 - LOCAL),
    ],
)
def test_what_is_one_series_is_not_asked_about(content):
    assert length(content) == 200


@pytest.mark.parametrize("between", ["", "\n", f"\n{D},ratio\n"])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), MIXED])
def test_stacked_blocks_are_data_sets(between, order):
    blocks = (rows(X[order], y[order]) for y in (CONTROL, DRUG))
    content = f"{D},ratio\n" + between.join(blocks)
    assert length(content, **advice(content, "2 data sets")) == 200
    assert len(read(content, select="all").values) == 10


def test_digitised_runs_without_a_header_are_data_sets():
    content = rows(X, CONTROL) + rows(X + 1.5, DRUG)
    assert length(content, values="ratio", **advice(content, "2 data sets")) == 200


def test_a_title_below_the_header_names_the_first_block():
    content = f"{D},ratio\n# control\n{rows(X, CONTROL)}# ZD\n{rows(X, DRUG)}"
    assert advice(content, "'control', 'ZD'") == {"select": "control"}


@pytest.mark.parametrize(
    "headings",
    [
        "Dendritic EPSP (mV),soma (mV)",
        "dendritic (mV),somatic EPSP (mV)",
        "EPSPd,EPSPs",
        "dend (mV),soma (mV)",
        "Vd,Vs",
        "Dendrite,Soma",
    ],
)
def test_soma_and_dendrite_are_divided(headings):
    assert length(f"{D},{headings}\n" + rows(X, LOCAL, LOCAL * CONTROL)) == 200


@pytest.mark.parametrize("headings", ["dEPSP,sEPSP", "pipette 2 (mV),somatic EPSP (mV)"])
def test_a_second_amplitude_is_never_passed_over(headings):
    content = f"{D},{headings}\n" + rows(X, LOCAL, LOCAL * CONTROL)
    assert length(content, **advice(content, "could each be fitted")) == 200


def test_resting_potentials_are_not_divided():
    advice(f"{D},Vd,Vs\n" + rows(X, LOCAL - 70, -70), "could each be fitted")


def test_neurons_matrix_shape_is_no_point():
    for x in (X, X + 50):
        with pytest.raises(InputError, match="5 could count the values; remove the line"):
            read("5 2\n" + rows(x, CONTROL, separator=" "), values="amplitude")


def test_repeats_need_their_numbered_header():
    body = "9,3,4,8\n" * 6
    with pytest.raises(InputError, match="for a repeat in each row"):
        read(body)
    assert read("0,1,2,3\n" + body).amplitudes.tolist() == [[9, 3], [4, 8]]


def test_repeats_that_lack_a_column_are_no_matrix():
    with pytest.raises(InputError, match="5 repeats that lack a column"):
        read(",0,1,2\n" + rows(range(5), 140, 60, 55))
    assert read(",input 0,input 1\n0,9,4\n1,4,9\n2,1,4").amplitudes.shape == (3, 3)


def test_distances_beside_an_index_need_a_heading_or_a_role():
    content, ratio = rows(range(5), X, CONTROL), {"values": "ratio"}
    with pytest.raises(InputError, match="distance"):
        read(content, **ratio)
    assert length(content, columns=["2=distance", "3=ratio"]) == 200


@pytest.mark.parametrize("micro", ["µ", "μ", "u", "?", "Âµ", "Î¼", r"$\mu$", "&micro;", "<U+00B5>"])
def test_the_micro_prefix_is_the_same_in_every_unit(micro):
    content = f"distance ({micro}m),EPSP ({micro}V),rise time ({micro}s)\n"
    description = read(content + rows(X, CONTROL, LOCAL)).description
    assert "Distance in µm" in description and "Amplitude in µV" in description
    assert "Rise-time in µs" in description


@pytest.mark.parametrize("heading", ["EPSP ΔV", "EPSP..V."])
def test_volts_are_not_taken_for_microvolts(heading):
    assert read(f"{heading}\n9\n4\n2", columns="1=amplitude").unit != "µV"


@pytest.mark.parametrize("column", ["5\n4.1\n2.1\n1.1\n0.5\n0.25", "4\n25\n147\n61\n25"])
def test_a_first_value_that_could_be_a_count_is_refused(column):
    with pytest.raises(InputError, match="could count the values"):
        read(column)
    for settled in (column.replace("\n", ".0\n", 1), f"amplitude\n{column}"):
        assert len(read(settled).amplitudes) == len(column.split())


@pytest.mark.parametrize("heading", ["n", "index", ""])
@pytest.mark.parametrize("sweeps", [[51, 53, 49, 50, 52], [51, 30, 70, 44, 62]])
def test_counted_sweeps_are_not_compartments(heading, sweeps):
    content = f"{heading},amplitude\n" + rows(range(1, 6), sweeps)
    assert read(content, **advice(content, "repeats")).amplitudes[:, 0].tolist() == sweeps


def test_a_trace_in_one_column_is_not_compartments():
    content = rows(1 + 100 * (np.exp(-np.arange(50) / 30) - np.exp(-np.arange(50) / 3)))
    assert len(read(content, **advice(content, "trace over time")).amplitudes) == 50


@pytest.mark.parametrize(
    ("headings", "x", "y"),
    [
        ("depth (mm),ratio", X / 1000, CONTROL),
        ("depth (m),ratio", X / 1e6, CONTROL),
        (f"{D},log10 transfer", X, np.log10(CONTROL)),
    ],
)
def test_the_suggested_option_keeps_what_the_heading_says(headings, x, y):
    content = f"{headings}\n{rows(x, y)}"
    assert length(content, **advice(content, "line 1")) == 200


@pytest.mark.parametrize("choices", [{}, {"values": "log-ratio"}, {"columns": "2=log-ratio"}])
@pytest.mark.parametrize(("heading", "factor"), [("lg ratio", 1), ("ratio (dB)", 20)])
def test_a_logarithm_keeps_its_base(heading, factor, choices):
    assert length(f"{D},{heading}\n" + rows(X, factor * np.log10(CONTROL)), **choices) == 200


EXPORTS = {
    "Origin": "Distance\tAmplitude\nmm\tmV\nfrom soma\tcontrol\n"
    + rows(X / 1000, CONTROL, separator="\t"),
    "Origin with one comment": "Distance\tAmplitude\nµm\tmV\n\tcontrol\n"
    + rows(X, CONTROL, separator="\t"),
    "Prism": f"{D}\tEPSP (mV)\t\t\n\tmean\ts.e.m.\tn\n" + rows(X, CONTROL, 0.3, 6, separator="\t"),
    "Igor": f"IGOR\nWAVES/D\tdistance\nBEGIN\n{rows(X)}END\n"
    f"WAVES/D\tamplitude\nBEGIN\n{rows(CONTROL)}END\n",
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_an_export_reads_as_the_clean_file_does(content):
    assert length(content) == 200


def test_prisms_replicates_keep_the_distance():
    content = f"{D}\tEPSP (mV)\t\n\tY1\tY2\n" + rows(X, 0.9 * CONTROL, CONTROL, separator="\t")
    assert length(content, **advice(content, r"\* for all")) == 200
    assert len(read(content, columns="*=amplitude").values) == 10
