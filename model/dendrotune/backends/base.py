"""What a back end must offer, and what the workstation says about reaching it."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from threading import Event
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from dendrotune import limits
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import Root, setting
from dendrotune.features.bins import BINS
from dendrotune.features.responses import in_bins
from dendrotune.hardware.cost import hardware_runs, protocol_runs, protocol_seconds
from dendrotune.hardware.placement import Placement, input_weights
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.neuron.inputs import calibrated
from dendrotune.neuron.kinds import WEIGHT
from dendrotune.observe.epsps import SampledEpsps, average_epsps, epsp_protocols
from dendrotune.observe.observation import PEAK, TRACE, Observation
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.protocols import Protocol, Response, Responses
from dendrotune.registry import BACKENDS, backend_entry
from dendrotune.results import BackendInfo
from dendrotune.validation.tolerance import Coarseness

CHIP_SECONDS = 1.55
"""One measurement on the real chip: the paper's authors report 40 minutes for 1,550."""


class BackendChoice(Root):
    """Which back end to use, and how to reach it. It never comes from an opened file.

    Parameters
    ----------
    name : str
        "virtual", "ideal", "neuron", "bss2", or your rig as "module:function".
    chip, day : int
        The virtual chip, and the day of its drift.
    launcher, calibration, chip_model : str
        The command that starts PyNN's Python, a calibration's file, and a chip model's file.
    first_circuit : int
    timeout : float
        The seconds after which a rig's call or a run of PyNN counts as hung.

    Examples
    --------
    >>> dendrotune.run("length", dendrotune.BackendChoice(name="virtual", first_circuit=64))
    """

    name: str = setting(
        "virtual",
        "Back end",
        "virtual (the default), ideal, neuron, bss2, or your module:function.",
    )
    chip: int = setting(
        0, "Chip", "Which virtual chip: each has its own mismatch.", ge=0, le=limits.SEED
    )
    day: int = setting(
        0,
        "Day",
        "Lets a virtual chip drift: on any day after 0, it is about 5 % off what it was then.",
        ge=0,
        le=limits.SEED,
    )
    launcher: str = setting(
        "",
        "Launcher",
        "The command that starts a Python with pynn_brainscales or NEURON, such as "
        "'srun ... apptainer exec ... python'. Empty: this Python.",
    )
    calibration: str = setting(
        "",
        "Calibration",
        "A *_cocolist.pbin file, as the launched Python sees it, a result's checksum, or "
        "'nightly'. Empty: a stored result's own, or else today's.",
    )
    first_circuit: int = setting(
        0, "First circuit", "The neuron circuit at which the placement starts.", ge=0, le=511
    )
    chip_model: str = setting(
        "",
        "Chip model",
        "What is known about the chip: a file, or 'auto' for the one that this workstation keeps "
        "for it. A guided search starts from it and adds to it, and bad circuits are avoided.",
    )
    timeout: float = setting(
        120.0,
        "Timeout",
        "How long a rig's call, or one run of PyNN, may take before it counts as hung.",
        unit="s",
        gt=0,
        le=86_400,
    )

    @model_validator(mode="after")
    def _refuse_what_is_not_read(self) -> Self:
        if self.day and not backend_entry(self.name).numbered_chips:
            raise InputError(f"only a virtual chip can be made to drift, not {self.name}", "day")
        for key in self.model_fields_set:
            readers = [name for name, entry in BACKENDS.items() if key in entry.settings]
            # The default back end is a simulation, which must not stand in for the chip unasked.
            if readers and (self.name not in readers or "name" not in self.model_fields_set):
                advice = f"add --backend {' or '.join(readers)}"
                raise InputError(f"needs a back end that reads it; {advice}", key)
        return self


class Trial(NamedTuple):
    """Names a measurement, so that simulated noise depends on neither batching nor resuming."""

    seed: int
    stream: int
    step: int

    def part(self, row: int, protocol: int) -> "Trial":
        """Names one protocol of one row."""
        return self._replace(step=((self.step + 1) << 40) + (row << 12) + protocol)


@dataclass(frozen=True)
class Request:
    """A batch of settings to measure, with the stimulus and what to read."""

    settings: Ints
    """(batch, parameter)"""
    inputs: Sequence[int]
    """Where single EPSPs are evoked. Each input stands for one EPSP protocol."""
    spikes: int
    trial: Trial
    rows: Sequence[int]
    """For each setting, its place within the trial's step."""
    unbiased: bool = False
    """Asks for amplitudes that noise does not raise, instead of the paper's maximum."""
    with_traces: bool = False
    """Asks for every sample too, of one setting and one input."""
    features: tuple[str, ...] = (PEAK,)
    """What is wanted, among what the back end declares, and perhaps the late bins."""
    protocols: tuple[Protocol, ...] = ()
    """Any other stimuli. Each is played once at each setting."""

    @classmethod
    def of(
        cls, settings: Ints, inputs: Sequence[int], spikes: int = 10, seed: int = 0, step: int = 0
    ) -> "Request":
        batch = np.atleast_2d(settings)
        return cls(batch, inputs, spikes, Trial(seed, 0, step), range(len(batch)))


