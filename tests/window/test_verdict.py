from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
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


def test_a_genetic_algorithm_that_falls_short_is_refined_with_one_click(user):
    strip, report = user.verdict, user.window.commands.actions["Report"]
    assert not report.isEnabled() and "no solution" in report.toolTip()
    assert "find those settings again" in strip.reason.text()
    first = run_with(user, {"search.population": 20})
    assert strip.word.text() == "Miss" and strip.word.foregroundRole() not in (BAD, GOOD)
    assert "ADC steps RMS" in strip.figures["Error of the peaks"]
    user.keys("Ctrl+U")
    assert "mV RMS" in strip.figures["Error of the peaks"]

    asked, advised = user.experiment, strip.next.advised
    user.session.document.edit({"protocol.spikes": 3}, "Edit")
    assert not advised.isEnabled() and "edited" in advised.toolTip()
    user.keys("Ctrl+Z")

    refined = user.take("Refine with Guided Search")
    assert refined.experiment.target == first.experiment.target
    assert (strip.word.text(), strip.word.foregroundRole()) == ("Match", GOOD)
    assert strip.figures["Before refining"].endswith(f"after {first.measurements}")
    assert strip.figures["Measurements"] == str(refined.measurements) and not advised.isVisible()
    user.keys("Ctrl+Z")
    assert user.experiment == asked


def test_advice_applies_itself_and_runs_again(user):
    far = {"target.amplitude": 500, "target.length_constant": 1, "search.strategy": "guided"}
    run_with(user, far | {"neuron.compartments": 5}, "length-amplitude")
    card = user.verdict
    assert card.word.foregroundRole() == BAD and "out of reach" in card.reason.text()
    assert user.take("Apply the Advice and Run").validation.verdict == "match"
    assert user.experiment.protocol.sources > 5


def test_doubt_is_not_green_and_is_settled_in_the_same_journal(user):
    first = run_with(user, {"search.strategy": "guided", "search.validations": 1})
    card = user.verdict
    assert card.word.text() == "Undecided" and card.word.foregroundRole() != GOOD
    further = user.take("Validate Further")
    assert (further.journal, further.estimate) == (first.journal, first.estimate)
    assert load_result(first.journal).validation.repeats == 10 and card.word.text() == "Match"
    laxer = replace(further, validation=replace(further.validation, tolerance=None))
    assert outcome_of(laxer).word == "Undecided"


def test_the_result_has_half_of_the_window_whatever_its_names(user):
    names = ("<b>soma</b>", "a dendrite with a name that is far too long for one line")
    wide = {"neuron.names": names, "neuron.tune": tuple(KINDS), "neuron.leak_mode": "auto"}
    run_with(user, wide | {"search.strategy": "guided", "search.budget": 2})
    page, window = user.window.centre.result, user.window
    assert (window.width(), window.height()) == (1366, 768)
    assert page.upper.width() * page.upper.height() >= 1366 * 768 / 2
    assert {row[1] for row in user.details.parameters.content.rows} == set(names)
    assert {x.textFormat() for x in page.findChildren(QLabel)} == {Qt.TextFormat.PlainText}


def test_report_writes_the_shown_solution_as_a_pdf(user):
    user.session.document.edit({"search.generations": 1, "search.seed": 4242}, "Shorten")
    user.run()
    user.will_name("mine")
    user.tool("Report")
    user.until(Path("mine.pdf").exists)
    assert "the seed 4242" in " ".join(pages_of("mine.pdf"))


def test_epsps_too_faint_for_a_verdict_are_measured_again_with_more_spikes(user):
    faint = {"protocol.spikes": 1, "protocol.sources": 2, "search.strategy": "guided"}
    first = run_with(user, faint | {"neuron.compartments": 5}, "length")
    assert first.validation.verdict == "undecided"
    assert "Error of the length constant" in user.verdict.figures
    assert user.take("Run with More Spikes").experiment.protocol.spikes == 4
