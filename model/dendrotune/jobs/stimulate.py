"""Plays any stimuli to a solution, in the cell's units."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats
from dendrotune.backends.base import BackendChoice, Request, Trial
from dendrotune.errors import BackendError, DendrotuneError, InputError, Stopped
from dendrotune.experiment.cell_model import CellModel
from dendrotune.failures import NOT_A_NUMBER, Failure
from dendrotune.features.bins import binned
from dendrotune.hardware.cost import protocol_runs
from dendrotune.hardware.placement import input_weights
from dendrotune.hardware.schedule import BASELINE_US, read_together
from dendrotune.jobs.job import BackendSource, Job
from dendrotune.jobs.loading import load_run
from dendrotune.jobs.measuring.acquisition import ATTEMPTS
from dendrotune.jobs.specs import JobSpec
from dendrotune.neuron.circuit import STEPS_PER_CURRENT_CODE, STEPS_PER_WEIGHT
from dendrotune.neuron.inputs import dithered, input_code, nominal_input
from dendrotune.objectives.goal import readout_gains
from dendrotune.protocols import CurrentStep, Protocol, Response, SpikeTrain
from dendrotune.report.responses import winner_responses
from dendrotune.report.scaling import input_currents, scaling_of
from dendrotune.results import BackendInfo, Run
from dendrotune.storage.stimulation import (
    CellProtocol,
    Current,
    Given,
    Input,
    Stimulation,
    read_protocol,
)

Sort = Literal["excitation", "inhibition", "current source", "current sink"]

Worths = dict["_Channel", Floats]
"""What the codes of a solution's inputs were measured to be worth, kept from play to play."""

_STREAM = 1000
"""Of simulated noise, beyond those of a journal's phases."""
_PROBE_TIMES = BASELINE_US + 600.0 * np.arange(24)
_PROBE_BIN_US, _PROBE_US = 0.5, 80.0
_PROBE_EDGES = np.r_[-BASELINE_US, np.arange(0, _PROBE_US + _PROBE_BIN_US, _PROBE_BIN_US)]
_PROBE_REPEATS = 2
_FAINTEST_STEPS, _CLEAR_STEPS, _LINEAR_STEPS = 2.0, 20.0, 150.0
"""A probe's response can be told from noise, is well above it, and stays in the linear range."""
_NEAR = 1.3
"""A code within this factor of one that was probed needs no probe of its own."""
_WORST_ROUNDING = 0.1
_WORST_DRIFT, _NOISE_STEPS = 0.15, 5.0
"""By this share and these steps, a test input's EPSP may differ from the solution's."""


class _Channel(NamedTuple):
    """One way of driving one compartment. Its codes are counted without their sign."""

    site: int
    sort: Sort

    @property
    def is_step(self) -> bool:
        return self.sort in ("current source", "current sink")

    @property
    def sign(self) -> int:
        return 1 if self.sort in ("excitation", "current source") else -1


class _Probe(NamedTuple):
    code: int
    response: Floats
    """Above rest and with the stimulus's sign taken out, in even bins."""

    @property
    def height(self) -> float:
        return float(self.response.max())

    def code_for(self, steps: float) -> float:
        return self.code * steps / max(self.height, 1e-9)


