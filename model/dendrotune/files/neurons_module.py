"""Tuned neurons as a module for the user's own PyNN network. It needs no Dendrotune.

As with a script, it is for BrainScaleS-2 if the neurons have switches, and otherwise for NEURON.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.pynn.neuron import gains
from dendrotune.errors import InputError
from dendrotune.files import script
from dendrotune.results import Run

_OF_THE_CHIP = "chip", "checksum", "times"
_OF_A_NEURON = "circuits", "positions", "weights", "parameters"
_Values = dict[str, object]


def neurons_module(runs: Sequence[Run]) -> str:
    """The module's source. A neuron's number is the place of its run among `runs`."""
    tuned = {
        number: (run, np.array(run.estimate.settings))
        for number, run in enumerate(runs)
        if run.estimate
    }
    if not tuned:
        raise InputError("no neuron has a solution yet: none has completed a step")
    _check_they_belong_together([run for run, _ in tuned.values()])
    first, first_settings = next(iter(tuned.values()))
    if placement := script.wired_placement(first):
        chip = script.chip_values(first, placement, first_settings)
        platform = script.template("neurons_module_bss2").substitute(
            script.literals({key: chip[key] for key in _OF_THE_CHIP}), helpers=script.chip_helpers()
        )
    else:
        platform = script.template("neurons_module_neuron").substitute(cell=script.cell_source())
    values = {
        "name": first.experiment.name,
        "found_on": first.backend.label,
        "simulated": first.backend.simulated or not placement,
        "sources": first.experiment.protocol.sources,
        "input": compartment_names(first)[first.experiment.neuron.input_site],
        "neurons": {
            number: _about(run) | _values(run, row) for number, (run, row) in tuned.items()
        },
    }
    imports, _, body = platform.partition("\n\n")
    return script.template("neurons_module").substitute(
        script.literals(values), imports=imports, platform=body
    )


def compartment_names(run: Run) -> list[str]:
    neuron = run.experiment.neuron
    return list(neuron.names or (f"compartment_{i}" for i in range(neuron.compartments)))


def _check_they_belong_together(runs: list[Run]) -> None:
    placements = [script.wired_placement(run) for run in runs]
    origins = {(run.backend.label, run.backend.calibration) for run in runs}
    if len(origins) > 1 or any(placements) != all(placements):
        raise InputError("these neurons were not all tuned on one chip, under one calibration")
    if len({run.experiment.protocol.sources for run in runs}) > 1:
        raise InputError("these neurons were not all tuned with the same number of sources")
    uses = Counter(circuit for each in placements if each for circuit in each.circuits)
    if shared := [circuit for circuit, count in uses.items() if count > 1]:
        raise InputError(f"two of these neurons lie on circuit {shared[0]}")


def _about(run: Run) -> _Values:
    return {
        "verdict": run.verdict,
        "is_proven_match": bool(run.validation and run.validation.is_proven_match),
        "compartments": compartment_names(run),
    }


def _values(run: Run, settings: Ints) -> _Values:
    if placement := script.wired_placement(run):
        values = script.chip_values(run, placement, settings)
        return {key: values[key] for key in _OF_A_NEURON}
    values = script.neuron_values(run, settings)
    del values["current"]
    currents = gains(script.simulated_cable(run), settings).diagonal()
    return values | {
        "parents": list(run.experiment.neuron.tree.parents),
        "weights": script.rounded((currents / run.experiment.protocol.sources).tolist()),
    }
