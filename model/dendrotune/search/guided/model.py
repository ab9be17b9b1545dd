"""The chip as the search pictures it: a linear cable behind unknown curves and gains.

All parameters are zero on the nominal chip, and their priors are broad.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.neuron import cable, circuit
from dendrotune.observe.objective import used_amplitudes
from dendrotune.search.guided import curves
from dendrotune.search.guided.curves import Suspect
from dendrotune.search.guided.scatter import Scatter
from dendrotune.search.guided.slopes import peak_slopes

Parameters = Mapping[str | int, Floats]
"""Blocks: those of `ChipModel.prior_sd`; "surges", each visit's own log gain; then, under a
suspect DAC's number, its extra weights."""

_MOST_CELLS, _MOST_VISITS, _MOST_VALUES = 640, 28, 7_000
_CEILING = 0.75 * circuit.ADC_MAX
_CEILING_SHARPNESS = 24
_COMPRESSION_SCALE = 500.0
_FAINT = 15.0
"""A noisy maximum reads high, and more so for an EPSP below about this many ADC steps."""
_DRIFT_STEPS = 8
_WILDEST = 7.0
"""No log conductance strays further from the nominal one, which keeps the cable solvable."""


class Response(NamedTuple):
    """Each is (batch, cell, ...)."""

    amplitudes: Floats
    by_conductance: Floats
    """The slope against each log conductance."""
    by_chain: Floats
    """The slope against the signal chain: log gain, compression, log ceiling and two biases."""


