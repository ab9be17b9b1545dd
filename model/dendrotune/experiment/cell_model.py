"""A neuron in pF, nS, mV and ms, as a source of targets. It may be passive, or fire."""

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
from dendrotune.neuron.compartments import Compartments, compartments
from dendrotune.neuron.kinds import Part
from dendrotune.neuron.tree import Tree
from dendrotune.simulators import cable

_Positive = Annotated[float, Field(ge=1e-6, le=1e6)]
_Millivolts = Annotated[float, Field(ge=-200, le=100)]
_SLOPES_TO_THE_PEAK = 10
_LIKE_VOLTS = 0.2
_SHORTEST_PLATEAU_MS = 5.0
"""A shorter reset above the threshold is a broad spike, such as one that spreads to a dendrite."""
_USUAL_TAU_SYN_MS = 5.0
_SLOWEST_US = 20.0
"""The slowest time constant on the chip, which lies in the middle of what its leaks can do."""
_SHOWN_US = (1.0, 150.0)


class OtherSites(Section):
    """Sites of the same cell with which the reduction loses less."""

    points: tuple[int, ...] = setting(..., "Points", "By their SWC ids.", min_length=2)
    reach_um: float = setting(..., "Reach", "The farthest one's distance.", unit="µm", ge=0)
    error: float = setting(..., "Error", "What the reduction then loses.", unit="%", ge=0)


class Sketch(Section):
    """A cell's shape, flat and coarse, for pictures. The first point is the soma."""

    x_um: tuple[float, ...] = Field(min_length=2, max_length=10_000)
    y_um: tuple[float, ...]
    parents: tuple[Annotated[int, Field(ge=0)], ...]
    sites: tuple[Annotated[int, Field(ge=0)], ...]
    """The point of each."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        n = len(self.x_um)
        if {len(self.y_um), len(self.parents)} != {n} or max(*self.parents, *self.sites) >= n:
            raise InputError("needs an x, a y and a parent for each of its points")
        return self


class DetailedCell(Section):
    """The EPSPs of the cell that a model was reduced from, for a current that starts at 1 nA."""

    times_ms: tuple[float, ...] = setting(
        ..., "Times", "Ascending, from 0 on.", unit="ms", min_length=4
    )
    traces_mv: tuple[tuple[tuple[float, ...], ...], ...] = setting(
        ..., "Traces", "As [site][input][time]. The sites are the first compartments.", unit="mV"
    )
    tau_syn_ms: _Positive | None = setting(None, "Synaptic τ", "Of that current.", unit="ms")
    sketch: Sketch | None = setting(None, "Sketch", "Its shape, for pictures.")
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


class RecordedResponse(Section):
    """The mean of the sweeps that a passive model was fitted to, coarse, for pictures."""

    times_ms: tuple[float, ...] = Field(min_length=2, max_length=10_000)
    voltages_mv: tuple[tuple[float, ...], ...] = Field(min_length=1)
    """Above rest, as [site][time]."""
    input: int = Field(ge=0)
    pulses: tuple[tuple[float, float, float], ...] = Field(min_length=1)
    """The start and the end of each in ms, and its pA. Those are 0 where they are not known."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {len(x) for x in self.voltages_mv} != {len(self.times_ms)}:
            raise InputError("needs a value for each time", "voltages_mv")
        return self


