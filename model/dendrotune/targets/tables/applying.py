"""What every kind of table shares when it becomes an experiment's target.

That is the defaults that it changes, the keys that it leaves as the user stated them, and its
columns of EPSP features.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from dendrotune.arrays import Floats, to_table
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.neuron import SOURCES_FOR_TUNED_WEIGHTS
from dendrotune.experiment.sources import Dendrite, Fit
from dendrotune.experiment.target import WantedFeature
from dendrotune.features.shape import Feature
from dendrotune.neuron.kinds import KINDS
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree
from dendrotune.text import counted

_MODES = {"neuron.leak_mode": "auto", "neuron.coupling_mode": "auto"}
_FOR_TIMES = {"neuron.tune": tuple(KINDS), "neuron.genes": "individual"}

_ENOUGH_FOR_A_LINE = 4


def imported(experiment: Experiment, source: str, changes: Mapping[str, Any]) -> Experiment:
    """The experiment with a table's `changes`, and settings that suit them where it has none."""
    offered: dict[str, Any] = dict(_MODES)
    if "target.traces" in changes:
        offered |= {**_FOR_TIMES, "target.objective": "traces"}
    elif changes.get("target.features"):
        offered |= _FOR_TIMES
    if "target.amplitudes" in changes and "trace" in experiment.target.aim.features:
        offered["target.objective"] = "amplitudes"
    taken = {key: x for key, x in offered.items() if not _is_stated(experiment, key)}
    if taken.get("neuron.tune", experiment.neuron.tune) != experiment.neuron.tune:
        taken["search.start"] = ()
    if isinstance(experiment.target.basis, CellModel):
        # A cell's many sources suit its large soma, and would clip the EPSPs of another neuron.
        taken["protocol.sources"] = min(experiment.protocol.sources, SOURCES_FOR_TUNED_WEIGHTS)
    named = {"name": source[:200], "target.source": source, "neuron.modes": {}}
    applied = experiment.retargeted({**taken, **named, **changes})
    chosen = {key for key in taken.keys() - changes.keys() if taken[key] != experiment.value(key)}
    return applied.with_suggested(experiment.suggested | chosen)


def with_suited_search(experiment: Experiment) -> Experiment:
    """Suits the search to an imported target, unless the user has changed the paper's."""
    if experiment.search != Search():
        return experiment
    changes: dict[str, object] = {"search.strategy": "guided"}
    target, paper = experiment.target, Experiment()
    untouched = (experiment.neuron.tune, experiment.protocol) == (paper.neuron.tune, paper.protocol)
    if untouched and target.objective == "amplitudes" and not target.is_shape:
        # Leaks and couplings alone give only peaks as high as the paper's stimulus makes them.
        changes |= {"neuron.tune": tuple(KINDS), "protocol.sources": SOURCES_FOR_TUNED_WEIGHTS}
    return experiment.edited(changes).with_suggested(experiment.suggested | changes.keys())


def fit_for_compartments(experiment: Experiment) -> Fit:
    """How λ is fitted to a table by compartment. A dendrite's fit goes away with the dendrite."""
    target = experiment.target
    return "offset" if isinstance(target.basis, Dendrite) else target.fit


def stated_speed_up(experiment: Experiment, given: float | None) -> float | None:
    """The speed-up that the user gave, now or before.

    One that an earlier table's traces were binned with is not the user's.
    """
    target = experiment.target
    return target.speed_up if given is None and target.traces is None else given


def consequences(applied: Experiment) -> str:
    """What a table of traces or features has made of an experiment, in words."""
    target, neuron = applied.target, applied.neuron
    if target.traces is None and not target.features:
        return ""
    features = f" with {counted(len(target.features), 'feature')}" if target.features else ""
    is_cell = target.speed_up or any(each.time_unit == "ms" for each in target.features)
    speed_up = f" The speed-up is {applied.speed_up:g}." if is_cell else ""
    return (
        f"The objective is {target.objective}{features}, and {neuron.genes} genes tune "
        f"{', '.join(neuron.tune)}.{speed_up}"
    )


def resized(experiment: Experiment, compartments: int) -> dict[str, Any]:
    """The changes that give a chain as many compartments as a table has."""
    neuron = experiment.neuron
    if compartments == neuron.compartments:
        return {}
    if not neuron.tree.is_chain:
        raise InputError(
            f"the table has {compartments} compartments and the branched neuron "
            f"{neuron.compartments}; only a chain takes its length from a table",
            "neuron.parents",
        )
    space = ParameterSpace(Tree.chain(compartments), neuron.tune)
    gone = set(neuron.space.names) - set(space.names)
    return {
        "neuron.compartments": compartments,
        "neuron.parents": None,
        "neuron.ranges": {name: span for name, span in neuron.ranges.items() if name not in gone},
        "search.start": (),
    }


def _is_stated(experiment: Experiment, key: str) -> bool:
    """Whether the user chose a key's value, and did not just leave the default.

    An edit sets every key of a section. From then on, only a changed value tells.
    """
    part, name = key.split(".")
    section = getattr(experiment, part)
    fields = type(section).model_fields
    if not section.model_fields_set >= fields.keys():
        return name in section.model_fields_set
    return part == "neuron" and getattr(section, name) != fields[name].default


class FeatureColumn(NamedTuple):
    """The values that a table gives for one feature, and where each was measured."""

    feature: Feature
    unit: Literal["µs", "ms"]
    places: Floats
    """Distances in µm, or flat indices into the table's amplitudes."""
    values: Floats
    spreads: Floats
    """The SD or SEM beside each value; NaN without one."""

    def at(self, place: float, reach: float = 0) -> tuple[float, float]:
        """The value and its tolerance, from the points within `reach` or else the nearest two."""
        near = np.abs(self.places - place) <= reach
        x, y = self.places[near] - place, self.values[near]
        if len(x) >= _ENOUGH_FOR_A_LINE and x.min() < 0 < x.max():
            slope, value = np.polyfit(x, y, 1)
            scatter = np.std(y - value - slope * x, ddof=2)
            stated = self.spreads[near][np.isfinite(self.spreads[near])]
            return float(value), float(stated.mean() if len(stated) else scatter)
        places, index, counts = np.unique(self.places, return_inverse=True, return_counts=True)
        means = np.bincount(index, self.values) / counts
        squares = np.bincount(index, (self.values - means[index]) ** 2)
        scatters = np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
        stated = np.bincount(index, self.spreads) / counts
        spreads = np.where(np.isfinite(stated), stated, scatters)
        return float(np.interp(place, places, means)), float(np.interp(place, places, spreads))

    def wanted(self, compartment: int, site: int, place: float, reach: float = 0) -> WantedFeature:
        value, spread = self.at(place, reach)
        return WantedFeature(
            feature=self.feature,
            compartment=compartment,
            input=site,
            value=float(f"{value:.6g}"),
            tolerance=float(f"{spread:.6g}") if spread > 1e-6 * value else None,
            time_unit=self.unit,
        )


def described(columns: Sequence[FeatureColumn]) -> str:
    names = ", ".join(each.feature.replace("_", " ") for each in columns)
    return f"Features that are matched too: {names}. " if columns else ""


def facts(columns: Sequence[FeatureColumn], places_key: str) -> dict[str, Any]:
    """What `inspect` reports of the features, in JSON's types."""
    found = {}
    for each in columns:
        places, values, spreads = to_table(np.array([each.places, each.values, each.spreads]))
        found[each.feature] = {
            "unit": each.unit,
            places_key: places,
            "values": values,
            "spreads": spreads,
        }
    return {"features": found} if found else {}
