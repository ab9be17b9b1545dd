"""Starts what may follow a run, and knows which run a refinement came from."""

from functools import partial

from dendrotune import limits
from dendrotune.jobs.specs import CrossCheckSpec, FollowUpSpec, FurtherValidationSpec
from dendrotune.jobs.spot_checks import Check
from dendrotune.jobs.tuning.touch_up import following, starting_from
from dendrotune.report.outcome import NextStep
from dendrotune.results import Run
from dendrotune_desktop.state.services import Notice
from dendrotune_desktop.state.session import Session


class FollowUps:
    """Starts the jobs that follow up a run. `Obstacles` says whether they can start."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._refined: dict[tuple[int, ...], Run] = {}

    def refined_by(self, run: Run) -> Run | None:
        """The run that this one refines, if that was asked for in this window."""
        search = run.experiment.search
        if search.strategy != "guided" or search.earlier_miss is not None or not search.start:
            return None
        earlier = self._refined.get(search.start[0])
        if earlier is None or earlier.backend != run.backend:
            return None
        return earlier if earlier.experiment.target == run.experiment.target else None

    def take(self, run: Run, step: NextStep) -> None:
        """Takes an advised step. A new search also edits the experiment, which can be undone."""
        session = self._session
        again = partial(self.take, run, step)
        if run is session.chip.selected_copy and step.action in ("resume", "validate"):
            self._continue_copy(run, step)
            return
        if step.action == "resume":
            if run.journal:
                session.jobs.resume(run.journal)
            return
        if step.action == "validate":
            further = FurtherValidationSpec(run, step.changes["search.validations"])
            session.jobs.start(further, session.results.show, again)
            return
        experiment = following(run, step, session.document.experiment.search.seed)
        if step.action == "refine":
            self._refined[experiment.search.start[0]] = run
        session.document.apply(lambda _: experiment, step.label)
        session.results.forget_repeated()
        session.jobs.start(
            FollowUpSpec(run, experiment), session.results.show, again, keeps=experiment
        )

    def _continue_copy(self, copy: Run, step: NextStep) -> None:
        jobs, chip = self._session.chip_jobs, self._session.chip
        assert chip.neurons and chip.neurons.folder and chip.selected is not None
        if step.action == "resume":
            jobs.resume(chip.neurons.folder)
        else:
            taken = copy.validation.repeats if copy.validation else 0
            more = max(2, step.changes["search.validations"] - taken)
            jobs.validate(chip.neurons, (chip.selected,), more)

    def extend(self, run: Run, more: int) -> None:
        """Continues a finished run for so many more generations or measurements."""
        jobs, search = self._session.jobs, run.experiment.search
        if run.journal is None:
            return
        if search.reads("generations"):
            budget = limits.MEASUREMENTS if search.budget else None
            jobs.resume(run.journal, len(run.generations) - 1 + more, budget)
        else:
            jobs.resume(run.journal, budget=run.measurements + more)

    def start_from(self, run: Run) -> None:
        messages = self._session.messages
        change = partial(starting_from, earlier=run)
        if messages.attempt(partial(self._session.document.apply, change, "Start from a run")):
            messages.say("The next run starts from this one's last population, measured anew")

    def check_in_neuron(self, run: Run) -> None:
        self._session.jobs.start(
            CrossCheckSpec(run), self._show_check, partial(self.check_in_neuron, run)
        )

    def _show_check(self, check: Check) -> None:
        self._session.messages.show(Notice(check.summary) if check.summary else None)
