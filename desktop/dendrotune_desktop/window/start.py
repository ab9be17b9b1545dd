"""Opens the window, and routes every stray error to its log and banner."""

import gc
import logging
import signal
import sys
from logging.handlers import RotatingFileHandler
from types import TracebackType

import platformdirs
from PySide6.QtCore import QMessageLogContext, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication
from threadpoolctl import threadpool_limits

from dendrotune_desktop.state.services import log
from dendrotune_desktop.window.main import MainWindow


def open_window(source: str | None = None) -> MainWindow:
    # Qt gives up the GIL in most calls. By default, a busy worker would keep it 5 ms each time.
    sys.setswitchinterval(0.0002)
    # Drawing solves small systems, on which several threads of BLAS stall a frame for each other.
    threadpool_limits(limits=1, user_api="blas")
    window = MainWindow()
    window.show()
    if source:
        window.files.open(source)
    # What start-up made lives to the end, so the collector need not stall a frame to look at it.
    gc.freeze()

    def freeze_the_solver() -> None:
        if "numba" in sys.modules:
            window.session.tasks.idle.disconnect(freeze_the_solver)
            gc.freeze()

    window.session.tasks.idle.connect(freeze_the_solver)
    return window


def run_window(source: str | None) -> int:
    # The journal survives any death, so Ctrl+C may simply end the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _log_to_file()
    window = open_window(source)

    def report(_kind: type[BaseException], error: BaseException, _at: TracebackType | None) -> None:
        window.session.tasks.failed.emit(error)

    sys.excepthook = report
    status = QApplication.exec()
    sys.excepthook = sys.__excepthook__
    qInstallMessageHandler(None)
    return status


def _log_to_file() -> None:
    def from_qt(_kind: QtMsgType, _context: QMessageLogContext, text: str) -> None:
        log.warning("Qt: %s", text)

    logging.captureWarnings(True)
    qInstallMessageHandler(from_qt)
    try:
        folder = platformdirs.user_log_path("dendrotune", appauthor=False, ensure_exists=True)
        handler = RotatingFileHandler(folder / "window.log", "a", 1_000_000, 2, "utf-8")
    except OSError as error:
        log.warning("No log file: %s", error)
        return
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
