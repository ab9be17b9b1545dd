"""Every feature through Python, the command line and the window, at two sizes."""

import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

from tests.benchmarks._features import clear_outputs, features, write_inputs
from tests.benchmarks.harness import Figure, command, seconds
from tests.benchmarks.window import gap_figure, probe

_MOST_RATIO = 1.3


def figures():
    yield Figure("`dendrotune --help`", seconds(partial(command, "--help"), 10), "s", at_most=0.4)
    for scale, size, most_gap in ((1, "", 33), (10, ", ten times", 100)):
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), scale)
            in_window = probe("features", scale, folder)
            with chdir(folder):
                for each in features(scale):
                    yield _compared(each, size, in_window[each.name]["seconds"], 2 - scale // 10)
        yield gap_figure(f"features{size}", in_window, most_gap)


def _compared(feature, size, window, repeats):
    def afresh(work):
        times = []
        for _ in range(repeats):
            clear_outputs()
            times.append(seconds(work, 1))
        return min(times)

    typed = afresh(partial(command, *feature.command.split()))
    script = f"{afresh(feature.script):.2f} s" if feature.script else "none"
    detail = f"Python {script}, CLI {typed:.2f} s, window {window:.2f} s"
    return Figure(
        f"{feature.name}{size}: window / CLI", window / typed, "×", None, _MOST_RATIO, detail
    )
