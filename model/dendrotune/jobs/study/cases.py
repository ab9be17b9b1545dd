"""The single runs that a study consists of, and their names."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dendrotune.backends.base import BackendChoice
from dendrotune.experiment import Experiment
from dendrotune.files.disk import package_versions
from dendrotune.jobs.specs import JobSpec, ResumeSpec, SearchSpec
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
