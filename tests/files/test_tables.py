"""The layouts of amplitude tables, the ways they are saved, and what is refused."""

import csv
import io
import pickle
import statistics
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from dendrotune import InputError, limits
from dendrotune.targets.tables import Question, parse_number, parse_table, read_table

MATRIX = [[147.2, 61.5, 30.25], [60.1, 120.4, 52.0], [25.3, 55.8, 140.6]]
BODY = ["147.2,61.5,30.25", "60.1,120.4,52", "25.3,55.8,140.6"]


def labelled(header, labels):
    return [header, *(f"{label},{row}" for label, row in zip(labels, BODY, strict=True))]


LONG = [f"{j},{i},{MATRIX[i][j]}" for j in (2, 0, 1) for i in range(3)]
LAYOUTS = {
    "bare": BODY,
    "column labels": ["in0,in1,in2", *BODY],
    "numbered columns": ["0,1,2", *BODY],
    "row labels": labelled("", ["soma", "trunk", "tuft"])[1:],
    "pandas": labelled(",0,1,2", "012"),
    "counted from 1": labelled("compartment,1,2,3", "123"),
    "names": labelled("site,soma,trunk,tuft", ["soma", "trunk", "tuft"]),
    "long": ["input,compartment,amplitude", *LONG],
    "long with units": ["Injected_Compartment,RECORDED,Peak[LSB]", *LONG],
    "repeats": [",0,1,2,3,4,5,6,7,8", *(f"{k}," + ",".join(BODY) for k in range(2))],
    "repeats without index": ["0,1,2,3,4,5,6,7,8", ",".join(BODY), ",".join(BODY)],
}


def german(line):
    return line.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": lambda lines: lines,
    "semicolons and decimal commas": lambda lines: map(german, lines),
    "tabs and decimal commas": lambda lines: (german(x).replace(";", "\t") for x in lines),
    "quoted decimal commas": lambda lines: (
        '"' + german(x).replace(";", '","') + '"' for x in lines
    ),
    "spaces": lambda lines: ("  " + x.replace(",", "   ") for x in lines),
    "space after comma": lambda lines: (x.replace(",", ", ") for x in lines),
    "byte-order mark and CRLF": lambda lines: ["\ufeff" + "\r\n".join(lines) + "\r"],
    "trailing separators": lambda lines: (x + ",," for x in lines),
    "blank lines": lambda lines: ["", *lines[:2], "", " ", *lines[2:], "", ""],
    "empty rows": lambda lines: [*lines[:2], ",,,", *lines[2:], ",,,"],
    "comments": lambda lines: ["# chip 3, 2024", *lines[:2], "# 1,2,3", *lines[2:]],
    "title": lambda lines: ["Cell 3, apical; 2024-05-01", "", *lines],
    "padded title": lambda lines: ["Cell 3,,,", ",,,", *lines],
    "preamble": lambda lines: ["Exported,2024-05-01", "Temperature,34", "", *lines],
    "footnote": lambda lines: [*lines, "", "Source: notebook 7"],
    "margin": lambda lines: ("," + x for x in lines),
    "capitals": lambda lines: (x.upper() for x in lines),
}


