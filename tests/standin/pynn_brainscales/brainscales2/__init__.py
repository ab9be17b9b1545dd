"""The part of the API that builds and records HXNeuron circuits, with its rules and its traps."""

import copy
import importlib
import os
import time
from collections import ChainMap
from dataclasses import asdict
from enum import Enum
from types import SimpleNamespace

import neo
import numpy as np
import quantities

from . import bench, cadc, circuits, faults, helper, lola, mapping, synapses

RunCommand = Enum("RunCommand", "PREPARE APPEND EXECUTE")
_BYTES_PER_MS = 16e6
"""What the new API's conversion of samples needs."""
_state = None


def __getattr__(name):
    if name == "get_execution_instance_data" and bench.is_new_api():
        return dict
    if name == "cells":
        neuron = _HXNeuronSinceJuly if bench.setting("api") == "new" else _HXNeuron
        return SimpleNamespace(HXNeuron=neuron, SpikeSourceArray=_SpikeSourceArray)
    if name.endswith("Connector"):
        return getattr(_connectors(), name)
    raise AttributeError(name)


def _connectors():
    """The original's are PyNN's own, whose import would slow every test down."""
    return importlib.import_module("pyNN.connectors")


class NonExistentParameterError(KeyError):
    pass


class ConnectionError(Exception):
    """As pyNN.errors.ConnectionError, which is not the built-in one."""


def _check_names(given, known):
    if unknown := set(given) - set(known):
        raise NonExistentParameterError(unknown.pop())


class _HXNeuron:
    logical_compartments = 1

    def __init__(self, **parameters):
        _check_names(parameters, circuits.LIMITS)
        self.parameters = parameters


class _HXNeuronSinceJuly(_HXNeuron):
    def validate_parameter_space(self):
        raise NotImplementedError


class _SpikeSourceArray:
    def __init__(self, spike_times=()):
        self.spike_times = spike_times


class _StaticSynapse:
    def __init__(self, weight, delay=0):
        if delay:
            raise ValueError("Delay unequal 0 is not supported.")
        self.weight = round(weight)


class AllToAllConnector:
    """It passes for PyNN's, which it imports only when someone asks."""

    __class__ = property(lambda self: _connectors().AllToAllConnector)

    def __init__(self, allow_self_connections=True):
        self.allow_self_connections = allow_self_connections

    def connect(self, projection):
        self.__class__(self.allow_self_connections).connect(projection)


simulator = SimpleNamespace(state=None)
standardmodels = SimpleNamespace(synapses=SimpleNamespace(StaticSynapse=_StaticSynapse))


def setup(*, initial_config=None, neuronPermutation=range(512)):
    global _state
    if _state is not None and helper.connection_is_open:
        raise RuntimeError("the chip is in use by another connection")
    free = list(neuronPermutation)
    if len(set(free)) < len(free) or not set(free) <= set(range(512)):
        raise ValueError("neuronPermutation needs unique circuits from 0 to 511")
    _state = simulator.state = SimpleNamespace(
        populations=[],
        calibration=initial_config and circuits.calibrated,
        halves=copy.deepcopy(initial_config or lola.Chip()).neuron_block.backends.halves,
        permutation=free,
        config={},
        given={},
        analog=None,
        unmapped=set(),
        sources=[],
        projections=[],
        weights=None,
        recorded=set(),
        cadc=set(),
        selected=set(),
        observed=set(),
        snippets=[],
        signals={},
        listening=set(),
        trains={},
        segments=[],
        has_run=False,
        generator=np.random.default_rng(0),
    )
    if bench.is_new_api():
        _state.grenade_experiment = SimpleNamespace(elements=[])
    else:
        _state.neuron_placement = SimpleNamespace(id2logicalneuron=mapping.coordinates)
    bench.log("setup", clocks=[asdict(each) for each in _state.halves])


def end():
    global _state
    _state.config.clear()  # an AttributeError the second time, as in the original
    _state, helper.connection_is_open = None, False
    bench.log("end")


