"""What can be done with a run, why not, and which run a refinement came from."""

from functools import partial

from dendrotune import limits
from dendrotune.backends.doctor import availability
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.registry import backend_entry
from dendrotune.report.next_steps import NextStep
from dendrotune.results import Run
from dendrotune.runs.connection import Check
from dendrotune.runs.crosscheck import checking_choice
from dendrotune.runs.follow_up import FollowUpSpec, FurtherValidationSpec
from dendrotune.runs.specs import CrossCheckSpec
from dendrotune.runs.warm_start import following, starting_from
from dendrotune_desktop.state.notice import Notice
from dendrotune_desktop.state.session import Session


class FollowUps:
    """Each `why_not_` method gives an empty text if the action can be taken now."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._refined: dict[tuple[int, ...], Run] = {}
        self._refusals: dict[str, tuple[object, str]] = {}
        """For each step, the latest question and its answer, which takes building a job."""

    def refined_by(self, run: Run) -> Run | None:
        """The run that this one refines, if that was asked for in this window."""
        search = run.experiment.search
        if search.strategy != "guided" or search.earlier_miss is not None or not search.start:
            return None
        earlier = self._refined.get(search.start[0])
        is_same = earlier and earlier.experiment.target == run.experiment.target
        return earlier if is_same and earlier and earlier.backend == run.backend else None

    def why_not_use(self, run: Run | None) -> str:
        if self._session.jobs.busy:
            return "Another job is running."
        return "" if run and run.estimate else "There is no solution yet."

    def why_not_go_on(self, run: Run | None) -> str:
        if self._session.jobs.busy or run is None:
            return self.why_not_use(run)
        if run is self._session.chip.selected_copy:
            # Its folder would no longer describe it.
            return "A copy goes on only with the others, on the Chip tab."
        return "" if run.journal else "Only a run with a journal can go on."

    def why_not_measure(self, run: Run | None) -> str:
        if (problem := self.why_not_use(run)) or run is None:
            return problem
        if not self._session.backend.matches(run.backend):
            return f"The solution is for {run.backend.identity}. Choose that under Hardware."
        return self._session.readiness.obstacle

    def why_not_check(self, run: Run | None) -> str:
        if (problem := self.why_not_use(run)) or run is None:
            return problem
        if not run.backend.simulated or backend_entry(run.backend.name).users_code:
            return "NEURON can check only what Dendrotune has simulated."
        try:
            return availability(checking_choice()).message
        except InputError as error:
            return str(error)

    def why_not_take(self, run: Run, step: NextStep) -> str:
        if step.action == "resume":
            return self.why_not_go_on(run)
        if step.action == "validate":
            return self.why_not_go_on(run) or self.why_not_measure(run)
        if problem := self.why_not_measure(run):
            return problem
        if not run.experiment.asks_the_same(self._session.document.experiment):
            return "The experiment has been edited since this run. Undo that first."
        asked = run.experiment, self._session.backend.choice, self._session.models.problem
        if step.label not in self._refusals or self._refusals[step.label][0] != asked:
            self._refusals[step.label] = asked, self._refusal(run, step)
        return self._refusals[step.label][1]

    def take(self, run: Run, step: NextStep) -> None:
        """A new search is also an edit of the experiment, which can be undone."""
        session, again = self._session, partial(self.take, run, step)
        if step.action == "resume":
            if run.journal:
                session.jobs.resume(run.journal)
            return
        if step.action == "validate":
            further = FurtherValidationSpec(run, step.changes["search.validations"])
            session.jobs.start(further, session.results.show, again)
            return
        experiment = self._following(run, step)
        if step.action == "refine":
            self._refined[experiment.search.start[0]] = run
        session.document.apply(lambda _: experiment, step.label)
        session.jobs.last_searched = experiment
        session.results.forget_repeated()
        session.jobs.start(FollowUpSpec(run, experiment), session.results.show, again)

    def extend(self, run: Run, more: int) -> None:
        """By so many generations or measurements."""
        jobs, search = self._session.jobs, run.experiment.search
        if run.journal is None:
            return
        if search.reads("generations"):
            budget = limits.MEASUREMENTS if search.budget else None
            jobs.resume(run.journal, len(run.generations) - 1 + more, budget)
        else:
            jobs.resume(run.journal, budget=run.measurements + more)

    def start_from(self, run: Run) -> None:
        change, messages = partial(starting_from, earlier=run), self._session.messages
        if messages.attempt(partial(self._session.document.apply, change, "Start from a run")):
            messages.say("The next run starts from this one's last population, measured anew")

    def check(self, run: Run) -> None:
        self._session.jobs.start(CrossCheckSpec(run), self._show_check, partial(self.check, run))

    def _show_check(self, check: Check) -> None:
        self._session.messages.show(Notice(check.summary) if check.summary else None)

    def _refusal(self, run: Run, step: NextStep) -> str:
        try:
            self._session.costs.search(self._following(run, step))
        except InputError as error:
            return error.reason
        return ""

    def _following(self, run: Run, step: NextStep) -> Experiment:
        return following(run, step, self._session.document.experiment.search.seed)