class Backend:
    """Something that sets a neuron's DACs, plays protocols to it and returns its responses.

    `play` is all that it needs. Single EPSPs are measured most, so it may find their peaks by a
    faster way in `measure`, or all their features in `read`.

    The constructor only checks; `open` connects, and `close` follows even after errors.

    From a measurement, an InputError or a BackendError ends the job. Any other exception, like a
    NaN, is a failed measurement and is tried again. A long wait raises Stopped once `stop` is set.
    """

    instant = False
    """It answers at once and occupies no device, so the window may measure without being asked."""
    costly = True
    """A lost measurement costs time, so each one is journalled and synced to the disk."""
    vectorised = False
    """It computes whole batches with NumPy in this process, in the time that `seconds` says."""
    reproducible = False
    """The same request always gives the same answer, so a study may reuse earlier runs."""
    parallel = False
    """Copies of it may measure at once, each in a process of its own."""
    is_steady = False
    """It is built never to fail now and then, so no repeats are spent on showing that."""
    ceiling: float = ADC_MAX
    """Readings from here on are clipped. Instruments report that as 1023, 65535 or 9.9e37."""
    doubtful_from: float = np.inf
    """Readings from here on may be clipped without showing it."""
    features: tuple[str, ...] = (PEAK,)
    """What `observe` finds."""
    bins = BINS
    """How many of a trace's bins it reaches. The later ones are NaN."""
    rows_at_once: int | None = None
    """Set where that many rows share their hardware runs."""
    uncounted_runs = 0
    """Hardware runs that it made beside measurements. Whoever counts them sets this back."""
    reads_membrane = False
    """Whether it reads every compartment with the same gain, so that none need be measured."""
    has_modes = True
    """Whether it can scale each DAC by a mode, so that a search may choose them."""
    has_sizes = True
    """Whether a compartment can have more than two circuits."""
    highest_codes: ClassVar[Mapping[str, int]] = {}
    """By kind, where it takes fewer codes than the chip."""
    fixed_codes: Mapping[str, int] = {}
    """By kind, the code that stands for one which it cannot set. Valid after `open`."""
    longest_protocol = 16_000.0
    """In µs. The chip's software needs about 16 MB for each millisecond that it records."""
    host = "dendrotune.backends.host:Host"
    """Names the class that holds several of it on one chip. Empty if it has only one neuron."""
    placement: Placement | None = None
    """None where it has no circuits."""
    info: BackendInfo
    """Valid after `open`."""

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        self.neuron = experiment.neuron
        self.protocol = experiment.protocol
        self.choice = choice
        self.stop = Event()

    def open(self, stop: Event) -> None:
        self.stop = stop

    def close(self) -> None:
        pass

    @property
    def trace_bins(self) -> int:
        """How many bins its traces have, which is 0 if it finds only peaks."""
        return self.bins if TRACE in self.features else 0

    def seconds(self, inputs: int) -> float:
        """The expected time of one measurement."""
        return CHIP_SECONDS

    def hardware_runs(self, request: Request) -> int:
        """What each of its settings takes on the chip, or would take there."""
        if request.protocols:
            return sum(protocol_runs(each) for each in request.protocols)
        return hardware_runs(
            self.neuron.compartments, len(request.inputs) or 1, request.spikes, request.unbiased
        )

    def seconds_of(self, request: Request) -> float:
        """The expected time of each of its settings."""
        if request.protocols:
            return sum(protocol_seconds(each) for each in request.protocols)
        return self.seconds(len(request.inputs))

    def set_modes(self, modes: Mapping[str, str]) -> None:
        """Sets the modes that are "auto", for the measurements from here on."""
        self.neuron = self.neuron.model_copy(update={"modes": dict(modes)})

    def measure(self, request: Request) -> Floats:
        """The peaks of single EPSPs in ADC steps, as (batch, compartment, input)."""
        samples = self.played_epsps(request)
        return SampledEpsps(TIMES, self.choice.name).peaks(samples, request.unbiased)

    def played_epsps(self, request: Request) -> Floats:
        """Plays the EPSP protocols. Returns averages as (batch, compartment, input, time)."""
        found = []
        for row, settings in zip(request.rows, request.settings, strict=True):
            weights = input_weights(self.neuron.space, settings.tolist(), self.protocol.weight)
            summed = [self.protocol.sources * each for each in weights]
            protocols = epsp_protocols(request.inputs, summed, request.spikes, request.unbiased)
            played = (
                (x, self.play(settings, x, request.trial.part(row, k)))
                for k, x in enumerate(protocols)
            )
            found.append(average_epsps(played))
        return np.array(found)

    def respond(self, request: Request) -> list[Responses]:
        """For each setting, the responses to the request's protocols, with binned voltages."""
        return [
            {
                x.name: in_bins(
                    self.play(settings, self.calibrated(x, settings), request.trial.part(row, k)), x
                )
                for k, x in enumerate(request.protocols)
            }
            for row, settings in zip(request.rows, request.settings, strict=True)
        ]

    def play(self, settings: Ints, protocol: Protocol, trial: Trial) -> Response:
        """Plays any stimuli at one row of settings. It refuses those that it cannot give."""
        raise InputError(f"{self.choice.name} measures only single EPSPs", "backend")

    @property
    def highest_weight(self) -> int:
        """Of a spike train, whose weight is shared evenly among the experiment's sources."""
        return self.protocol.sources * WEIGHT.highest

    def calibrated(self, protocol: Protocol, settings: Ints) -> Protocol:
        """The protocol with the weights and currents that these settings ask for."""
        return calibrated(protocol, self.neuron.space, settings, self.highest_weight)

    def check_protocol(self, protocol: Protocol) -> None:
        """Refuses stimuli that the chip cannot give."""
        if not 0 < protocol.duration <= self.longest_protocol:
            raise InputError(f"a protocol lasts at most {self.longest_protocol:,g} µs")
        if any(abs(train.weight) > self.highest_weight for train in protocol.trains):
            raise InputError(f"a weight is at most {self.highest_weight}, of either sign")
        if any(abs(step.code) > limits.DAC_MAX for step in protocol.steps):
            raise InputError(f"a current's code is at most {limits.DAC_MAX}, of either sign")
        ordered = sorted(protocol.steps)
        for first, second in itertools.pairwise(ordered):
            is_other = first.code != second.code or second.start < first.stop
            if first.site == second.site and is_other:
                raise InputError(f"compartment {first.site} gets only one current in a run")

    def layout(self, first_circuit: int) -> Placement | None:
        """How the neuron would lie from that circuit on."""
        return None

    def place(self, placement: Placement) -> None:
        """Takes the circuits of a stored result instead of its own. It comes before `open`."""
        self.placement = placement

    def reproduce(self, then: BackendInfo) -> None:
        """Makes a simulation behave as it did for a stored result. It comes before `open`."""

    def coarseness(self, request: Request) -> Coarseness:
        """How far its validations' repeats fall short of the protocol's measurement."""
        return Coarseness()

    def queue(self, request: Request) -> bool:
        """Announces the next `observe`. If True, the job should let others catch up first."""
        return False

    def observe(self, request: Request) -> Observation:
        """The one way in which jobs measure. A clipped peak comes back as infinite."""
        if request.protocols:
            return Observation((), {}, responses=self.respond(request))
        traces = self.record(request) if request.with_traces else None
        found = {PEAK: traces.amplitudes[None, :, None]} if traces else self.read(request)
        if PEAK in found:
            found[PEAK] = np.where(self.clipped(found[PEAK]), np.inf, found[PEAK])
        return Observation(tuple(request.inputs), found, traces)

    def read(self, request: Request) -> dict[str, Floats]:
        """The requested features, all from the same trials. Override it to add to the peaks."""
        return {PEAK: self.measure(request)}

    def clipped(self, amplitudes: Floats) -> NDArray[np.bool_]:
        return np.abs(amplitudes) >= self.ceiling

    def record(self, request: Request) -> Traces | None:
        """The traces of one setting and one input, unless it only has amplitudes."""
        return None

    def noise_free_traces(self, settings: Ints, inputs: Sequence[int]) -> Floats | None:
        """As `noise_free`, for binned traces."""
        return None

    def noise_free(self, settings: Ints, inputs: Sequence[int]) -> Floats | None:
        """The true amplitudes, if they are known for free. For scoring only, never for a search."""
        return None

    def truth(self, settings: Ints, inputs: Sequence[int]) -> Observation | None:
        """All that is known without noise."""
        found = {
            PEAK: self.noise_free(settings, inputs),
            TRACE: self.noise_free_traces(settings, inputs),
        }
        known = {name: values for name, values in found.items() if values is not None}
        return Observation(tuple(inputs), known) if known else None