class PopulationView:
    """A cell goes by the number of the circuit that it gets unless the network is split."""

    def __init__(self, parent, selector):
        self.numbers = [parent.numbers[i] for i in sorted(selector)]
        self.population = self.grandparent = parent.population
        self.size = len(self.numbers)

    def index_in_grandparent(self, indices):
        return [self.population.numbers.index(self.numbers[i]) for i in indices]

    def set(self, **parameters):
        _check_names(parameters, circuits.LIMITS)
        if _state.unmapped.intersection(self.numbers):
            raise RuntimeError("Initial config not yet applied.")
        for number in self.numbers:
            _state.config[number].update(parameters)
        bench.log("set", circuits=self.numbers, names=list(parameters))

    def get(self, names):
        """For each name an array of floats, or one float if all cells share it."""
        _check_names(names, circuits.LIMITS)
        if any(number in _state.unmapped for number in self.numbers):
            raise RuntimeError("Initial config not yet applied.")
        assert self.size == self.population.size, "a view leaves calibrated values unmasked"
        values = np.array([[_state.config[x][name] for x in self.numbers] for name in names], float)
        return [each if np.ptp(each) else each[0] for each in values]

    def record(self, variables, *, device="madc"):
        """As in the original, a circuit never leaves the CADC's list, and is entered only once."""
        if bench.is_new_api():
            _state.weights = None
        if variables is None:
            for numbers in _state.recorded, _state.selected, _state.observed, _state.listening:
                numbers.difference_update(self.population.numbers)
            _state.signals, _state.trains = {}, {}
        elif device not in (("madc", "cadc") if bench.has_cadc() else ("madc",)):
            raise ValueError(f'Device "{device}" is not supported')
        elif variables in ("spikes", ["spikes"]):
            _state.listening = set(self.numbers)  # Each call replaces the list of the one before.
        elif variables in ("v", ["v"]):
            listed = _state.recorded if device == "madc" else _state.cadc
            if device == "madc" and not bench.is_new_api() and len(listed) + self.size > 2:
                raise ValueError("Can only record at most two neurons/locations via MADC")
            _state.observed.update(set(self.numbers) - listed)
            listed.update(self.numbers)
            _state.selected.update(self.numbers)
        elif variables:
            raise ValueError(f"cannot record {variables}")

    def get_data(self, clear=False):
        block = neo.Block()
        current = [_segment(self.numbers)] if _state.has_run else []
        block.segments.extend(_state.segments + current)
        if clear:
            _state.segments, _state.signals, _state.trains = [], {}, {}
        return block


class Population(PopulationView):
    def __init__(self, size, celltype):
        self.size, self.is_source = size, isinstance(celltype, _SpikeSourceArray)
        self.population, self.celltype = self, celltype
        _state.populations.append(self)
        if self.is_source:
            self.set(spike_times=celltype.spike_times)
            _state.sources.append(self)
            return
        taken = len(_state.config)
        if taken + size > len(_state.permutation) and not bench.is_new_api():
            raise ValueError("Cannot register more neuron circuits.")
        homeless = range(512, 512 + taken + size)
        self.numbers = self.all_cells = [*_state.permutation, *homeless][taken : taken + size]
        self.grenade_descriptor = self
        given = {name: np.broadcast_to(x, size).tolist() for name, x in celltype.parameters.items()}
        for i, number in enumerate(self.numbers):
            _state.given[number] = {name: each[i] for name, each in given.items()}
            values = (_state.calibration or circuits.uncalibrated)(number % 512)
            _state.config[number] = values | _state.given[number]
        if isinstance(celltype, _HXNeuronSinceJuly) and _state.calibration:
            _state.unmapped.update(self.numbers)

    def set(self, **parameters):
        if not self.is_source:
            return super().set(**parameters)
        _check_names(parameters, ["spike_times"])
        times = parameters["spike_times"]
        own = [x.value for x in times] if len(times) and hasattr(times[0], "value") else [times]
        self.trains, self.has_changed = [np.array(each, float) for each in own], True
        return None


