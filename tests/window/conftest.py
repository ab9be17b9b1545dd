import pytest
from PySide6.QtCore import QEvent, QSettings, Qt, QThread
from PySide6.QtWidgets import QApplication
from shiboken6 import isValid

from dendrotune_desktop.window.main import MainWindow
from tests.window import rig as rig_module
from tests.window.user import User


@pytest.fixture
def start(qtbot, tmp_path):
    """Opens windows, and fails the test if one leaves a thread behind."""
    QApplication.setStyle("Fusion")
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path / ".qt"))
    rig_module.state.update(broken=False, seconds=0.0, measured=0)
    users = []

    def open_window():
        window = MainWindow()
        window.setWindowState(Qt.WindowState.WindowNoState)
        window.resize(1366, 768)
        window.commands.pace.setCurrentText("Full speed")
        window.show()
        users.append(User(qtbot, window))
        users[-1].until(lambda: all(view.figure for view in window.centre.plots()))
        return users[-1]

    yield open_window
    for user in users:
        if isValid(user.window) and user.window.isVisible():
            user.session.runner.stop()
            user.wait()
            user.session.document.history.setClean()
            user.window.close()
            user.until(lambda window=user.window: not window.isVisible())
            assert not any(thread.isRunning() for thread in user.window.findChildren(QThread))
            user.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def user(start):
    return start()


@pytest.fixture
def rig(user):
    """The window, set to a small search on the lab's function."""
    user.choose(user.window.experiment.presets, "length")
    user.use_function("tests.window.rig:measure")
    user.type("search.generations", 3)
    return rig_module.state
