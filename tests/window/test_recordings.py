import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from dendrotune_desktop.plots.result import RecordedFigure
from dendrotune_desktop.views.dialogs.recording import RecordingDialog
from dendrotune_desktop.views.dialogs.table import TableDialog
from tests.files.recorded import pulse, with_spike, write_table
from tests.files.test_recordings import RATIO, abf, step, table


def drag(user, dialog, tool, start, end):
    user.choose(dialog.tool, tool)
    figure = dialog.plot.figure
    view, port = figure.panel.view, figure.widget.viewport()
    middle = view.viewRect().center().y()
    first, last = (
        figure.widget.mapFromScene(view.mapViewToScene(QPointF(x, middle))) for x in (start, end)
    )
    QTest.mousePress(port, Qt.MouseButton.LeftButton, pos=first)
    for place in ((first + last) / 2, last):
        # pyqtgraph passes over moves that follow each other too quickly.
        user.qtbot.wait(15)
        QTest.mouseMove(port, place)
    QTest.mouseRelease(port, Qt.MouseButton.LeftButton, pos=last)
    user.wait()


def test_channels_sweeps_and_marks_are_chosen_with_the_mouse(user, tmp_path):
    sweeps = [x + pulse(220, 250, 8) for x in (step(50), with_spike(step(50)), step(0))]
    channels = [("IN 0", "mV", 200), ("IN 1", "mV", 200)]
    before = user.experiment
    user.window.files.open(abf(tmp_path, *sweeps, channels=channels))
    user.wait()
    dialog = user.window.findChild(RecordingDialog)
    assert "Which stand for compartments" in dialog.problem.text()
    for compartment, box in enumerate(dialog.channels.boxes.values()):
        user.choose(box, compartment)
        user.wait()
    assert dialog.sweeps.item(1).text() == "Sweep 2: spikes"
    dialog.sweeps.item(2).setCheckState(Qt.CheckState.Unchecked)
    user.wait()
    drag(user, dialog, "pulses", 40, 160)
    assert "does not explain" in dialog.problem.text()
    assert not dialog.buttons.use.isEnabled()
    drag(user, dialog, "ignore_ms", 215, 255)
    drag(user, dialog, "baseline_ms", 5, 35)
    dialog.marks.setCurrentCell(1, 3)
    dialog.marks.item(1, 3).setText("50")
    user.type(dialog.distances, "168,5", enter=False)
    user.wait()
    assert "one for each of the 2 sites" in dialog.problem.text()
    user.type(dialog.distances, "0, 168,5", enter=False)
    user.wait()
    user.click(dialog.buttons.use)
    assert user.experiment.neuron.distances_um == (0, 168.5)
    assert user.experiment.neuron.names == ("IN 0", "IN 1")
    assert user.experiment.target.basis.leak_ns == pytest.approx((4, 2.5), rel=0.15)
    user.keys("Ctrl+Z")
    assert user.experiment == before


def test_a_table_of_steps_is_opened_as_a_recording_and_tuned_to(user, tmp_path):
    user.window.files.open(table(tmp_path, step(50)))
    user.wait()
    user.click(user.window.findChild(TableDialog).as_recording)
    user.wait()
    dialog = user.window.findChild(RecordingDialog)
    name, read_off, fitted = dialog.properties.content.rows[-1]
    assert (dialog.properties.isVisible(), name) == (True, "steady-state ratio")
    assert [float(read_off), float(fitted.split()[0])] == pytest.approx([RATIO] * 2, abs=0.005)
    user.click(dialog.buttons.use)
    user.run()
    assert "at dendrite (model 0.82" in user.notes
    shown = {name: y for name, _, y in user.plot(RecordedFigure).figure.panel.series}
    for site in (0, 1):
        recorded_mv, chip_mv = shown[f"recorded, {site}"], shown[f"chip, {site}"]
        assert abs(chip_mv - recorded_mv).max() < 0.1 * abs(recorded_mv).max()


def test_a_mistyped_number_keeps_the_target_off_until_it_is_mended(user, tmp_path):
    user.window.files.targets.open_recording(table(tmp_path, step(50)))
    user.wait()
    dialog = user.window.findChild(RecordingDialog)
    user.type(dialog.tau_syn, "3x", enter=False)
    user.wait()
    assert "3x" in dialog.problem.text() and not dialog.buttons.use.isEnabled()

    user.type(dialog.tau_syn, "4", enter=False)
    user.wait()
    user.click(dialog.buttons.use)
    assert user.experiment.target.basis.tau_syn_ms == 4


def test_a_dialog_that_is_closed_while_it_reads_is_deleted(user, tmp_path):
    user.window.files.targets.open_recording(table(tmp_path, step(50)))
    user.window.findChild(RecordingDialog).reject()
    user.until(lambda: user.window.findChild(RecordingDialog) is None, seconds=10)


def test_a_table_with_a_current_opens_as_a_recording_at_once(user, tmp_path):
    columns = {"soma (mV)": step(50)[0], "current (pA)": pulse(amplitude=50)}
    user.drop(write_table(tmp_path / "step.csv", columns))
    user.until(lambda: (x := user.window.findChild(RecordingDialog)) and x.buttons.use.isEnabled())
    user.click(user.window.findChild(RecordingDialog).buttons.use)
    assert user.experiment.target.basis.recorded.pulses[0][2] == pytest.approx(50, rel=0.02)
