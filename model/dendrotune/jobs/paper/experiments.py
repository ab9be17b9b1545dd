"""The experiments of Stock et al., one after another."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from dendrotune.backends.base import BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.experiment import Experiment
from dendrotune.jobs.job import Job, S
from dendrotune.jobs.specs import (
    JobSpec,
    Point,
    RecordSpec,
    ResumeSpec,
    SweepSpec,
    ValidationSpec,
    VariationSpec,
)
from dendrotune.jobs.study.cases import Case, Round
from dendrotune.jobs.study.job import StudySpec, work_ahead
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.results import Recording, Samples, Study, Sweep
from dendrotune.storage.experiment import preset

REPEATS, RUNS, VALIDATIONS = 1000, 10, 100


class Follow(Protocol):
    """Runs a job to its end, and returns the result."""

    def __call__(self, name: str, job: Job[S]) -> S: ...


@dataclass(frozen=True)
class Paper:
    """The results of all the paper's experiments."""

    single: Recording
    averaged: Recording
    variation: Samples
    sweep: Sweep
    length: Study
    length_amplitude: Study
    amplitudes: Study
    validation: Samples


class Reproduction:
    """Runs the paper's experiments on one back end.

    Its jobs are journalled in `folder`, and go on from there when it is started again.

    On a back end that can change, a finished reproduction is measured anew.
    """

    def __init__(self, choice: BackendChoice, folder: Path, seed: int = 0) -> None:
        self._choice, self._folder = choice, folder
        # As in the paper, every target is what this chip does with all DACs at 511.
        at_centre = {"search.seed": seed, "target.reference": DAC_MIDDLE, "target.repeats": REPEATS}
        self._two_genes = preset("length-amplitude").edited(at_centre)
        self._nine_genes = preset("amplitudes").edited(at_centre)
        self._centre = Point.at(self._two_genes.neuron.space.settings(DAC_MIDDLE))
        self._key = Case(self._two_genes, choice).name.rpartition("-")[2]
        self._repeats_are_journalled = False

    @property
    def seconds(self) -> float:
        variation, sweep = self._variation().build(self._choice), self._sweep().build(self._choice)
        two = self._study(self._two_genes).build(self._choice)
        nine = self._study(self._nine_genes).build(self._choice)
        checks = (REPEATS + RUNS * VALIDATIONS) * nine.seconds / nine.planned
        return variation.seconds + sweep.seconds + 2 * two.seconds + nine.seconds + checks

    def run(self, follow: Follow, spare: Executor | None = None) -> Paper:
        """Runs them all. On a simulated chip, a `spare` process takes the longest study."""
        backend = create_backend(self._two_genes, self._choice)
        if backend.reproducible:
            nine = self._study(self._nine_genes)
            if spare and backend.instant:
                return self._run(follow, [spare.submit(work_ahead, nine, self._choice)])
            return self._run(follow)
        first = self._journal("variation").name
        latest = Round(self._folder, self._key, lambda each: (each / "runs" / first).exists())
        self._folder, self._repeats_are_journalled = latest.folder, True
        paper = self._run(follow)
        latest.finish()
        return paper

    def _run(self, follow: Follow, ahead: Sequence[Future[None]] = ()) -> Paper:
        def perform(name: str, spec: JobSpec[S]) -> S:
            return follow(name, spec.on(self._choice))

        two, centre = self._two_genes, self._centre
        single = perform("single", RecordSpec(two.edited({"protocol.spikes": 1}), centre))
        averaged = perform("averaged", RecordSpec(two, centre))
        variation = perform("variation", self._repeats("variation", self._variation()))
        sweep = perform("sweep", self._sweep())
        measured = sweep.experiment
        by_length = measured.edited(
            {
                "name": "Length constant",
                "target.objective": "length",
                "target.amplitudes": measured.target.amplitudes,
            }
        )
        length = perform("length", self._study(by_length))
        # Whatever the spare process has not done, for whatever reason, is done here.
        wait(ahead)
        nine = perform("amplitudes", self._study(self._nine_genes))
        winners = tuple(each.run for each in nine.runs)
        validating = ValidationSpec(winners, VALIDATIONS, REPEATS)
        validation = perform("validation", self._repeats("validation", validating))
        both = perform("length-amplitude", self._study(measured))
        return Paper(single, averaged, variation, sweep, length, both, nine, validation)

    def _study(self, experiment: Experiment) -> StudySpec:
        return StudySpec(experiment, seeds=RUNS, folder=self._folder, goes_on=True, in_turn=True)

    def _sweep(self) -> JobSpec[Sweep]:
        return self._journalled("sweep", SweepSpec(self._two_genes))

    def _variation(self) -> VariationSpec:
        return VariationSpec(self._two_genes, self._centre, REPEATS)

    def _repeats(self, name: str, spec: VariationSpec | ValidationSpec) -> JobSpec[Samples]:
        return self._journalled(name, spec) if self._repeats_are_journalled else spec

    def _journal(self, name: str) -> Path:
        return self._folder / "runs" / f"{name}-{self._key}.jsonl"

    def _journalled(
        self, name: str, spec: SweepSpec | VariationSpec | ValidationSpec
    ) -> JobSpec[Any]:
        path = self._journal(name)
        return ResumeSpec(path) if path.exists() else replace(spec, journal=path)
