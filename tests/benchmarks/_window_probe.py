"""Drives a real window in a process of its own, and prints what it measured as JSON."""

import json
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import psutil
from PySide6.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
from PySide6.QtWidgets import QApplication

from dendrotune.storage.export import save
from dendrotune_desktop.qt import application

FOLDER = Path(tempfile.mkdtemp())


def spin(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


class Paints(QObject):
    def __init__(self, widget):
        super().__init__(widget)
        self.times = []
        widget.installEventFilter(self)

    def eventFilter(self, _watched, event):
        if event.type() == QEvent.Type.Paint:
            self.times.append(time.time())
        return False


class Probe:
    def __init__(self):
        application()
        from dendrotune_desktop.window.start import open_window

        self.window = open_window()
        self.window.setWindowState(Qt.WindowState.WindowNoState)
        self.window.resize(1366, 768)
        self.window.reset_layout()
        self.session, self.pages = self.window.session, self.window.centre.pages
        self.window.commands.pace.setCurrentText("Full speed")
        self.results, self.may_notify = {}, False
        Probe.latest = self

    def close(self):
        """As a user does, so that the scan of past runs ends before the process."""
        self.session.document.history.setClean()
        self.window.close()
        self.settle()

    def settle(self):
        spin(2)
        while self.session.runner.busy or self.session.tasks.pending:
            spin(2)

    def time(self, name, action, is_done=lambda: True):
        """The seconds until all is done, and the longest gap between turns of the event loop."""
        ticks = [time.perf_counter()]
        timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
        timer.start()
        action()
        self.settle()
        while not is_done():
            assert time.perf_counter() - ticks[0] < 40, name
            self.settle()
        seconds = time.perf_counter() - ticks[0]
        spin(250)
        self.settle()
        timer.stop()
        gap = max(b - a for a, b in zip(ticks, [*ticks[1:], time.perf_counter()], strict=True))
        self.results[name] = {"seconds": seconds, "gap": gap}
        banner = self.window.centre.banner
        assert self.may_notify or not banner.isVisible(), banner.text.text()
        self.session.messages.show(None)

    def edit(self, changes):
        self.session.document.edit(changes, "Edit")
        self.session.document.history.setClean()


def startup():
    probe = Probe()
    view = probe.pages["Result"].genes
    while view.figure is None:
        spin(1)
    paints = Paints(view.figure.widget.viewport())
    while not paints.times:
        spin(1)
    spin(1500)
    cpu = time.process_time()
    spin(2000)
    return {"painted": paints.times[0], "idle_cpu": (time.process_time() - cpu) / 2}


def operations(scale):
    from dendrotune.experiment import reshape

    probe = Probe()
    window, session, pages, show = (
        probe.window,
        probe.session,
        probe.pages,
        probe.window.centre.show_page,
    )
    spin(1500)
    probe.edit({"search.seed": 4711, "search.generations": 31 * scale - 1})
    probe.time("search", window.commands.actions["Run"].trigger)
    probe.results["megabytes"] = psutil.Process().memory_info().rss / 1e6
    probe.time("slider", lambda: window.commands.steps.slider.setValue(3))
    probe.time(
        "export solution",
        lambda: session.tasks.run(lambda: save(session.results.run, FOLDER / "solution.json")),
    )
    probe.time("open solution", lambda: window.files._show(None, session.results.run))
    probe.time("theme", lambda: session.appearance.choose("Dark"))
    pages["Variation"].repeats.setValue(1000 * scale)
    pages["Landscape"].steps.setValue(round(102 * scale**0.5))
    pages["Validation"].repeats.setValue(100 * scale)
    probe.edit({"search.generations": 30})
    pages["Chip"].jobs.copies.setValue(4 * scale)
    pages["Repeated runs"].seeds.setValue(10 * scale)
    for name in list(pages)[1:]:
        probe.time(f"show {name}", lambda name=name: show(name))
        probe.may_notify = name == "Chip"
        if name == "Validation":
            session.results.add_repeated(session.results.repeated[:10], comparable=True)
        if name == "Play":
            continue
        probe.time(name, pages[name].jobs.replicate.click if name == "Chip" else pages[name].start)
        view = window.centre.plots()[0]
        for suffix in (".png", ".svg", ".pdf", ".csv"):
            probe.time(
                f"export {name}{suffix}",
                lambda v=view, s=f"{name}{suffix}": v.export_to(FOLDER / s),
            )
    probe.time("show Result", lambda: show("Result"))
    probe.time("select past run", lambda: window.runs.table.topLevelItem(1).setSelected(True))
    size = 5 * scale
    probe.time(
        "edit neuron",
        lambda: session.document.apply(lambda e: reshape.with_size(e, size + 1), "Grow"),
    )
    probe.edit({"search.strategy": "guided", "search.budget": 15, "target.repeats": 100})
    probe.time("guided search", window.commands.actions["Run"].trigger)
    probe.time("traces of the larger neuron", lambda: show("Traces"))
    for name in ("cell", "firing", "bac"):
        session.document.history.setClean()
        probe.time(f"open {name}", partial(window.files.begin, name))
        probe.time(f"run {name}", window.commands.actions["Run"].trigger)
        probe.time(f"play {name}", lambda: show("Play"))
    return probe.results


class Hands:
    """Each method prepares the window, and returns what to time, with a test for its end."""

    def __init__(self, probe):
        self.probe, self.window, self.session = probe, probe.window, probe.session

    def _show(self, file, page="Result"):
        self.session.document.history.setClean()
        self.window.centre.show_page("Result")
        self.window.files.open(Path(file).absolute())
        self.probe.settle()
        self.window.centre.show_page(page)
        spin(300)
        self.probe.settle()
        return self.probe.pages[page]

    def _has_finished(self):
        assert self.session.runner.state.name != "FAILED"
        return self.session.runner.state.name == "FINISHED"

    def run(self, file):
        self._show(file)
        return self.window.commands.actions["Run"].trigger, self._has_finished

    def preview(self, file):
        def is_offered():
            dialog = QApplication.activeModalWidget()
            assert not dialog.problem.text(), dialog.problem.text()
            if is_ready := dialog.buttons.use.isEnabled():
                QTimer.singleShot(200, dialog.reject)
            return is_ready

        self._show("nine.toml")
        return partial(self.window.files.open, Path(file).absolute()), is_offered

    def measure(self, file, page, fields):
        shown = self._show(file, page)
        for name, value in fields.items():
            getattr(shown, name).setValue(value)
        return shown.start, self._has_finished

    def fill(self, file, button, copies):
        jobs = self._show(file, "Chip").jobs
        jobs.copies.setValue(copies)
        spin(100)
        assert getattr(jobs, button).isEnabled()
        return getattr(jobs, button).click, self._has_finished

    def touch_up(self, file):
        self._show(file)
        return partial(
            self.session.chip_jobs.touch_up, self.session.results.run
        ), self._has_finished

    def queue(self, file, count):
        self._show(file)
        queue = self.session.queue
        for _ in range(count):
            self.window.commands.actions["Add to Queue"].trigger()
            self.probe.settle()
        return queue.start, lambda: [job.state for job in queue.jobs] == ["finished"] * count

    def open(self, file):
        self.session.document.history.setClean()
        return (partial(self.window.files.open, Path(file).absolute()),)

    def export(self, file, path):
        self._show(file)
        saving = partial(save, self.session.results.run, Path(path))
        return partial(self.session.tasks.run, saving), Path(path).exists

    def report(self, file, count, path):
        from dendrotune_desktop.plots.report import report_steps
        from dendrotune_desktop.widgets.turns import write_in_turns

        self._show(file)
        steps = report_steps([self.session.results.run] * count, Path(path))
        writing = partial(write_in_turns, self.window, self.session.services, steps, Path(path))
        return writing, Path(path).exists


def features(scale, folder):
    from dendrotune import BackendChoice
    from tests.benchmarks import _features

    probe = Probe()
    probe.may_notify = True
    spin(1500)
    with chdir(folder):
        for feature in _features.features(scale):
            _features.clear_outputs()
            probe.session.backend.choose(BackendChoice(chip=_features.CHIP))
            method, *arguments = feature.window
            probe.time(feature.name, *getattr(Hands(probe), method)(*arguments))
    return probe.results


def _frames(probe, page, move):
    spin(1500)
    shown, draw = [], page.view.figure.show
    paints = Paints(page.view.figure.widget.viewport())
    page.view.figure.show = lambda *data: (shown.append(1), draw(*data))
    drag = QTimer(interval=8)
    drag.timeout.connect(move)
    drag.start()
    spin(3000)
    drag.stop()
    probe.settle()
    return {"frames_per_second": min(len(paints.times), len(shown)) / 3}


def traces():
    probe = Probe()
    page = probe.pages["Traces"]
    probe.window.centre.show_page("Traces")
    _, slider, _ = page.rows["leak"]
    return _frames(probe, page, lambda: slider.setValue((slider.value() + 3) % 1000))


def play(name):
    probe = Probe()
    page = probe.pages["Play"]
    probe.window.files.begin(name)
    probe.settle()
    probe.window.commands.actions["Run"].trigger()
    probe.settle()
    probe.window.centre.show_page("Play")
    usual = page.pa.value()
    return _frames(probe, page, lambda: page.pa.setValue(usual * (0.5 + time.time() % 1)))


def long_run():
    """When each generation left the worker, over several runs of 2,000."""
    from dendrotune.jobs.specs import SearchSpec
    from dendrotune.jobs.tuning.search import SearchJob

    class Timed(SearchJob):
        def snapshots(self, control):
            for snapshot in super().snapshots(control):
                times[-1].setdefault(len(snapshot.generations), time.perf_counter())
                yield snapshot

    class TimedSpec(SearchSpec):
        def build(self, choice):
            return Timed(self.experiment, choice)

    probe, times = Probe(), []
    session = probe.session
    spin(1500)
    for seed in range(5):
        times.append({})
        probe.edit({"search.generations": 2000, "search.seed": seed})
        session.jobs.start(
            TimedSpec(session.document.experiment), session.results.show, lambda: None
        )
        while session.runner.busy:
            spin(100)
    return {
        "first": sum(each[51] - each[1] for each in times),
        "last": sum(each[2001] - each[1951] for each in times),
        "whole": min(each[2001] - each[1] for each in times),
    }


def open_journal(path):
    probe = Probe()
    spin(1500)
    probe.time("open", lambda: probe.window.files.open(path))
    return probe.results["open"]


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    print(json.dumps(globals()[name](*(int(a) if a.isdecimal() else a for a in arguments))))
    Probe.latest.close()
