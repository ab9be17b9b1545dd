"""A lab's own rig, as a Python function."""

import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, BackendChoice, Request, Trial
from dendrotune.backends.rig_protocols import checked_run, stimulus_of
from dendrotune.backends.rig_thread import RigThread
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment
from dendrotune.features.bins import EDGES
from dendrotune.hardware.placement import CAPACITANCE_OF_CIRCUIT
from dendrotune.neuron.kinds import (
    ACTIVE_KINDS,
    CAPACITANCE,
    COUPLING,
    HOLDOFF,
    INHIBITION,
    KINDS,
    LEAK,
    SYNAPSE,
    WEIGHT,
)
from dendrotune.observe.epsps import SampledEpsps
from dendrotune.observe.observation import LATE, PEAK, TRACE
from dendrotune.observe.traces import TIMES, Traces
from dendrotune.protocols import Protocol, Response
from dendrotune.results import BackendInfo

_BIAS_EXPONENT = 0.55
"""The bias of a noisy maximum falls with this power of the spikes: 1/2 where there is no EPSP,
and 2/3 on a large one."""

_SWITCHES = ("threshold", "onset", "adaptation_tau")
DISPENSABLE = {x.name: x.untuned for x in (CAPACITANCE, SYNAPSE, INHIBITION)} | {HOLDOFF.name: 0}
"""A neuron can fire without these kinds, and is then taken to have these codes."""


