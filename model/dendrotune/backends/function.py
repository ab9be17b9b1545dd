"""A lab's own rig, as a Python function."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import Backend, Request
from dendrotune.errors import BackendError, InputError
from dendrotune.results import BackendInfo


class FunctionBackend(Backend):
    """`measure(settings, inputs, n_spikes)`. Set `measure.simulated = True` on a simulation."""

    _function: Callable[..., Any]

    def open(self, stop: Event) -> None:
        super().open(stop)
        name = self.choice.name
        # Last on the path, so that the user's files cannot shadow a library.
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            self._function = pkgutil.resolve_name(name)
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load the back end {name}: {error}") from error
        if not callable(self._function):
            raise InputError(f"the back end {name} is not a function")
        self.info = BackendInfo(name, simulated=bool(getattr(self._function, "simulated", False)))

    def measure(self, request: Request) -> Floats:
        try:
            returned = self._function(request.settings.copy(), list(request.inputs), request.spikes)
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
