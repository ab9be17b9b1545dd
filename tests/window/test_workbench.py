import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import dendrotune
from dendrotune_desktop.plots.chip import ErrorsFigure
from dendrotune_desktop.views.dialogs.backend import BackendDialog
from dendrotune_desktop.widgets.plot_view import SizeDialog
from tests.backends.pynn.test_provenance import recorded, solved_on_monday
from tests.standin.rig import Rig


def test_traces_follow_the_slider_and_can_be_kept_and_become_the_target(user):
    page = user.page("Traces")
    user.until(lambda: page.recording)
    assert page.recording.amplitudes[0] == pytest.approx(147, abs=5)
    user.click(page.keep)
    QTest.keyClick(page.rows["leak"][1], Qt.Key.Key_Home)
    user.wait()
    assert page.recording.settings.tolist() == [0] * 5 + [511] * 4
    assert page.recording.amplitudes[0] > page.view.data.kept.amplitudes[0] + 10

    user.choose(page.site, 2)
    user.wait()
    heights = page.recording.amplitudes
    assert heights.argmax() == 2
    user.click(page.use)
    assert [row[2] for row in user.experiment.target.amplitudes] == heights.tolist()
    assert user.run().experiment.inputs == (2,)


def test_a_slow_back_end_is_measured_only_on_request_and_stop_keeps_the_rest(user, rig):
    page = user.page("Traces")
    QTest.keyClick(page.rows["coupling"][1], Qt.Key.Key_End)
    user.wait()
    assert rig["measured"] == 0
    user.click(page.start_button)
    user.wait()
    assert (rig["measured"], len(page.recording.amplitudes)) == (1, 5)

    page, rig["seconds"] = user.page("Variation"), 0.02
    assert page.cost.text() == "2,000 measurements (6,000 hardware runs on the chip), about 52 min"
    user.click(page.start_button)
    user.until(lambda: rig["measured"] > 5)
    user.tool("Stop")
    user.wait()
    assert len(page.view.data.samples[0].lengths) == rig["measured"] - 1


def test_variation_compares_one_spike_with_the_average(user):
    page = user.page("Variation")
    user.keys("Ctrl+M")
    user.wait()
    one, ten = page.view.data.samples
    assert 2 < one.amplitudes[:, 0, 0].std() / ten.amplitudes[:, 0, 0].std() < 4


def test_the_landscape_reads_out_carries_the_run_and_loads_a_point(user):
    user.choose(user.window.experiment.presets, "length-amplitude")
    run = user.run()
    page = user.page("Landscape")
    user.type(page.steps, 15)
    user.click(page.start_button)
    user.wait()
    assert page.view.data.moment.run is run
    assert [each.estimate for each in page.view.data.solutions] == [run.estimate]
    figure = page.view.figure
    spot = figure.widget.mapFromScene(figure.panels[1].view.mapViewToScene(QPointF(219, 803)))
    QTest.mouseMove(figure.widget.viewport(), spot)
    user.until(lambda: page.readout.text().startswith("Leak 219, coupling 803: length constant"))
    sides = [side for each in figure.panels for side in (each.view.width(), each.view.height())]
    assert min(sides) > 100 and np.ptp(sides) <= 1
    user.click(figure.widget.viewport(), spot)
    user.wait()
    assert user.window.centre.page_name == "Traces"
    assert user.window.centre.pages["Traces"].recording.settings.tolist() == [219] * 5 + [803] * 4


def test_a_cell_is_swept_and_a_point_is_traced_as_it_was_swept(user):
    user.choose(user.window.experiment.presets, "cell")
    page = user.page("Landscape")
    user.type(page.steps, 3)
    user.click(page.start_button)
    user.wait()
    sweep, figure = page.view.data.sweep, page.view.figure
    assert np.isfinite(sweep.maps()).all()
    spot = figure.widget.mapFromScene(figure.panels[1].view.mapViewToScene(QPointF(511, 511)))
    user.click(figure.widget.viewport(), spot)
    user.wait()
    recording = user.window.centre.pages["Traces"].recording
    assert recording.experiment.neuron.modes == sweep.experiment.neuron.modes != {}
    assert recording.amplitudes[0] == pytest.approx(sweep.maps()[1, 1, 1], rel=0.05)


