"""A passive neuron in pF, nS and ms, as a source of targets."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.experiment.fields import Section, setting
from dendrotune.experiment.neuron import Neuron
from dendrotune.experiment.sources import SourceTable, Wanted
from dendrotune.features.bins import EDGES, binned
from dendrotune.neuron.tree import Tree
from dendrotune.simulators import cable

_Positive = Annotated[float, Field(ge=1e-6, le=1e6)]
_SLOWEST_US = 20.0
"""The slowest time constant on the chip, which lies in the middle of what its leaks can do."""
_SHOWN_US = (1.0, 150.0)


class OtherSites(Section):
    """Sites of the same cell with which the reduction loses less."""

    points: tuple[int, ...] = setting(..., "Points", "By their SWC ids.", min_length=2)
    reach_um: float = setting(..., "Reach", "The farthest one's distance.", unit="µm", ge=0)
    error: float = setting(..., "Error", "What the reduction then loses.", unit="%", ge=0)


class DetailedCell(Section):
    """The EPSPs of the cell that a model was reduced from, for a current that starts at 1 nA."""

    times_ms: tuple[float, ...] = setting(
        ..., "Times", "Ascending, from 0 on.", unit="ms", min_length=4
    )
    traces_mv: tuple[tuple[tuple[float, ...], ...], ...] = setting(
        ..., "Traces", "As [compartment][input][time].", unit="mV"
    )
    better: OtherSites | None = setting(
        None, "Better sites", "Looked for only where these lose too much for a match."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        n, rows = len(self.traces_mv), self.traces_mv
        if {(len(row), len(x)) for row in rows for x in row} != {(n, len(self.times_ms))}:
            raise InputError("must be square, with a value for each time", "traces_mv")
        if self.times_ms[0] != 0 or np.diff(self.times_ms).min() <= 0:
            raise InputError("must ascend from 0", "times_ms")
        return self

    @property
    def peaks(self) -> Floats:
        return np.asarray(np.max(self.traces_mv, axis=2))

    def binned(self, speed_up: float) -> Floats:
        """The EPSPs in the chip's bins, as (compartment, input, bin)."""
        return binned(np.array(self.times_ms) * 1000 / speed_up, np.array(self.traces_mv))


class CellModel(SourceTable):
    """A passive neuron of the experiment's shape, whose EPSPs are wanted."""

    tag, label = "model", "A passive model"

    capacitance_pf: tuple[_Positive, ...] = setting(
        ..., "Capacitances", "One for each compartment.", unit="pF"
    )
    leak_ns: tuple[_Positive, ...] = setting(..., "Leaks", "One for each compartment.", unit="nS")
    coupling_ns: tuple[_Positive, ...] = setting(
        (), "Couplings", "Of compartments 1, 2, ... to their parents.", unit="nS"
    )
    tau_syn_ms: _Positive | tuple[_Positive, ...] = setting(
        ...,
        "Synaptic τ",
        "The decay of the input current: one for all, or one for each compartment.",
        unit="ms",
    )
    sites: tuple[Annotated[int, Field(ge=0)], ...] | None = setting(
        None, "Sites", "Only these compartments' EPSPs are wanted; by default all.", min_length=1
    )
    inputs: tuple[Annotated[int, Field(ge=0)], ...] | None = setting(
        None, "Inputs", "Only input here is wanted; by default at all sites.", min_length=1
    )
    cell: DetailedCell | None = setting(
        None, "Cell", "What it was reduced from. Set by the program."
    )
    recording_error: float | None = setting(
        None,
        "Error of the fit",
        "How far it is from the recording that it was fitted to. Set by the program.",
        unit="%",
        ge=0,
    )
    _stated_speed_up: float | None = PrivateAttr(None)

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self | None:
        if (found := super().of(keys)) is None:
            return None
        found = found.model_copy()
        found._stated_speed_up = keys["speed_up"]
        return found

    @property
    def is_shape(self) -> bool:
        return True

    def speed_up(self, neuron: Neuron) -> float:
        slowest_ms = max(1 / self._modes(neuron.tree).rates.min(), np.max(self.tau_syn_ms))
        fitting = float(f"{1000 * slowest_ms / _SLOWEST_US:.2g}")
        speed_up = self._stated_speed_up or fitting
        slowest_us = 1000 * slowest_ms / speed_up
        if not _SHOWN_US[0] <= slowest_us <= _SHOWN_US[1]:
            raise InputError(
                f"makes the slowest time constant {slowest_us:.3g} µs, which traces of "
                f"{EDGES[-1]:g} µs cannot show; {fitting:g} would fit",
                "target.speed_up",
            )
        return speed_up

    def wanted(self, neuron: Neuron) -> Wanted:
        """The model's EPSPs in mV, for a current that starts at 1 nA."""
        peaks, traces = _responses(self, neuron.tree, self.speed_up(neuron))
        return Wanted(amplitudes=peaks, traces=traces)

    def _modes(self, tree: Tree) -> cable.Modes:
        """The model's modes, with rates in 1/ms, after checking that it fits the tree."""
        counts = {"capacitance_pf": tree.size, "leak_ns": tree.size, "coupling_ns": tree.size - 1}
        if isinstance(self.tau_syn_ms, tuple):
            counts["tau_syn_ms"] = tree.size
        for key, count in counts.items():
            if (given := len(getattr(self, key))) != count:
                raise InputError(
                    f"has {given} values, but a neuron of {tree.size} compartments needs {count}",
                    f"target.model.{key}",
                )
        if max(self.sites or [0]) >= tree.size:
            raise InputError(f"must be at most {tree.size - 1}", "target.model.sites")
        if not set(self.inputs or ()) <= set(self.sites or range(tree.size)):
            raise InputError("must be among the sites", "target.model.inputs")
        if self.cell and len(self.cell.traces_mv) != tree.size:
            raise InputError(f"needs the traces of {tree.size} compartments", "target.model.cell")
        parts = self.leak_ns, self.coupling_ns, self.capacitance_pf
        return cable.modes(tree, *(np.array([each]) for each in parts))


@lru_cache(maxsize=8)
def _responses(model: CellModel, tree: Tree, speed_up: float) -> tuple[Floats, Floats]:
    """The peaks and the binned traces, with NaN at the sites that are not wanted."""
    system, sites = model._modes(tree), range(tree.size)
    tau_syn = np.broadcast_to(np.array(model.tau_syn_ms, dtype=float), (1, tree.size))
    traces = cable.binned_responses(system, sites, EDGES * speed_up / 1000, tau_syn)
    millivolts = 1000  # nA ms / pF is a volt
    is_wanted = np.isin(sites, model.sites or sites)
    is_input = np.isin(sites, model.inputs or model.sites or sites)
    factors = np.where(np.outer(is_wanted, is_input), millivolts, np.nan)
    return factors * cable.peaks(system, sites, tau_syn).height[0], factors[..., None] * traces[0]