@pytest.mark.parametrize("saved", SAVED)
def test_every_layout_gives_the_clean_result_however_it_is_saved(saved):
    for layout, lines in LAYOUTS.items():
        Path("t.csv").write_bytes("\n".join(SAVED[saved](lines)).encode())
        assert_array_equal(read_table("t.csv").amplitudes, MATRIX, layout)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("147\n60.5\n25", [[147], [60.5], [25]]),
        ("Amplitude\n147,2\n60\n25,5", [[147.2], [60], [25.5]]),
        ("EPSP amplitude (ADC steps)\n147\n60\n", [[147], [60]]),
        (",0\n0,147\n1,60\n2,25", [[147], [60], [25]]),
        ("0\n147\n60\n25", [[147], [60], [25]]),
        ("0,147\n1,60\n2,25", [[147], [60], [25]]),
        ("soma;147,5\ntrunk;\ntuft;25", [[147.5], [nan], [25]]),
        ("compartment,amplitude\n3,11\n0,147\n1,60", [[147], [60], [nan], [11]]),
        ("compartment,h\n1,147\n2,60", [[147], [60]]),
        ('147\n""\n25\n""', [[147], [nan], [25], [nan]]),
        ("147\n#N/A\n25", [[147], [nan], [25]]),
        ("147\r\r\n60\r\r\n25\r\r\n", [[147], [60], [25]]),
        ("amplitude,remarks\n147,good\n,lost\n25,", [[147], [nan], [25]]),
        ("soma,147\ntuft,25\nTotal,172", [[147], [25]]),
        ("147\n60\n\nSource: notebook 7", [[147], [60]]),
        ("soma,147\ntrunk,60\nfar apical tuft,", [[147], [60], [nan]]),
        ("0,1,2,3\n" + "9,3,4,8\n" * 4, [[9, 3], [4, 8]]),
        ("compartment 1\t147\ncompartment 2\t60", [[147], [60]]),
        ("100,50\n40,90", [[100, 50], [40, 90]]),
        ("9,,1\n4,,4\n1,,9", [[9, nan, 1], [4, nan, 4], [1, nan, 9]]),
        ("9,4,\n4,9,\n1,4,", [[9, 4, nan], [4, 9, nan], [1, 4, nan]]),
        (",4,1\n,9,4\n,4,9", [[nan, 4, 1], [nan, 9, 4], [nan, 4, 9]]),
        ("9,4,1\n,,\n1,4,9", [[9, 4, 1], [nan] * 3, [1, 4, 9]]),
        ("9\t4\t1\n4\t9\t4\n\t\t\n", [[9, 4, 1], [4, 9, 4], [nan] * 3]),
        (",a,b\na,9,4\nb,,", [[9, 4], [nan, nan]]),
        (",c1,c0\nc1,8,4\nc0,3,9", [[9, 3], [4, 8]]),
        (",tuft,soma\nsoma,3,9\ntuft,8,4", [[9, 3], [4, 8]]),
        ("input 1,input 0,compartment\n3,9,soma\n8,4,tuft", [[9, 3], [4, 8]]),
        ("compartment,input 0,input 1\n,-,-\nsoma,9,3\ntuft,4,8", [[9, 3], [4, 8]]),
        (",comp 0,comp 1\ninput 0,9,4\ninput 1,3,8", [[9, 3], [4, 8]]),
        ("input\\compartment,0,1\n0,9,4\n1,3,8", [[9, 3], [4, 8]]),
        ("compartment\\input,0,1\n0,9,3\n1,4,8", [[9, 3], [4, 8]]),
        ("compartment,input 1\n0,3\n1,8", [[nan, 3], [nan, 8]]),
        ("input 0  input 1\n9  3\n4  8", [[9, 3], [4, 8]]),
        ('"a" "b"\n"1" 9 3\n"2" 4 8', [[9, 3], [4, 8]]),
        ("| | a | b |\n|---|---|---|\n| a | 9 | 3 |\n| b | 4 | 8 |", [[9, 3], [4, 8]]),
        ("input,site,peak\nsoma,soma,9\nsoma,tuft,4\ntuft,tuft,8", [[9, nan], [4, 8]]),
        ("input,compartment,amplitude\n1,1,9\n1,2,4", [[9], [4]]),
        ("147,125;60,250\n61,375;130,500", [[147.125, 60.25], [61.375, 130.5]]),
    ],
)
def test_cells_land_where_their_labels_say(text, expected):
    assert_array_equal(parse_table(text).amplitudes, expected)


def test_repeated_rows_give_a_mean_and_an_sd():
    trials = [147.5, 146.0, 149.25]
    rows = [f"cell A,0,0,{x}" for x in trials] + ["cell A,1,0,60", "cell A,1,0,"]
    table = parse_table("\n".join(["cell,compartment,input,amplitude", *rows]))
    assert_allclose(table.amplitudes, [[statistics.mean(trials)], [60]])
    assert_allclose(table.sd, [[statistics.stdev(trials)], [nan]])


@pytest.mark.parametrize(
    "text",
    ["amplitude,SD\n147,1.5\n60,0.5", "site,mean amplitude,amplitude SD\n0,147,1.5\n1,60,.5"],
)
def test_a_column_of_sds_is_kept(text):
    table = parse_table(text)
    assert (table.amplitudes.tolist(), table.sd.tolist()) == ([[147], [60]], [[1.5], [0.5]])