class Projection:
    def __init__(self, source, target, connector, synapse_type, receptor_type="excitatory"):
        if isinstance(connector, AllToAllConnector):
            self.connected = np.ones((source.size, target.size), bool)
        elif isinstance(connector, _connectors().ArrayConnector):
            self.connected = connector.array.reshape(source.size, target.size)
        else:
            raise NotImplementedError
        if receptor_type not in ("excitatory", "inhibitory"):
            raise ConnectionError("receptor_type must be one of excitatory, inhibitory")
        self.source, self.numbers = source, target.numbers
        self.inhibits = receptor_type == "inhibitory"
        self._take(synapse_type.weight)
        _state.projections.append(self)
        _state.weights = None

    def set(self, **attributes):
        _check_names(attributes, ["weight"])
        self._take(attributes["weight"])
        bench.log("weight", circuits=self.numbers, weights=self.weights[0].tolist())

    def _take(self, weight):
        """One for all, or one for each as (source, target)."""
        shape = self.source.size, len(self.numbers)
        if np.shape(weight) not in ((), shape):
            raise ValueError(f"weights must have the shape {shape}")
        weights = np.rint(weight) * self.connected
        if (weights > 0 if self.inhibits else weights < 0).any():
            raise ConnectionError("Weights must be positive, and negative for inhibitory synapses")
        if np.abs(weights).max() > 63:
            raise ValueError("one synapse holds a weight from 0 to 63")
        self.weights = weights


def _segment(numbers=range(512)):
    segment = neo.Segment()
    segment.irregularlysampledsignals.extend(
        [signal for (_, _, number), signal in sorted(_state.signals.items()) if number in numbers]
    )
    for (_, number), train in sorted(_state.trains.items()):
        if number in numbers:
            segment.spiketrains.append(train)
    return segment


def _ends(projection):
    """The sender and the circuit of each synapse. A neuron sends by its number alone."""
    source = projection.source
    return [
        ((source, i) if source.population.is_source else (None, source.numbers[i]), circuit)
        for i, j in np.argwhere(projection.connected).tolist()
        for circuit in [projection.numbers[j]]
    ]


def _route():
    """The strength of each projection's synapses. Silent sources take their rows too."""
    senders = [(x, i) for x in _state.sources for i in range(x.size)]
    senders += [(None, number) for number in _state.config]
    targets = {(sender, inhibits): [] for sender in senders for inhibits in (False, True)}
    ends = {each: _ends(each) for each in _state.projections}
    for each in _state.projections:
        for sender, circuit in ends[each]:
            targets[sender, each.inhibits].append(circuit)
    inhibitory = {place for place, (_, inhibits) in enumerate(targets) if inhibits}
    placed = synapses.place_shared(list(targets.values()), inhibitory)
    rows, _state.weights = dict(zip(targets, placed, strict=True)), {}
    for each in _state.projections:
        _state.weights[each] = strengths = np.ones(each.connected.shape)
        if not bench.setting("equal_synapses"):
            own = [synapses.strength(rows[x, each.inhibits][at], at) for x, at in ends[each]]
            strengths[each.connected] = own
    bench.log("map", projections=len(_state.projections))


def _place():
    """The executions. Elements of grenade's experiment see them before any value is applied."""
    neurons = [each for each in _state.populations if not each.is_source]
    executions = mapping.executions(
        [x.numbers for x in neurons], _state.permutation, _state.recorded
    )
    for placed in executions:
        sides = [circuit % 2 for cell, circuit in placed.items() if cell in _state.recorded]
        if len(set(sides)) < len(sides):
            raise ValueError("the ADC reads at most one even and one odd column")
    for element in _state.grenade_experiment.elements if bench.is_new_api() else ():
        assert not element.changed_topology
        if element.changed_input_data:
            placed = ChainMap(*executions)
            topology = {x: mapping.coordinates(map(placed.get, x.numbers)) for x in neurons}
            element.add_to_input_data(SimpleNamespace(mapped_topology=topology), 0, 0)
            element.changed_input_data = False
    return executions


