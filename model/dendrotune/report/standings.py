"""How each neuron of a job stands, on one scale, for a map or a list."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from dendrotune.hardware.placement import Placement
from dendrotune.objectives.objective import Objective
from dendrotune.report.responses import estimated_overall
from dendrotune.results import Neurons, Run, SharedResult, Survey
from dendrotune.text import two_digits
from dendrotune.validation.reasons import Verdict

State = Verdict | Literal["failed", "tuning", "not validated", "surveying", "surveyed", "stopped"]


class Standing(NamedTuple):
    """One neuron's state and error."""

    circuits: Sequence[int]
    """Empty on a back end that has none."""
    state: State
    summary: str = ""
    percent: float | None = None
    """Its error as a share of the target: measured once it is validated, and else estimated."""
    tolerance: float | None = None
    """In percent too."""
    share: str = ""
    """The error in words, which begin with ≈ where it is an estimate."""
    amount: str = ""
    unit: str = ""
    """The target's own, in which the amount is."""


def standings(result: SharedResult | Run) -> list[Standing]:
    if isinstance(result, Run):
        return _of_runs([result], [result.placement], {})
    if isinstance(result, Neurons) and result.runs:
        failures = {copy: result.verdict_of(copy) for copy in result.problems}
        return _of_runs(result.runs, result.placements, failures)
    state: State = "surveying" if isinstance(result, Survey) else "tuning"
    if result.status != "running":
        state = "surveyed" if result.status == "finished" else "stopped"
    found = [Standing(_circuits(each), state) for each in result.placements]
    if state != "surveyed":
        return found
    bad = result.faults.keys()
    return [x if bad.isdisjoint(x.circuits) else x._replace(state="failed") for x in found]


def _of_runs(
    runs: Sequence[Run], placements: Sequence[Placement | None], failures: dict[int, str]
) -> list[Standing]:
    """The standings of runs that share their target."""
    solved = next((run for run in runs if run.estimate), None)
    objective = Objective(solved.experiment, with_features=False) if solved else None
    found = []
    for copy, (run, placement) in enumerate(zip(runs, placements, strict=True)):
        state = "failed" if copy in failures else _state(run)
        standing = Standing(_circuits(placement), state, failures.get(copy, run.verdict))
        about = "" if run.validation else "≈ "
        if overall := run.validation.overall if run.validation else estimated_overall(run):
            figure = about + two_digits(overall.error)
            standing = standing._replace(
                percent=overall.error,
                tolerance=overall.limit if run.validation else None,
                share=f"{figure} %",
                amount=figure,
                unit="%",
            )
        elif objective and (miss := run.miss) is not None:
            allowed = run.validation.tolerance if run.validation else None
            amount, unit = objective.in_own_unit(miss)
            standing = standing._replace(
                percent=objective.in_percent(miss),
                tolerance=None if allowed is None else objective.in_percent(allowed),
                share=about + objective.percent(miss),
                amount=about + two_digits(amount),
                unit=unit,
            )
        found.append(standing)
    return found


def _circuits(placement: Placement | None) -> list[int]:
    return placement.circuits if placement else []


def _state(run: Run) -> State:
    if run.status == "running":
        return "tuning"
    if (validation := run.validation) is None:
        return "not validated" if run.status == "finished" else "stopped"
    is_unproven = validation.verdict == "match" and not validation.is_proven_match
    return "undecided" if is_unproven else validation.verdict
