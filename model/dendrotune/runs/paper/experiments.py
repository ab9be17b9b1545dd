"""The experiments of Stock et al., one after another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from dendrotune.backends.base import BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.experiment import Experiment
from dendrotune.files.experiment import preset
from dendrotune.files.journal.reader import Journal
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.results import Recording, Samples, Study, Sweep
from dendrotune.runs.job import Job, S
from dendrotune.runs.record import RecordJob
from dendrotune.runs.repeats import RepeatsJob, ValidationJob, variation_job
from dendrotune.runs.resume import resume_job
from dendrotune.runs.rounds import Round
from dendrotune.runs.study.cases import Case
from dendrotune.runs.study.job import StudyJob
from dendrotune.runs.sweep import PAPER_STEPS, SweepJob

REPEATS, RUNS, VALIDATIONS = 1000, 10, 100


class Perform(Protocol):
    def __call__(self, name: str, job: Job[S]) -> S: ...


@dataclass(frozen=True)
class Paper:
    single: Recording
    averaged: Recording
    variation: Samples
    sweep: Sweep
    length: Study
    length_amplitude: Study
    amplitudes: Study
    validation: Samples


class Reproduction:
    """Its jobs are journalled in `folder`, and go on from there when it is started again.

    On a back end that can change, a finished reproduction is measured anew.
    """

    def __init__(self, choice: BackendChoice, folder: Path, seed: int = 0) -> None:
        self._choice, self._folder = choice, folder
        # As in the paper, every target is what this chip does with all DACs at 511.
        at_centre = {"search.seed": seed, "target.reference": DAC_MIDDLE, "target.repeats": REPEATS}
        self._two_genes = preset("length-amplitude").edited(at_centre)
        self._nine_genes = preset("amplitudes").edited(at_centre)
        self._centre = self._two_genes.neuron.tree.settings(DAC_MIDDLE)
        self._key = Case(self._two_genes, choice).name.rpartition("-")[2]
        self._journals_repeats = False

    @property
    def seconds(self) -> float:
        variation = variation_job(self._two_genes, self._choice, self._centre, REPEATS)
        two, nine = self._study(self._two_genes), self._study(self._nine_genes)
        checks = (REPEATS + RUNS * VALIDATIONS) * nine.seconds / nine.planned
        return variation.seconds + self._sweep().seconds + 2 * two.seconds + nine.seconds + checks

    def run(self, perform: Perform) -> Paper:
        if create_backend(self._two_genes, self._choice).reproducible:
            return self._run(perform)
        first = self._journal("variation").name
        latest = Round(self._folder, self._key, lambda each: (each / "runs" / first).exists())
        self._folder, self._journals_repeats = latest.folder, True
        paper = self._run(perform)
        latest.finish()
        return paper

    def _run(self, perform: Perform) -> Paper:
        two, choice, centre = self._two_genes, self._choice, self._centre
        single = perform("single", RecordJob(two.edited({"protocol.spikes": 1}), choice, centre))
        averaged = perform("averaged", RecordJob(two, choice, centre))
        variation = perform(
            "variation",
            self._repeats("variation", partial(variation_job, two, choice, centre, REPEATS)),
        )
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
        both = perform("length-amplitude", self._study(measured))
        nine = perform("amplitudes", self._study(self._nine_genes))
        winners = [each.run for each in nine.runs]
        validating = partial(ValidationJob, winners, choice, VALIDATIONS, REPEATS)
        validation = perform("validation", self._repeats("validation", validating))
        return Paper(single, averaged, variation, sweep, length, both, nine, validation)

    def _study(self, experiment: Experiment) -> StudyJob:
        return StudyJob(
            experiment, self._choice, seeds=RUNS, folder=self._folder, processes=None, goes_on=True
        )

    def _sweep(self) -> Job[Sweep]:
        return self._journalled(
            "sweep", partial(SweepJob, self._two_genes, self._choice, PAPER_STEPS)
        )

    def _repeats(self, name: str, make: Callable[..., RepeatsJob]) -> Job[Samples]:
        return self._journalled(name, make) if self._journals_repeats else make()

    def _journal(self, name: str) -> Path:
        return self._folder / "runs" / f"{name}-{self._key}.jsonl"

    def _journalled(self, name: str, make: Callable[..., Job[Any]]) -> Job[Any]:
        path = self._journal(name)
        return resume_job(Journal(path), self._choice) if path.exists() else make(journal=path)