def _map(start, stop):
    """The new API takes spikes only from sources that changed, and only those of the snippet."""
    executions = _place()
    _state.unmapped.clear()
    if bench.reloads_calibration() and _state.calibration:
        _state.config = {
            x: _state.calibration(x % 512) | given for x, given in _state.given.items()
        }
    if _state.weights is None:
        _route()
    is_new_api = bench.is_new_api()
    for source in _state.sources:
        if source.has_changed or not is_new_api:
            source.loaded = [x[(x >= start) & (x < stop)] - start for x in source.trains]
            source.has_changed = False
    for values in _state.config.values():
        for name, value in values.items():
            if not 0 <= int(value) <= circuits.LIMITS[name]:
                raise OverflowError(f"range overflow: {name} = {value}")
    return executions


def _inputs(projection, start):
    """(cell, weight, µs) for what spike sources send. Those with one train act as one."""
    if not projection.source.population.is_source:
        return []
    trains, weights = projection.source.loaded, _state.weights[projection] * projection.weights
    connected = projection.connected
    if len(trains) == 1:
        weights, connected = weights.sum(axis=0)[None], connected.any(axis=0)[None]
    return [
        (projection.numbers[j], weights[i, j], 1000 * (start + trains[i]))
        for i, j in np.argwhere(connected)
        if len(trains[i])
    ]


def _links(placed):
    """(circuit, circuit, weight) for each synapse between two neurons."""
    return [
        (placed[each.source.numbers[i]], placed[each.numbers[j]], weights[i, j])
        for each in _state.projections
        if not each.source.population.is_source
        for weights in [_state.weights[each] * each.weights]
        for i, j in np.argwhere(each.connected)
    ]


def _append(runtime):
    """Queues a snippet with the network as it is now. Its spikes are in µs of the whole run."""
    if not bench.is_new_api() and (forgotten := _state.cadc - _state.observed):
        raise KeyError(forgotten.pop())
    helper.connection_is_open |= bench.is_new_api()
    start = _state.snippets[-1].stop if _state.snippets else 0
    executions = _map(start, start + runtime)
    spikes = [x for each in _state.projections for x in _inputs(each, start)]
    config = {number: dict(values) for number, values in _state.config.items()}
    _state.snippets.append(
        SimpleNamespace(
            start=start, stop=start + runtime, executions=executions, spikes=spikes, config=config
        )
    )


def _current_changes():
    """(cell, change, µs). Only the first snippet's analog values get the time to settle."""
    changes, switches = [], ("constant_current_enable", "constant_current_type")
    for number, settled in _state.snippets[0].config.items():
        before = 0
        for snippet in _state.snippets:
            values = snippet.config[number]
            if any(values[x] != settled[x] for x in values.keys() - {*switches, *circuits.ANALOG}):
                raise NotImplementedError("only currents are switched between snippets")
            now = circuits.current(settled | {name: values[name] for name in switches})
            if now != before:
                changes.append((number, now - before, 1000 * snippet.start))
            before = now
    return changes


def run(runtime, command=RunCommand.EXECUTE):
    began = time.monotonic()
    if command is RunCommand.PREPARE:
        helper.connection_is_open = bench.is_new_api()
        _map(0, 0)
        return
    if not isinstance(command, RunCommand):
        raise ValueError("Passed command is invalid.")
    if runtime is not None:
        _append(runtime)
    elif command is RunCommand.APPEND or not _state.snippets:
        raise ValueError("No experiment scheduled for execution yet.")
    if command is RunCommand.APPEND:
        return
    if _state.has_run:
        raise RuntimeError("Call `pynn.reset()` before calling `pynn.run()` again.")
    helper.connection_is_open = _state.has_run = True
    os.write(1, b"INFO  grenade.run \xff\x00 a native log without a line break")
    first, runtime = _state.snippets[0], _state.snippets[-1].stop
    spikes, changes = [x for each in _state.snippets for x in each.spikes], _current_changes()
    analog = [[values[name] for name in circuits.ANALOG] for values in first.config.values()]
    sampled = sorted(_state.cadc & _state.selected & _state.observed)
    if _state.recorded and bench.is_new_api():
        if runtime * _BYTES_PER_MS > bench.setting("memory"):
            raise MemoryError
        time.sleep(runtime * bench.setting("seconds_per_ms"))
    for placed in first.executions:
        _execute(placed, (spikes, changes), 1000 * runtime, sampled)
    settled, _state.analog = analog != _state.analog, analog
    bench.log(
        "run",
        recorded=sorted(_state.recorded),
        sampled=sampled,
        listening=sorted(_state.listening),
        spikes=[(number, times.round(3).tolist()) for number, _, times in spikes],
        ms=runtime,
        snippets=len(_state.snippets),
        settled=settled,
        began=began,
        ended=time.monotonic(),
    )


