"""The single runs of a study: their experiments, their files and their true errors."""

import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.experiment import Experiment
from dendrotune.files.disk import package_versions, writing
from dendrotune.jobs.specs import JobSpec, ResumeSpec, SearchSpec
from dendrotune.objectives.objective import Objective, fitness_of
from dendrotune.results import Run


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class Case(NamedTuple):
    """One run of a study."""

    experiment: Experiment
    choice: BackendChoice

    @property
    def name(self) -> str:
        """The name of its files. It changes with all that changes the result, so none is stale."""
        search = self.experiment.search
        described = f"{self.experiment.model_dump_json()}{self.choice}{package_versions()}"
        return f"{search.strategy}-chip{self.choice.chip}-seed{search.seed}-{digest(described)}"

    def spec(self, journal: Path | None) -> JobSpec[Run]:
        """Its search, which goes on from the journal if an earlier study left one."""
        if journal and journal.exists() and journal.stat().st_size:
            return ResumeSpec(journal)
        return SearchSpec(self.experiment, journal or False)


def variant(
    experiment: Experiment, strategy: str, seed: int, chip: int, random_target: bool
) -> Experiment:
    """The experiment of one case. `strategy` may carry a budget, as in "guided:15"."""
    name, _, budget = strategy.partition(":")
    changes: dict[str, object] = {"search.strategy": name, "search.seed": seed}
    if budget:
        changes["search.budget"] = budget
    if random_target:
        genome = experiment.neuron.genome()
        margin = (genome.upper - genome.lower) // 10
        draws = np.random.default_rng([chip, seed])
        genes = draws.integers(genome.lower + margin, genome.upper - margin, endpoint=True)
        reference = tuple(genome.settings(genes).tolist())
        return experiment.retargeted(changes | {"target.reference": reference})
    return experiment.edited(changes)


class Round:
    """The folder in which the same work was interrupted, or else one that holds none of it."""

    def __init__(self, folder: Path, key: str, holds_runs: Callable[[Path], bool]) -> None:
        """`key` names the work, and `holds_runs` says whether a folder has files of it."""
        folders = itertools.chain([folder], (folder / f"round-{i}" for i in itertools.count(2)))
        self._mark = f"unfinished-{key}"
        with writing(folder):
            self.folder = next(
                each
                for each in folders
                if (each / "runs" / self._mark).exists() or not holds_runs(each)
            )
            (self.folder / "runs").mkdir(parents=True, exist_ok=True)
            (self.folder / "runs" / self._mark).touch()

    def finish(self) -> None:
        with writing(self.folder):
            (self.folder / "runs" / self._mark).unlink(missing_ok=True)


def true_errors(run: Run, choice: BackendChoice) -> Floats | None:
    """Each generation's winner against the target, both without noise, as RMS of the residuals."""
    objective, backend = Objective(run.experiment), create_backend(run.experiment, choice)
    backend.set_modes(run.experiment.neuron.modes)
    known = [g.index for g in run.generations if g.estimate]
    winners = np.array([g.estimate.settings for g in run.generations if g.estimate])
    if (truth := backend.truth(winners, objective.inputs)) is None:
        return None
    residuals = objective.compare(truth)
    if (reference := run.experiment.reference_settings(run.backend.origin)) is not None:
        at_reference = backend.truth(reference[None], objective.inputs)
        assert at_reference is not None
        residuals -= objective.compare(at_reference)
    errors = np.full(len(run.generations), np.nan)
    errors[known] = objective.as_rms(fitness_of(residuals))
    return errors
