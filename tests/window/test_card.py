from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

import dendrotune
from dendrotune.jobs.loading import load_result
from dendrotune.neuron.kinds import KINDS
from dendrotune.report.outcome import outcome_of
from dendrotune_desktop.widgets.controls import BAD, GOOD
from tests.cli.test_report import pages_of

SMALL = {"neuron.compartments": 2, "search.seed": 1, "search.generations": 3}


def run_with(user, changes, preset="amplitudes"):
    user.session.navigation.begin(dendrotune.load_experiment(preset).edited(SMALL | changes), None)
    return user.run()


def take(user, label):
    user.click(next(x for x in user.window.solution.advised.buttons if x.text() == label))
    user.wait()
    return user.session.results.run


def test_a_genetic_algorithm_that_falls_short_is_refined_with_one_click(user):
    panel, card = user.window.solution, user.window.solution.card
    assert not panel.report.isEnabled() and "no solution" in panel.report.toolTip()
    first = run_with(user, {"search.population": 20})
    assert card.word.text() == "Miss" and card.word.foregroundRole() not in (BAD, GOOD)
    assert card.amount.text().endswith("ADC steps RMS")
    user.keys("Ctrl+U")
    assert card.amount.text().endswith("mV RMS") and "mV" in card.tolerance.text()

    asked = user.experiment
    user.session.document.edit({"protocol.spikes": 3}, "Edit")
    assert not panel.advised.buttons[0].isEnabled() and "edited" in panel.advised.purposes[0].text()
    user.keys("Ctrl+Z")

    refined = take(user, "Refine with Guided Search")
    assert refined.experiment.target == first.experiment.target
    assert (card.word.text(), card.word.foregroundRole()) == ("Match", GOOD)
    before, after = ([x.text() for x in each] for each in card.comparison.columns)
    assert card.comparison.isVisible() and not panel.advised.isVisible()
    assert (before[1], before[3]) == ("Miss", str(first.measurements))
    assert (after[1], after[3]) == ("Match", f"+ {refined.measurements}")
    user.keys("Ctrl+Z")
    assert user.experiment == asked


def test_advice_applies_itself_and_runs_again(user):
    far = {"target.amplitude": 500, "target.length_constant": 1, "search.strategy": "guided"}
    run_with(user, far | {"neuron.compartments": 5}, "length-amplitude")
    card = user.window.solution.card
    assert card.word.foregroundRole() == BAD and "out of reach" in card.reason.text()
    assert take(user, "Apply the Advice and Run").validation.verdict == "match"
    assert user.experiment.protocol.sources > 5


def test_doubt_is_not_green_and_is_settled_in_the_same_journal(user):
    first = run_with(user, {"search.strategy": "guided", "search.validations": 1})
    card = user.window.solution.card
    assert card.word.text() == "Undecided" and card.word.foregroundRole() != GOOD
    further = take(user, "Validate Further")
    assert (further.journal, further.estimate) == (first.journal, first.estimate)
    assert load_result(first.journal).validation.repeats == 10 and card.word.text() == "Match"
    laxer = replace(further, validation=replace(further.validation, tolerance=None))
    assert outcome_of(laxer).word == "Undecided"


def test_details_fit_the_dock_and_stay_unfolded(start):
    user = start()
    names = ("<b>soma</b>", "a dendrite with a name that is far too long for one line")
    wide = {"neuron.names": names, "neuron.tune": tuple(KINDS), "neuron.leak_mode": "auto"}
    run_with(user, wide | {"search.strategy": "guided", "search.budget": 2})
    panel = user.window.solution
    for fold in panel.details.folds.values():
        QTest.keyClick(fold.title, Qt.Key.Key_Space)
    user.wait()
    assert panel.width() <= 300 and panel.area.widget().width() <= panel.area.viewport().width()
    for table in (panel.details.table, panel.details.features):
        assert table.isVisible() and table.horizontalHeader().length() <= table.viewport().width()
        assert table.verticalHeader().length() <= table.viewport().height()
    assert {x.textFormat() for x in panel.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    assert type(panel)(user.session).details.folds["Notes"].is_open


def test_report_on_the_card_writes_the_shown_solution_as_a_pdf(user):
    user.session.document.edit({"search.generations": 1, "search.seed": 4242}, "Shorten")
    user.run()
    user.will_name("mine")
    user.click(user.window.solution.report)
    user.until(Path("mine.pdf").exists)
    assert "the seed 4242" in " ".join(pages_of("mine.pdf"))


def test_epsps_too_faint_for_a_verdict_are_measured_again_with_more_spikes(user):
    faint = {"protocol.spikes": 1, "protocol.sources": 2, "search.strategy": "guided"}
    first = run_with(user, faint | {"neuron.compartments": 5}, "length")
    assert first.validation.verdict == "undecided"
    assert user.window.solution.card.tolerance.text().endswith("on the length constant")
    assert take(user, "Run with More Spikes").experiment.protocol.spikes == 4
