"""Reading target tables, against numpy.genfromtxt when it is told the layout and the dialect."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from dendrotune import limits, read_table
from tests.benchmarks.harness import Figure, seconds

CELLS = 25


def _repeats(path, count, german=False):
    """The authors' layout, as pandas writes it."""
    i, j = np.indices((5, 5))
    values = 150 * 0.4 ** abs(i - j).ravel() + np.random.default_rng(0).normal(size=(count, CELLS))
    rows = [["", *range(CELLS)], *([k, *row] for k, row in enumerate(values.tolist()))]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    path.write_text(text.replace(",", ";").replace(".", ",") if german else text)


def _genfromtxt(path, german):
    lines = path.read_text().replace(",", ".").splitlines() if german else path
    values = np.genfromtxt(lines, delimiter=";" if german else ",", skip_header=1)[:, 1:]
    return np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1)


def _against_genfromtxt(path, count, german):
    _repeats(path, count, german)
    assert np.allclose(read_table(path).amplitudes.ravel(), _genfromtxt(path, german)[0])
    ours, theirs = seconds(lambda: read_table(path)), seconds(lambda: _genfromtxt(path, german))
    return Figure(
        f"{count:,} repeats of 25 amplitudes{', decimal commas' * german}, against genfromtxt",
        theirs / ours,
        "× as fast",
        detail=f"{ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms",
    )


def figures():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "target.csv"
        for count, german in ((1_000, False), (10_000, False), (1_000, True)):
            yield _against_genfromtxt(path, count, german)
        count = limits.TABLE_CELLS // (CELLS + 1) - 1
        _repeats(path, count)
        tracemalloc.start()
        read_table(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Figure(f"Memory for {count:,} repeats, at the limit", peak / 1e6, "MB", at_most=300)