def _execute(placed, stimuli, duration, sampled):
    """Runs the cells that are `placed`, each with its values on the circuit where it has landed."""
    settled = _state.snippets[0].config
    config = faults.as_built({circuit: settled[cell] for cell, circuit in placed.items()})
    stimuli = [[(placed[cell], *rest) for cell, *rest in own if cell in placed] for own in stimuli]
    fast, slow = ([placed[x] for x in own if x in placed] for own in (_state.recorded, sampled))
    heard = [placed[x] for x in _state.listening if x in placed]
    wanted, analog = fast + slow + heard, bench.setting("analog")
    cores = circuits.cores(config, wanted, _state.halves, _links(placed), **analog)
    cells, fired = {circuit: cell for cell, circuit in placed.items()}, {}
    for core in dict.fromkeys(cores.values()):
        if not isinstance(core, circuits.Core):
            core.run(stimuli, duration, bench.is_new_api(), _state.generator)
            fired |= core.spikes
    _deliver_spikes({cells[x]: fired.get(x, np.empty(0)) for x in heard})
    for device, read, numbers in ("madc", _read_fast_adc, fast), ("cadc", _read_cadc, slow):
        readings = read(cores, stimuli, duration, sorted(numbers))
        _deliver(device, {cells[circuit]: each for circuit, each in readings.items()})


def _read_fast_adc(cores, stimuli, duration, numbers):
    readings = {}
    for turn, number in enumerate(numbers):
        shared = bench.is_new_api(), _state.generator, turn, len(numbers)
        readings[number] = faults.strike(
            *circuits.sample(cores[number], stimuli, number, duration, *shared)
        )
    return faults.read_out(readings, 1023)


def _read_cadc(cores, stimuli, duration, numbers):
    readings, settings, was_reset = {}, bench.setting("cadc"), bench.is_new_api()
    for number in numbers:
        times = cadc.sample_times(number, duration)
        voltage = cores[number].voltage(stimuli, number, times, duration, was_reset)
        readings[number] = faults.strike(
            times, cadc.convert(number, voltage, _state.generator, **settings)
        )
    spoiled = faults.read_out(readings, 255)
    return {number: (times, cadc.as_delivered(x)) for number, (times, x) in spoiled.items()}


def _indices():
    neurons = [each for each in _state.populations if not each.is_source]
    return {number: i for each in neurons for i, number in enumerate(each.numbers)}


def _deliver_spikes(fired):
    """Each site gives a train for each snippet, in ms from the start of the run."""
    indices = _indices()
    for number, times in fired.items():
        for place, snippet in enumerate(_state.snippets):
            _state.trains[place, number] = neo.SpikeTrain(
                [x for x in times / 1000 if snippet.start <= x < snippet.stop],
                t_start=snippet.start,
                t_stop=snippet.stop,
                units=quantities.ms,
                source_index=indices[number],
                source_compartment=0,
            )


def _deliver(device, readings):
    """Each snippet gives a signal of its own, with times from the start of the run."""
    indices = _indices()
    starts = [1000 * each.start for each in _state.snippets[1:]]
    for number, (times, values) in readings.items():
        cuts = np.searchsorted(times, starts)
        parts = zip(np.split(times, cuts), np.split(values, cuts), strict=True)
        for snippet, (own_times, own_values) in enumerate(parts):
            _state.signals[snippet, device, number] = neo.IrregularlySampledSignal(
                (own_times / 1000).astype(np.float32),
                own_values.astype(np.float32),
                units=quantities.dimensionless,
                time_units=quantities.ms,
                name="v",
                device=device,
                array_annotations={"channel_index": [indices[number]]},
            )


def reset():
    if _state.signals or _state.trains:
        _state.segments.append(_segment())
    _state.has_run, _state.signals, _state.trains, _state.snippets = False, {}, {}, []
