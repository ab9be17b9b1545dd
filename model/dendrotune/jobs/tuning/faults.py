"""Which circuits the results of searches show to be bad."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from dendrotune.arrays import from_table
from dendrotune.failures import CLIPPED, CircuitFault, Failure
from dendrotune.hardware.placement import Placement
from dendrotune.notes import FaultyDac
from dendrotune.results import Neurons, Run

_SILENT_SHARE = 0.1
"""An input is silent below this share of the EPSP that the other copies show."""
_PLAIN_STEPS = 30.0
"""From this height on, their EPSP is too plain to be missed."""


def faults_of_run(run: Run, placement: Placement) -> dict[int, CircuitFault]:
    """What is wrong with each circuit that holds a DAC which the search found faulty."""
    space = run.experiment.neuron.space
    dacs = {each.label: each for each in space.parameters}
    found = ((dacs[x.label], x.fault) for x in run.findings if isinstance(x, FaultyDac))
    return {placement.parameters[dac.name]: CircuitFault(how, dac.kind.name) for dac, how in found}


def faults_of_copies(
    done: Neurons,
    placements: Sequence[Placement],
    failures: Sequence[Failure | None],
    silent: Collection[int],
) -> dict[int, CircuitFault]:
    """The faults of all copies, with those that show only beside the copies that work.

    `failures` has each copy's latest, and the `silent` copies were stopped for showing no EPSP.
    """
    faults: dict[int, CircuitFault] = {}
    for run, placement in zip(done.runs, placements, strict=True):
        faults |= faults_of_run(run, placement)
    for copy, site in _silent_inputs(done, silent):
        faults[placements[copy].active[site]] = CircuitFault("no-epsp")
    validated = sum(run.validation is not None for run in done.runs)
    if 2 * validated <= len(done.runs):
        return faults
    for run, placement, failure in zip(done.runs, placements, failures, strict=True):
        # Clipping is the settings' fault.
        if run.failures and not run.validation and failure and failure != CLIPPED:
            unread = CircuitFault("unreadable", message=str(failure))
            faults.setdefault(placement.active[0], unread)
    return faults


def _silent_inputs(done: Neurons, silent: Collection[int]) -> Iterator[tuple[int, int]]:
    """The copy and compartment of each input that shows nothing, where most copies show an EPSP."""
    inputs = done.experiment.inputs
    own = np.full((len(done.runs), len(inputs)), np.nan)
    for copy, run in enumerate(done.runs):
        if run.validation:
            own[copy] = from_table(run.validation.amplitudes)[inputs, range(len(inputs))]
        elif copy in silent:
            own[copy] = 0
    usual = np.median(np.nan_to_num(own), axis=0)
    is_silent = (own < _SILENT_SHARE * usual) & (usual > _PLAIN_STEPS)
    for copy, column in np.argwhere(is_silent).tolist():
        yield copy, inputs[column]
