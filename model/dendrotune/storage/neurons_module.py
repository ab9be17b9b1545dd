"""Tuned neurons as a module for the user's own PyNN network. It needs no Dendrotune.

As with a script, it is for BrainScaleS-2 if the neurons have switches, and otherwise for NEURON.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.errors import InputError
from dendrotune.hardware.placement import input_weights
from dendrotune.neuron.kinds import WEIGHT
from dendrotune.report.currents import InputCurrents, input_currents
from dendrotune.results import Run
from dendrotune.storage import script

_OF_THE_CHIP = "chip", "checksum", "times"
_OF_A_NEURON = "circuits", "positions", "recorded", "weights", "parameters"
_SHORTFALL = 0.01
"""The share of a current by which the highest weights may miss it."""
_Values = dict[str, object]


def neurons_module(runs: Sequence[Run], problems: Mapping[int, str] | None = None) -> str:
    """The module's source. A neuron's number is the place of its run among `runs`.

    `problems` says, by number, why a copy failed.
    """
    tuned = {
        number: (run, np.array(run.estimate.settings))
        for number, run in enumerate(runs)
        if run.estimate
    }
    if not tuned:
        raise InputError("no neuron has a solution yet: none has completed a step")
    _check_they_belong_together([run for run, _ in tuned.values()])
    verdicts = {number: run.verdict for number, run in enumerate(runs)}
    verdicts |= {number: f"Failed: {x.rstrip('.')}." for number, x in (problems or {}).items()}
    currents = {number: input_currents(run) for number, (run, _) in tuned.items()}
    matching = [each for number, each in currents.items() if runs[number].is_proven_match]
    first, first_settings = next(iter(tuned.values()))
    if placement := script.wired_placement(first):
        chip = script.chip_values(first, placement, first_settings)
        platform = script.template("neurons_module_bss2").substitute(
            script.literals({key: chip[key] for key in _OF_THE_CHIP}), helpers=script.chip_helpers()
        )
    else:
        platform = script.template("neurons_module_neuron").substitute(cell=script.cell_source())
    sources = first.experiment.protocol.sources
    values = {
        "name": first.experiment.name,
        "found_on": first.backend.label,
        "simulated": first.backend.simulated or not placement,
        "sources": sources,
        "input": compartment_names(first)[first.experiment.neuron.input_site],
        "mv_per_step": script.rounded(currents[min(currents)].mv_per_step),
        "speed_up": script.rounded(first.experiment.speed_up),
        "default_pa": _default_pa(matching or list(currents.values()), sources),
        "highest_weight": WEIGHT.highest,
        "shortfall": _SHORTFALL,
        "neurons": {
            number: _about(run, verdicts[number], currents[number]) | _values(run, row)
            for number, (run, row) in tuned.items()
        },
        "unsolved": {number: x for number, x in verdicts.items() if number not in tuned},
    }
    imports, _, body = platform.partition("\n\n#")
    return script.template("neurons_module").substitute(
        script.literals(values), imports=imports, platform=f"#{body}"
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


def _default_pa(neurons: list[InputCurrents], sources: int) -> float:
    """The usual current, or else the highest that the weights give at all sites of all neurons."""
    reach = min(each.highest_pa(sources).min() for each in neurons)
    usual = neurons[0].usual_pa
    return float(f"{usual if reach >= usual * (1 - _SHORTFALL) else reach:.3g}")


def _about(run: Run, verdict: str, currents: InputCurrents) -> _Values:
    return {
        "verdict": verdict,
        "is_proven_match": bool(run.is_proven_match),
        "compartments": compartment_names(run),
        "test_pa": script.rounded(currents.test_pa.tolist()),
        "pa_per_weight": script.rounded(currents.pa_per_weight.tolist()),
        "measured_exponent": script.rounded(currents.weight_exponents.tolist()),
        "is_measured": currents.is_measured.tolist(),
    }


def _values(run: Run, settings: Ints) -> _Values:
    if placement := script.wired_placement(run):
        values = script.chip_values(run, placement, settings)
        return {key: values[key] for key in _OF_A_NEURON}
    neuron, protocol, cable = (
        run.experiment.neuron,
        run.experiment.protocol,
        script.simulated_cable(run),
    )
    test = cable.gain.diagonal() / cable.readout_gains
    full = test * WEIGHT.highest / (protocol.sources * protocol.weight)
    exponent = cable.curves.get(WEIGHT.name, WEIGHT.curve).exponent
    values = script.neuron_values(run, settings)
    del values["current"], values["readout"]
    return values | {
        "parents": list(neuron.tree.parents),
        "weights": input_weights(neuron.space, settings.tolist(), protocol.weight),
        "full_current": script.rounded(full.tolist()),
        "weight_exponent": script.rounded(np.broadcast_to(exponent, len(full)).tolist()),
    }
