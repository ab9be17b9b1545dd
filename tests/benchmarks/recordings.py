"""Fits to blemished recordings, and files of 500 MB, each opened in a window of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import Figure, fresh_seeds
from tests.files import blemished, recorded

BYTES = 500_000_000
SWEEP_SAMPLES = 100_000


def _sweep(amplitude):
    """Soma, dendrite and current: a step, and then rest."""
    current = recorded.pulse(amplitude=amplitude)
    rows = np.vstack([recorded.voltages(current), current])
    return recorded.noisy(np.pad(rows, [(0, 0), (0, SWEEP_SAMPLES - len(current))], "edge"))


def _write(path):
    sweeps = [_sweep(amplitude) for amplitude in (-200, -100, 50, 100)]
    count = -(-BYTES // (2 * sweeps[0].size))
    if path.suffix == ".abf":
        channels = [("soma", "mV", 200), ("dendrite", "mV", 200), ("Im", "pA", 1000)]
        recorded.write_abf(path, channels, sweeps, count)
    else:
        names = "soma", "dendrite", "current"
        recorded.write_nwb(path, [dict(zip(names, x, strict=True)) for x in sweeps], count)
    return count


def _probe(path):
    from PySide6.QtWidgets import QApplication

    from dendrotune_desktop.window.main import MainWindow

    app, window = QApplication([]), MainWindow()
    window.show()
    app.processEvents()
    began = time.perf_counter()
    window.files.open(path)
    dialog = next(x for x in app.topLevelWidgets() if hasattr(x, "sweeps"))

    def seconds_until(condition):
        while not condition():
            assert time.perf_counter() - began < 60, dialog.problem.text()
            app.processEvents()
            time.sleep(0.005)
        dialog.repaint()
        return time.perf_counter() - began

    preview = seconds_until(lambda: dialog.plot.figure and dialog.plot.figure.data)
    fitted = seconds_until(dialog.buttons.use.isEnabled)
    # getrusage would report the peak of the parent, which wrote the file.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
    print(json.dumps([preview, fitted, peak]), flush=True)
    os._exit(0)


def _fits():
    seeds = fresh_seeds(400)
    errors, covered, is_silent = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for cell in map(blemished.recorded, seeds):
            if not (analysis := cell.analysed(Path(folder) / "cell.csv")).problem:
                errors.append(blemished.errors(cell, analysis))
                fit = analysis.fit
                is_silent.append(not fit.is_rough)
                pairs = (fit.total_pf, cell.total_pf), (fit.resistance_mohm, cell.resistance_mohm)
                covered += [abs(found.value - true) < 2 * found.sd for found, true in pairs]
    within = np.abs(errors) < [0.2, 0.2, 0.05]
    each = "C, τ and R: " + ", ".join(f"{100 * x:.1f} %" for x in within.sum(axis=0) / len(seeds))
    what, right = f"{len(seeds)} blemished cells", 100 * within.all(axis=1).sum() / len(seeds)
    yield Figure(f"{what}: C and τ within 20 %, R within 5 %", right, "%", 95, detail=each)
    factors = np.exp(np.abs(np.log1p(errors)).max(axis=1))
    rest = f"{is_silent.count(False)} are called rough, and off by up to {factors.max():.2g}×"
    rest += f"; {len(seeds) - len(errors)} are refused"
    yield Figure(f"{what}: the worst silent factor", factors[is_silent].max(), "×", None, 2, rest)
    yield Figure(f"{what}: within two stated SDs", 100 * np.mean(covered), "%", at_least=90)


def figures():
    yield from _fits()
    # The files are in the system's cache.
    for form in ("ABF", "NWB"):
        with tempfile.TemporaryDirectory() as folder:
            count = _write(path := Path(folder) / f"cell.{form.lower()}")
            own = {
                "QT_QPA_PLATFORM": "offscreen",
                "XDG_CONFIG_HOME": folder,
                "XDG_DATA_HOME": folder,
            }
            command = [sys.executable, "-m", __name__, path]
            printed = (subprocess.check_output(command, env=os.environ | own) for _ in range(3))
            preview, fitted, peak = min(map(json.loads, printed))
        what = f"{form} of 500 MB, {count} sweeps of 3 channels"
        detail = f"fitted after {fitted:.1f} s"
        yield Figure(f"{what}: until the preview", preview, "s", at_most=2, detail=detail)
        yield Figure(f"{what}: the window's memory", peak, "MB", at_most=600)


if __name__ == "__main__":
    _probe(Path(sys.argv[1]))