class StimulateJob(Job[Stimulation]):
    """Finds the codes that the protocol's stimuli need, and then plays its repeats one by one."""

    _lead_us = 0.0
    """Recorded before the protocol."""
    exploring: Worths | None = None
    """To one who explores, the nearest current of the chip will do, even if it clips."""

    def __init__(
        self, run: Run, protocol: CellProtocol, backend: BackendSource, seed: int | None = None
    ) -> None:
        if run.estimate is None:
            raise InputError("there is no solution to stimulate yet: run a search first")
        solved = run.experiment_at(-1)
        super().__init__(solved if seed is None else solved.edited({"search.seed": seed}), backend)
        self.found_on = run.backend
        self._keep_placement(run.backend, run.placement)
        self._protocol, self._settings = protocol, np.array(run.estimate.settings)
        self._scaling = scaling_of(run)
        self._ms = self._scaling.ms_per_us.value
        self._plays = 0

        protocol.check_on(solved.neuron)
        longest = (self.backend.longest_protocol - self._lead_us) * self._ms
        if not self._ms <= protocol.duration_ms <= longest:
            raise InputError(
                f"this neuron can be recorded for {self._ms:g} to {longest:,g} ms in one run, "
                f"not {protocol.duration_ms:,g}",
                "duration_ms",
            )
        each_us = protocol.duration_ms / self._ms * solved.neuron.compartments
        if protocol.repeats > (most := int(limits.PROTOCOL_US / each_us)):
            raise InputError(f"must be at most {most:,} for so long a recording", "repeats")
        self._channels: dict[str, _Channel] = {}
        for key, each in protocol.stimuli():
            sorts: tuple[Sort, Sort] = ("excitation", "inhibition")
            if isinstance(each, Current):
                sorts = ("current source", "current sink")
            self._channels[key] = _Channel(each.site(solved.neuron), sorts[each.pa < 0])

    @property
    def planned(self) -> int:
        return self._protocol.repeats

    @property
    def planned_hardware_runs(self) -> int:
        sites = range(self.experiment.neuron.compartments)
        return self._protocol.repeats * len(read_together(sites))

    @property
    def inputs(self) -> Sequence[int]:
        return (self.experiment.neuron.input_site,)

    def _first_state(self) -> Stimulation:
        assert self.found_on is not None
        if not _is_same_neuron(self.found_on, self.backend.info):
            raise InputError(
                f"the solution's currents are known on {self.found_on.origin}, not on "
                f"{self.backend.info.origin}. Tune it or touch it up there first"
            )
        return Stimulation(
            experiment=self.experiment,
            backend=self.backend.info,
            settings=tuple(self._settings.tolist()),
            protocol=self._protocol,
            scaling=self._scaling,
        )

    def _work(self) -> Iterator[str]:
        yield from self._choose_codes()
        protocol = self._chip_protocol()
        self.acquisition.planned = self.acquisition.done + self._protocol.repeats
        for done in range(self._protocol.repeats):
            response = self._play(protocol)
            times, read = response.times - self._lead_us, response.voltages[0]
            voltages = self._in_mv(times, read, read)
            self._check_clipping(times, read)
            times_ms, end = times * self._ms, self._protocol.duration_ms
            inner = times_ms[(times > 1e-6) & (times_ms < end - 1e-6 * self._ms)]
            grid = self.state.times_ms if done else np.r_[0, inner, end]
            mean = np.array([np.interp(grid, times_ms, x) for x in voltages])
            self._update(repeats_mv=(*self.state.repeats_mv, mean.astype(np.float32)))
            if done:
                mean = (done * self.state.voltages_mv + mean) / (done + 1)
            spikes = tuple(
                (x[x >= self._lead_us] - self._lead_us) * self._ms for x in response.spikes[0]
            )
            self._update(times_ms=grid, voltages_mv=mean, spikes_ms=(*self.state.spikes_ms, spikes))
            yield "Playing the protocol"

    @abstractmethod
    def _choose_codes(self) -> Iterator[str]:
        """Puts into the state how each stimulus will be given, or refuses one."""

    @abstractmethod
    def _in_mv(self, times: Floats, read: Floats, steps: Floats) -> Floats:
        """What (compartment, any) `steps` are in a repeat that has `read` this at these times."""

    def _check_clipping(self, times: Floats, read: Floats) -> None:
        neuron, clipped = self.experiment.neuron, self._clipped(read)
        spiking = list(neuron.parts.get("threshold", ()))
        clipped[spiking] &= read[spiking] <= 0
        if clipped.any() and self.exploring is None:
            at, site = np.argwhere(clipped.T)[0]
            ends = np.tile([0, self.backend.ceiling], (len(read), 1))
            low, high = self._in_mv(times, read, ends)[site]
            raise InputError(
                f"the response of {neuron.name_of(site)} is clipped at "
                f"{max(0, times[at]) * self._ms:.4g} ms. The chip reads it from {low:.3g} to "
                f"{high:+.3g} mV{'' if neuron.parts else ' around rest'}, so weaken the stimuli"
            )

    def _refuse(self, key: str, pa: float, weakest: float, strongest: float) -> None:
        if self.exploring is not None:
            return
        channel = self._channels[key]
        low, high = (_rounded(channel.sign * x) for x in (weakest, strongest))
        raise InputError(
            f"the {self._name_of(channel)} gives {low} to {high} pA, in steps of "
            f"about {_rounded(weakest)} pA, so it cannot give {pa:g}",
            f"{key}.pa",
        )

    def _chip_protocol(self) -> Protocol:
        def on_chip(ms: float) -> float:
            return self._lead_us + ms / self._ms

        trains, steps = [], []
        for each, site, code, *_ in self.state.given:
            if code and isinstance(each, Current):
                steps.append(CurrentStep(site, on_chip(each.start_ms), on_chip(each.stop_ms), code))
            elif code and not isinstance(each, Current) and each.times_ms:
                train = SpikeTrain(site, tuple(map(on_chip, each.times_ms)), code)
                trains += dithered(train, code, self.backend.highest_weight)
        whole_us = float(np.ceil(on_chip(self._protocol.duration_ms) - 1e-9))
        duration = min(whole_us, self.backend.longest_protocol)
        sites = tuple(range(self.experiment.neuron.compartments))
        return Protocol(duration, sites, tuple(trains), tuple(steps))

    def _play(self, protocol: Protocol) -> Response:
        """Plays a protocol, and tries again after a failure."""
        for _ in range(ATTEMPTS):
            self.control.checkpoint()
            self.acquisition.start_clock()
            self._plays += 1
            self.acquisition.hardware_runs += protocol_runs(protocol)
            self.acquisition.hardware_runs += self.backend.uncounted_runs
            self.backend.uncounted_runs = 0
            trial = Trial(self.experiment.search.seed or 0, _STREAM, self._plays)
            try:
                response = self.backend.play(self._settings, protocol, trial)
            except (DendrotuneError, Stopped):
                raise
            except Exception as error:
                reason = Failure.of(error)
            else:
                if not np.isnan(response.voltages).any():
                    self.acquisition.done += 1
                    return response
                reason = NOT_A_NUMBER
            self.acquisition.failures += 1
        raise BackendError(f"the back end failed {ATTEMPTS} times in a row: {reason}")

    def _clipped(self, read: Floats) -> NDArray[np.bool_]:
        has_adc = bool(np.isfinite(self.backend.ceiling))
        return ((read <= 0) | (read >= self.backend.ceiling)) & has_adc

    def _highest(self, channel: _Channel) -> int:
        return limits.DAC_MAX if channel.is_step else self.backend.highest_weight

    def _name_of(self, channel: _Channel) -> str:
        return f"{channel.sort} of {self.experiment.neuron.name_of(channel.site)}"


