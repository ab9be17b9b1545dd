"""The coordinates of the chip's shared neuron settings."""

from enum import Enum
from types import SimpleNamespace

halco = SimpleNamespace(
    CommonNeuronBackendConfigOnDLS=Enum("CommonNeuronBackendConfigOnDLS", "left right", start=0),
    iter_all=iter,
)
