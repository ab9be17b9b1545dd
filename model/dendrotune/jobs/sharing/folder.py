"""Jobs on a folder of neurons: their common base, and further validation."""

from abc import abstractmethod
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from dendrotune import limits
from dendrotune.backends.base import Request
from dendrotune.errors import BackendError, InputError, NoEpspError
from dendrotune.experiment.firing import LONGEST_RUN_US
from dendrotune.jobs.job import BackendSource, Job
from dendrotune.jobs.journalled import check_same_backend
from dendrotune.jobs.loading import load_neurons
from dendrotune.jobs.measuring.firing import usual_runs
from dendrotune.jobs.measuring.readout import planned_readouts
from dendrotune.jobs.sharing.chip import Stage, Workload, serve, stage_of
from dendrotune.jobs.sharing.job import SharedJob
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS, FreshValidationJob, looks_up_to
from dendrotune.protocols import Protocol
from dendrotune.results import Neurons, Run, Samples, Status
from dendrotune.storage import neurons as files
from dendrotune.validation.tolerance import LOOKS
from dendrotune.validation.verdict import Validation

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

    @property
    def _usual_request(self) -> Request:
        if self.experiment.target.aim.fires:
            return self._playing(Protocol(LONGEST_RUN_US, ()))
        return super()._usual_request

    def _open(self, held: ExitStack) -> Neurons:
        if self._folder:
            held.enter_context(files.locked(self._folder))
        return super()._open(held)

    def _run_in_lockstep(self, jobs: Jobs) -> Iterator[str]:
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
        yield from self._run_in_lockstep(jobs)


class ValidateNeuronsJob(FolderJob):
    """Measures some `copies`, or else all that are undecided, at most `repeats` times."""

    def __init__(
        self,
        before: Neurons,
        backend: BackendSource,
        copies: Collection[int] | None = None,
        repeats: int = MOST_REPEATS,
    ) -> None:
        self._before, folder = _finished(before), before.folder
        self._copies = before.undecided if copies is None else sorted(set(copies))
        if not 2 <= repeats <= limits.REPEATS:
            raise InputError(f"must be from 2 to {limits.REPEATS}, not {repeats}", "repeats")
        before.experiment.check_repeats(repeats, len(before.experiment.inputs), "repeats")
        for copy in self._copies:
            if not (0 <= copy < len(before.runs) and before.runs[copy].estimate):
                raise InputError(f"{folder} holds no solution for neuron {copy}")
        if not self._copies:
            raise InputError(
                f"no neuron of {folder} is undecided. A touch-up measures all of them again"
            )
        super().__init__(before.experiment, backend, "")
        self._folder, self._repeats = before.folder, repeats
        usual = next(x for x in looks_up_to(repeats) if x >= min(LOOKS[1], repeats))
        if before.experiment.target.aim.fires:
            usual = min(repeats, usual_runs(before.experiment))
        self._workload = Workload(0, usual)
        if (self.backend.info.day or 0) != (day := before.backend.day or 0):
            raise InputError(f"{folder} holds the verdicts of day {day}; use touch-up", "day")
        self.backend.reproduce(before.backend)
        self._share([*before.placements])

    @property
    def planned(self) -> int:
        return len(self._copies) * self._workload.validations

    @property
    def _expected(self) -> tuple[int, float]:
        return self.chip.fast_cost(self._usual_request, self._copies, self._workload.validations)

    @property
    def most_hardware_runs(self) -> int:
        request, runs = self._usual_request, self._before.runs
        count, _ = self.chip.fast_cost(request, self._copies, self._repeats)
        # The solutions of earlier releases lack the gains of their read-out.
        if lacking := [n for n in self._copies if not runs[n].experiment.target.readout]:
            every = replace(request, inputs=range(self.experiment.neuron.compartments))
            measuring = self.experiment.edited({"search.budget": None})
            readouts = planned_readouts(measuring, self.backend)
            count += self.chip.fast_cost(every, lacking, readouts)[0]
        return count

    def _open(self, held: ExitStack) -> Neurons:
        state = super()._open(held)
        check_same_backend(self._before.backend, self.backend.info)
        self.chip.hardware_runs = spent = state.hardware_runs or 0
        self.chip.seconds, self.chip.ceiling = state.chip_seconds, spent + self.most_hardware_runs
        return state

    def _first_state(self) -> Neurons:
        assert self._folder is not None
        # Read anew, since another job may have written before this one had the lock.
        self._before = _finished(load_neurons(self._folder))
        files.check_updatable(self._before, self._copies)
        return replace(self._before, status="running")

    def _work(self) -> Iterator[str]:
        yield from self._validate_afresh(self._copies, self._repeats)
        if failed := [x for n, x in self.state.problems.items() if n not in self._before.problems]:
            raise BackendError(failed[0])

    def _collect(self, jobs: Jobs) -> None:
        super()._collect(jobs)
        self.acquisition.done = sum(self.state.runs[number].progress.done for number in jobs)

    def _conclude(self, status: Status) -> None:
        """Stores the verdicts so far, however the job ended. The folder remains finished."""
        super()._conclude("finished")
        before = self._before
        runs = [
            replace(x, status=y.status) for x, y in zip(self.state.runs, before.runs, strict=True)
        ]
        self._update(runs=tuple(runs), problems=before.problems, cadc_gain=before.cadc_gain)
        files.update(self.state, self._copies)


def record_in_its_folder(
    solution: Path, validation: Validation | None, measured: Samples
) -> Neurons | None:
    """Stores a copy's validation in its folder, if it was measured on the copy's own circuits."""
    folder, copy = solution.resolve().parent, files.copy_in_its_folder(solution)
    if copy is None or measured.displacement or not (validation and validation.tolerance):
        return None
    with files.locked(folder):
        neurons = _finished(load_neurons(folder))
        runs = list(neurons.runs)
        experiment = runs[copy].experiment.with_readout(measured.experiment.target.readout)
        runs[copy] = replace(runs[copy], experiment=experiment, validation=validation)
        spent = (neurons.hardware_runs or 0) + (measured.hardware_runs or 0)
        neurons = replace(neurons, runs=tuple(runs), hardware_runs=spent)
        files.update(neurons, [copy])
    return neurons


def _finished(neurons: Neurons) -> Neurons:
    if neurons.status != "finished":
        raise InputError(f"the neurons of {neurons.folder} are not finished; resume them first")
    return neurons
