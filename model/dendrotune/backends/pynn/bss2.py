"""The BrainScaleS-2 back end, for one neuron or for several on the same chip."""

import base64
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dendrotune import protocols
from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, BackendChoice, Request
from dendrotune.backends.host import Host, Requests
from dendrotune.backends.pynn import calibrations
from dendrotune.backends.pynn.backend import (
    PynnBackend,
    Reading,
    as_features,
    as_response,
    patience,
)
from dendrotune.backends.pynn.child.network import Layout, Tuning
from dendrotune.backends.pynn.child.packing import Played, unpack, unpack_repeats, unpack_sweeps
from dendrotune.backends.pynn.process import Child, ChildFailed, Connection
from dendrotune.backends.virtual import IdealChip
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment, Neuron, Protocol
from dendrotune.features.responses import in_bins
from dendrotune.hardware.cadc import Sweeps
from dendrotune.hardware.cost import CADC_RUN_SECONDS, SETTLING_SECONDS, chip_seconds, run_seconds
from dendrotune.hardware.firing import Clocks, choose_clocks, lead_in_us
from dendrotune.hardware.placement import Placement, input_weights
from dendrotune.hardware.schedule import (
    LONGEST_FIRING_PROTOCOL_US,
    LONGEST_PROTOCOL_US,
    HardwareRun,
    read_together,
    runs,
)
from dendrotune.hardware.stimuli import (
    FRACTION_SOURCES,
    Stimuli,
    fits_firing,
    most_sources,
    most_sources_for,
    sources_for_firing,
)
from dendrotune.hardware.wiring import wire
from dendrotune.neuron.inputs import input_code
from dendrotune.observe.observation import PEAK, Observation
from dendrotune.observe.traces import SPIKE_SAMPLE, Traces
from dendrotune.results import BackendInfo

_MOST_COMPARTMENTS = 6
_PLAIN_STEPS = 15.0
"""An EPSP that should be this high is visible on any working chip."""
_NOISE_MAXIMUM = 6.0
"""In SDs of the baseline: noise alone stays below."""
_PLAIN_FADING, _LEAST_FADING = 0.7, 0.9
_MOST_CANDIDATES = 4


