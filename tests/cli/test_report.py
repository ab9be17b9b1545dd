from pathlib import Path

import pypdfium2

import dendrotune
from tests.jobs.rigs import small


def pages_of(name):
    document = pypdfium2.PdfDocument(name)
    return [" ".join(page.get_textpage().get_text_range().split()) for page in document]


def test_a_report_names_where_and_how_each_solution_was_found(cli):
    runs = [
        dendrotune.run(small(strategy).edited({"name": name}), chip=3, seed=77)
        for strategy, name in (("guided", "<b>Mine</b> & more"), ("ga", "Second"))
    ]
    dendrotune.save(runs[0], "a.json")
    cli("report", "a.json", runs[1].journal, "--out", "both.pdf")
    overview, *pages = pages_of("both.pdf")
    text = " ".join(pages)
    assert "2 solutions" in overview and "1. <b>Mine</b> & more" in pages[0] and "2. Second" in text
    for words in ("Virtual chip 3 (simulated)", "circuits 0 to 5", "10 EPSPs", "the seed 77"):
        assert text.count(words) >= 2
    low, high = runs[0].estimate.intervals[1]
    assert f"{runs[0].estimate.settings[1]} {low} to {high}" in text
    assert "Input at compartment 2" in text and "Residual" in text

    before = Path("a.json").read_bytes()
    assert "must end in .pdf" in cli("report", "a.json", "--out", "a.json", status=2).stderr
    assert Path("a.json").read_bytes() == before


def test_a_report_shows_every_input_and_whole_names(cli):
    names = [f"dendrite {k}, the oblique one that leaves the trunk near end{k}" for k in range(7)]
    model = {"capacitance_pf": [9] * 7, "leak_ns": [1] * 7, "coupling_ns": [4] * 6, "tau_syn_ms": 4}
    experiment = dendrotune.Experiment.parse(
        {
            "neuron": {"names": names},
            "protocol": {"sources": 2},
            "target": {"objective": "traces", "model": model},
            "search": {"strategy": "random", "budget": 2, "validations": 2, "seed": 1},
        }
    )
    dendrotune.save(dendrotune.run(experiment), "s.json")
    cli("report", "s.json", "--out", "r.pdf")
    text = " ".join(pages_of("r.pdf"))
    for number, name in enumerate(names):
        assert f"Input at dendrite {number}" in text and name in text
        assert text.count(f"end{number}") > len(names)


def test_a_cells_report_has_lettered_figures_and_no_stranded_heading(cli):
    dendrotune.save(dendrotune.run("cell", seed=1), "s.json")
    cli("report", "s.json", "--out", "r.pdf")
    first, *others = pages_of("r.pdf")
    for words in (
        "A Your cell",
        "D Fitness",
        "Figure 1. (A) The reconstructed cell",
        "(D) The conv",
    ):
        assert words in first
    assert first.count("0: soma") == 1
    for page in (first, *others):
        body = page.rpartition(" Dendrotune 0")[0]
        assert len(body) > 600 and not body.endswith(("Parameters", "Methods", "was measured"))