def test_repeated_runs_are_overlaid_compared_and_validated(user):
    user.type("search.generations", 4)
    page = user.page("Repeated runs")
    user.type(page.seeds, 3)
    user.click(page.start_button)
    user.wait()
    second = dendrotune.run(user.experiment, seed=1, journal=False)
    means = page.fitness.figure.panels[0].series
    assert means[1][2].tolist() == [generation.mean for generation in second.generations]

    checks = user.page("Validation")
    user.click(checks.start_button)
    user.wait()
    labels = [sample.label for sample in checks.view.data.samples]
    assert labels == ["target", "solution 1", "solution 2", "solution 3"]

    user.page("Repeated runs")
    user.tick(page.strategies["guided"])
    user.click(page.start_button)
    user.wait()
    medians = {name: y[-1] for name, _, y in page.errors.figure.panel.series if "median" in name}
    assert medians["guided, median"] < medians["ga, median"] / 3


def test_runs_on_several_chips_are_not_validated_together_whatever_the_fields_say_later(user):
    user.type("search.generations", 1)
    page = user.page("Repeated runs")
    user.type(page.seeds, 1)
    user.type(page.chips, 2)
    user.click(page.start_button)
    user.type(page.chips, 1)
    user.wait()
    assert len(page.fitness.data.runs) == 2 and not user.session.results.repeated


def test_every_plot_exports_in_every_format(user, tmp_path):
    user.type("search.generations", 3)
    user.run()
    pages = user.window.centre.pages
    pages["Landscape"].steps.setValue(12)
    pages["Repeated runs"].seeds.setValue(2)
    views = user.window.centre.plots()
    for name in list(pages)[1:]:
        user.click(user.page(name).start_button)
        user.wait()
        views += [x for x in user.window.centre.plots() if x.kind is not ErrorsFigure]
    for number, view in enumerate([*views, pages["Repeated runs"].errors]):
        paths = [tmp_path / f"{number}{suffix}" for suffix in (".png", ".svg", ".pdf", ".csv")]
        for path in paths:
            view.export_to(path)
            user.until(path.exists)
        png, svg, pdf, table = paths
        image = QImage(str(png)).convertToFormat(QImage.Format.Format_RGB32)
        pixels = np.frombuffer(image.constBits(), np.uint8).reshape(-1, 4)[:, :3]
        assert image.width() > 1300
        assert (np.ptp(pixels, axis=1) > 60).sum() > 500, view.kind.name
        assert "simulated" in "".join(ElementTree.parse(svg).getroot().itertext())
        assert pdf.read_bytes().startswith(b"%PDF")
        rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
        assert len(rows) >= 2 and "simulated" in rows[0]["backend"]


def test_a_plot_is_exported_at_a_remembered_size_and_its_data_copied(user, tmp_path):
    run, view = user.run(), user.window.centre.pages["Result"].genes
    export, copy, _ = view.actions()

    def export_as(name, fill):
        def answer():
            if isinstance(dialog := QApplication.activeModalWidget(), SizeDialog):
                timer.stop()
                fill(dialog)
                QTest.mouseClick(dialog.export, Qt.MouseButton.LeftButton)

        timer = QTimer(interval=5)
        timer.timeout.connect(answer)
        timer.start()
        user.will_name(tmp_path / name)
        export.trigger()
        user.until((tmp_path / name).exists)
        return tmp_path / name

    def choose_size(dialog):
        for box, value in ((dialog.width_mm, 600), (dialog.height_mm, 127), (dialog.dpi, 1200)):
            user.type(box, value, enter=False)
            QTest.keyClick(box, Qt.Key.Key_Tab)
        refused.append(not dialog.export.isEnabled())
        user.click(dialog.columns[0])
        user.type(dialog.dpi, 200, enter=False)
        QTest.keyClick(dialog.dpi, Qt.Key.Key_Tab)

    refused = []
    image = QImage(str(export_as("bars.png", choose_size)))
    assert refused == [True] and image.size().toTuple() == (669, 512)
    assert image.dotsPerMeterX() == round(200 / 0.0254)
    view.export_to(tmp_path / "bars.png")
    user.until(lambda: user.banner or QImage(str(tmp_path / "bars.png")).width() > 1000)
    assert not user.banner
    remembered = ElementTree.parse(export_as("bars.svg", lambda _: None)).getroot()
    assert float(remembered.get("width").removesuffix("mm")) == pytest.approx(85, abs=0.2)
    copy.trigger()
    user.wait()
    first = QGuiApplication.clipboard().text().splitlines()[1].split("\t")
    assert first[:2] == ["leak_0", str(run.estimate.settings[0])]


