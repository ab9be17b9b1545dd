from dendrotune.text import capitalised, counted, listed


def test_a_count_agrees_with_its_noun():
    assert [counted(n, "run") for n in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
    assert [counted(n, "copy", "copies") for n in (1, 2)] == ["1 copy", "2 copies"]


def test_a_long_list_is_cut_short():
    assert listed(["a", "b"]) == "a, b"
    assert listed(list("abcde"), most=2) == "a, b and 3 more"


def test_only_the_first_letter_is_capitalised():
    assert capitalised("the EPSP") == "The EPSP"
    assert capitalised("") == ""
