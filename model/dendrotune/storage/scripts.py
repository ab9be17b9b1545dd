"""Exports tuned neurons as PyNN code that needs no Dendrotune: a script, or a module."""

import inspect
import pprint
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Ints
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.pynn.child.cell import load_neuron
from dendrotune.backends.pynn.neuron import (
    cable_behind,
    cable_values,
    firing_stimuli,
    firing_values,
    gains,
)
from dendrotune.backends.pynn.process import source_of
from dendrotune.backends.virtual import IdealChip
from dendrotune.errors import InputError
from dendrotune.hardware import firing
from dendrotune.hardware.placement import Placement, input_weights
from dendrotune.hardware.schedule import runs
from dendrotune.hardware.stimuli import Stimuli
from dendrotune.hardware.wiring import wire, wiring_problem
from dendrotune.neuron.inputs import calibrated
from dendrotune.neuron.kinds import THRESHOLD, WEIGHT
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.observe.traces import BASELINE_US
from dendrotune.protocols import Protocol
from dendrotune.report.scaling import InputCurrents, input_currents, synapse_curves
from dendrotune.results import Run

# A solution as a PyNN script that needs no Dendrotune.
#
# DAC values hold only for the chip they were found on. So a measured solution becomes a script for
# BrainScaleS-2, and a simulated one a script for NEURON, with the conductances behind its values.


def pynn_script(run: Run) -> str:
    if run.estimate is None:
        raise InputError("this run has no solution yet: it has not completed a step")
    settings, neuron = np.array(run.estimate.settings), run.experiment.neuron
    about = {"name": run.experiment.name, "found_on": run.backend.label}
    shape = {"parents": list(neuron.tree.parents), "input_site": neuron.input_site}
    if neuron.space.parts:
        return _firing_script(run, settings, about | shape)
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


def _firing_script(run: Run, settings: Ints, about: dict[str, object]) -> str:
    space, codes = run.experiment.neuron.space, settings.tolist()
    if placement := wired_placement(run):
        values = chip_values(run, placement, settings) | {
            "clocks": firing.choose_clocks([(space, codes)]).configuration,
            "lead_in": firing.lead_in_us(space, codes),
        }
        return template("script_firing_bss2").substitute(
            literals(about | values),
            helpers=chip_helpers(),
            protocols=_protocols(run, settings, lambda x: _chip_stimuli(run, placement, x)),
        )
    chip = simulated_cable(run)
    numbers = _firing_numbers(chip, settings)
    return template("script_firing_neuron").substitute(
        literals(about | {"values": numbers, "values_of": chip.info.label}),
        cell=cell_source("firing_cell"),
        load_neuron=inspect.getsource(load_neuron),
        codes=_codes(space, settings),
        protocols=_protocols(run, settings, firing_stimuli),
    )


def _firing_numbers(chip: IdealChip, settings: Ints) -> dict[str, object]:
    return {name: rounded(x) for name, x in firing_values(chip, settings).items()}


def _protocols(run: Run, settings: Ints, stimuli: Callable[[Protocol], object]) -> str:
    """The part of a script with what it plays to a neuron that fires, and the model's answers."""
    from dendrotune.objectives.stimuli import ScaledModel, sample_protocols

    experiment, scaled = run.experiment, ScaledModel.of(run.experiment)
    space, highest = experiment.neuron.space, experiment.protocol.sources * WEIGHT.highest
    played, wanted = {}, {}
    for each in sample_protocols(experiment):
        played[each.name] = stimuli(calibrated(each, space, settings, highest))
        (spikes,) = scaled.response(each).spikes
        wanted[each.name] = {x: spikes[x].round(2).tolist() for x in scaled.firing_sites}
    values = {
        "names": compartment_names(run),
        "ms_per_us": rounded(scaled.scale.ms_per_us),
        "protocols": played,
        "model_spikes": wanted,
    }
    return template("script_firing_protocols").substitute(literals(values)).rstrip()


def _chip_stimuli(run: Run, placement: Placement, protocol: Protocol) -> dict[str, object]:
    """For a protocol whose weights stay as they are within the run."""
    found = Stimuli.of(protocol, placement, run.experiment.protocol.sources, fires=True)
    assert not found.reweights
    return {
        "duration": protocol.duration,
        "inputs": [tuple(each) for each in (*found.tuned, *found.added)],
        "currents": found.currents,
        "pulses": found.pulses,
    }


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


def cell_source(module: str = "cell") -> str:
    """The source of a cell for NEURON, without its docstring."""
    return source_of(f"dendrotune.backends.pynn.child.{module}").partition("\n\n")[2]


def _codes(space: ParameterSpace, settings: Ints) -> str:
    """A line for each kind, and one for the modes that a search chose."""
    modes = space.by_kind([each.mode for each in space.parameters])
    values = {f"{name}_dacs": x for name, x in space.by_kind(settings.tolist()).items()}
    values |= {f"{kind.name}_modes": modes[kind.name] for kind in space.automatic}
    return "\n".join(f"{name.upper()} = {x}" for name, x in literals(values).items())


