"""From a name to a back end."""

import pkgutil

from dendrotune.backends.base import Backend, BackendChoice
from dendrotune.backends.function import FunctionBackend
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.registry import BACKENDS


def create_backend(experiment: Experiment, choice: BackendChoice) -> Backend:
    """An unopened back end. Refuses a neuron that it cannot build, and spends no chip time."""
    if ":" in choice.name:
        return FunctionBackend(experiment, choice)
    if choice.name not in BACKENDS:
        raise InputError(
            f"unknown back end '{choice.name}': use {', '.join(BACKENDS)} or module:function"
        )
    backend: Backend = pkgutil.resolve_name(BACKENDS[choice.name].factory)(experiment, choice)
    return backend
