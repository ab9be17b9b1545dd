"""The searches for a neuron that fires, judged by what `stimulate` then gives."""

import time
from contextlib import suppress
from itertools import pairwise, product

import numpy as np

import dendrotune
from dendrotune.jobs.specs import SearchSpec
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.firing.judge import MODELS, PATTERNS, RIGS, experiment_of, judged, pattern_of, tuned

KINDS = ("virtual", *RIGS)


def figures():
    seeds = fresh_seeds(3 * len(KINDS))
    tuned(experiment_of("LIF"), "virtual", 0)
    yield from _guided(seeds)
    yield from _patterns(seeds[:5])
    yield from _times(seeds[0])
    yield from _blind(seeds[:5])


def _guided(seeds):
    rows = {}
    for name in MODELS:
        for seed, kind in zip(seeds, KINDS * 3, strict=True):
            run, backend = tuned(experiment_of(name), kind, seed)
            runs = run.hardware_runs - run.validation.repeats
            rows[name, kind, seed] = *judged(run, backend), runs, run.is_proven_match
    for group in (*MODELS, *KINDS, "all"):
        own = [row for key, row in rows.items() if group in (*key, "all")]
        factors, rates, runs, matches = np.array(own, dtype=float).T
        detail = (
            f"worst {factors.min():.2f}; rates within {np.abs(rates - 1).max():.1%}; median "
            f"{np.median(runs):g} runs, at most {runs.max():g}; "
            f"{matches.sum():g} of {len(own)} match"
        )
        goal = 0.85 if group == "all" else None
        yield Figure(f"Median coincidence, {group}", np.median(factors), "", goal, None, detail)
    yield Figure("The worst coincidence", factors.min(), "", at_least=0.7)
    yield Figure("The worst rate", 100 * np.abs(rates - 1).max(), "%", at_most=8)
    yield Figure("The most hardware runs", runs.max(), "", at_most=20)


def _patterns(seeds):
    shown = np.zeros((len(PATTERNS), len(seeds)), dtype=bool)
    for row, name in zip(shown, PATTERNS, strict=True):
        runs = [tuned(dendrotune.load_experiment(f"naud-{name}"), "virtual", x)[0] for x in seeds]
        for at, run in enumerate(runs):
            with suppress(dendrotune.InputError):  # A voltage beyond the ADC's range shows none.
                (is_the_models, wanted), (is_shown, count) = pattern_of(run, name)
                assert is_the_models
                row[at] = is_shown and abs(count - wanted) <= 0.1 * wanted
        matches = sum(run.is_proven_match for run in runs)
        yield Figure(f"Chips that show {name}", row.sum(), "", detail=f"{matches} also match")
    yield Figure("Patterns on the worst chip", shown.sum(axis=0).min(), "of 8", at_least=6)


def _times(seed):
    for name in MODELS:
        job = SearchSpec(experiment_of(name), journal=False).on("virtual", chip=seed)
        marks = [time.process_time(), *(time.process_time() for _ in job.snapshots())]
        longest = max(b - a for a, b in pairwise(marks))
        yield Figure(f"The longest step, {name}", longest, "s", at_most=0.5)
        yield Figure(f"A whole run, {name}", marks[-1] - marks[0], "s", at_most=5)


def _blind(seeds):
    """One of their measurements takes four hardware runs."""
    for strategy, measurements in product(("cma-es", "ga"), (5, 388, 1550)):
        search = {"search.strategy": strategy, "search.validations": 0}
        search["search.budget"] = measurements
        runs = [tuned(experiment_of("AdEx").edited(search), "virtual", x)[0] for x in seeds]
        factors = [*map(_coincidence, runs)]
        what = f"Median coincidence, AdEx, {strategy} after {runs[0].hardware_runs} runs"
        yield Figure(what, np.median(factors), "", detail=f"worst {min(factors):.2f}")


def _coincidence(run):
    with suppress(dendrotune.InputError):
        return judged(run)[0]
    return 0