def candidates(copies: int) -> list[int]:
    """The copies to try in turn. They lie far apart, since neighbours may share a fault."""
    count = min(copies, _MOST_CANDIDATES)
    return [copies * i // count for i in range(count)]


def _nominal_peaks(neuron: Neuron, site: int) -> Floats:
    nominal = IdealChip(Experiment(neuron=neuron), BackendChoice())
    return nominal.noise_free(neuron.space.untuned[None], [site])[0, :, 0]


class FirstContact:
    """The test measurement after connecting, and what it should show.

    It uses the paper's modes and input, for which we know what to expect of a real chip. Large
    compartments lower the EPSP, so they get as many more sources as make up for that.
    """

    def __init__(self, neuron: Neuron) -> None:
        tree, self.site = neuron.tree, neuron.input_site
        self.neuron = Neuron.parse({"parents": tree.parents, "circuits": neuron.circuits})
        self.settings = self.neuron.space.untuned
        of_pairs = _nominal_peaks(Neuron.parse({"parents": tree.parents}), self.site)
        peaks, usual = _nominal_peaks(self.neuron, self.site), Protocol().sources
        wanted = round(usual * of_pairs[self.site] / peaks[self.site])
        self.protocol = Protocol(spikes=30, sources=min(wanted, most_sources(tree.size)))
        self._expected = peaks * self.protocol.sources / usual
        highest = np.argsort(-self._expected)[:_MOST_COMPARTMENTS].tolist()
        self.compartments: list[int] = [
            i for i in highest if i == self.site or self._expected[i] >= _PLAIN_STEPS
        ]

    def problem(self, traces: Traces) -> str | None:
        """What is wrong with the traces of its `compartments`, if anything."""
        heights = dict(zip(self.compartments, traces.amplitudes, strict=True))
        noise = _NOISE_MAXIMUM * np.nanstd(traces.averages[:, :SPIKE_SAMPLE])
        if not heights[self.site] > noise:
            return (
                f"no EPSP appears in compartment {self.site}. "
                "Check that the calibration is a spiking one, made for this chip"
            )
        for link in self.neuron.tree.links:
            near, far = sorted(link, key=lambda i: -self._expected[i])
            if near not in heights or far not in heights:
                continue
            should_fade = self._expected[far] < _PLAIN_FADING * self._expected[near]
            if not heights[far] > noise:
                fault = f"does not reach compartment {far} from {near}"
            elif should_fade and heights[far] > _LEAST_FADING * heights[near]:
                fault = f"does not fade from compartment {near} to {far}"
            else:
                continue
            return (
                f"the EPSP {fault} ({heights[near]:.0f}, then {heights[far]:.0f} ADC steps). "
                "Try another first circuit"
            )
        return None


Settings = Mapping[int, Ints]
"""One row for each copy that is to be read, by its number."""
_CONNECTING_SECONDS = 60.0


class Part(NamedTuple):
    """What one copy is played."""

    settings: Ints
    protocol: protocols.Protocol
    stimuli: Stimuli


def spikes_for(request: Request) -> int:
    """The spikes that a request takes, which for an unbiased peak are at least two."""
    return max(request.spikes, 2) if request.unbiased else request.spikes


class Bss2Chip:
    """Measures the copies of a neuron through one child process.

    If a measurement fails for one copy alone, the exception is returned as that copy's answer. Only
    the stimulus is taken from a request.
    """

    def __init__(self, copies: Sequence[Backend], count_runs: Callable[[int], None]) -> None:
        """It gives each copy its `info`, and tells `count_runs` of runs beside measurements."""
        self._copies, self._count_runs = copies, count_runs
        self._choice = copies[0].choice
        self.connection = Connection(self._choice, self._connect)
        self.is_new_api = True
        """Whether PyNN is that of June 2026 or later, whose runs take longer."""
        self.has_cadc = False
        self._calibration: bytes | None = None
        """Set by the first connection. A restart brings it along, in case the night has passed."""

    def measure(self, settings: Settings, request: Request) -> dict[int, Reading | ChildFailed]:
        def reading(compartments: list[Any]) -> Reading:
            peaks, traces = zip(*compartments, strict=True)
            return np.array(peaks), np.array(traces)

        answers = self._read(
            "measure",
            settings,
            request,
            inputs=list(request.inputs),
            spikes=spikes_for(request),
            unbiased=request.unbiased,
        )
        return {n: x if isinstance(x, ChildFailed) else reading(x) for n, x in answers.items()}

    def record(self, settings: Settings, request: Request) -> dict[int, Traces | ChildFailed]:
        site, spikes = request.inputs[0], request.spikes
        answers = self._read("record", settings, request, site=site, spikes=spikes)
        return {n: x if isinstance(x, ChildFailed) else unpack(x) for n, x in answers.items()}

    def sample(self, settings: Settings, request: Request) -> dict[int, Sweeps]:
        if not self.has_cadc:
            raise BackendError(
                "this pynn_brainscales cannot read the CADC: it predates February 2026"
            )
        inputs, spikes = list(request.inputs), request.spikes
        packed = self._call("sample", settings, CADC_RUN_SECONDS, inputs=inputs, spikes=spikes)
        return {
            number: unpack_sweeps(each, len(inputs), spikes)
            for number, each in zip(settings, packed, strict=True)
        }

    def play(self, parts: Mapping[int, Part]) -> dict[int, Played]:
        """Each copy's voltages and spikes. Their stimuli differ only in weights and currents."""
        space = self._copies[0].neuron.space
        tunings = self._tunings({number: part.settings for number, part in parts.items()})
        recorded, reweights = [], []
        for tuning, (number, (_, protocol, stimuli)) in zip(tunings, parts.items(), strict=True):
            placement = _placement(self._copies[number])
            for site, weights, _ in stimuli.tuned:
                tuning["weights"][site] = weights
            tuning["weights"] += [each.weights for each in stimuli.added]
            for circuit, current in stimuli.currents.items():
                tuning["parameters"][placement.circuits.index(circuit)] |= current
            sites = list(dict.fromkeys(protocol.recorded))
            read_at = dict(zip(sites, placement.read_at(space, sites), strict=True))
            recorded.append([(site, read_at[site]) for site in protocol.recorded])
            targets = placement.active + [placement.active[x.site] for x in stimuli.added]
            reweights += [(i, targets[i], at, weights) for i, at, weights in stimuli.reweights]
        lead_in = max(lead_in_us(space, part.settings.tolist()) for part in parts.values())
        run = HardwareRun(np.empty(0), lead_in + protocol.duration)
        seconds = SETTLING_SECONDS + run_seconds(run, self.is_new_api)
        own_times = {each.site: each.times for each in stimuli.tuned}
        try:
            found = self.connection.call(
                "play",
                patience(self._choice.timeout, seconds),
                tunings=tunings,
                recorded=recorded,
                firing=list(space.parts.get("threshold", ())),
                lead_in=lead_in,
                duration=protocol.duration,
                repeats=protocol.repeats,
                inputs=[own_times.get(site, []) for site in range(space.tree.size)]
                + [each.times for each in stimuli.added],
                added=stimuli.added_synapses,
                pulses=[pulse for part in parts.values() for pulse in part.stimuli.pulses],
                reweights=reweights,
            )
        except ChildFailed as error:
            if error.kind == "OutOfRange":
                raise InputError(str(error)) from None
            raise
        return dict(zip(parts, map(unpack_repeats, found), strict=True))

    def _read(
        self, method: str, settings: Settings, request: Request, **arguments: object
    ) -> dict[int, Any]:
        longest = runs(len(request.inputs), request.spikes, request.unbiased)[0]
        seconds = run_seconds(longest, self.is_new_api)
        compartments = list(range(self._copies[0].neuron.compartments))
        answers = self._call(method, settings, seconds, compartments=compartments, **arguments)
        if all(each.get("error") == "BadTrace" for each in answers):
            self.connection.close()  # The link to the chip is to blame, not a circuit.
        return dict(zip(settings, map(_outcome, answers), strict=True))

    def _call(self, method: str, settings: Settings, seconds: float, **arguments: object) -> Any:
        """Calls the child with these settings. `seconds` are those of the longest run."""
        limit = patience(self._choice.timeout, SETTLING_SECONDS + seconds)
        return self.connection.call(method, limit, tunings=self._tunings(settings), **arguments)

    def _tunings(self, settings: Settings) -> list[Tuning]:
        """The values of these copies, on the clocks that suit them all."""
        copies = {number: self._copies[number] for number in settings}
        for number, copy in copies.items():
            copy.neuron.space.settings(settings[number].tolist())  # PyNN checks ranges too late
        clocks = choose_clocks((x.neuron.space, settings[n].tolist()) for n, x in copies.items())
        return [
            self._tuning(n, settings[n], x.neuron, x.protocol, clocks) for n, x in copies.items()
        ]

    def _tuning(
        self, number: int, settings: Ints, neuron: Neuron, protocol: Protocol, clocks: Clocks
    ) -> Tuning:
        space, row = neuron.space, settings.tolist()
        return Tuning(
            copy=number,
            parameters=_placement(self._copies[number]).configuration(space, row, clocks),
            weights=[[x] * protocol.sources for x in input_weights(space, row, protocol.weight)],
            clocks=clocks.configuration if space.parts else {},
        )

    def _connect(self, child: Child) -> None:
        if self._calibration is None:
            found, calibration = self._open_as_chosen(child)
        else:
            found, calibration = self._open_chip(child, "", self._calibration), self._calibration
            if found["chip"] != (before := self._copies[0].info.chip):
                raise BackendError(
                    f"the restart reached the chip {found['chip']} instead of {before}. "
                    "Make the launcher ask for that one, and resume"
                )
        self._check_first_contact(child)
        # Only now, so that a calibration is not tied to a chip on which it does not work.
        calibrations.keep(found["checksum"], calibration, found["chip"])
        self._calibration, self.is_new_api = calibration, found["is_new_api"]
        for copy in self._copies:
            copy.info = BackendInfo(
                "bss2",
                simulated=any(word in found["chip"].lower() for word in ("mock", "simulat")),
                chip=found["chip"],
                calibration=found["checksum"],
                circuits=tuple(each for own in _placement(copy).compartments for each in own),
            )

    def _open_as_chosen(self, child: Child) -> tuple[dict[str, Any], bytes]:
        """Opens the chip with the chosen calibration. Returns the child's report and that file."""
        word = self._choice.calibration.lower()
        checksum = word if calibrations.is_checksum(word) else ""
        path = "" if checksum or word == calibrations.NIGHTLY else self._choice.calibration
        stored = calibrations.kept(checksum)
        try:
            found = self._open_chip(child, path, stored)
        except ChildFailed as error:
            if checksum and error.kind == "NoNightlyCalibration":
                raise calibrations.not_found(checksum) from None
            raise
        if checksum and found["checksum"] != checksum:
            raise calibrations.not_found(checksum)
        if path or stored:
            calibrations.check_chip(found["checksum"], found["path"], found["chip"])
        return found, stored or base64.b64decode(found["content"])

    def _open_chip(self, child: Child, path: str, stored: bytes | None) -> dict[str, Any]:
        """Opens the chip with a calibration's path or stored bytes, or else the nightly one."""
        content = None if stored is None else base64.b64encode(stored).decode()
        driver = "dendrotune.backends.pynn.child.chip:Chip"
        return dict(child.call(driver, self._connecting_seconds, path=path, content=content))

    @property
    def _connecting_seconds(self) -> float:
        return self._choice.timeout + _CONNECTING_SECONDS

    def _build(self, child: Child, protocol: Protocol) -> None:
        self.has_cadc = child.call(
            "build",
            self._connecting_seconds,
            layouts=[_layout(_placement(copy)) for copy in self._copies],
            sources=protocol.sources,
            weight=protocol.weight,
        )

    def _check_first_contact(self, child: Child) -> None:
        """Raises unless some copy shows a plausible EPSP, then builds the experiment's network."""
        contact, protocol = FirstContact(self._copies[0].neuron), self._copies[0].protocol
        self._build(child, contact.protocol)
        problems: list[str] = []
        for number in candidates(len(self._copies)):
            if (problem := self._contact_problem(child, contact, number)) is None:
                break
            problems.append(problem)
        else:
            if len(problems) == 1:
                raise ChildFailed(problems[0])
            raise ChildFailed(
                f"none of the {len(problems)} copies tried works; in the first, {problems[0]}"
            )
        if protocol.model_copy(update={"spikes": contact.protocol.spikes}) != contact.protocol:
            self._build(child, protocol)

    def _contact_problem(self, child: Child, contact: FirstContact, number: int) -> str | None:
        (answer,) = child.call(
            "record",
            self._connecting_seconds,
            tunings=[
                self._tuning(number, contact.settings, contact.neuron, contact.protocol, Clocks())
            ],
            compartments=contact.compartments,
            site=contact.site,
            spikes=contact.protocol.spikes,
        )
        each = len(runs(1, contact.protocol.spikes))
        recorded = _layout(_placement(self._copies[number]))["recorded"]
        self._count_runs(each * len(read_together([recorded[i] for i in contact.compartments])))
        found = _outcome(answer)
        return str(found) if isinstance(found, ChildFailed) else contact.problem(unpack(found))


def _outcome(answer: dict[str, Any]) -> Any:
    return ChildFailed(answer["reason"], answer["error"]) if "error" in answer else answer["result"]


def _placement(copy: Backend) -> Placement:
    assert copy.placement
    return copy.placement


def _layout(placement: Placement) -> Layout:
    circuits = placement.circuits
    recorded = [circuits[position] for position in placement.recorded]
    return Layout(circuits=circuits, active=placement.active, recorded=recorded)


_Found = TypeVar("_Found")


class Bss2Backend(PynnBackend):
    """One neuron on a BrainScaleS-2 chip, which it may share with copies of itself."""

    host = "dendrotune.backends.pynn.bss2:Bss2Host"
    longest_protocol = LONGEST_PROTOCOL_US
    placement: Placement

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self.placement = self.layout(choice.first_circuit)
        if self.protocol.sources > (most := most_sources_for(self.placement)):
            raise InputError(
                f"BrainScaleS-2 can route at most {most} sources to each of "
                f"{self.neuron.compartments} compartments, and validating stimulates them all",
                "protocol.sources",
            )
        if self.neuron.space.parts:
            self.longest_protocol = LONGEST_FIRING_PROTOCOL_US
            if not fits_firing(self.placement.active, self.protocol.sources):
                raise InputError(
                    "a neuron that fires needs them for excitation and for inhibition, and "
                    f"BrainScaleS-2 cannot route so many to {self.neuron.compartments} "
                    f"compartments; {sources_for_firing(self.neuron.compartments)} would fit",
                    "protocol.sources",
                )
        self._is_spacious = experiment.target.basis.from_outside
        self.join(Bss2Chip([self], self._count_runs), 0)

    def join(self, chip: Bss2Chip, number: int) -> None:
        """Attaches this back end to a shared chip as one of its copies. Call it before `open`."""
        self._chip, self._number, self.connection = chip, number, chip.connection

    def layout(self, first_circuit: int) -> Placement:
        return wire(self.neuron.space, first_circuit)

    def seconds(self, inputs: int) -> float:
        spikes = self.protocol.spikes
        return chip_seconds(
            self.neuron.compartments, inputs, spikes, self._chip.is_new_api, self._is_spacious
        )

    def hardware_runs(self, request: Request) -> int:
        if request.protocols:
            return sum(each.repeats * self._turns(each) for each in request.protocols)
        return super().hardware_runs(replace(request, spikes=spikes_for(request)))

    def _turns(self, protocol: protocols.Protocol) -> int:
        """The runs of one repeat. Two compartments that have just one column may not pair."""
        sites = list(dict.fromkeys(protocol.recorded))
        return max(1, len(read_together(self.placement.read_at(self.neuron.space, sites))))

    def record(self, request: Request) -> Traces:
        return self._own(self._chip.record({self._number: request.settings[0]}, request))

    def _read(self, request: Request, settings: Ints) -> Reading:
        return self._own(self._chip.measure({self._number: settings}, request))

    def _play(self, settings: Ints, protocol: protocols.Protocol) -> Played:
        # A passive neuron's trains may take further synapses, so only the routing limits them.
        self.check_protocol(protocol if self.neuron.space.parts else replace(protocol, trains=()))
        fires = bool(self.neuron.space.parts)
        stimuli = Stimuli.of(protocol, self.placement, self.protocol.sources, fires)
        return self._chip.play({self._number: Part(settings, protocol, stimuli)})[self._number]

    def part_in(self, settings: Ints, nominal: protocols.Protocol) -> Part:
        """Its part in a run whose sources serve several copies, each with weights of its own."""
        self.check_protocol(protocol := self.calibrated(replace(nominal, trains=()), settings))
        space = self.neuron.space
        trains = tuple(
            x._replace(weight=input_code(space, settings, x.site, x.weight, False))
            for x in nominal.trains
        )
        own = replace(protocol, trains=trains)
        return Part(settings, own, Stimuli.of_a_copy(own, self.placement, self.protocol.sources))

    def _own(self, answers: dict[int, _Found | ChildFailed]) -> _Found:
        if isinstance(answer := answers[self._number], ChildFailed):
            raise answer
        return answer

    def _count_runs(self, runs: int) -> None:
        self.uncounted_runs += runs


class Bss2Host(Host):
    """Joins the copies to one chip, and turns its answers into observations."""

    def __init__(self, copies: Sequence[Bss2Backend]) -> None:
        super().__init__(copies)
        uses = Counter(circuit for copy in copies for circuit in copy.placement.circuits)
        if shared := [circuit for circuit, count in uses.items() if count > 1]:
            raise InputError(f"two copies lie on circuit {shared[0]}")
        first = copies[0]
        if first.neuron.space.parts and not fits_firing(
            first.placement.active, first.protocol.sources, FRACTION_SOURCES
        ):
            raise InputError("are too many for copies of this neuron", "protocol.sources")
        self._own, self._chip = copies, Bss2Chip(copies, self._count_runs)
        for number, copy in enumerate(copies):
            copy.join(self._chip, number)

    def open(self, stop: Event) -> None:
        super().open(stop)
        self.has_cadc = self._chip.has_cadc

    def observe(self, requests: Requests) -> dict[int, Observation | Exception]:
        if not requests:
            return {}
        shared = next(iter(requests.values()))
        if shared.protocols:
            return self._played(requests)
        read = self._chip.record if shared.with_traces else self._chip.measure
        return {
            number: found if isinstance(found, Exception) else _observation(requests[number], found)
            for number, found in read(_settings(requests), shared).items()
        }

    def _played(self, requests: Requests) -> dict[int, Observation | Exception]:
        found: dict[int, dict[str, protocols.Response]] = {number: {} for number in requests}
        for k in range(len(next(iter(requests.values())).protocols)):
            parts = {
                n: self._own[n].part_in(x.settings[0], x.protocols[k]) for n, x in requests.items()
            }
            for number, played in self._chip.play(parts).items():
                protocol = requests[number].protocols[k]
                found[number][protocol.name] = in_bins(as_response(protocol, played), protocol)
        return {number: Observation((), {}, responses=[own]) for number, own in found.items()}

    def sample(self, requests: Requests) -> dict[int, Sweeps]:
        if not requests:
            return {}
        return self._chip.sample(_settings(requests), next(iter(requests.values())))

    def _count_runs(self, runs: int) -> None:
        self.uncounted_runs += runs


def _settings(requests: Requests) -> Settings:
    return {number: request.settings[0] for number, request in requests.items()}


def _observation(request: Request, found: Reading | Traces) -> Observation:
    inputs = tuple(request.inputs)
    if isinstance(found, Traces):
        return Observation(inputs, {PEAK: found.amplitudes[None, :, None]}, found)
    return Observation(inputs, as_features(request, [found]))
