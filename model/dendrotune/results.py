"""What jobs yield. All of it is immutable, so threads can share it."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from dendrotune import notes
from dendrotune.arrays import Cube, Floats, Ints, Table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.whole import TUNED_FOR_FIRING
from dendrotune.failures import CircuitFault
from dendrotune.hardware.placement import Placement, spans_in_words
from dendrotune.neuron.kinds import KINDS
from dendrotune.notes import Note
from dendrotune.objectives.goal import readout_gains
from dendrotune.observe.observation import Observation
from dendrotune.observe.traces import Traces
from dendrotune.protocols import Protocol, Responses
from dendrotune.registry import backend_entry
from dendrotune.sentences import NOT_VALIDATED, sentence
from dendrotune.text import counted
from dendrotune.validation.verdict import Validation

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
    generation: int | None = None
    """Of a virtual chip whose synapses are tuned, from the second on. Nothing else differs."""
    day: int | None = None
    """Of a virtual chip that has drifted, from day 1 on."""

    @property
    def label(self) -> str:
        """Names the back end and the chip, and says whether its numbers are simulated."""
        entry = backend_entry(self.name)
        chip = "" if self.chip is None else f" {self.chip}"
        chip += f" on day {self.day}" if self.day else ""
        if self.simulated:
            return f"{entry.label}{chip} (simulated)"
        return f"{entry.label}{chip} ({'your back end' if entry.users_code else 'measured'})"

    @property
    def first_circuit(self) -> int:
        return min(self.circuits or [0])

    @property
    def place(self) -> str:
        """The circuits and the calibration in words, where a back end has any."""
        circuits = self.circuits and f"circuits {spans_in_words(self.circuits, ' to ')}"
        calibration = self.calibration and f"calibration {self.calibration[:12]}"
        return ", ".join(str(part) for part in (circuits, calibration) if part)

    @property
    def identity(self) -> str:
        """The chip alone, as a chip model names it. A rig's own name outlasts its function's."""
        entry = backend_entry(self.name)
        if entry.users_code and self.chip is not None:
            return f"Rig {self.chip}"
        return entry.label if self.chip is None else f"{entry.label} {self.chip}"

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
    time_constants: tuple[float | None, ...] | None = None
    """For each DAC, C / g or τ_syn in µs; None for a kind that has none."""
    error: float | None = None
    """The expected noise-free fitness."""
    findings: tuple[Note, ...] = ()
    modes: dict[str, str] | None = None
    """In which its settings hold, where modes are "auto"."""
    traces: Cube | None = field(default=None, compare=False, repr=False)
    """Binned, like the amplitudes. They are only shown, and files keep those of some steps."""
    responses: Responses = field(default_factory=dict, compare=False, repr=False)
    """To the protocols of its step, if it had any. They too are only shown."""
    expected: Responses = field(default_factory=dict, compare=False, repr=False)
    """The model's responses to the same."""
    protocols: tuple[Protocol, ...] = field(default=(), compare=False, repr=False)
    """Those protocols themselves."""
    values: tuple[float, ...] | None = None
    """What each setting was fitted to give, in the units of `ParameterSpace.values`.

    For an input's gain, that is how strong the corrected input is beside the nominal chip's.
    """


@dataclass(frozen=True)
class Member:
    """A point of a Pareto front: no other is as good in every group of features."""

    settings: tuple[int, ...]
    errors: dict[str, float]
    """For each group of features, in % of what that group wants."""
    fitness: float
    """The total error, in the unit of the fitness."""
    measurements: int
    """Its amplitudes are the mean of so many. Its errors also draw on its neighbours'."""
    amplitudes: Table = field(repr=False)

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.settings, self.amplitudes, error=self.fitness)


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