def test_a_missing_back_end_says_how_to_get_it_and_a_bad_launcher_is_reported(user):
    rows = user.window.experiment.hardware
    user.choose(rows.names, "bss2")
    assert "launcher" in rows.message.text()
    assert not user.window.commands.actions["Run"].isEnabled()
    user.click(rows.settings)
    dialog = user.window.findChild(BackendDialog)
    user.type(dialog.editors["launcher"], "no-such-launcher python", enter=False)
    user.click(dialog.test)
    user.until(dialog.test.isEnabled)
    assert "no-such-launcher" in dialog.outcome.text()
    user.click(dialog.buttons.button(dialog.buttons.StandardButton.Save))
    user.wait()
    user.choose(rows.names, "virtual")
    user.choose(rows.names, "bss2")
    assert user.session.backend.choice.launcher == "no-such-launcher python"


@pytest.mark.usefixtures("compiler")
def test_a_solution_is_checked_in_neuron(user):
    user.run()
    user.take("Check in NEURON")
    user.until(lambda: user.banner, seconds=200)
    assert user.banner.startswith("NEURON agrees with Virtual chip 0")


def test_results_of_an_earlier_experiment_say_so(user):
    user.run()
    user.window.centre.pages["Landscape"].steps.setValue(8)
    names = ("Variation", "Landscape", "Validation")
    for name in names:
        page = user.page(name)
        user.click(page.start_button)
        user.wait()
        assert not page.outdated.isVisible()
    user.choose(user.window.experiment.presets, "berger")
    assert all(user.page(name).outdated.isVisible() for name in names)
    assert "belongs to the experiment “All amplitudes”" in page.outdated.text()
    assert not page.start_button.isEnabled()


def test_finished_repeated_runs_of_a_rig_are_measured_anew(user, rig):
    page = user.page("Repeated runs")
    user.type(page.seeds, 2)
    for times in (1, 2):
        user.click(page.start_button)
        user.wait()
        assert rig["measured"] == times * 2 * (4 * 50 + 24)


def test_a_chips_solution_is_shown_and_measured_where_it_was_found(user, tmp_path):
    chip = Rig(tmp_path / "rig")
    solved_on_monday(chip)
    user.choose(user.window.experiment.hardware.names, "bss2")
    assert user.window.subject.where.whole.startswith("BrainScaleS-2 (not connected yet)")
    user.window.files.open(tmp_path / "s.json")
    user.wait()
    page = user.page("Traces")
    user.click(page.start_button)
    user.wait()
    assert recorded(chip) == {20, 23} and not page.displacement.isVisible()
    assert "(simulated)" in user.window.subject.where.whole
    user.tick(page.elsewhere)
    user.click(page.start_button)
    user.wait()
    assert recorded(chip) == {0, 3, 20, 23}
    assert "but are measured on" in page.displacement.text()


def test_validation_gives_its_verdict(user):
    user.choose("search.strategy", "guided")
    user.run()
    page = user.page("Validation")
    user.click(page.start_button)
    user.wait()
    assert page.verdict.text().startswith("Matches within")
