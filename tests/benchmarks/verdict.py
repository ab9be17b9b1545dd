"""How often the verdict is wrong, on rigs built to fool it and on honest ones."""

from tests.benchmarks.harness import Figure, fresh_seeds
from tests.jobs.fooling import FOOLING, HONEST, outcome

SEEDS = fresh_seeds(200)
TRULY_GOOD = 0.02


def figures():
    dendrites = [0.0]
    for name, case in (FOOLING | HONEST).items():
        found = [outcome(case, seed) for seed in SEEDS]
        false = 100 * sum(each.is_false_match for each in found) / len(found)
        yield Figure(f"False matches: {name}", false, "%", at_most=1)
        if name in HONEST:
            good = [each.matches for each in found if each.error <= TRULY_GOOD]
            share, detail = 100 * sum(good) / len(good), f"{sum(good)} of {len(good)}"
            yield Figure(f"Good solutions that match: {name}", share, "%", 90, None, detail)
        if "target.length_constant_um" in case.changes:
            dendrites += [each.error for each in found if each.matches]
    worst, detail = 100 * max(dendrites), f"{len(dendrites) - 1} matches"
    yield Figure("A dendrite that matches: worst error of λ", worst, "%", None, 5, detail)
