"""The experiments of Stock et al., one after another."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.files.experiment import preset
from dendrotune.files.journal.reader import Journal
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.results import Recording, Samples, Study, Sweep
from dendrotune.runs.job import Job, S
from dendrotune.runs.record import RecordJob
from dendrotune.runs.repeats import ValidationJob, variation_job
from dendrotune.runs.stored import resume_job
from dendrotune.runs.study import Case, StudyJob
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
    """Sweep and searches are journalled in `folder`, and go on from there when started again."""

    def __init__(self, choice: BackendChoice, folder: Path, seed: int = 0) -> None:
        self._choice, self._folder = choice, folder
        # As in the paper, every target is what this chip does with all DACs at 511.
        at_centre = {"search.seed": seed, "target.reference": DAC_MIDDLE, "target.repeats": REPEATS}
        self._two_genes = preset("length-amplitude").edited(at_centre)
        self._nine_genes = preset("amplitudes").edited(at_centre)
        self._centre = self._two_genes.neuron.tree.settings(DAC_MIDDLE)

    @property
    def seconds(self) -> float:
        variation = variation_job(self._two_genes, self._choice, self._centre, REPEATS)
        two, nine = self._study(self._two_genes), self._study(self._nine_genes)
        checks = (REPEATS + RUNS * VALIDATIONS) * nine.seconds / nine.planned
        return variation.seconds + self._sweep().seconds + 2 * two.seconds + nine.seconds + checks

    def run(self, perform: Perform) -> Paper:
        two, choice, centre = self._two_genes, self._choice, self._centre
        single = perform("single", RecordJob(two.edited({"protocol.spikes": 1}), choice, centre))
        averaged = perform("averaged", RecordJob(two, choice, centre))
        variation = perform("variation", variation_job(two, choice, centre, REPEATS))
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
        validation = perform("validation", ValidationJob(winners, choice, VALIDATIONS, REPEATS))
        return Paper(single, averaged, variation, sweep, length, both, nine, validation)

    def _study(self, experiment: Experiment) -> StudyJob:
        return StudyJob(experiment, self._choice, seeds=RUNS, folder=self._folder, processes=None)

    def _sweep(self) -> SweepJob:
        digest = Case(self._two_genes, self._choice).name.rpartition("-")[2]
        journal = self._folder / "runs" / f"sweep-{digest}.jsonl"
        if not journal.exists():
            return SweepJob(self._two_genes, self._choice, PAPER_STEPS, journal)
        job = resume_job(Journal(journal), self._choice)
        assert isinstance(job, SweepJob)
        return job
