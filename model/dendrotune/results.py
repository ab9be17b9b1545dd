"""What jobs yield. All of it is immutable, so threads can share it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints, Table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.observe.traces import Traces
from dendrotune.observe.verdict import Validation
from dendrotune.registry import BACKENDS

Status = Literal["running", "finished", "stopped", "failed", "interrupted"]


@dataclass(frozen=True)
class BackendInfo:
    """Says where numbers come from. DAC values mean nothing on another chip."""

    name: str
    simulated: bool
    chip: int | str | None = None
    calibration: str | None = None
    """The SHA-256 of the calibration."""
    circuits: tuple[int, ...] | None = None

    @property
    def label(self) -> str:
        name = BACKENDS[self.name].label if self.name in BACKENDS else self.name
        chip = "" if self.chip is None else f" {self.chip}"
        if self.simulated:
            return f"{name}{chip} (simulated)"
        return f"{name}{chip} ({'measured' if self.name in BACKENDS else 'your back end'})"

    @property
    def place(self) -> str:
        """The circuits and the calibration in words, where a back end has any."""
        if not (self.circuits and self.calibration):
            return ""
        first, last = min(self.circuits), max(self.circuits)
        return f"circuits {first} to {last}, calibration {self.calibration[:12]}"

    @property
    def origin(self) -> str:
        """All that DAC values depend on. Where it is equal, they mean the same."""
        return ", ".join(filter(None, [self.label, self.place]))


@dataclass(frozen=True)
class Estimate:
    """What a strategy would answer if it had to stop now. Per-DAC values are in settings order."""

    settings: tuple[int, ...]
    amplitudes: Table
    """Measured at these settings, or predicted for them."""
    intervals: tuple[tuple[int, int], ...] | None = None
    """For each DAC, the 90 % interval of the value that meets the target."""
    time_constants: tuple[float, ...] | None = None
    """For each DAC, C / g in µs."""
    error: float | None = None
    """The expected noise-free fitness."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Generation:
    """One step of a search. The fitness values are None if all of its measurements failed."""

    index: int
    measurements: int
    """Spent by the search so far, failed ones included."""
    best: float | None
    mean: float | None
    fitness_spread: tuple[float, float] | None
    """The 10th and 90th percentile."""
    settings_spread: tuple[tuple[int, ...], tuple[int, ...]]
    """The 10th and 90th percentile of each DAC."""
    noise: float | None
    """The RMS fitness of noise alone, from settings that were measured more than once."""
    estimate: Estimate | None

    def check(self, experiment: Experiment) -> None:
        """Refuse a stored generation that does not fit its experiment."""
        tree, estimate = experiment.neuron.tree, self.estimate
        fits = all(len(side) == tree.dacs for side in self.settings_spread)
        if estimate is not None:
            per_dac = (estimate.settings, estimate.intervals, estimate.time_constants)
            fits &= all(len(values) == tree.dacs for values in per_dac if values is not None)
            fits &= _table_fits(estimate.amplitudes, experiment)
        if not fits or experiment.target.needs_measuring:
            raise InputError(f"generation {self.index} does not fit the experiment")


def check_validation(validation: Validation | None, experiment: Experiment) -> None:
    """Refuse a stored validation that does not fit its experiment."""
    tables = (validation.amplitudes, validation.amplitude_sd) if validation else ()
    if not all(_table_fits(table, experiment) for table in tables if table is not None):
        raise InputError("the validation does not fit the experiment")


def _table_fits(table: Table, experiment: Experiment) -> bool:
    return list(map(len, table)) == [len(experiment.inputs)] * experiment.neuron.compartments