class Firing(Section):
    """How one compartment fires: by the adaptive exponential model (AdEx), or a part of it."""

    compartment: int = setting(0, "Compartment", "The one that fires.", ge=0)
    threshold_mv: _Millivolts = setting(
        ..., "Threshold", "V_T. The spike is counted ten slopes above it.", unit="mV"
    )
    slope_mv: float = setting(
        0.0, "Slope", "Δ_T of the exponential; 0 is a hard threshold.", unit="mV", ge=0, le=20
    )
    reset_mv: _Millivolts = setting(
        ..., "Reset", "Above the threshold, it makes a plateau.", unit="mV"
    )
    refractory_ms: float = setting(
        0.0, "Refractory time", "How long the reset holds.", unit="ms", ge=0, le=1000
    )
    holdoff_ms: float = setting(
        0.0,
        "Hold-off",
        "After the reset, it cannot fire for this long. A plateau gets one if this is 0.",
        unit="ms",
        ge=0,
        le=1000,
    )
    a_ns: float = setting(0.0, "a", "Subthreshold adaptation.", unit="nS", ge=-1e6, le=1e6)
    b_pa: float = setting(0.0, "b", "What a spike adds to the adaptation.", unit="pA", ge=0, le=1e6)
    tau_w_ms: _Positive = setting(100.0, "τ_w", "The adaptation's time constant.", unit="ms")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if max(abs(self.threshold_mv), abs(self.reset_mv)) < _LIKE_VOLTS:
            raise InputError(f"{self.threshold_mv:g} looks like volts; give mV", "threshold_mv")
        if self.needs_holdoff and not (self.holdoff_ms or self.is_plateau):
            raise InputError(
                f"must lie below the {self.peak_mv:g} mV at which a spike is counted, or the "
                "neuron fires without end. For a plateau, give its length as refractory_ms, and "
                "for a broad spike, give holdoff_ms too",
                "reset_mv",
            )
        return self

    @property
    def peak_mv(self) -> float:
        """Where the spike is counted."""
        return self.threshold_mv + _SLOPES_TO_THE_PEAK * self.slope_mv

    @property
    def needs_holdoff(self) -> bool:
        """Whether its reset would otherwise make it fire again at once."""
        return self.reset_mv >= self.peak_mv

    @property
    def is_plateau(self) -> bool:
        return self.needs_holdoff and self.refractory_ms >= _SHORTEST_PLATEAU_MS


