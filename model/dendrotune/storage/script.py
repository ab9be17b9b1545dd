"""A solution as a PyNN script that needs no Dendrotune.

DAC values hold only for the chip they were found on. So a measured solution becomes a script for
BrainScaleS-2, and a simulated one a script for NEURON, with the conductances behind its values.
"""

import pprint
import textwrap
from collections.abc import Mapping
from importlib.resources import files
from string import Template

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.pynn.neuron import cable_behind, cable_values, gains
from dendrotune.backends.pynn.process import source_of
from dendrotune.backends.virtual import IdealChip
from dendrotune.errors import InputError
from dendrotune.hardware.placement import Placement, input_weights
from dendrotune.hardware.schedule import runs
from dendrotune.hardware.wiring import wire, wiring_problem
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.observe.traces import BASELINE_US
from dendrotune.results import Run


def pynn_script(run: Run) -> str:
    if run.estimate is None:
        raise InputError("this run has no solution yet: it has not completed a step")
    settings, neuron = np.array(run.estimate.settings), run.experiment.neuron
    about = {"name": run.experiment.name, "found_on": run.backend.label}
    shape = {"parents": list(neuron.tree.parents), "input_site": neuron.input_site}
    if placement := wired_placement(run):
        values = literals(about | shape | chip_values(run, placement, settings))
        return template("script_bss2").substitute(values, helpers=chip_helpers())
    values = literals(about | shape | neuron_values(run, settings))
    capacitance = values.get("capacitance")
    return template("script_neuron").substitute(
        values,
        cell=cell_source(),
        codes=_codes(neuron.space, settings),
        capacitance_line=f"CAPACITANCE = {capacitance}  # nF\n" if capacitance else "",
        capacitance_argument=", CAPACITANCE" if capacitance else "",
    )


def wired_placement(run: Run) -> Placement | None:
    """The circuits and switches that a script sets, or None if it is to simulate."""
    placement, neuron = run.placement, run.experiment.neuron
    # A lab's own rig does not say where it lies.
    if placement is None and not run.backend.simulated:
        return None if wiring_problem(neuron.tree, sizes=neuron.circuits) else wire(neuron.space)
    return placement if placement and placement.switches else None


def simulated_cable(run: Run) -> IdealChip:
    """The cable behind a simulated run, or else the ideal one."""
    return cable_behind(run) or IdealChip(run.experiment, BackendChoice())


def template(name: str) -> Template:
    return Template((files("dendrotune.files") / f"{name}.txt").read_text(encoding="utf-8"))


def chip_helpers() -> str:
    return template("script_bss2_helpers").template


def cell_source() -> str:
    """The source of the NEURON cell, without its docstring."""
    return source_of("dendrotune.backends.pynn.child.cell").partition("\n\n")[2]


def _codes(space: ParameterSpace, settings: Ints) -> str:
    """A line for each kind, and one for the modes that a search chose."""
    modes = space.by_kind([each.mode for each in space.parameters])
    values = {f"{name}_dacs": x for name, x in space.by_kind(settings.tolist()).items()}
    values |= {f"{kind.name}_modes": modes[kind.name] for kind in space.automatic}
    return "\n".join(f"{name.upper()} = {x}" for name, x in literals(values).items())


def chip_values(run: Run, placement: Placement, settings: Ints) -> dict[str, object]:
    """What the templates for BrainScaleS-2 need, by the names of their placeholders."""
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
        "recorded": placement.recorded,
        "parameters": {name: [circuit.get(name) for circuit in circuits] for name in names},
        "sources": protocol.sources,
        "weights": input_weights(neuron.space, settings.tolist(), protocol.weight),
    }


def neuron_values(run: Run, settings: Ints) -> dict[str, object]:
    """What the templates for NEURON need, by the names of their placeholders."""
    cable, site = simulated_cable(run), run.experiment.neuron.input_site
    readout = cable.readout_gains
    current = gains(cable, settings)[site, site] / readout[site]
    numbers = cable_values(cable, settings) | {"readout": readout.tolist(), "current": current}
    return {key: rounded(values) for key, values in numbers.items()} | {
        "conductances_of": cable.info.label
    }


def rounded(value: float | list[float]) -> object:
    return list(map(rounded, value)) if isinstance(value, list) else float(f"{value:.6g}")


def literals(values: Mapping[str, object]) -> dict[str, str]:
    """Writes each value as a Python literal, so that no text of the user's can become code."""
    return {key: _literal(value, indent=len(key) + 3) for key, value in values.items()}


def _literal(value: object, indent: int) -> str:
    if isinstance(value, dict):
        lines = (f"{key!r}: {_literal(x, len(repr(key)) + 2)},\n" for key, x in value.items())
        return "{\n" + textwrap.indent("".join(lines), "    ") + "}"
    if isinstance(value, list):
        wrapped = pprint.pformat(value, width=106 - indent, compact=True)
        return wrapped.replace("\n", "\n" + " " * indent)
    return repr(value)
