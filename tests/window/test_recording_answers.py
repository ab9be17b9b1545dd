import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

from dendrotune_desktop.views.dialogs.recording import RecordingDialog
from tests.files.test_recording_readers import write_sweeps
from tests.files.test_recordings import step, table


def opened(user, path):
    user.window.files.targets.open_recording(path)
    user.wait()
    return user.window.findChild(RecordingDialog)


def test_tune_now_takes_a_distance_that_was_just_typed(user, tmp_path):
    dialog = opened(user, table(tmp_path, step(50)))
    user.window.files.targets.run_wanted.disconnect()
    with user.qtbot.waitSignal(user.window.files.targets.run_wanted, timeout=30_000):
        user.type(dialog.distances, "0 168", enter=False)
        user.click(dialog.buttons.tune)
    assert user.experiment.neuron.distances_um == (0, 168)


def test_a_click_enters_the_mark_that_is_being_typed(user, tmp_path):
    dialog = opened(user, table(tmp_path, step(50)))
    marks = dialog.marks
    user.click(marks.viewport(), marks.visualItemRect(marks.item(1, 3)).center())
    QTest.keyClick(marks, Qt.Key.Key_5)
    QTest.keyClicks(marks.findChild(QLineEdit), "00")
    user.click(dialog.buttons.use)
    user.wait()
    assert np.isclose(sum(user.experiment.target.basis.capacitance_pf), 1000, rtol=0.2)


def test_a_dropped_folder_asks_for_its_interval_and_units(user, tmp_path):
    user.drop(write_sweeps(tmp_path / "cell", "txt"))
    dialog = user.window.findChild(RecordingDialog)
    assert "sampling interval" in dialog.problem.text()
    user.type(dialog.answers.interval, "0.1", enter=False)
    for channel, unit in (("B6_ch0", "pA"), ("B6_ch1", "mV")):
        user.wait()
        user.choose(dialog.answers.boxes[channel], unit)
    user.wait()
    user.click(dialog.buttons.use)
    assert "read from 'B6_ch0'" in user.experiment.target.source


def test_several_dropped_waves_are_one_recording(user, tmp_path):
    user.window.files.open_dropped(list(write_sweeps(tmp_path / "cell", "ibw").iterdir()))
    user.wait()
    dialog = user.window.findChild(RecordingDialog)
    assert (list(dialog.channels.boxes), dialog.sweeps.count()) == (["B6_ch0", "B6_ch1"], 3)
