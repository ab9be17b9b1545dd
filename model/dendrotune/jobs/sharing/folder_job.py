"""What the jobs on a folder of neurons share: each copy has a job, and all measure in step."""

from abc import abstractmethod
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from dendrotune.errors import BackendError, InputError, NoEpspError
from dendrotune.jobs.job import Job
from dendrotune.jobs.sharing.copy_backend import Stage, serve, stage_of
from dendrotune.jobs.sharing.job import SharedJob
from dendrotune.jobs.tuning.fresh_validation import FreshValidationJob
from dendrotune.results import Neurons, Run
from dendrotune.storage import neurons as files

Jobs = Mapping[int, Job[Run]]
"""By the number of the copy."""


class FolderJob(SharedJob[Neurons]):
    """A job on copies whose results go into a folder, if it has one."""

    _folder: Path | None
    _silent: frozenset[int] = frozenset()
    """The copies that were stopped for showing no EPSP."""

    @property
    @abstractmethod
    def most_hardware_runs(self) -> int:
        """It stops measuring before it would take more."""

    @property
    def _needed_features(self) -> tuple[str, ...]:
        return self.experiment.target.needed_features

    def _open(self, held: ExitStack) -> Neurons:
        if self._folder:
            held.enter_context(files.locked(self._folder))
        return super()._open(held)

    def _in_step(self, jobs: Jobs) -> Iterator[str]:
        """Runs each job until it waits for the chip, then measures for all of them at once."""
        with ExitStack() as held:
            held.callback(self._collect, jobs)
            active = {n: held.enter_context(closing(x.snapshots())) for n, x in jobs.items()}
            while active:
                for number in list(active):
                    while number in active and not self.backends[number].waiting:
                        self._advance(active, number)
                    self._collect(jobs)
                    yield self._activity
                    self.control.checkpoint()
                if active:
                    answered = self._answer(list(active))
                    for number in answered:
                        self._advance(active, number)

    def _answer(self, waiting: list[int]) -> list[int]:
        """Answers some of these copies' requests, and returns their numbers."""
        return serve([self.backends[number] for number in waiting])

    def _advance(self, active: dict[int, Generator[Run, None, None]], number: int) -> None:
        try:
            if next(active[number], None) is None:
                del active[number]
        except (BackendError, InputError) as error:
            self._update(problems={**self.state.problems, number: str(error)})
            if isinstance(error, NoEpspError):
                self._silent |= {number}
            del active[number]

    def _collect(self, jobs: Jobs) -> None:
        """Copies the jobs' states into its own."""
        runs = tuple(
            getattr(jobs.get(number), "state", before)
            for number, before in enumerate(self.state.runs)
        )
        self._update(runs=runs, failures=sum(run.failures for run in runs))

    @property
    def _activity(self) -> str:
        doing = {stage_of(backend.waiting) for backend in self.backends if backend.waiting}
        if Stage.CHECK in doing:
            return "Checking the neurons"
        return "Tuning the neurons" if doing - {Stage.VALIDATION} else "Validating the neurons"

    def _validate_afresh(self, copies: Collection[int], most: int) -> Iterator[str]:
        """Reads these copies with the fast ADC until each is decided, or has had `most` repeats."""
        self.chip.uses_cadc = False
        jobs = {}
        for number in copies:
            self.backends[number].open(self.control.stopping)
            journal = files.journal_path(self._folder, number) if self._folder else None
            run = self.state.runs[number]
            jobs[number] = FreshValidationJob(run, self.backends[number], most, journal)
        yield from self._in_step(jobs)
