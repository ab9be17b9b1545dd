"""What measuring costs on BrainScaleS-2. docs/reference/bss2.md says which of this is assumed."""

from collections.abc import Iterable

from dendrotune.hardware import cadc
from dendrotune.hardware.placement import Placement
from dendrotune.hardware.schedule import HardwareRun, read_together, runs
from dendrotune.protocols import Protocol

SETTLING_SECONDS = 0.1
_RUN_SECONDS, _SECONDS_PER_US = 0.19, 1e-5
"""The paper's 1.55 s are the settling and five runs of 10 ms. How a run divides is assumed."""
_CONVERTING_SECONDS_PER_US = 7e-5
"""Since June 2026, PyNN converts samples one by one. Timed without a chip."""
CADC_RUN_SECONDS = _RUN_SECONDS + _SECONDS_PER_US * cadc.RUN_US


def hardware_runs(compartments: int, inputs: int, spikes: int, spacious: bool = False) -> int:
    """The runs that one measurement of one neuron takes with the fast ADC."""
    return len(read_together(range(compartments))) * len(runs(inputs, spikes, spacious))


def paired_runs(placements: Iterable[Placement]) -> int:
    """How often the fast ADC must record, for one even and one odd column each time."""
    odd = [each.circuits[at] % 2 for each in placements for at in each.recorded]
    return max(sum(odd), len(odd) - sum(odd))


def run_seconds(run: HardwareRun, is_new_api: bool = True) -> float:
    converting = _CONVERTING_SECONDS_PER_US if is_new_api else 0
    return _RUN_SECONDS + (_SECONDS_PER_US + converting) * run.duration


def chip_seconds(
    compartments: int, inputs: int, spikes: int, is_new_api: bool = True, spacious: bool = False
) -> float:
    """The time of one measurement of one neuron with the fast ADC."""
    each = sum(run_seconds(run, is_new_api) for run in runs(inputs, spikes, spacious))
    return SETTLING_SECONDS + len(read_together(range(compartments))) * each


def protocol_runs(protocol: Protocol) -> int:
    """The runs that a protocol takes. Spikes come back from all circuits in any of them."""
    return protocol.repeats * max(1, len(read_together(range(len(protocol.recorded)))))


def protocol_run_seconds(protocol: Protocol) -> float:
    converting = _CONVERTING_SECONDS_PER_US * bool(protocol.recorded)
    return _RUN_SECONDS + (_SECONDS_PER_US + converting) * protocol.duration


def protocol_seconds(protocol: Protocol) -> float:
    """Its time on the chip, where the current sources have to settle as the other DACs do."""
    return SETTLING_SECONDS + protocol_runs(protocol) * protocol_run_seconds(protocol)