class FiringStimulateJob(StimulateJob):
    """A neuron that fires was tuned with all sorts of input, so its settings tell their codes."""

    def _choose_codes(self) -> Iterator[str]:
        strongest = defaultdict[_Channel, float](float)
        for key, each in self._protocol.stimuli():
            strongest[self._channels[key]] = max(strongest[self._channels[key]], abs(each.pa))
        given = []
        for key, each in self._protocol.stimuli():
            channel, code, pa = self._channels[key], 0.0, 0.0
            if each.pa:
                code, pa = self._nearest(channel, each)
                low, high = (abs(self._pa(channel, x)) for x in (1, self._highest(channel)))
                is_in_range = (1 - _WORST_ROUNDING) * low <= abs(each.pa) <= 1.01 * high
                if not is_in_range or abs(pa - each.pa) > _WORST_ROUNDING * strongest[channel]:
                    self._refuse(key, each.pa, low, high)
            given.append(Given(each, channel.site, code, pa, is_measured=True))
        self._update(given=tuple(given))
        yield from ()

    def _nearest(self, channel: _Channel, stimulus: Current | Input) -> tuple[float, float]:
        """The signed code and its pA. A train's weights are dithered, so theirs is a mean."""
        space, nominal = self.experiment.neuron.space, stimulus.pa / self._nominal_pa(channel)
        exact = abs(input_code(space, self._settings, channel.site, nominal, channel.is_step))
        count = 1 if isinstance(stimulus, Current) else max(1, len(stimulus.times_ms))
        size = round(count * min(max(exact, 1), self._highest(channel))) / count
        return channel.sign * (int(size) if size.is_integer() else size), self._pa(channel, size)

    def _pa(self, channel: _Channel, size: float) -> float:
        space, code = self.experiment.neuron.space, channel.sign * size
        nominal = nominal_input(space, self._settings, channel.site, code, channel.is_step)
        return nominal * self._nominal_pa(channel)

    def _nominal_pa(self, channel: _Channel) -> float:
        scale = self.experiment.scale
        return scale.pa_per_code if channel.is_step else scale.pa_per_weight

    @property
    def planned_requests(self) -> list[tuple[int, Request]]:
        sites = tuple(range(self.experiment.neuron.compartments))
        protocol = Protocol(self._protocol.duration_ms / self._ms, sites)
        return [(self.planned, self._playing(protocol))]

    def _in_mv(self, times: Floats, read: Floats, steps: Floats) -> Floats:
        return self.experiment.scale.to_mv(steps)


