"""Active dendrites on fresh chips, judged by what `stimulate` then gives, and their verdict."""

from contextlib import suppress

import numpy as np

import dendrotune
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.firing.dendrites import DENDRITES, FOOLING, HONEST, dendrite, judged, verdict_on
from tests.firing.judge import RIGS, tuned

KINDS = ("virtual", *RIGS)


def figures():
    seeds = fresh_seeds(20)
    for name in DENDRITES:
        yield from _tuned(name, seeds[: 2 * len(KINDS)])
    for what, cases, goal in ("bad", FOOLING, (None, 1)), ("good", HONEST, (90, None)):
        found = [verdict_on(case, x).is_proven_match for case in cases.values() for x in seeds]
        detail = f"{sum(found)} of {len(found)}"
        yield Figure(f"Matches of {what} dendrites", 100 * np.mean(found), "%", *goal, detail)


def _tuned(name, seeds):
    rows, runs = [], []
    for seed, kind in zip(seeds, KINDS * 2, strict=True):
        run, backend = tuned(dendrite(name), kind, seed)
        runs.append(run)
        with suppress(dendrotune.InputError):
            rows.append(judged(run, backend))
    plateaus, soma, windows, durations = 100 * np.transpose(rows)
    for what, found, goal in ("plateaus", plateaus, 95), ("somatic counts", soma, 92):
        detail = f"worst {found.min():.3g}, of the {len(rows)} chips that reach the largest input"
        yield Figure(f"{name}, {what} that agree", np.median(found), "%", goal, None, detail)
    yield Figure(f"{name}, the worst window", np.abs(windows - 100).max(), "%", at_most=15)
    yield Figure(f"{name}, the worst duration", np.abs(durations - 100).max(), "%", at_most=5)
    most = max(x.hardware_runs - x.validation.repeats for x in runs)
    detail = f"{sum(x.is_proven_match for x in runs)} of {len(runs)} match"
    yield Figure(f"{name}, the most runs of a search", most, "", None, 40, detail)