def chip_values(
    run: Run, placement: Placement, settings: Ints, clocks: firing.Clocks | None = None
) -> dict[str, object]:
    """What the templates for BrainScaleS-2 need, by the names of their placeholders."""
    neuron, protocol = run.experiment.neuron, run.experiment.protocol
    circuits = placement.configuration(neuron.space, settings.tolist(), clocks)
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
    if isinstance(value, dict) and value:
        lines = (f"{key!r}: {_literal(x, len(repr(key)) + 2)},\n" for key, x in value.items())
        return "{\n" + textwrap.indent("".join(lines), "    ") + "}"
    if isinstance(value, list):
        wrapped = pprint.pformat(value, width=106 - indent, compact=True)
        return wrapped.replace("\n", "\n" + " " * indent)
    return repr(value)


# Tuned neurons as a module for the user's own PyNN network. It needs no Dendrotune.
#
# As with a script, it is for BrainScaleS-2 if the neurons have switches, and otherwise for NEURON.

_OF_A_NEURON = "circuits", "positions", "recorded", "weights", "parameters"
_SHORTFALL = 0.01
"""The share of a current by which the highest weights may miss it."""
_OFF_AT_ZERO = "multicompartment_", "exponential_", "adaptation_"
"""The parts of a circuit that a neuron without them may fill with zeros."""
_Values = dict[str, object]
_Tuned = Mapping[int, tuple[Run, Ints]]
"""Runs and their settings, by number."""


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
    first, _ = next(iter(tuned.values()))
    fires = bool(first.experiment.neuron.space.parts)
    platform, shared, own = _firing_parts(tuned) if fires else _passive_parts(tuned)
    values = shared | {
        "name": first.experiment.name,
        "found_on": first.backend.label,
        "simulated": first.backend.simulated or not wired_placement(first),
        "sources": first.experiment.protocol.sources,
        "input": compartment_names(first)[first.experiment.neuron.input_site],
        "highest_weight": WEIGHT.highest,
        "neurons": {x: _about(run, verdicts[x]) | own[x] for x, (run, _) in tuned.items()},
        "unsolved": {number: x for number, x in verdicts.items() if number not in tuned},
    }
    imports, _, body = platform.partition("\n\n#")
    return template("neurons_module_firing" if fires else "neurons_module").substitute(
        literals(values),
        imports=imports,
        members=template("neurons_module_members").template.rstrip(),
        platform=f"#{body}",
    )


class _Parts(NamedTuple):
    """What differs between the modules of passive neurons and of those that fire."""

    platform: str
    """The source for the chip or for NEURON, which begins with its imports."""
    shared: _Values
    by_neuron: dict[int, _Values]


def _passive_parts(tuned: _Tuned) -> _Parts:
    currents = {number: input_currents(run) for number, (run, _) in tuned.items()}
    matching = [each for number, each in currents.items() if tuned[number][0].is_proven_match]
    first, first_settings = next(iter(tuned.values()))
    if placement := wired_placement(first):
        times = literals({"times": chip_values(first, placement, first_settings)["times"]})
        platform = template("neurons_module_bss2").substitute(times, circuits=_circuits(first, {}))
    else:
        platform = template("neurons_module_neuron").substitute(cell=cell_source())
    sources = first.experiment.protocol.sources
    shared = {
        "mv_per_step": rounded(currents[min(currents)].mv_per_step),
        "speed_up": rounded(first.experiment.speed_up),
        "default_pa": _default_pa(matching or list(currents.values()), sources),
        "shortfall": _SHORTFALL,
    }
    own = {x: _current_values(currents[x]) | _values(*each) for x, each in tuned.items()}
    return _Parts(platform, shared, own)


def _firing_parts(tuned: _Tuned) -> _Parts:
    runs = [run for run, _ in tuned.values()]
    speed_ups = sorted({run.experiment.scale.speed_up for run in runs})
    if len(speed_ups) > 1:
        raise InputError(
            f"these neurons run at speed-ups from {speed_ups[0]:g} to {speed_ups[-1]:g}, and a "
            "network needs one. State speed_up under [target] for all of them"
        )
    codes = [(run.experiment.neuron.space, row.tolist()) for run, row in tuned.values()]
    clocks = firing.choose_clocks(codes)
    if wired_placement(runs[0]):
        platform = template("neurons_module_firing_bss2").substitute(
            circuits=_circuits(runs[0], clocks.configuration),
            **literals({"unused": _unused_parts(tuned, clocks)}),
        )
    else:
        platform = template("neurons_module_firing_neuron").substitute(
            cell=cell_source("firing_cell"), load_neuron=inspect.getsource(load_neuron)
        )
    shared = {
        "speed_up": rounded(speed_ups[0]),
        "lead_in": max(firing.lead_in_us(*each) for each in codes),
    }
    own = {number: _firing_neuron(*each, clocks) for number, each in tuned.items()}
    return _Parts(platform, shared, own)


