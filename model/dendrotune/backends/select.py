"""From a name to a back end."""

import pkgutil

from dendrotune.backends.base import Backend, BackendChoice
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.registry import BACKENDS, backend_entry


def backend_class(name: str) -> type[Backend]:
    found: type[Backend] = pkgutil.resolve_name(backend_entry(name).factory)
    return found


def create_backend(experiment: Experiment, choice: BackendChoice) -> Backend:
    """An unopened back end. Refuses a neuron that it cannot build, and spends no chip time."""
    if choice.name not in BACKENDS and ":" not in choice.name:
        raise InputError(
            f"unknown back end '{choice.name}': use {', '.join(BACKENDS)} or module:function"
        )
    return backend_class(choice.name)(experiment, choice)