class CellModel(SourceTable):
    """A neuron of the experiment's shape, whose EPSPs or spikes are wanted."""

    tag, label = "model", "A model"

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
    tau_inh_ms: _Positive | tuple[_Positive, ...] | None = setting(
        None, "Inhibitory τ", "The same for inhibition; by default as for excitation.", unit="ms"
    )
    rest_mv: _Millivolts = setting(-70.0, "Rest", "It matters only if the model fires.", unit="mV")
    firing: tuple[Firing, ...] = setting((), "Firing", "A table for each compartment that fires.")
    sites: tuple[Annotated[int, Field(ge=0)], ...] | None = setting(
        None, "Sites", "Only these compartments' EPSPs are wanted; by default all.", min_length=1
    )
    inputs: tuple[Annotated[int, Field(ge=0)], ...] | None = setting(
        None, "Inputs", "Only input here is wanted; by default at all sites.", min_length=1
    )
    cell: DetailedCell | None = setting(
        None, "Cell", "What it was reduced from. Set by the program."
    )
    recorded: RecordedResponse | None = setting(
        None, "Recording", "What it was fitted to. Set by the program."
    )
    recording_error: float | None = setting(
        None,
        "Error of the fit",
        "How far it is from its recording or, if it fires, its cell. Set by the program.",
        unit="%",
        ge=0,
    )
    _stated_speed_up: float | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_firing(cls, data: Any) -> Any:
        keys = {str(key).lower(): x for key, x in data.items()} if isinstance(data, dict) else {}
        if not keys.get("firing"):
            return data
        tables = [keys["firing"]] if isinstance(keys["firing"], dict) else keys["firing"]
        return {"tau_syn_ms": _USUAL_TAU_SYN_MS} | keys | {"firing": tables}

    @model_validator(mode="after")
    def _check_firing(self) -> Self:
        sites = [each.compartment for each in self.firing]
        if len(set(sites)) < len(sites):
            raise InputError("has two tables for one compartment", "firing")
        if max(sites, default=0) >= (n := len(self.capacitance_pf)) > 0:
            raise InputError(f"must be at most {n - 1}", "firing.compartment")
        return self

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

    @property
    def parts(self) -> dict[Part, tuple[int, ...]]:
        """The compartments that need each of the chip's active circuits."""
        needs: dict[Part, list[Firing]] = {
            "threshold": list(self.firing),
            "holdoff": [x for x in self.firing if x.holdoff_ms or x.needs_holdoff],
            "exponential": [x for x in self.firing if x.slope_mv],
            "adaptation": [x for x in self.firing if x.a_ns or x.b_pa],
        }
        parts = {k: tuple(sorted(x.compartment for x in own)) for k, own in needs.items() if own}
        return {"membrane": tuple(range(len(self.leak_ns))), **parts} if parts else {}

    def compartments(self) -> Compartments:
        """The model for the time-stepping solver, in its own units. Weights and codes are pA."""
        found = compartments(
            len(self.leak_ns),
            capacitance=self.capacitance_pf,
            leak=self.leak_ns,
            coupling=(0, *self.coupling_ns),
            rest=self.rest_mv,
            synapse=1 / np.array(self.tau_syn_ms),
            inhibition=1 / np.array(self.tau_inh_ms or self.tau_syn_ms),
        )
        for each in self.firing:
            values = {
                "threshold": each.peak_mv,
                "reset": each.reset_mv,
                "refractory": each.refractory_ms,
                "holdoff": each.holdoff_ms,
                "exponential": self.leak_ns[each.compartment] * each.slope_mv,
                "onset": each.threshold_mv,
                "sharpness": each.slope_mv or 1,
                "adaptation_a": each.a_ns,
                "adaptation_b": each.b_pa,
                "adaptation_rate": 1 / each.tau_w_ms if each.a_ns or each.b_pa else 0,
            }
            for name, value in values.items():
                found[name][each.compartment] = value
        return found

    def cell_epsps(self, speed_up: float) -> tuple[Floats, Floats]:
        """The detailed cell's peaks and binned traces, with NaN for hidden compartments."""
        assert self.cell is not None
        hidden = (0, len(self.leak_ns) - len(self.cell.traces_mv))
        traces = np.pad(self.cell.traces_mv, [hidden, hidden, (0, 0)], constant_values=np.nan)
        return traces.max(axis=2), binned(np.array(self.cell.times_ms) * 1000 / speed_up, traces)

    def synaptic_gains(self, tree: Tree, speed_up: float, peaks: Floats | None = None) -> Floats:
        """The first current of each synapse that stands for a current of 1 into the cell.

        A reduction's synapse may be briefer than the cell's, and is then as much stronger. It gives
        the cell's own peak, or that of these `peaks` in mV for 1 nA.
        """
        if peaks is None and (self.cell is None or self.firing):
            return np.ones(tree.size)
        wanted = self.cell_epsps(speed_up)[0] if peaks is None else peaks
        return np.nan_to_num((wanted / _responses(self, tree, speed_up)[0]).diagonal(), nan=1)

    def resistances(self, tree: Tree) -> Floats:
        """The passive steady state in mV for each pA, as (compartment, input)."""
        rates, shapes = self._modes(tree)
        return np.asarray((shapes[0] / rates[0]) @ shapes[0].T)

    def slowest_ms(self, tree: Tree) -> float:
        """The slowest time constant of the passive cable."""
        return float(1 / self._modes(tree).rates.min())

    def speed_up(self, neuron: Neuron) -> float:
        slowest_ms = max(self.slowest_ms(neuron.tree), np.max(self.tau_syn_ms))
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
        for key in ("tau_syn_ms", "tau_inh_ms"):
            if isinstance(getattr(self, key), tuple):
                counts[key] = tree.size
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
        least = max(self.sites or [tree.size - 1]) + 1
        if self.cell and not least <= len(self.cell.traces_mv) <= tree.size:
            raise InputError(f"needs the traces of {least} compartments", "target.model.cell")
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