@dataclass(frozen=True)
class Progress:
    """What a job is doing, and how many of its measurements it has taken."""

    activity: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Snapshot:
    """The state of a job at one moment. The last one that a job yields is its result."""

    experiment: Experiment
    backend: BackendInfo
    placement: Placement | None = None
    """None on a back end that has no circuits."""
    status: Status = "running"
    progress: Progress = field(default_factory=Progress)
    failures: int = 0
    failure_reason: str = ""
    """Why the latest measurement that failed did so."""
    hardware_runs: int | None = None
    """What all phases took on the chip, or would take there. Version 1 did not count them."""
    journal: Path | None = None
    damage: str = ""
    """What is wrong with the journal from which this was read."""
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    found_on: BackendInfo | None = None
    """Where the measured DAC values were found, if they are those of a solution."""
    latest: Observation | None = field(default=None, compare=False, repr=False)
    """The latest good measurement of any phase, while the job runs. No file holds it.

    It has binned traces if they were measured anyway, which a fast simulation seldom does.
    """

    def __repr__(self) -> str:
        name = f" {self.experiment.name!r:.60}" if self.experiment.name else ""
        return f"<{type(self).__name__}{name} on {self.backend.label}: {self._brief}>"

    @property
    def _brief(self) -> str:
        return self.status

    @property
    def displacement(self) -> str:
        """A sentence that says so if a solution is measured elsewhere than it was found."""
        if self.found_on is None or self.found_on == self.backend:
            return ""
        return (
            f"These DAC values were found on {self.found_on.origin}, "
            f"but are measured on {self.backend.origin}."
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Run(Snapshot):
    """A search and its solution, or its state while it runs.

    Attributes
    ----------
    verdict : str
        The validation's summary. `is_proven_match` says whether it is a match.
    parameters : Parameters
        The solution by name, with codes, modes, intervals and the values in the cell.
    traces : VoltageTraces
        Its voltages beside the wanted ones, with times and units.
    notes : tuple of str
        What to know beside the verdict.
    measurements, hardware_runs : int
        What the search has spent, and what all phases take on the chip.

    Examples
    --------
    >>> run = dendrotune.run("amplitudes", seed=1)
    >>> run.verdict, run.parameters["coupling_1"].code
    """

    generations: tuple[Generation, ...] = ()
    populations: tuple[NDArray[np.int16], ...] = field(default=(), repr=False)
    """For each generation, the settings measured. A solution file keeps only the last."""
    validation: Validation | None = None
    front: tuple[Member, ...] = field(default=(), repr=False)
    """The Pareto front at the last step, by its first error. Most strategies keep none."""

    @property
    def estimate(self) -> Estimate | None:
        return self.estimate_at(-1)

    # These views are made in a higher layer.
    @property
    def parameters(self) -> Any:
        return pkgutil.resolve_name("dendrotune.report.tables:parameters_of")(self)

    @property
    def traces(self) -> Any:
        return pkgutil.resolve_name("dendrotune.report.tables:traces_of")(self)

    def _repr_html_(self) -> str:
        return str(pkgutil.resolve_name("dendrotune.report.tables:run_html")(self))

    @property
    def _brief(self) -> str:
        return f"{counted(self.measurements, 'measurement')}. {self.verdict}"

    @property
    def chosen(self) -> int | None:
        """The number of the front's member whose settings are the run's."""
        settings = self.estimate.settings if self.estimate else None
        return next((n for n, each in enumerate(self.front) if each.settings == settings), None)

    def with_member(self, number: int) -> Self:
        """The run with that member of its front as the winner, which is not validated yet."""
        if not self.front or self.estimate is None:
            raise InputError("this run has no Pareto front; the strategy nsga-ii finds one")
        if not 0 <= number < len(self.front):
            raise InputError(f"must be from 0 to {len(self.front) - 1}", "member")
        estimate = replace(self.front[number].estimate, modes=self.estimate.modes)
        last = replace(self.generations[-1], estimate=estimate)
        return replace(self, generations=(*self.generations[:-1], last), validation=None)

    def is_last_step(self, step: int) -> bool:
        return step == -1 or step >= len(self.generations) - 1

    def score_at(self, step: int) -> float | None:
        """The search's own score of its winner: the expected fitness, or else the best seen."""
        if (estimate := self.estimate_at(step)) is None:
            return None
        return self.generations[step].best if estimate.error is None else estimate.error

    @property
    def miss(self) -> float | None:
        """How far the winner is from the target: as validated, or else as the search scored it."""
        return self.validation.miss if self.validation else self.score_at(-1)

    @property
    def is_proven_match(self) -> bool:
        return self.validation is not None and self.validation.is_proven_match

    def experiment_at(self, step: int) -> Experiment:
        """The experiment with the modes in which that step's estimate holds."""
        estimate = self.estimate_at(step)
        modes = estimate.modes if estimate else None
        return self.experiment if modes is None else self.experiment.with_modes(modes)

    def estimate_at(self, step: int) -> Estimate | None:
        return self.generations[step].estimate if self.generations else None

    @property
    def measurements(self) -> int:
        return self.generations[-1].measurements if self.generations else 0

    @property
    def verdict(self) -> str:
        """The validation's summary, or a sentence that says why there is none."""
        if self.validation:
            return self.validation.summary
        if self.status == "finished":
            return f"Not validated: {NOT_VALIDATED[self.why_not_validated]}."
        return "Searching." if self.status == "running" else f"Not validated: {self.status} early."

    @property
    def why_not_validated(self) -> Literal["predicted", "failed", "skipped"]:
        """For a finished run that has no validation."""
        search = self.experiment.search
        if search.budget == 0 and not search.validations:
            return "predicted"
        return "skipped" if search.validations == 0 else "failed"

    @property
    def findings(self) -> tuple[Note, ...]:
        """All that the user should know beside the verdict."""
        found: list[Note] = []
        if validation := self.validation:
            if validation.verdict == "match" and not validation.is_proven_match:
                found.append(notes.UnprovenMatch())
            if (overall := validation.overall) and overall.needs_a_wider_limit:
                found.append(notes.BeyondLimit(overall.sufficient_limit))
            if validation.outliers:
                found.append(notes.Outliers(validation.outliers, "validation"))
        if estimate := self.estimate:
            # A value that falls short does no harm if the neuron matches all the same.
            harmless = (notes.BeyondRange,) if self.is_proven_match else ()
            found += [x for x in estimate.findings if not isinstance(x, harmless)]
            neuron, is_miss = self.experiment.neuron, validation and validation.verdict == "miss"
            # A neuron that fires has parameters that are meant to be at their lowest.
            if neuron.parts:
                if is_miss and set(neuron.tune) < set(TUNED_FOR_FIRING):
                    found.append(notes.Hint("more kinds"))
            elif limited := neuron.genome().at_limit(np.array(estimate.settings)):
                found.append(notes.AtLimit(tuple(limited)))
                if is_miss and not estimate.findings:
                    found.append(notes.Hint("another mode"))
        if (origin := self.experiment.target.measured_on) not in ("", self.backend.origin):
            if origin == self.backend.label:
                origin += ", from circuit 0 on"
            found.append(notes.TargetFromElsewhere(origin))
        if self.failures:
            found.append(notes.Failures(self.failures))
        if self.damage:
            found.append(notes.Remark(self.damage))
        return tuple(found)

    @property
    def notes(self) -> tuple[str, ...]:
        """The findings as sentences."""
        return tuple(sentence(note, self.experiment) for note in self.findings)


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Snapshot):
    """The state of a grid over leak and coupling."""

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

    @property
    def shortfall(self) -> str:
        """A sentence on what has failed and why, or nothing."""
        heights = self.maps()[1]
        if self.status == "finished" and (lost := int(np.isnan(heights).sum())):
            return f"{lost:,} of {heights.size:,} points failed: {self.failure_reason}"
        return _failed(self)


