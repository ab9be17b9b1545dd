"""Tables as labs save them. All are made up: the control's λ is 200 µm, and the drug's 400 µm."""

import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from pytest import approx

import dendrotune
from dendrotune import InputError, read_table
from dendrotune.targets.tables import Question

X = np.array([0, 80, 170, 260, 420])
CONTROL, DRUG = np.exp(-X / 200), np.exp(-X / 400)
REST, WIDTH = [71, 69, 66, 64, 63], [31, 24, 21, 18, 15]


def rows(*columns, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def saved(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def length(content, *values, **choices):
    return read_table(saved(content), *values, **choices).length_constant_um


def as_advised(question):
    """The keywords for the options that a message tells the user to type."""
    words = shlex.split(str(question).partition("for example ")[2].partition(" (in TOML")[0])
    key = {"--column": "columns", "--select": "select", "--values": "values"}[words[0]]
    return {key: words[1]}


CLEAN = "Distance (µm);EPSP ratio\n" + rows(X, CONTROL, separator=";")
MICROS = [
    "?m",
    "\ufffdm",
    "Âµm",
    "Î¼m",
    "æm",
    "μm",
    r"$\mu$m",
    r"\textmu m",
    "mu m",
    "<U+00B5>m",
]
READ_AS_THEY_ARE = {
    **{codec: CLEAN.encode(codec) for codec in ("cp1252", "utf-16", "utf-8-sig")},
    "λ and − in UTF-8": "λ −5\n\n" + CLEAN.replace("\n0;", "\n−0.02;"),
    **{micro: CLEAN.replace("µm", micro) for micro in MICROS},
    "metres": "distance (m),ratio\n" + rows(X / 1e6, CONTROL),
    "per cent signs": "distance,EPSP (%)\n" + rows(X, [f"{100 * y} %" for y in CONTROL]),
    "decibels": "distance,attenuation [dB]\n" + rows(X, 20 * np.log10(CONTROL)),
    "an origin below zero": "distance,ratio\n" + rows([-0.4, *X[1:]], CONTROL),
    "negative amplitudes": "distance,IPSC amplitude (pA)\n" + rows(X, -80 * CONTROL),
    "an empty distance": CLEAN + ";0.5\n",
    "a resting potential": "Distance,Vm rest (mV),Vd/Vs\n" + rows(X, REST, 1 / CONTROL),
    "an unknown column": "Distance,R_in (MΩ),uEPSP (mV)\n" + rows(X, REST, CONTROL),
    "a half-width": "Distance,EPSP half-width,EPSP amp\n" + rows(X, WIDTH, CONTROL),
    "a diameter": "Diameter (µm),Distance (µm),ratio\n" + rows(WIDTH, X, CONTROL),
    "soma and dendrite": "dist,EPSP dend (mV),EPSP soma (µV)\n" + rows(X, 3 / DRUG, 3000 * DRUG),
    "Prism": "µm\tRatio\t\t\n\tMean\tSD\tN\n"
    + rows(X, CONTROL, [0.1] * 5, [6, 6, 5, 5, 5], separator="\t"),
    "ATF": 'ATF\t1.0\n2\t2\n"Comment=3, 4"\n"Start=1.5"\n"Distance (um)"\t"Peak (mV)"\n'
    + rows(X, CONTROL, separator="\t"),
    "NEURON": "label:peak\n5\n" + rows(X, CONTROL, separator="\t"),
    "a header on each page": "distance,ratio\n"
    + rows(X[:2], CONTROL[:2])
    + "distance,ratio\n"
    + rows(X[2:], CONTROL[2:]),
    "one condition": "drug,distance,ratio\n" + rows(["none"] * 5, X, CONTROL),
    "a cell for each point": "cell,distance,ratio\n" + rows("abcde", X, CONTROL),
}


@pytest.mark.parametrize("content", READ_AS_THEY_ARE.values(), ids=READ_AS_THEY_ARE)
def test_it_reads_as_the_clean_file_does(content):
    assert length(content) == approx(200, rel=1e-4)


BOTH = np.tile(X, 2), np.r_[CONTROL, DRUG]
WITH_A_DRUG = {
    "a column": "Treatment,distance,ratio\n" + rows(["ctl"] * 5 + ["ZD"] * 5, *BOTH),
    "an unknown column": "distance,ratio,bath\n" + rows(*BOTH, ["ctl"] * 5 + ["ZD"] * 5),
    "named once": "group,distance,ratio\n" + rows(["ctl", *[""] * 4, "ZD", *[""] * 4], *BOTH),
    "blocks with headers": f"# ctl\ndistance,ratio\n{rows(X, CONTROL)}\n"
    f"# ZD\ndistance,ratio\n{rows(X, DRUG)}",
    "blocks with titles": f"ctl\ndistance,ratio\n{rows(X, CONTROL)}\nZD\n{rows(X, DRUG)}",
    "side by side": "ctl,,ZD,\ndistance,ratio,distance,ratio\n"
    + rows(X, CONTROL, X, DRUG)
    + ",,400,0.367879",
    "NEURON": f"label:ctl\n5\n{rows(X, CONTROL)}label:ZD\n5\n{rows(X, DRUG)}".replace(",", " "),
}


@pytest.mark.parametrize("content", WITH_A_DRUG.values(), ids=WITH_A_DRUG)
def test_control_and_drug_are_never_pooled_unasked(content):
    with pytest.raises(Question, match=r"'ctl', 'ZD'.*--select ctl"):
        length(content, "ratio")
    assert length(content, "ratio", select="CTL") == approx(200, rel=1e-4)
    drug = read_table(saved(content), "ratio", select="ZD")
    assert (
        drug.length_constant_um == approx(400, rel=1e-4) and "passed over 'ctl'" in drug.description
    )


def test_groups_are_pooled_on_request():
    assert 250 < length(WITH_A_DRUG["a column"], select="all") < 330
    with pytest.raises(InputError, match="no sheet, data set or group is called TTX"):
        length(CLEAN, select="TTX")


OPEN = {
    "numbered groups": "TTX,distance,ratio\n" + rows([0] * 5 + [1] * 5, *BOTH),
    "bare blocks": f"{rows(X, CONTROL)}\n{rows(X, DRUG)}",
    "WebPlotDigitizer": "a,,b,\nX,Y,X,Y\n" + rows(X, CONTROL, X, DRUG),
    "two curves": "x,Curve1,Curve2\n" + rows(X[1:4], CONTROL[1:4], DRUG[1:4]),
    "two ratios": "distance,ratio,ratio in ZD7288\n" + rows(X, CONTROL, DRUG),
    "Prism's groups": "µm\tctl\t\tZD\t\n\tMean\tSEM\tMean\tSEM\n"
    + rows(X, CONTROL, [0.1] * 5, DRUG, [0.1] * 5, separator="\t"),
    "Prism's replicates": "distance\tratio\t\n" + rows(X, CONTROL, DRUG, separator="\t"),
    "an unknown heading": "distance,paired-pulse ratio\n" + rows(X, CONTROL),
    "an unknown distance": "depth,ratio\n" + rows(X, CONTROL),
    "an unknown unit": "distance (px),ratio\n" + rows(X, CONTROL),
    "a µ that MATLAB dropped": CLEAN.replace(" (µm)", "__m_"),
    "a µ that R dropped": CLEAN.replace(" (µm)", "...m."),
    "an escaped µ": CLEAN.replace("µ", r"\u00b5"),
    "a lost µ": "distance (m),ratio\n" + rows(X, CONTROL),
    "a µ in the Symbol font": "distance (mm),ratio\n" + rows(X, CONTROL),
    "millimetres without a unit": "distance,ratio\n" + rows(X / 1000, CONTROL),
    "two distances": "path distance,distance along dendrite,ratio\n" + rows(X, X / 2, CONTROL),
}


@pytest.mark.parametrize("content", OPEN.values(), ids=OPEN)
def test_what_is_open_is_asked_and_the_option_in_the_message_answers_it(content):
    choices = {}
    for _ in range(3):
        try:
            found = length(content, **choices)
        except Question as question:
            choices |= as_advised(question)
    assert choices and found == approx(200, rel=1e-4)


TIMES = np.arange(0, 40, 0.5)
EPSP = np.exp(-TIMES / 12) - np.exp(-TIMES / 2)


@pytest.mark.parametrize(
    ("content", "values", "cause"),
    [
        ("t,v\n" + rows(TIMES, EPSP), "amplitude", "trace over time"),
        (rows(TIMES, EPSP), "amplitude", "evenly sampled, and rises and falls"),
        (rows(TIMES, -70 - EPSP), None, "evenly sampled, and rises and falls"),
        ("distance,EPSP half-width\n" + rows(X, WIDTH), "amplitude", "no column holds amplitudes"),
        ("distance,Resting potential (mV)\n" + rows(X, REST), None, "no column holds amplitudes"),
        (
            "trial,amplitude\n" + rows(range(1, 6), REST),
            None,
            "5 repeats at one site, with a mean of 66.6",
        ),
        (rows([f"sweep {k}" for k in range(5)], REST), None, "5 repeats at one site"),
        ("sweep 1,sweep 2\n9,4\n4,9", None, "no target"),
        ("Input resistance\n" + rows(REST), None, "no target|does 'Input resistance'"),
        ("Vrest\n" + rows(REST), None, "does 'Vrest' hold EPSP amplitudes"),
        ("age,amplitude\n" + rows(WIDTH, REST), None, "which column is the distance"),
        (rows(X[1:4], CONTROL[1:4], DRUG[1:4]), None, "must be about the highest"),
        ("distance,EPSP\n" + rows(X, [2, 2.5, 2.4, 1.8, 2.1]), None, "has a larger error"),
        ("4\n147\n60\n25\n11", None, "4 could count the values"),
        ("a (mV),b (mV)\n9,4\n4,9", None, "need a column of distances"),
        ("input 0 (mV),input 1 (µV)\n9,4\n4,9", None, "several units"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_what_is_no_target_is_refused_with_its_cause(content, values, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(content), values)


def test_the_description_accounts_for_every_column():
    found = read_table(saved("Pos (mm),Vs/Vd,RMP,SEM\n" + rows(X / 1000, CONTROL, REST, WIDTH)))
    assert found.description.endswith(
        "Distance in mm: 'Pos (mm)'. Ratio: 'Vs/Vd'. Passed over: 'RMP', 'SEM'."
    )


@pytest.mark.parametrize("between", ["", "\n", "distance,ratio\n", "\n# again\ndistance,ratio\n"])
def test_a_repeated_block_counts_once(between):
    block = rows(X, CONTROL * [1, 1.1, 0.9, 1.05, 1])
    once, often = (
        read_table(saved("distance,ratio\n" + between.join([block] * n))) for n in (1, 7)
    )
    assert often.length_constant_sd_um == once.length_constant_sd_um > 1


def test_two_columns_are_divided_in_the_users_order():
    content = "distance,near (mV),far (mV)\n" + rows(X, 5 / DRUG, 5 * DRUG)
    table = read_table(saved(content), columns=["near (mV)=numerator", "3=denominator"])
    assert (table.fit, table.length_constant_um) == ("rising-ratio", approx(200, rel=1e-4))
    with pytest.raises(InputError, match="one numerator and one denominator"):
        read_table(saved(content), columns="2=numerator")


def test_two_files_are_divided_point_by_point(cli):
    saved("distance,EPSP (mV)\n" + rows(X, 5 / DRUG), "dendrite.csv")
    saved("distance (mm),peak (µV)\n" + rows((X[::-1] + 0.3) / 1000, 5000 * DRUG[::-1]), "soma.csv")
    assert "λ = 200.0 µm" in cli("inspect", "dendrite.csv", "--divide-by", "soma.csv").stdout
    saved(
        '[target]\ntable = "dendrite.csv"\ndivide_by = "soma.csv"\num_per_compartment = 100',
        "e.toml",
    )
    assert dendrotune.load_experiment("e.toml").target.length_constant_um == approx(200, rel=1e-4)
    saved("distance,peak (mV)\n" + rows(X + 40, DRUG), "soma.csv")
    with pytest.raises(InputError, match="has no partner"):
        read_table("dendrite.csv", divide_by="soma.csv")


def test_an_experiment_file_has_the_same_choices():
    saved("drug,d,r\n" + rows(["ctl"] * 5 + ["ZD"] * 5, BOTH[0] / 1000, BOTH[1]))
    choices = 'columns = ["d=distance:mm", "r=ratio"]\nselect = "ZD"\num_per_compartment = 100'
    experiment = dendrotune.load_experiment(
        saved(f'[target]\ntable = "t.csv"\n{choices}', "e.toml")
    )
    assert experiment.target.length_constant_um == approx(400, rel=1e-4)


def test_a_workbooks_sheet_is_chosen_and_its_per_cent_cells_are_read():
    book = openpyxl.Workbook()
    for name, values in (("ctl", CONTROL), ("ZD", DRUG)):
        sheet = book.create_sheet(name)
        sheet.append(["Distance (µm)", "EPSP (%)"])
        for row in zip(X.tolist(), values.tolist(), strict=True):
            sheet.append(row)
            sheet.cell(sheet.max_row, 2).number_format = "0%"
    book.save("t.xlsx")
    assert read_table("t.xlsx", select="zd").length_constant_um == approx(400, rel=1e-4)


@pytest.mark.parametrize(
    ("content", "choices", "unit"),
    [
        ("label:peak\n3\n9\n4\n2\n", {}, ""),
        ('IGOR\rWAVES/D\tpeak\rBEGIN\r\t9\r\t4\r\t2\rEND\rX SetScale y 0,0,"mV", peak', {}, "mV"),
        ("IPSP (mV)\n-9\n-4\n-2", {}, "mV"),
        ("signal\n9\n4\n2", {"columns": "1=amplitude:µV"}, "µV"),
        ("site,rise (ms),peak\n0,1,9\n1,2,4\n2,3,2", {}, ""),
        (
            "drug,site,peak\n" + rows("aaabbb", [0, 1, 2] * 2, [1, 1, 1, 9, 4, 2]),
            {"select": "b"},
            "",
        ),
        ("site,peak\n" + rows([0, 1, 2] * 12, [9, 4, 2] * 11 + [65535, 4, 2]), {}, ""),
    ],
)
def test_amplitudes_by_compartment(content, choices, unit):
    table = read_table(saved(content), **choices)
    assert (table.amplitudes.tolist(), table.unit) == ([[9], [4], [2]], unit)


def test_a_matrix_with_unknown_headings_is_read_on_the_users_word():
    with pytest.raises(Question, match=r"or \* for a matrix"):
        read_table(saved("a,b,c\n9,4,1\n4,9,4\n1,4,9"))
    assert read_table("t.csv", columns="*=amplitude").amplitudes[1].tolist() == [4, 9, 4]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("cell.swc", "1 1 0 0 0 5 -1\n2 3 9 0 0 1 1\n", "a morphology"),
        ("cell.txt", "# traced\n1 1 0 0 0 5 -1\n2 3 9 0 0 1 1\n", "a morphology"),
        ("cell.asc", '; V3\n("CellBody"\n (Color Red)\n (CellBody)\n (0 0 0 1))', "a morphology"),
        ("a.abf", b"ABF2\0\0\6\2\xff\xfe", "a binary recording"),
        ("a.dat", b"\x89HDF\r\n\x1a\n\0\0", "a binary recording"),
        ("a.bin", b"\1\0\2\xfe", "a binary file"),
        ("a.xls", b"\xd0\xcf\x11\xe0\0", "a workbook of another format"),
        ("a.toml", " \n", "an empty file"),
        ("a.png", b"\x89PNG\r\n", "a picture"),
    ],
)
@pytest.mark.parametrize(
    "door", [read_table, dendrotune.load_experiment, dendrotune.load_result, dendrotune.resume]
)
def test_every_door_says_what_a_file_is(name, content, kind, door):
    is_read = kind == "a morphology" and door is dendrotune.load_experiment
    cause = "(has no dendrite|cannot be read as ASC)" if is_read else f"this is {kind}"
    with pytest.raises(InputError, match=f"^{name}: {cause}"):
        door(saved(content, name))