class FunctionBackend(Backend):
    """Calls a function `measure(settings, inputs, n_spikes)`, or one that plays protocols.

    docs/reference/backends.md lists the function's optional attributes.
    """

    has_modes = has_sizes = False
    host = ""
    highest_codes: ClassVar[Mapping[str, int]] = {CAPACITANCE.name: CAPACITANCE_OF_CIRCUIT}
    doubtful_from = 740.0
    """The ADC's ceiling, less the chip's usual rest and some noise."""
    _function: Callable[..., Any]
    _traces: SampledEpsps | None = None
    _is_unbiased = _plays_protocols = False

    def __init__(self, experiment: Experiment, choice: BackendChoice) -> None:
        super().__init__(experiment, choice)
        self.neuron = self.neuron.model_copy(update={"circuits": None})
        self._experiment = experiment
        self._check_codes(self.neuron.space.lower[None])

    def open(self, stop: Event) -> None:
        super().open(stop)
        name = self.choice.name
        self._thread = RigThread.of(name)
        self._function = self._thread.call(self._load, self.choice.timeout, stop)
        if not callable(self._function):
            raise InputError(f"the back end {name} is not a function")
        self._plays_protocols = bool(getattr(self._function, "protocols", False))
        self._blocks = self._declared_blocks()
        self.fixed_codes = {k: x for k, x in DISPENSABLE.items() if k not in self._blocks}
        self._check_kinds()
        self.reads_membrane = bool(getattr(self._function, "reads_membrane", False))
        self._is_unbiased = bool(getattr(self._function, "unbiased", False))
        times = TIMES if self._plays_protocols else getattr(self._function, "times", None)
        if times is not None:
            self._traces = SampledEpsps(times, name)
            # With the rest included, a reading shows by itself whether it is at the ceiling.
            self.doubtful_from = np.inf
            self.features = (PEAK, TRACE)
            self.bins = self._traces.bins
            self._check_reach(self._traces.times[-1])
        self.info = BackendInfo(
            name, simulated=bool(getattr(self._function, "simulated", False)), chip=self._chip()
        )

    def hardware_runs(self, request: Request) -> int:
        second = self._second_call(request)
        calls = [request, second] if second else [request]
        return sum(map(super().hardware_runs, calls))

    def measure(self, request: Request) -> Floats:
        return self.read(request)[PEAK]

    def read(self, request: Request) -> dict[str, Floats]:
        found = self._call(request)
        if self._traces:
            peaks = self._traces.peaks(found, request.unbiased and not self._is_unbiased)
            return {PEAK: peaks} | {
                name: self._traces.binned(found, edges)
                for name, edges in ((TRACE, EDGES), (LATE, self._traces.late_edges))
                if name in request.features and len(edges) > 1
            }
        if (other := self._second_call(request)) is None:
            return {PEAK: found}
        second = self._call(other)
        clipped = self.clipped(found) | self.clipped(second)
        with np.errstate(invalid="ignore"):
            bias = (second - found) / ((request.spikes / other.spikes) ** _BIAS_EXPONENT - 1)
            return {PEAK: np.where(clipped, np.inf, found - bias)}

    def record(self, request: Request) -> Traces | None:
        if self._traces is None:
            return None
        samples = self._call(request)[0, :, 0]
        is_whole = np.isfinite(self._traces.peaks(samples, unbiased=False)).all()
        return self._traces.drawn(samples) if is_whole else None  # Then `read` reports why.

    def play(self, settings: Ints, protocol: Protocol, trial: Trial) -> Response:
        name, n = self.choice.name, self.neuron.compartments
        if not self._plays_protocols:
            raise InputError(
                f"the back end {name} measures only single EPSPs. "
                "Other stimuli need a function with the attribute `protocols`"
            )
        self.check_protocol(protocol)
        runs = []
        for _ in range(protocol.repeats):
            returned = self._invoke(self._by_kind(settings), stimulus_of(protocol))
            runs.append(checked_run(returned, protocol, n, name))
        times = runs[0].times
        voltages = [[np.interp(times, run.times, x) for x in run.voltages[0]] for run in runs]
        shape = len(runs), -1, len(times)
        return Response(times, np.reshape(voltages, shape), tuple(run.spikes[0] for run in runs))

    def _second_call(self, request: Request) -> Request | None:
        """The request from which the bias of a peak is extrapolated, if one is needed.

        It has another number of spikes. A rig with traces needs none.
        """
        if self._traces or self._is_unbiased or not request.unbiased:
            return None
        spikes = request.spikes
        return replace(request, spikes=max(1, spikes // 10) if spikes > 4 else 10 * spikes)

    def _declared_blocks(self) -> tuple[str, ...]:
        rig = f"the back end {self.choice.name}"
        given = getattr(self._function, "parameters", (LEAK.name, COUPLING.name))
        if isinstance(given, str | Set) or not isinstance(given, Iterable):
            raise InputError(
                f"the `parameters` of {rig} must be a list of names in the order of its settings, "
                f"not {given!r:.60}"
            )
        blocks = tuple(map(str, given))
        known = (*KINDS, *ACTIVE_KINDS) if self._plays_protocols else KINDS
        if unknown := [each for each in blocks if each not in known]:
            raise InputError(f"{rig} names the unknown parameters {', '.join(unknown)}")
        if twice := [each for each in blocks if blocks.count(each) > 1]:
            raise InputError(f"{rig} names {twice[0]} twice in its `parameters`")
        return blocks

    def _check_kinds(self) -> None:
        """Refuses a neuron with parameters that the rig cannot set."""
        rig, blocks, space = f"the back end {self.choice.name}", self._blocks, self.neuron.space
        # The events of a protocol bring their own weights.
        digital = (name for name, kind in ACTIVE_KINDS.items() if kind.quantity == "factor")
        settable = (*blocks, WEIGHT.name, *digital) if self._plays_protocols else blocks
        if space.parts and not self._plays_protocols:
            raise InputError(
                f"{rig} measures only single EPSPs. "
                "A neuron that fires needs a function with the attribute `protocols`"
            )
        is_fixed = {(name, code, code) for name, code in self.fixed_codes.items() if space.parts}
        needed = (
            x.kind.name for x in space.parameters if (x.kind.name, x.lower, x.upper) not in is_fixed
        )
        if lacking := [each for each in dict.fromkeys(needed) if each not in settable]:
            raise InputError(
                f"{rig} cannot set {', '.join(lacking)}. If it can, list the "
                "blocks of its settings in the function's attribute `parameters`"
            )

    def _chip(self) -> str | None:
        if (chip := getattr(self._function, "chip", None)) is None:
            return None
        if not (isinstance(chip, str | Integral) and str(chip).strip()):
            raise InputError(
                f"the `chip` of the back end {self.choice.name} must be a name, not {chip!r:.60}"
            )
        return str(chip)

    def _check_codes(self, settings: Ints) -> None:
        for name, block in self.neuron.space.blocks.items():
            asked, highest = settings[:, block].max(initial=0), self.highest_codes.get(name)
            if highest is not None and asked > highest:
                raise InputError(
                    f"the {name} of the back end {self.choice.name} runs from 0 to {highest}, "
                    f"so it cannot be {asked}"
                )

    def _check_reach(self, end: float) -> None:
        """Refuses a target whose traces go on after the rig's last sample, at `end`."""
        target = self._experiment.target
        known = target.basis.wanted(self.neuron) if TRACE in target.needed_features else None
        wanted = known.traces if known else None
        if wanted is not None and np.isfinite(wanted[..., self.bins :]).any():
            last = np.flatnonzero(np.isfinite(wanted).any(axis=(0, 1)))[-1]
            raise InputError(
                f"the `times` of the back end {self.choice.name} end at {end:g} µs, but the "
                f"target's traces go on to {EDGES[last + 1]:g} µs"
            )

    def _load(self) -> Any:
        # Last on the path, so that the user's files cannot shadow a library.
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            return pkgutil.resolve_name(self.choice.name)
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load the back end {self.choice.name}: {error}") from error

    def _block(self, settings: Ints, name: str) -> Ints:
        """One kind's columns of the settings. A kind that is not tuned stays untuned."""
        if (block := self.neuron.space.blocks.get(name)) is not None:
            return settings[:, block]
        kind = KINDS[name]
        untuned = self.protocol.weight if kind is WEIGHT else kind.untuned
        return np.full((len(settings), self.neuron.compartments - kind.is_of_links), untuned)

    def _by_kind(self, row: Ints) -> dict[str, list[Any]]:
        """The settings for a rig that plays protocols. None switches a part off."""
        self._check_codes(row[None])
        own, found = self.neuron.space.by_site(row.tolist()), dict[str, list[Any]]()
        for name in self._blocks:
            if name in KINDS:
                found[name] = self._block(row[None], name)[0].tolist()
            elif name in own and (kind := ACTIVE_KINDS[name]).quantity == "time":
                found[name] = [round(float(kind.curve(np.array(x or 0))), 3) for x in own[name]]
            elif name in own:
                unused = None if name in _SWITCHES else ACTIVE_KINDS[name].untuned
                found[name] = [unused if code is None else code for code in own[name]]
            elif name == "inhibition":
                found[name] = self._block(row[None], SYNAPSE.name)[0].tolist()
            elif self.neuron.space.parts and name in _SWITCHES:
                found[name] = [None] * self.neuron.compartments
        return found

    def _invoke(self, *arguments: object) -> Any:
        try:
            return self._thread.call(
                lambda: self._function(*arguments), self.choice.timeout, self.stop
            )
        except SystemExit as error:
            raise BackendError(f"the back end {self.choice.name} gave up: {error}") from None

    def _call(self, request: Request) -> Floats:
        if self._plays_protocols:
            return self.played_epsps(request)
        self._check_codes(request.settings)
        settings = np.hstack([self._block(request.settings, name) for name in self._blocks])
        returned = self._invoke(settings, list(request.inputs), request.spikes)
        axes = {
            "batch": len(settings),
            "compartments": self.neuron.compartments,
            "inputs": len(request.inputs),
        } | ({"times": len(self._traces.times)} if self._traces else {})
        shape = tuple(axes.values())
        try:
            values: Floats = np.ma.array(returned, dtype=float).filled(np.nan)
        except (TypeError, ValueError):
            raise InputError(
                f"the back end {self.choice.name} returned a {type(returned).__name__} that is "
                f"not an array of numbers of shape {shape}"
            ) from None
        if values.shape != shape:
            looks_like_traces = self._traces is None and values.ndim > len(shape)
            advice = ". For traces, set its attribute `times`" if looks_like_traces else ""
            raise InputError(
                f"the back end {self.choice.name} returned the shape {values.shape}, but "
                f"({', '.join(axes)}) is {shape}{advice}"
            )
        return values
