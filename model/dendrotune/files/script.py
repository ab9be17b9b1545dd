"""A solution as a PyNN script that needs no Dendrotune.

DAC values hold only for the chip they were found on. So a measured solution becomes a script for
BrainScaleS-2, and a simulated one a script for NEURON, with the conductances behind its values.
"""

import pprint
from importlib.resources import files
from string import Template

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.pynn.child.schedule import runs
from dendrotune.backends.pynn.neuron import cable_behind, conductances
from dendrotune.backends.pynn.process import source_of
from dendrotune.backends.virtual import IdealChip
from dendrotune.chip.placement import Placement
from dendrotune.chip.wiring import wire, wiring_problem
from dendrotune.errors import InputError
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.neuron.kinds import COUPLING, LEAK
from dendrotune.observe.traces import BASELINE_US
from dendrotune.results import Run


def pynn_script(run: Run) -> str:
    if run.estimate is None:
        raise InputError("this run has no solution yet: it has not completed a step")
    settings, neuron = np.array(run.estimate.settings), run.experiment.neuron
    placement, by_kind = run.placement, neuron.space.by_kind(run.estimate.settings)
    # A lab's own rig does not say where it lies.
    if placement is None and not (run.backend.simulated or wiring_problem(neuron.tree)):
        placement = wire(neuron.space)
    is_for_chip = placement is not None and bool(placement.switches)
    values = (
        _chip_values(run, placement, settings)
        if placement and is_for_chip
        else _neuron_values(run, settings)
    )
    values |= {
        "name": run.experiment.name,
        "found_on": run.backend.label,
        "leak_dacs": list(by_kind[LEAK.name]),
        "coupling_dacs": list(by_kind[COUPLING.name]),
        "parents": list(neuron.tree.parents),
        "input_site": neuron.input_site,
    }
    # Everything enters as a literal, so that no text of the user's can become code.
    literals = {key: _literal(value, indent=len(key) + 3) for key, value in values.items()}
    template = files("dendrotune.files") / f"script_{'bss2' if is_for_chip else 'neuron'}.txt"
    _, _, cell = source_of("dendrotune.backends.pynn.child.cell").partition("\n\n")
    return Template(template.read_text(encoding="utf-8")).substitute(literals, cell=cell)


def _chip_values(run: Run, placement: Placement, settings: Ints) -> dict[str, object]:
    neuron, protocol = run.experiment.neuron, run.experiment.protocol
    circuits = placement.configuration(neuron.space, settings.tolist())
    names = sorted({name for circuit in circuits for name in circuit})
    (trial,) = runs(inputs=1, spikes=1)
    spike = trial.spike_times.item()
    return {
        "times": ((spike - BASELINE_US) / 1000, spike / 1000, trial.duration / 1000),
        "chip": run.backend.chip,
        "checksum": run.backend.calibration,
        "circuits": placement.circuits,
        "positions": placement.positions,
        "parameters": {name: [circuit.get(name) for circuit in circuits] for name in names},
        "sources": protocol.sources,
        "weight": protocol.weight,
    }


def _neuron_values(run: Run, settings: Ints) -> dict[str, object]:
    own = cable_behind(run)
    cable = own or IdealChip(run.experiment, BackendChoice())
    site = run.experiment.neuron.input_site
    gain = cable.gain[:, site]
    numbers = conductances(cable, settings) | {"readout": (gain / gain[site]).tolist()}
    return {key: [float(f"{x:.6g}") for x in values] for key, values in numbers.items()} | {
        "conductances_of": cable.info.label,
        "tau_syn": TAU_SYN,
        "current": float(f"{gain[site]:.6g}"),
    }


def _literal(value: object, indent: int) -> str:
    if isinstance(value, dict):
        lines = (f"    {key!r}: {_literal(x, len(key) + 8)},\n" for key, x in value.items())
        return "{\n" + "".join(lines) + "}"
    if isinstance(value, list):
        return pprint.pformat(value, width=110 - indent, compact=True).replace(
            "\n", "\n" + " " * indent
        )
    return repr(value)