@pytest.mark.parametrize(("n", "count"), [(5, 200), (5, 25), (2, 4), (3, 1)])
def test_the_authors_column_i_n_plus_j_is_compartment_i_for_input_j(n, count):
    i, j = np.indices((n, n))
    repeats = 150 * 0.5 ** abs(i - j) + 2 * i + np.random.default_rng(1).normal(size=(count, n, n))
    text = io.StringIO()
    rows = ([k, *repeat.ravel().tolist()] for k, repeat in enumerate(repeats))
    csv.writer(text).writerows([["", *range(n * n)], *rows])
    table = parse_table(text.getvalue())
    assert_allclose(table.amplitudes, repeats.mean(axis=0))
    assert table.sd is None if count == 1 else np.allclose(table.sd, repeats.std(axis=0, ddof=1))


@pytest.mark.parametrize("header", ["", "0,1,2,3\n"])
def test_an_asymmetric_matrix_is_not_taken_for_four_repeats(header):
    table = parse_table(header + "90,41,30,12\n52,70,44,21\n27,33,85,40\n18,22,55,75\n")
    assert table.amplitudes.shape == (4, 4)
    assert table.amplitudes[1].tolist() == [52, 70, 44, 21]


def test_the_real_chips_matrix_is_not_taken_for_four_repeats(reference_data):
    path = reference_data / "bss2_chain4_amplitudes.csv"
    for header in ("", "0,1,2,3\n"):
        table = parse_table(header + path.read_text())
        assert_array_equal(table.amplitudes, np.loadtxt(path, delimiter=","))


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("4.2\n2.1", ""),
        ("Amplitude (mV)\n4.2\n2.1", "mV"),
        ("amplitude\nmV\n4.2\n2.1", "mV"),
        ("EPSPs in µV\n\n9,3\n4,8", "µV"),
        ("# peaks [mV]\ncompartment,amplitude\n0,4.2\n1,2.1", "mV"),
        ("Layer V, held at -70 mV\n\n9,3\n4,8", ""),
        ('compartment,"amplitude\n(mV)"\n0,4.2\n1,2.1', "mV"),
        ("compartment,normalised amplitude\n0,1\n1,0.5", "a.u."),
        ("input,compartment,amplitude_LSB\n0,0,147\n0,1,60", "ADC steps"),
    ],
)
def test_the_unit_is_read(text, unit):
    assert parse_table(text).unit == unit


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        ("9,4,1\n4,9\n1,4,9", "line 2: has 2 cells, but others have 3"),
        ("9,4,1\n4,9,4,4\n1,4,9", "line 2: has 4 cells"),
        ("input,compartment,amplitude\n0,0,147,5\n0,1,60,2", "line 2: has 4 cells, but line 1"),
        ("9,4,1\n\n4,x,4\n1,4,9", "line 3: 'x' is not a number"),
        ("14y\n60\n25", "line 1: '14y' is not a number"),
        ("inf\n60\n25", "line 1: 'inf' is not a number"),
        ("#DIV/0!\n60\n25", "line 1: '#DIV/0!' is not a number"),
        ("amplitude\nlost\n60\n25", "line 2: 'lost' is not a number"),
        ("147\n60\nlost", "line 3: 'lost' is not a number"),
        ("147\n60\nnot measured", "line 3: 'not measured' is not a number"),
        ("about 147.2\n60\n25", "line 1: 'about 147.2' is not a number"),
        ("c0,147\nc2,25\nc3,11", "line 1: the labels c0, c2, c3 skip or repeat"),
        ("soma,147\nsoma,146\ntuft,25", "line 1: the labels soma, soma, tuft skip or repeat"),
        ("147\n1_0\n25", "line 2: '1_0' is not a number"),
        ("147\n\n25\n11", "line 2: is empty, within a single column"),
        (
            "147,2\n60,1\n25,3",
            "line 1: does column 2 hold .* decimal commas, put 'amplitude' above",
        ),
        ("1,200\t60.5\n60.5\t130", "line 1: '1,200' could hold thousands or decimals"),
        ("1.200;60,5\n60,5;130", "line 1: '1.200' could hold thousands or decimals"),
        ("9,4,2,1\n4,9,4,2\n2,4,9,4", "line 1: here begin 3 rows of 4 numbers"),
        ("0,1,2,3\n90,40,20,10\n40,90,40,20\n20,40,90,40", "line 2: here begin 3 rows of 4"),
        ("147,60,25,11", "line 1: is the only row"),
        ("0,0,147\n0,1,60\n0,2,25", "line 1: the amplitude at the input, compartment 0"),
        ("0,1,2,3\n" + "50,52,51,49\n" * 4, "line 1: this could be 4 compartments or 4 repeats"),
        ("compartment,amplitude\n0,147\n1.5,60", "line 3: '1.5' is not a compartment's number"),
        ("compartment,amplitude\n0,147\n,60", "line 3: '' is not a compartment's number"),
        ("compartment,amplitude\n0,147\n900,60", "line 3: compartment 900 is beyond the limit"),
        ("compartment,peak,height\n0,1,1", "line 1: 'peak', 'height' could each be"),
        ("input,compartment,time_us,voltage\n0,0,1.5,3", "line 1: this is a trace over time"),
        ("input,compartment\n0,0\n0,1\n1,1", "line 1: these columns are no target"),
        ("distance\n100\n200", "there is a column of distances, but none"),
        ("147\n" * 65, "2 to 64 compartments, and this table 65"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=f"^pasted table: .*{message}"):
        parse_table(text)