class PassiveStimulateJob(StimulateJob):
    """Probes the inputs first, and gives voltages above the rest before each repeat.

    A passive solution knows what its test inputs are worth in pA, but not a code of its current
    sources, an inhibitory weight or another excitatory one. So probes compare each of those with
    the test input's EPSP h at the same site, where the read-out's gain cancels. An IPSP mirrors h,
    and in any linear neuron a step of the same first current gives h + (1 / τ_syn) ∫ h dt.
    """

    _lead_us = 200.0

    def __init__(
        self, run: Run, protocol: CellProtocol, backend: BackendSource, seed: int | None = None
    ) -> None:
        super().__init__(run, protocol, backend, seed)
        solved = run.experiment_at(-1)
        self._currents = input_currents(run)
        self._gains, self._tuned_epsps = readout_gains(solved), winner_responses(run)
        weights = input_weights(
            solved.neuron.space, self._settings.tolist(), solved.protocol.weight
        )
        self._test_weights = [solved.protocol.sources * each for each in weights]
        self._epsps: dict[int, _Probe] = {}

    @property
    def planned(self) -> int:
        return self._probes + super().planned

    @property
    def planned_hardware_runs(self) -> int:
        return _PROBE_REPEATS * self._probes + super().planned_hardware_runs

    @property
    def _probes(self) -> int:
        channels = set(self._channels.values()) - set(self.exploring or ())
        return len({x.site for x in channels}) + 2 * len(channels)

    def _in_mv(self, times: Floats, read: Floats, steps: Floats) -> Floats:
        rest = binned(times, read, np.array([times[0], 0]))
        return np.asarray((steps - rest) * (self._scaling.mv_per_step.value / self._gains[:, None]))

    def _choose_codes(self) -> Iterator[str]:
        wanted, given = defaultdict[_Channel, list[float]](list), []
        for key, each in self._protocol.stimuli():
            wanted[self._channels[key]].append(abs(each.pa))
        worths = {} if self.exploring is None else self.exploring
        for key, each in self._protocol.stimuli():
            channel, code, pa = self._channels[key], 0, 0.0
            if each.pa:
                if channel not in worths:
                    sizes = [x for x in wanted[channel] if x]
                    sizes += [] if self.exploring is None else [0, np.inf]
                    worths[channel] = yield from self._calibrate(channel, sizes)
                worth = worths[channel]
                code = 1 + int(np.abs(worth - abs(each.pa)).argmin())
                pa = channel.sign * float(worth[code - 1])
                if abs(each.pa) > 1.01 * worth[-1] or abs(pa / each.pa - 1) > _WORST_ROUNDING:
                    self._refuse(key, each.pa, worth[0], worth[-1])
            is_measured = bool(self._currents.is_measured[channel.site])
            given.append(Given(each, channel.site, channel.sign * code, pa, is_measured))
        self._update(given=tuple(given))

    def _calibrate(self, channel: _Channel, wanted: list[float]) -> Generator[str, None, Floats]:
        """The pA of each code from 1 on. No DAC is quite linear, so it probes near the wanted."""
        site, excitation = channel.site, _Channel(channel.site, "excitation")
        if site not in self._epsps:
            self._epsps[site] = yield from self._clear_probe(excitation, self._test_weights[site])
            self._check_epsp(site)
        epsp = first = self._epsps[site]
        if channel != excitation:
            guess = min(epsp.code, epsp.code_for(_LINEAR_STEPS))
            if channel.is_step:
                # An EPSP reaches about a quarter of what its first current would give for good.
                guess *= STEPS_PER_WEIGHT / STEPS_PER_CURRENT_CODE / 4
            first = yield from self._clear_probe(channel, guess)

        codes = np.arange(1, self._highest(channel) + 1)
        per_code = {first.code: self._pa_of(channel, first) / first.code}
        lowest = min(first.code, first.code_for(_CLEAR_STEPS))
        highest = min(max(first.code, first.code_for(_LINEAR_STEPS)), codes[-1])
        for pa in (max(wanted), min(wanted)):
            code = max(1, round(np.clip(pa / per_code[first.code], lowest, highest)))
            if all(max(code / x, x / code) > _NEAR for x in per_code):
                if probe := self._probe(channel, code):
                    per_code[code] = self._pa_of(channel, probe) / code
                yield f"Measuring the {self._name_of(channel)}"
        probed = np.log(sorted(per_code.items())).T
        return np.asarray(codes * np.exp(np.interp(np.log(codes), *probed)))

    def _clear_probe(self, channel: _Channel, guess: float) -> Generator[str, None, _Probe]:
        """A probe that is neither clipped nor faint, from a code that may be far off."""
        highest, best = self._highest(channel), None
        code = min(max(1, round(guess)), highest)
        for _ in range(4):
            probe = self._probe(channel, code)
            yield f"Measuring the {self._name_of(channel)}"
            if probe is None and best is None and code > 1:
                code = max(1, code // 4)
                continue
            best = probe or best
            if probe is None or probe.height >= _CLEAR_STEPS or code == highest:
                break
            code = min(4 * code, highest)
        if best is None:
            raise BackendError(
                f"every probe of the {self._name_of(channel)} fired the neuron, "
                f"or left the ADC's range of 0 to {self.backend.ceiling:g}"
            )
        return best

    def _probe(self, channel: _Channel, code: int) -> _Probe | None:
        """The mean response at the channel's own site; None if it clips or fires."""
        site, signed, starts = channel.site, channel.sign * code, _PROBE_TIMES.tolist()
        protocol = Protocol(starts[-1] + 2 * _PROBE_US, (site,), repeats=_PROBE_REPEATS)
        if channel.is_step:
            steps = tuple(CurrentStep(site, at, at + _PROBE_US, signed) for at in starts)
            response = self._play(replace(protocol, steps=steps))
        else:
            train = SpikeTrain(site, tuple(starts), signed)
            response = self._play(replace(protocol, trains=(train,)))
        has_fired = any(len(x) for repeat in response.spikes for x in repeat)
        if has_fired or self._clipped(response.voltages).any():
            return None
        voltage, edges = response.voltages.mean(axis=(0, 1)), _PROBE_TIMES[:, None] + _PROBE_EDGES
        bins = binned(response.times, voltage, edges).mean(axis=0)
        return _Probe(code, channel.sign * (bins[1:] - bins[0]))

    def _pa_of(self, channel: _Channel, probe: _Probe) -> float:
        """A probe's current, from the multiple that it is of the test input's response."""
        site, basis = channel.site, self.experiment.target.basis
        epsp = self._epsps[site]
        shapes = [epsp.response]
        if channel.is_step:
            integral = _PROBE_BIN_US * (np.cumsum(epsp.response) - epsp.response / 2)
            if isinstance(basis, CellModel):
                tree = self.experiment.neuron.tree
                tau = np.broadcast_to(basis.tau_syn_ms, tree.size)[site]
                gain = basis.synaptic_gains(tree, self.experiment.speed_up)[site]
                shapes = [(epsp.response + integral * self._ms / tau) / gain]
            else:
                shapes.append(integral)
        design = np.transpose(shapes)
        factors = np.linalg.lstsq(design, probe.response)[0]
        if factors[0] <= 0 or (design @ factors).max() < _FAINTEST_STEPS:
            raise BackendError(
                f"the {self._name_of(channel)} does not move the membrane as it should, "
                f"even at {channel.sign * probe.code}"
            )
        return float(factors[0] * self._strength(site) * self._currents.test_pa[site])

    def _strength(self, site: int) -> float:
        """The probed input as a multiple of the test input, which may be too faint or clip."""
        share = self._epsps[site].code / self._test_weights[site]
        return float(share ** self._currents.weight_exponents[site])

    def _check_epsp(self, site: int) -> None:
        """Refuses a neuron that is no longer the one whose currents the solution knows."""
        name, height = self.experiment.neuron.name_of(site), self._epsps[site].height
        if height < _FAINTEST_STEPS:
            raise BackendError(f"{name} shows no EPSP, so no current can be measured there")
        now = height / self._strength(site) / self._gains[site]
        then = self._tuned_epsps.own_peak(site) if self._tuned_epsps else None
        if then and abs(now - then) > _WORST_DRIFT * then + _NOISE_STEPS:
            raise BackendError(
                f"the test input's EPSP in {name} is now {now:.0f} ADC steps high, but was "
                f"{then:.0f} in the solution. Touch the solution up first"
            )


def _is_same_neuron(then: BackendInfo, now: BackendInfo) -> bool:
    """NEURON integrates the ideal chip's cable, and a named rig may have several functions."""
    is_same_chip = (then.identity, then.place) == (now.identity, now.place)
    return is_same_chip or {then.name, now.name} == {"ideal", "neuron"}


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


@dataclass(frozen=True)
class StimulateSpec(JobSpec[Stimulation]):
    """Plays a protocol to a solution, on its own chip and circuits."""

    solution: Run
    protocol: CellProtocol
    seed: int | None = None
    in_place: bool = False
    exploring: Worths | None = None

    @property
    def origin(self) -> BackendInfo:
        return self.solution.backend

    def build(self, choice: BackendChoice) -> StimulateJob:
        choice = self._placed(choice, self.in_place)
        fires = self.solution.experiment.target.aim.fires
        kind = FiringStimulateJob if fires else PassiveStimulateJob
        job = kind(self.solution, self.protocol, choice, self.seed)
        job.exploring = self.exploring
        return job


@checked
def stimulate(
    run: Run | str | Path,
    protocol: str | Path | Mapping[str, Any],
    backend: str | BackendSource | None = None,
    *,
    day: int | None = None,
    seed: int | None = None,
) -> Stimulation:
    """Plays synaptic inputs and steps of current to a solution.

    Parameters
    ----------
    run : Run or path
    protocol : path or dict
        A TOML file or its keys, in ms and pA.
    backend : str or BackendChoice, optional
        By default its own. A rig's function must be named.
    day, seed : int, optional
        The day of a virtual chip's drift, and the seed of its noise.

    Returns
    -------
    Stimulation

    Examples
    --------
    >>> pair = {"compartment": 0, "times_ms": [10, 20], "pa": 150}
    >>> dendrotune.stimulate(dendrotune.run("firing"), {"duration_ms": 100, "input": [pair]})
    """
    solution = run if isinstance(run, Run) else load_run(run)
    return StimulateSpec(solution, read_protocol(protocol), seed).on(backend, day=day).result()
