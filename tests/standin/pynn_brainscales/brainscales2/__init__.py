"""The part of the API that builds and records HXNeuron circuits, with its rules and its traps."""

import os
import time
from enum import Enum
from types import SimpleNamespace

import neo
import numpy as np

from . import bench, circuits, faults, helper, synapses

RunCommand = Enum("RunCommand", "PREPARE APPEND EXECUTE")
_BYTES_PER_MS = 16e6
"""What the new API's conversion of samples needs."""
_state = None


def __getattr__(name):
    if name == "get_execution_instance_data" and bench.is_new_api():
        return dict
    raise AttributeError(name)


class NonExistentParameterError(KeyError):
    pass


def _check_names(given, known):
    if unknown := set(given) - set(known):
        raise NonExistentParameterError(unknown.pop())


class _HXNeuron:
    def __init__(self, **parameters):
        _check_names(parameters, circuits.LIMITS)
        self.parameters = parameters


class _SpikeSourceArray:
    def __init__(self, spike_times=()):
        self.spike_times = spike_times


class _StaticSynapse:
    def __init__(self, weight, delay=0):
        if delay:
            raise ValueError("Delay unequal 0 is not supported.")
        self.weight = round(weight)


class AllToAllConnector:
    pass


cells = SimpleNamespace(HXNeuron=_HXNeuron, SpikeSourceArray=_SpikeSourceArray)
standardmodels = SimpleNamespace(synapses=SimpleNamespace(StaticSynapse=_StaticSynapse))


def setup(*, initial_config=None, neuronPermutation=range(512)):
    global _state
    if _state is not None and helper.connection_is_open:
        raise RuntimeError("the chip is in use by another connection")
    free = list(neuronPermutation)
    if len(set(free)) < len(free) or not set(free) <= set(range(512)):
        raise ValueError("neuronPermutation needs unique circuits from 0 to 511")
    _state = SimpleNamespace(
        calibration=initial_config,
        free=free,
        config={},
        analog=None,
        unmapped=set(),
        sources=[],
        projections=[],
        weights=None,
        recorded=set(),
        signals={},
        segments=[],
        has_run=False,
        generator=np.random.default_rng(0),
    )
    bench.log("setup")


def end():
    global _state
    _state.config.clear()  # an AttributeError the second time, as in the original
    _state, helper.connection_is_open = None, False
    bench.log("end")


class PopulationView:
    def __init__(self, parent, selector):
        self.numbers = [parent.numbers[i] for i in selector]

    def set(self, **parameters):
        _check_names(parameters, circuits.LIMITS)
        if _state.unmapped.intersection(self.numbers):
            raise RuntimeError("Initial config not yet applied.")
        for number in self.numbers:
            _state.config[number].update(parameters)
        bench.log("set", circuits=self.numbers, names=list(parameters))

    def record(self, variables):
        if bench.is_new_api():
            _state.weights = None
        if variables is None:
            _state.recorded, _state.signals = set(), {}
        elif variables in ("v", ["v"]):
            _state.recorded.update(self.numbers)
        else:
            raise ValueError(f"cannot record {variables}")

    def get_data(self, clear=False):
        block = neo.Block()
        current = [_segment(self.numbers)] if _state.has_run else []
        block.segments.extend(_state.segments + current)
        if clear:
            _state.segments, _state.signals = [], {}
        return block


class Population(PopulationView):
    def __init__(self, size, celltype):
        self.size, self.is_source = size, isinstance(celltype, _SpikeSourceArray)
        if self.is_source:
            self.set(spike_times=celltype.spike_times)
            _state.sources.append(self)
            return
        if size > len(_state.free):
            raise RuntimeError("not enough circuits in neuronPermutation")
        self.numbers, _state.free = _state.free[:size], _state.free[size:]
        for number in self.numbers:
            values = (_state.calibration or circuits.uncalibrated)(number)
            _state.config[number] = values | celltype.parameters
        if bench.is_new_api() and _state.calibration:
            _state.unmapped.update(self.numbers)

    def set(self, **parameters):
        if not self.is_source:
            return super().set(**parameters)
        _check_names(parameters, ["spike_times"])
        self.spike_times, self.has_changed = np.array(parameters["spike_times"], float), True
        return None