@dataclass(frozen=True)
class Sample:
    """The successful repeats of one setting."""

    label: str
    settings: Ints
    spikes: int
    observed: Observation
    lengths: Floats
    """For each repeat; NaN where an amplitude is missing."""
    validation: Validation | None = None
    """For a solution, once all its repeats are taken."""
    judged_by: Experiment | None = None

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.observed.inputs

    @property
    def amplitudes(self) -> Floats:
        """(repeat, compartment, input)"""
        return self.observed.peaks

    @property
    def judged_amplitudes(self) -> Floats:
        """The amplitudes as a verdict takes them, which may be without the read-out's gains."""
        gains = readout_gains(self.judged_by)[:, None] if self.judged_by else 1
        return self.amplitudes / gains


@dataclass(frozen=True, kw_only=True, repr=False)
class Samples(Snapshot):
    """The state of repeated measurements, with a sample for each setting."""

    samples: tuple[Sample, ...] = ()
    validates: bool = False
    """Whether these are solutions, measured beside their target."""

    @property
    def reference(self) -> Sample | None:
        """A validation's sample of the target's reference. It comes first, and is not judged."""
        if self.validates and self.samples and self.samples[0].judged_by is None:
            return self.samples[0]
        return None

    @property
    def solutions(self) -> tuple[Sample, ...]:
        """All samples but the reference."""
        return self.samples[1:] if self.reference else self.samples

    @property
    def shortfall(self) -> str:
        """A sentence on what has failed and why, or nothing."""
        return _failed(self)


