"""How often the verdict on a neuron that fires is wrong, and how many runs it takes."""

import numpy as np

from dendrotune.validation import groups
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.firing.fooling import FOOLING, HONEST, outcome

SEEDS = fresh_seeds(100)


def figures():
    found = {name: [] for name in FOOLING | HONEST}
    for seed in SEEDS:
        for name, case in (FOOLING | HONEST).items():
            each = outcome(case, seed)
            first = {x.group: x for x in reversed(each.features)}
            gamma, rate = first[groups.COINCIDENCE], first[groups.RATE]
            decided = each.verdict != "undecided"
            row = each.is_proven_match, decided, each.repeats, gamma.found, rate.found / rate.wanted
            found[name].append(row)
    for name, rows in found.items():
        matches, decided, runs, gamma, rate = np.array(rows, dtype=float).T
        detail = (
            f"{matches.sum():.0f} of {len(rows)}, and {(1 - decided).sum():.0f} undecided; "
            f"median {np.median(runs):g} runs, at most {runs.max():g}; "
            f"Γ {gamma.mean():.2f} and {rate.mean():.0%} of the rate"
        )
        if name in FOOLING:
            yield Figure(f"False matches: {name}", 100 * matches.mean(), "%", None, 1, detail)
        else:
            yield Figure(
                f"Good neurons that match: {name}", 100 * matches.mean(), "%", 90, None, detail
            )