def _firing_neuron(run: Run, settings: Ints, clocks: firing.Clocks) -> _Values:
    neuron, scale, names = run.experiment.neuron, run.experiment.scale, compartment_names(run)
    values: _Values = {
        "firing": [names[site] for site in neuron.space.parts["threshold"]],
        "mv_per_step": scale.mv_per_step,
        "mv_at_step_0": rounded(float(scale.to_mv(np.zeros(())))),
    }
    for receptor, sign in ("excitatory", 1), ("inhibitory", -1):
        curves = synapse_curves(run.experiment, settings, sign)._asdict()
        values[receptor] = {name: rounded(x.tolist()) for name, x in curves.items()}
    if placement := wired_placement(run):
        chip = chip_values(run, placement, settings, clocks)
        return values | {
            "readable": placement.readable(neuron.space),
            **{key: chip[key] for key in ("circuits", "positions", "parameters")},
        }
    numbers = _firing_numbers(simulated_cable(run), settings)
    return values | {"parents": list(neuron.tree.parents), "values": numbers}


def _unused_parts(tuned: _Tuned, clocks: firing.Clocks) -> dict[str, int]:
    """Zeros with which all circuits that fire set the same parameters."""
    named = [
        set(circuit)
        for run, row in tuned.values()
        if (placement := wired_placement(run))
        for circuit in placement.configuration(run.experiment.neuron.space, row.tolist(), clocks)
        if THRESHOLD.pynn_name in circuit
    ]
    partial = sorted(set.union(*named) - set.intersection(*named))
    if needed := [name for name in partial if not name.startswith(_OFF_AT_ZERO)]:
        raise InputError(f"only some of these neurons were tuned with {needed[0]}")
    return dict.fromkeys(partial, 0)


def _circuits(run: Run, clocks: firing.Configuration) -> str:
    """The part of a module that sets up the chip and places the neurons."""
    values = {"chip": run.backend.chip, "checksum": run.backend.calibration, "clocks": clocks}
    source = template("neurons_module_circuits")
    return source.substitute(literals(values), helpers=chip_helpers()).rstrip()


def compartment_names(run: Run) -> list[str]:
    neuron = run.experiment.neuron
    return list(neuron.names or (f"compartment_{i}" for i in range(neuron.compartments)))


def _check_they_belong_together(runs: list[Run]) -> None:
    placements = [wired_placement(run) for run in runs]
    origins = {(run.backend.label, run.backend.calibration) for run in runs}
    if len(origins) > 1 or any(placements) != all(placements):
        raise InputError("these neurons were not all tuned on one chip, under one calibration")
    if len({run.experiment.protocol.sources for run in runs}) > 1:
        raise InputError("these neurons were not all tuned with the same number of sources")
    if len({bool(run.experiment.neuron.space.parts) for run in runs}) > 1:
        raise InputError("some of these neurons fire, and others are passive")
    uses = Counter(circuit for each in placements if each for circuit in each.circuits)
    if shared := [circuit for circuit, count in uses.items() if count > 1]:
        raise InputError(f"two of these neurons lie on circuit {shared[0]}")


def _default_pa(neurons: list[InputCurrents], sources: int) -> float:
    """The usual current, or else the highest that the weights give at all sites of all neurons."""
    reach = min(each.highest_pa(sources).min() for each in neurons)
    usual = neurons[0].usual_pa
    return float(f"{usual if reach >= usual * (1 - _SHORTFALL) else reach:.3g}")


def _about(run: Run, verdict: str) -> _Values:
    return {
        "verdict": verdict,
        "is_proven_match": bool(run.is_proven_match),
        "compartments": compartment_names(run),
    }


def _current_values(currents: InputCurrents) -> _Values:
    return {
        "test_pa": rounded(currents.test_pa.tolist()),
        "pa_per_weight": rounded(currents.pa_per_weight.tolist()),
        "measured_exponent": rounded(currents.weight_exponents.tolist()),
        "is_measured": currents.is_measured.tolist(),
    }


def _values(run: Run, settings: Ints) -> _Values:
    if placement := wired_placement(run):
        values = chip_values(run, placement, settings)
        return {key: values[key] for key in _OF_A_NEURON}
    neuron, protocol, cable = (
        run.experiment.neuron,
        run.experiment.protocol,
        simulated_cable(run),
    )
    test = cable.gain.diagonal() / cable.readout_gains
    full = test * WEIGHT.highest / (protocol.sources * protocol.weight)
    exponent = cable.curves.get(WEIGHT.name, WEIGHT.curve).exponent
    values = neuron_values(run, settings)
    del values["current"], values["readout"]
    return values | {
        "parents": list(neuron.tree.parents),
        "weights": input_weights(neuron.space, settings.tolist(), protocol.weight),
        "full_current": rounded(full.tolist()),
        "weight_exponent": rounded(np.broadcast_to(exponent, len(full)).tolist()),
    }