class ChipModel:
    def __init__(self, experiment: Experiment) -> None:
        protocol, self.tree = experiment.protocol, experiment.neuron.tree
        self.inputs = experiment.inputs
        self.nominal = curves.nominal_curves(experiment.neuron)
        self.shapes = curves.smooth_shapes(self.nominal)
        self.kind = (np.arange(self.tree.dacs) >= self.tree.size).astype(np.intp)
        """For each DAC, 0 for a leak and 1 for a coupling."""
        self.drive = circuit.STEPS_PER_WEIGHT * protocol.sources * protocol.weight
        self.usual_scatter = Scatter.usual(protocol.spikes)
        self.compartment, self.column = np.indices((self.tree.size, len(self.inputs))).reshape(
            2, -1
        )
        """For each cell."""
        distances = np.column_stack([self.tree.distances(site) for site in self.inputs])
        used = used_amplitudes(experiment)[:, self.inputs]
        rank = np.where(used, distances, np.inf).argsort(axis=0, kind="stable").argsort(axis=0)
        self.fitted_cells: Ints = np.flatnonzero(used & (rank < _MOST_CELLS // len(self.inputs)))
        """Those that the target uses; in a large neuron only the nearest, which tell the most."""
        self.most_visits = min(_MOST_VISITS, _MOST_VALUES // len(self.fitted_cells))
        noise = self.usual_scatter.noise
        self.prior_sd: dict[str | int, Floats] = {
            "common": np.tile(curves.COMMON_SD, 2),
            "own": np.tile(curves.OWN_SD, self.tree.dacs),
            "readout": np.full(self.tree.size, 0.05),
            "synapse": np.full(len(self.inputs), 0.1),
            "chain": np.array([1.0, 0.15, 0.3, 1.5 * noise, 2 * noise]),
            "drift": np.tile([0.003, 0.001], 3),
        }

    def curves(self, parameters: Parameters, suspects: Mapping[int, Suspect]) -> Floats:
        """Log conductance as (DAC, value)."""
        weights = parameters["common"].reshape(2, -1)[self.kind]
        weights[:, : len(curves.OWN_SD)] += parameters["own"].reshape(self.tree.dacs, -1)
        departure = (self.shapes @ weights[:, :, None])[:, :, 0]
        for dac, suspect in suspects.items():
            departure[dac] += suspect.shapes @ parameters[dac]
        return np.asarray(self.nominal + departure.clip(-_WILDEST, _WILDEST))

    def drifted(self, parameters: Parameters, age: Ints) -> tuple[Floats, Floats]:
        """What was different that many steps ago: each log conductance, and the log gain."""
        drift = _drift_shapes(age) @ parameters["drift"].reshape(3, -1).T
        return drift[:, self.kind], drift[:, 2]

    def respond(
        self, parameters: Parameters, log_conductances: Floats, log_gain: Floats, slopes: bool
    ) -> Response:
        """Without `slopes`, only the amplitudes are filled in."""
        conductances, n = np.exp(log_conductances), self.tree.size
        system = cable.modes(self.tree, conductances[:, :n], conductances[:, n:])
        peaks = cable.peaks(system, self.inputs, circuit.TAU_SYN)
        level, compression, ceiling, bias, faint_bias = parameters["chain"]
        own = parameters["readout"][self.compartment] + parameters["synapse"][self.column]
        gain = self.drive * np.exp(level + own + log_gain[:, None])
        linear = gain * peaks.height.reshape(gain.shape)
        load = linear / (_COMPRESSION_SCALE + linear)
        free = linear * np.exp(-compression * load)
        excess = _CEILING_SHARPNESS * (np.log(free / _CEILING) - ceiling)
        squeeze = np.logaddexp(0, excess)
        clipped = free * np.exp(-squeeze / _CEILING_SHARPNESS)
        faint = _FAINT / (_FAINT + clipped)
        amplitudes = clipped + bias + faint_bias * faint
        if not slopes:
            return Response(amplitudes, np.empty(0), np.empty(0))

        by_clipped = clipped * (1 - faint_bias * faint**2 / _FAINT)
        by_free = by_clipped * np.exp(-squeeze)
        by_gain = by_free * (1 - compression * load * (1 - load))
        by_chain = [by_gain, -by_free * load, by_clipped - by_free, np.ones_like(faint), faint]
        by_conductance = peak_slopes(self.tree, system, peaks.time, self.inputs)
        by_conductance = by_conductance.reshape(*gain.shape, -1) * conductances[:, None]
        by_conductance *= (by_gain * gain / linear)[:, :, None]
        return Response(amplitudes, by_conductance, np.stack(by_chain, axis=2))

    def jacobian(
        self,
        response: Response,
        settings: Ints,
        age: Ints,
        cells: Ints,
        suspects: Mapping[int, Suspect],
        surges: Floats,
    ) -> Floats:
        """(cell, visit, parameter), for a response that holds just `cells`.

        `surges` says for each visit which of the surges it had.
        """
        by_conductance = response.by_conductance.swapaxes(0, 1)
        by_chain = response.by_chain.swapaxes(0, 1)
        by_gain, flat = by_chain[:, :, :1], (len(cells), len(settings), -1)
        shapes = self.shapes[np.arange(self.tree.dacs), settings]
        of_kind = np.eye(2)[self.kind]
        common = (of_kind[:, :, None] * shapes[:, :, None, :]).reshape(*settings.shape, -1)
        drifting = np.concatenate([by_conductance @ of_kind, by_gain], axis=2)
        blocks = [
            (response.by_conductance @ common).swapaxes(0, 1),
            by_conductance[..., None] * shapes[:, :, : len(curves.OWN_SD)],
            by_gain * np.eye(self.tree.size)[self.compartment[cells], None],
            by_gain * np.eye(len(self.inputs))[self.column[cells], None],
            by_chain,
            drifting[..., None] * _drift_shapes(age)[:, None],
            by_gain * surges,
            *(
                by_conductance[:, :, [dac]] * suspect.shapes[settings[:, dac]]
                for dac, suspect in suspects.items()
            ),
        ]
        return np.concatenate([block.reshape(flat) for block in blocks], axis=2)


def _drift_shapes(age: Ints) -> Floats:
    """A steady trend, and a recent turn."""
    return np.column_stack([age / _DRIFT_STEPS, np.minimum(age / _DRIFT_STEPS, 1)])