class Projection:
    def __init__(self, source, target, connector, synapse_type, receptor_type="excitatory"):
        if not isinstance(connector, AllToAllConnector) or receptor_type != "excitatory":
            raise NotImplementedError
        self.numbers = target.numbers
        self._take(synapse_type.weight)
        _state.projections += [(source, number, self) for number in target.numbers]
        _state.weights = None

    def set(self, **attributes):
        _check_names(attributes, ["weight"])
        self._take(round(attributes["weight"]))
        bench.log("weight", circuits=self.numbers, weight=self.weight)

    def _take(self, weight):
        if not 0 <= weight <= 63:
            raise ValueError("one synapse holds a weight from 0 to 63")
        self.weight = weight


def _segment(numbers):
    segment = neo.Segment()
    segment.irregularlysampledsignals.extend(
        [signal for number, signal in sorted(_state.signals.items()) if number in numbers]
    )
    return segment


def _route():
    """The summed strength of each projection's synapses. Silent sources take their rows too."""
    order = sorted(_state.projections, key=lambda projection: _state.sources.index(projection[0]))
    rows = iter(synapses.place([number for source, number, _ in order for _ in range(source.size)]))
    _state.weights = {
        (source, number): sum(synapses.strength(next(rows), number) for _ in range(source.size))
        for source, number, _ in order
    }
    bench.log("map", projections=len(order))


def _map(runtime):
    """The new API takes spikes only from sources that changed, and only those within the run."""
    _state.unmapped.clear()
    if _state.weights is None:
        _route()
    is_new_api = bench.is_new_api()
    for source in _state.sources:
        if source.has_changed or not is_new_api:
            times = source.spike_times
            source.loaded, source.has_changed = times[(times >= 0) & (times < runtime)], False
    for values in _state.config.values():
        for name, value in values.items():
            if not 0 <= int(value) <= circuits.LIMITS[name]:
                raise OverflowError(f"range overflow: {name} = {value}")


def run(runtime, command=RunCommand.EXECUTE):
    began = time.monotonic()
    if command is RunCommand.PREPARE:
        helper.connection_is_open = bench.is_new_api()
        _map(0)
        return
    if command is not RunCommand.EXECUTE or runtime is None:
        raise ValueError("No experiment scheduled for execution yet.")
    if _state.has_run:
        raise RuntimeError("Call `pynn.reset()` before calling `pynn.run()` again.")
    if len({number % 2 for number in _state.recorded}) < len(_state.recorded):
        raise ValueError("the ADC reads at most one even and one odd column")
    _state.has_run = helper.connection_is_open = True
    _map(runtime)
    os.write(1, b"INFO  grenade.run \xff\x00 a native log without a line break")
    spikes = [
        (number, _state.weights[source, number] * projection.weight, 1000 * source.loaded)
        for source, number, projection in _state.projections
        if len(source.loaded)
    ]
    analog = [[values[name] for name in circuits.ANALOG] for values in _state.config.values()]
    core = circuits.Core(_state.config, **bench.setting("analog"))
    if _state.recorded and bench.is_new_api():
        if runtime * _BYTES_PER_MS > bench.setting("memory"):
            raise MemoryError
        time.sleep(runtime * bench.setting("seconds_per_ms"))
    for turn, number in enumerate(sorted(_state.recorded)):
        shared = bench.is_new_api(), _state.generator, turn, len(_state.recorded)
        times, voltage = faults.strike(*core.sample(spikes, number, 1000 * runtime, *shared))
        if len(times):
            _state.signals[number] = neo.IrregularlySampledSignal(
                (times / 1000).astype(np.float32),
                voltage.astype(np.float32),
                units="dimensionless",
                time_units="ms",
                name="v",
            )
    settled, _state.analog = analog != _state.analog, analog
    bench.log(
        "run",
        recorded=sorted(_state.recorded),
        spikes=[(number, times.round(3).tolist()) for number, _, times in spikes],
        ms=runtime,
        settled=settled,
        began=began,
        ended=time.monotonic(),
    )


def reset():
    if _state.signals:
        _state.segments.append(_segment(_state.signals))
    _state.has_run, _state.signals = False, {}
