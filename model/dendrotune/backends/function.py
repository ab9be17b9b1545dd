"""A lab's own rig, as a Python function."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, Request
from dendrotune.backends.rig_thread import RigThread
from dendrotune.errors import BackendError, InputError
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, KINDS, LEAK
from dendrotune.results import BackendInfo

_BIAS_EXPONENT = 0.55
"""The bias of a noisy maximum falls with this power of the spikes: 1/2 where there is no EPSP,
and 2/3 on a large one."""


class FunctionBackend(Backend):
    has_modes = False
    highest_codes: ClassVar[Mapping[str, int]] = {CAPACITANCE.name: 63}

    """`measure(settings, inputs, n_spikes)`. Set `measure.simulated = True` on a simulation."""

    doubtful_from = 740.0
    """The ADC's ceiling, less the chip's usual rest and some noise."""
    _function: Callable[..., Any]

    def open(self, stop: Event) -> None:
        super().open(stop)
        name = self.choice.name
        self._thread = RigThread.of(name)
        self._function = self._thread.call(self._load, self.choice.timeout, stop)
        if not callable(self._function):
            raise InputError(f"the back end {name} is not a function")
        self._blocks = tuple(getattr(self._function, "parameters", (LEAK.name, COUPLING.name)))
        if unknown := [str(each) for each in self._blocks if each not in KINDS]:
            raise InputError(
                f"the back end {name} names the unknown parameters {', '.join(unknown)}"
            )
        if lacking := [each for each in self.neuron.space.blocks if each not in self._blocks]:
            raise InputError(
                f"the back end {name} cannot set {', '.join(lacking)}. If it can, list the "
                "blocks of its settings in the function's attribute `parameters`"
            )
        self.info = BackendInfo(name, simulated=bool(getattr(self._function, "simulated", False)))

    def measure(self, request: Request) -> Floats:
        spikes = request.spikes
        amplitudes = self._amplitudes(request, spikes)
        if not request.unbiased or getattr(self._function, "unbiased", False):
            return amplitudes
        # A rig shows no traces, so its bias is extrapolated from another number of spikes.
        other = max(1, spikes // 10) if spikes > 4 else 10 * spikes
        second = self._amplitudes(request, other)
        clipped = self.clipped(amplitudes) | self.clipped(second)
        with np.errstate(invalid="ignore"):
            bias = (second - amplitudes) / ((spikes / other) ** _BIAS_EXPONENT - 1)
            return np.where(clipped, np.inf, amplitudes - bias)

    def _load(self) -> Any:
        # Last on the path, so that the user's files cannot shadow a library.
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            return pkgutil.resolve_name(self.choice.name)
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load the back end {self.choice.name}: {error}") from error

    def _as_the_rig_has_them(self, settings: Ints) -> Ints:
        """In the order of its blocks. A kind that the experiment does not tune stays untuned."""
        ours, n = self.neuron.space.blocks, self.neuron.compartments
        return np.hstack(
            [
                settings[:, ours[kind.name]]
                if kind.name in ours
                else np.full((len(settings), n - kind.is_of_links), kind.untuned)
                for kind in map(KINDS.__getitem__, self._blocks)
            ]
        )

    def _amplitudes(self, request: Request, spikes: int) -> Floats:
        arguments = self._as_the_rig_has_them(request.settings), list(request.inputs), spikes
        try:
            returned = self._thread.call(
                lambda: self._function(*arguments), self.choice.timeout, self.stop
            )
        except SystemExit as error:
            raise BackendError(f"the back end {self.choice.name} gave up: {error}") from None
        shape = (len(request.settings), self.neuron.compartments, len(request.inputs))
        try:
            amplitudes: Floats = np.ma.array(returned, dtype=float).filled(np.nan)
        except (TypeError, ValueError):
            raise InputError(
                f"the back end {self.choice.name} returned a {type(returned).__name__} that is "
                f"not an array of numbers of shape {shape}"
            ) from None
        if amplitudes.shape != shape:
            raise InputError(
                f"the back end {self.choice.name} returned the shape {amplitudes.shape}, but "
                f"(batch, compartments, inputs) is {shape}"
            )
        return amplitudes
