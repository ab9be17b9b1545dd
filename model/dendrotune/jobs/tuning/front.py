"""Makes a member of a Pareto front the run's winner, and validates it."""

from dataclasses import dataclass
from pathlib import Path

from dendrotune.arguments import checked
from dendrotune.backends.base import BackendChoice
from dendrotune.errors import InputError
from dendrotune.jobs.job import BackendSource
from dendrotune.jobs.loading import load_run
from dendrotune.jobs.specs import JobSpec
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS, FreshValidationJob
from dendrotune.results import BackendInfo, Run


@dataclass(frozen=True)
class MemberSpec(JobSpec[Run]):
    """Validates a member where the front was found. The run's journal keeps the choice."""

    run: Run
    member: int
    in_place: bool = False

    @property
    def origin(self) -> BackendInfo:
        return self.run.backend

    def build(self, choice: BackendChoice) -> FreshValidationJob:
        chosen = self.run.with_member(self.member)
        if chosen.status != "finished":
            raise InputError("a member can be chosen once the run is finished; resume it first")
        choice = self._placed(choice, self.in_place)
        return FreshValidationJob(chosen, choice, MOST_REPEATS, chosen.journal)


@checked
def choose_member(
    run: Run | str | Path, member: int, backend: str | BackendSource | None = None
) -> Run:
    """Makes a member of a Pareto front the winner, and measures it until there is a verdict.

    Parameters
    ----------
    run : Run or path
    member : int
        Its place in `run.front`.
    backend : str or BackendChoice, optional
        By default its own. A rig's function must be named.

    Examples
    --------
    >>> both = dendrotune.load_experiment("length-amplitude")
    >>> dendrotune.choose_member(dendrotune.run(both.edited({"search.strategy": "nsga-ii"})), 0)
    """
    return MemberSpec(run if isinstance(run, Run) else load_run(run), member).on(backend).result()