@dataclass(frozen=True)
class Progress:
    activity: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The state of a job at one moment. The last one that a job yields is its result."""

    experiment: Experiment
    backend: BackendInfo
    status: Status = "running"
    progress: Progress = field(default_factory=Progress)
    failures: int = 0
    journal: Path | None = None
    damage: str = ""
    """What is wrong with the journal from which this was read."""
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    found_on: BackendInfo | None = None
    """Where the measured DAC values were found, if they are those of a solution."""

    @property
    def displacement(self) -> str:
        """Says so if a solution is measured elsewhere than it was found."""
        if self.found_on is None or self.found_on == self.backend:
            return ""
        return (
            f"These DAC values were found on {self.found_on.origin}, "
            f"but are measured on {self.backend.origin}."
        )


@dataclass(frozen=True, kw_only=True)
class Run(Snapshot):
    generations: tuple[Generation, ...] = ()
    populations: tuple[NDArray[np.int16], ...] = field(default=(), repr=False)
    """For each generation, the settings measured. A solution file keeps only the last."""
    validation: Validation | None = None

    @property
    def estimate(self) -> Estimate | None:
        return self.estimate_at(-1)

    def estimate_at(self, step: int) -> Estimate | None:
        return self.generations[step].estimate if self.generations else None

    @property
    def measurements(self) -> int:
        return self.generations[-1].measurements if self.generations else 0

    @property
    def verdict(self) -> str:
        if self.validation:
            return self.validation.summary
        if self.status == "finished" and self.experiment.search.validations:
            return "Not validated: every fresh measurement of the winner failed."
        if self.status == "finished":
            return "Not validated: the best score of a noisy search is a lucky one."
        return "Searching." if self.status == "running" else f"Not validated: {self.status} early."

    @property
    def notes(self) -> tuple[str, ...]:
        """All that the user should know beside the verdict."""
        notes: list[str] = []
        if found := self.validation:
            if found.verdict == "match" and not found.is_proven_match:
                notes.append("An earlier, laxer rule gave this verdict. Validate it again.")
            if found.outliers:
                notes.append(
                    f"Outliers among the validation's amplitudes, left out: {found.outliers}."
                )
        if estimate := self.estimate:
            notes += estimate.notes
            if limited := self.experiment.neuron.genome().at_limit(np.array(estimate.settings)):
                more = f" and {len(limited) - 6} more" if len(limited) > 6 else ""
                notes.append(f"At a limit of their range: {', '.join(limited[:6])}{more}.")
                if self.validation and self.validation.verdict == "miss" and not estimate.notes:
                    notes.append("Another mode may reach further; the guided search tells which.")
        if self.experiment.target.measured_on not in ("", self.backend.origin):
            notes.append(f"The target was measured on {self.experiment.target.measured_on}.")
        if self.failures:
            notes.append(f"Failed measurements, left out: {self.failures}.")
        if self.damage:
            notes.append(self.damage)
        return tuple(notes)


@dataclass(frozen=True, kw_only=True)
class Sweep(Snapshot):
    leak: Ints
    coupling: Ints
    rows: tuple[Floats, ...] = field(default=(), repr=False)
    """For each leak so far: λ, h_00 and fitness over the couplings, NaN where unmeasured."""

    def maps(self) -> Floats:
        """λ, h_00 and fitness, each as (leak, coupling)."""
        maps = np.full((3, len(self.leak), len(self.coupling)), np.nan)
        if self.rows:
            maps[:, : len(self.rows)] = np.stack(self.rows, axis=1)
        return maps


@dataclass(frozen=True)
class Sample:
    """The successful repeats of one setting."""

    label: str
    settings: Ints
    spikes: int
    inputs: tuple[int, ...]
    amplitudes: Floats
    """(repeat, compartment, input)"""
    lengths: Floats
    """For each repeat; NaN where an amplitude is missing."""
    validation: Validation | None = None
    """For a solution, once all its repeats are taken."""
    judged_by: Experiment | None = None


@dataclass(frozen=True, kw_only=True)
class Samples(Snapshot):
    samples: tuple[Sample, ...] = ()
    validates: bool = False
    """Whether these are solutions, measured beside their target."""


@dataclass(frozen=True, kw_only=True)
class Recording(Snapshot):
    settings: Ints
    traces: Traces | None = None
    """None from a back end that returns only amplitudes."""
    amplitudes: Floats | None = None
    """For each compartment, with the input at the experiment's input site."""


@dataclass(frozen=True)
class StudyRun:
    run: Run
    errors: Floats | None
    """Each generation's noise-free RMS error, where the back end can tell."""


@dataclass(frozen=True, kw_only=True)
class Study(Snapshot):
    runs: tuple[StudyRun, ...] = ()