def test_a_matrix_is_not_a_ratio():
    with pytest.raises(InputError, match="need a column of distances") as caught:
        parse_table("\n".join(BODY), "ratio")
    assert not isinstance(caught.value, Question)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


def test_a_workbook_is_read_past_its_notes_title_and_margin():
    rows = [[None, "EPSP (mV)"], [], [None, None, 0, 1], [None, 0, 4.5, "1,5"], [None, 1, None, 4]]
    table = read_table(workbook(Notes=[["temperature", 34]], Data=rows))
    assert_array_equal(table.amplitudes, [[4.5, 1.5], [nan, 4]])
    assert (table.unit, table.source) == ("mV", "book.xlsx, sheet 'Data'")


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": MATRIX, "b": MATRIX}, "there are 2 sheets: 'a', 'b'.*--select a"),
        ({"a": [[9, 4], [datetime(2024, 7, 1), 9]]}, "row 2: '2024-07-01.* is not a number"),
        ({"a": [[9, 4], ["=B1", 9]]}, "row 2: a formula has no stored result"),
        ({"a": []}, "empty"),
    ],
)
def test_a_doubtful_workbook_is_refused(sheets, message):
    with pytest.raises(InputError, match=message):
        read_table(workbook(**sheets))


def test_a_formula_gives_its_stored_result():
    with (
        zipfile.ZipFile(workbook(a=[[9, 4], ["=B1", 9]])) as plain,
        zipfile.ZipFile("computed.xlsx", "w") as computed,
    ):
        for name in plain.namelist():
            xml = plain.read(name).replace(b"<v></v>", b"<v>4</v>").replace(b"<v />", b"<v>4</v>")
            computed.writestr(name, xml.replace(b"<v/>", b"<v>4</v>"))
    assert read_table("computed.xlsx").amplitudes.tolist() == [[9, 4], [4, 9]]


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("loaded"),)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my target.pkl", r"read_pickle.*to_csv.* 'my target.csv'"),
        ("t.csv", "this is a Python pickle"),
        ("t.xlsx", "this is a Python pickle"),
    ],
)
def test_a_pickle_is_never_loaded(name, message):
    Path(name).write_bytes(pickle.dumps(Touch()))
    with pytest.raises(InputError, match=message):
        read_table(name)
    assert not Path("loaded").exists()


def test_too_large_a_table_is_refused():
    with Path("huge.csv").open("wb") as file:
        file.truncate(limits.TABLE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 20 MB"):
        read_table("huge.csv")
    with pytest.raises(InputError, match="more cells than the limit"):
        parse_table(("1," * 1000 + "\n") * (limits.TABLE_CELLS // 1000))


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *((text, 1.07) for text in ("1.07", "1,07", " +1,07 ", "107e-2", "1,0700")),
        ("1.075", 1.075),
        ("0,125", 0.125),
        ("−,5", -0.5),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
    ],
)
def test_a_typed_number_means_the_same_in_any_locale(typed, value):
    assert parse_number(typed) == value


@pytest.mark.parametrize("typed", ["", "1,070", "1,0,7", "1.0,7", "1 07", "1_07", "nan", "1e999"])
def test_a_doubtful_number_is_refused(typed):
    with pytest.raises(InputError):
        parse_number(typed)