def _failed(result: Snapshot) -> str:
    count = counted(result.failures, "measurement")
    return f"{count} failed: {result.failure_reason}" if result.failures else ""


@dataclass(frozen=True, kw_only=True, repr=False)
class Recording(Snapshot):
    """One measurement with the samples of its traces."""

    settings: Ints
    traces: Traces | None = None
    """None from a back end that returns only amplitudes."""
    amplitudes: Floats | None = None
    """For each compartment, with the input at the experiment's input site."""


@dataclass(frozen=True, kw_only=True, repr=False)
class SharedResult(Snapshot):
    """The state of a job on several neurons. Its back end and placement are those of the first."""

    placements: tuple[Placement | None, ...] = ()
    faults: Mapping[int, CircuitFault] = field(default_factory=dict)
    """What is wrong with each bad circuit, as found now or remembered."""
    chip_seconds: float = 0.0
    """What its hardware runs take on the chip, by the assumed cost model."""
    cadc_gain: float | None = None
    """The median, in steps of the fast ADC; None if the CADC was not used."""
    chip_model: Path | None = None
    """The file that it adds to."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Survey(SharedResult):
    """The state of a survey of circuits."""

    measurements: int = 0
    """Of each neuron."""
    learnt: int = 0
    """The neurons whose circuits were added to the model."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Neurons(SharedResult):
    """The state of copies of one neuron that are tuned together."""

    runs: tuple[Run, ...] = ()
    """One for each copy, once the target is known."""
    problems: Mapping[int, str] = field(default_factory=dict)
    """Why a copy failed, by its number."""
    folder: Path | None = None
    was_finished: bool = False
    """Whether the folder held this result before the job began."""

    @property
    def _brief(self) -> str:
        return f"{self.status}, {self.matches} of {len(self.runs)} match"

    @property
    def matches(self) -> int:
        return sum(run.is_proven_match for run in self.runs)

    @property
    def undecided(self) -> list[int]:
        """The copies whose verdict more measurements could give."""
        return [
            copy
            for copy, run in enumerate(self.runs)
            if run.estimate
            and copy not in self.problems
            and (
                not run.validation or run.validation.tolerance is None or run.validation.wants_more
            )
        ]

    @property
    def advice(self) -> str:
        """A sentence on what may help the copies that miss, or nothing."""
        wider = (x for run in self.runs for x in run.findings if isinstance(x, notes.BeyondLimit))
        if widest := max(wider, key=lambda note: note.enough, default=None):
            return sentence(widest, self.experiment)
        misses = sum(bool(run.validation and run.validation.verdict == "miss") for run in self.runs)
        if not misses or len(self.experiment.neuron.tune) == len(KINDS):
            return ""
        return (
            "Circuits differ in their gains, so tune all five kinds of parameter for equal neurons "
            f"(--tune {','.join(KINDS)})."
        )

    def verdict_of(self, copy: int) -> str:
        problem = self.problems.get(copy)
        return f"Failed: {problem}" if problem else self.runs[copy].verdict


@dataclass(frozen=True)
class StudyRun:
    """One finished search of a study."""

    run: Run
    errors: Floats | None
    """Each generation's noise-free RMS error, where the back end can tell."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Study(Snapshot):
    """The state of a study, with its finished runs."""

    runs: tuple[StudyRun, ...] = ()
